/*
 * pushdown.c
 *	  Counts a page's rows before they are joined, or their outputs are computed.
 *
 * A left join on a unique key returns one row for each outer row, and a nested loop keeps their
 * order.  With the Limit below it, the rows that an OFFSET skips are never looked up, and a sort of
 * the outer rows learns how few are wanted.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/tlist.h"

#include "compat.h"
#include "inspect/inspect.h"
#include "inspect/writers.h"
#include "ops/limit/postpone.h"
#include "ops/limit/pushdown.h"
#include "settings.h"

static bool
keeps_outer_rows(const Plan *plan)
{
	const Join *join = (const Join *) plan;

	return IsA(plan, NestLoop) && join->jointype == JOIN_LEFT && join->inner_unique &&
		   plan->qual == NIL && HWC_DISABLED_NODES(plan) == 0;
}

/* A correlated Limit stays on top, where the operators for subqueries look for it. */
static bool
may_move(Plan *plan, const HwcPlace *root)
{
	return IsA(plan, Limit) && ((const Limit *) plan)->limitOption != LIMIT_OPTION_WITH_TIES &&
		   bms_is_empty(plan->extParam) && !hwc_reaches_writer(plan, root->writers);
}

static bool
gains_below_join(const Limit *limit)
{
	const Plan *rows = outerPlan(limit);

	if (!keeps_outer_rows(rows))
		return false;
	while (keeps_outer_rows(rows))
		rows = outerPlan(rows);
	return limit->limitOffset != NULL || IsA(rows, Sort) || IsA(rows, GatherMerge);
}

/* What the outer side has cost by the time that the join has cost so much. */
static Cost
outer_share(const Plan *join, Cost cost)
{
	const Plan *outer = outerPlan(join);
	double done = (cost - join->startup_cost) / Max(join->total_cost - join->startup_cost, 1);

	return outer->startup_cost + done * (outer->total_cost - outer->startup_cost);
}

/* The join takes the Limit's place, with its initplans, since both nodes may use them. */
static Plan *
exchange(Plan *limit)
{
	Plan *join = outerPlan(limit);
	Plan *outer = outerPlan(join);
	Plan top = *limit;

	limit->lefttree = outer;
	limit->targetlist = hwc_references_to(outer->targetlist, OUTER_VAR);
	limit->plan_width = outer->plan_width;
	limit->startup_cost = outer_share(join, top.startup_cost);
	limit->total_cost = outer_share(join, top.total_cost);
	limit->initPlan = NIL;
	limit->extParam = limit->allParam = bms_union(top.allParam, outer->allParam);

	apply_tlist_labeling(join->targetlist, top.targetlist);
	join->lefttree = limit;
	join->plan_rows = top.plan_rows;
	join->startup_cost = top.startup_cost;
	join->total_cost = top.total_cost;
	join->parallel_safe = top.parallel_safe;
	join->initPlan = list_concat_copy(top.initPlan, join->initPlan);
	join->extParam = top.extParam;
	join->allParam = bms_union(top.allParam, join->allParam);
	return join;
}

static bool
push_down(Plan **link, const HwcPlace *root)
{
	Plan *plan = *link;
	bool has_changed;
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, CustomScan) || IsA(plan, ForeignScan))
		return false;
	if (may_move(plan, root) && gains_below_join((Limit *) plan))
		*link = exchange(plan);
	else if (may_move(plan, root) && hwc_postponing_pays((Limit *) plan))
		*link = hwc_postpone_outputs((Limit *) plan, root->survey);
	has_changed = *link != plan;
	foreach(cell, hwc_plan_children(*link))
		has_changed |= push_down(lfirst(cell), root);
	return has_changed;
}

bool
hwc_push_limits_down(const HwcPlace *root)
{
	bool has_changed;
	ListCell *cell;

	/* Core evaluates all expressions for the skipped rows too. */
	if (!hwc_replan_enabled || root->effects.calls > 0)
		return false;
	has_changed = push_down(&root->statement->planTree, root);
	foreach(cell, root->statement->subplans)
		has_changed |= lfirst(cell) != NULL && push_down((Plan **) &lfirst(cell), root);
	return has_changed;
}
