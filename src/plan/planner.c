/*
 * planner.c
 *	  Replaces nodes of the finished plan with hwc's.
 *
 * Within a plan, join order, parallelism and parameters stay core's, and a node
 * that hwc refuses costs nothing.  The walk goes from the top down, since what a
 * node may do, and whether it pays, depends on who reads its rows and how many
 * of them.  An HwcPlace carries that from each node to its children.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/planner.h"

#include "inspect/inspect.h"
#include "machine/clock.h"
#include "node/input.h"
#include "ops/agg/agg.h"
#include "ops/agg/grouping_sets.h"
#include "ops/cte/cte.h"
#include "ops/index_join/index_join.h"
#include "ops/index_scan/index_scan.h"
#include "ops/join/join.h"
#include "ops/project/project.h"
#include "ops/replace.h"
#include "ops/scan/scan.h"
#include "ops/sort/sort.h"
#include "ops/window/window.h"
#include "plan/cheap.h"
#include "plan/choose.h"
#include "plan/citus.h"
#include "plan/fallback.h"
#include "plan/planner.h"
#include "plan/subquery/subquery.h"
#include "settings.h"

/*
 * Copying a query for a second planning adds several percent to a short join.  After so many cheap
 * plans in a row for one shape of query, the next is expected to be cheap too.
 */
#define CHEAP_PLANS_TO_SKIP_COPY 8

static planner_hook_type previous_planner_hook;

/* Will the join fetch one outer row to see if there is any, and perhaps no more? */
static bool
may_abandon_outer(const Join *join)
{
	return join->jointype != JOIN_LEFT && join->jointype != JOIN_FULL &&
		   join->jointype != JOIN_ANTI;
}

/* How many of this child's rows one of core's nodes reads, given the demand on its own. */
static HwcDemand
demand_on_child(const Plan *parent, const Plan *child, HwcDemand demand)
{
	switch (nodeTag(parent))
	{
		case T_Sort:
		case T_Hash:
		case T_ModifyTable:
			return HWC_DEMAND_ALL;
		case T_Agg:
		{
			AggStrategy strategy = ((const Agg *) parent)->aggstrategy;

			return strategy == AGG_PLAIN || strategy == AGG_HASHED ? HWC_DEMAND_ALL : demand;
		}
		case T_HashJoin:
			if (child != parent->lefttree)
				return HWC_DEMAND_ALL;
			return may_abandon_outer((const Join *) parent) ? HWC_DEMAND_SOME : demand;
		case T_NestLoop:
			return child == parent->lefttree ? demand : HWC_DEMAND_SOME;
		case T_Limit:
			return ((const Limit *) parent)->limitCount ? HWC_DEMAND_SOME : demand;
		case T_WindowAgg:
			return hwc_window_may_stop(parent) ? HWC_DEMAND_SOME : demand;
		case T_Append:
		case T_Gather:
		case T_GatherMerge:
		case T_Group:
		case T_IncrementalSort:
		case T_Material:
		case T_MergeAppend:
		case T_ProjectSet:
		case T_Result:
		case T_SubqueryScan:
		case T_Unique:
			return demand;
		default:
			return HWC_DEMAND_SOME;
	}
}

/* Only joins and aggregates are handed columns that they do not need. */
static void
find_used_columns(Plan *parent, const Plan *child, HwcPlace *place)
{
	bool outer = child == parent->lefttree || IsA(parent, Agg);
	ListCell *cell;

	place->all_used = !(IsA(parent, NestLoop) || IsA(parent, MergeJoin) || IsA(parent, HashJoin) ||
						IsA(parent, Agg));
	if (place->all_used)
		return;

	place->used =
		hwc_attributes_of((Node *) hwc_plan_expressions(parent), outer ? OUTER_VAR : INNER_VAR);
	if (IsA(parent, Agg))
	{
		const Agg *keys = hwc_grouping_sets((Agg *) parent).keys;

		for (int i = 0; i < keys->numCols; i++)
			place->used = bms_add_member(place->used, keys->grpColIdx[i]);
	}
	else if (IsA(parent, NestLoop) && outer)
		foreach(cell, ((NestLoop *) parent)->nestParams)
			place->used =
				bms_add_member(place->used, ((NestLoopParam *) lfirst(cell))->paramval->varattno);
	place->all_used = bms_is_member(0, place->used);
}

/* "parent" is the node as core planned it, even if it has been replaced. */
static HwcPlace
place_of_child(Plan *parent, bool replaced, const Plan *child, const HwcPlace *above)
{
	HwcPlace place = *above;

	place.demand = demand_on_child(parent, child, above->demand);
	place.effects = hwc_effects_below(parent, child, above->effects);
	place.limit = hwc_limit_below(parent, above->limit);
	place.first_rows = hwc_first_rows_below(parent, above->first_rows);
	place.feeds_batches = replaced || (IsA(parent, Append) && above->feeds_batches);
	place.under_gather |= IsA(parent, Gather) || IsA(parent, GatherMerge);
	place.cursor_reaches &= IsA(parent, Append) || IsA(parent, Result) || IsA(parent, Limit) ||
							IsA(parent, SubqueryScan);
	find_used_columns(parent, child, &place);

	/* An hwc parent passes on each request, so it knows more at run time than we do now. */
	place.lazy = place.feeds_batches ? above->lazy && place.demand != HWC_DEMAND_ALL
									 : place.demand == HWC_DEMAND_SOME;
	return place;
}

/* Do the node's rows come from another extension's scan, with no join or grouping in between? */
static bool
reads_other_extension(Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, CustomScan) || IsA(plan, ForeignScan))
		return !hwc_plan_is_source(plan);
	if (IsA(plan, Agg) || innerPlan(plan) != NULL)
		return false;
	foreach(cell, hwc_plan_children(plan))
		if (reads_other_extension(*(Plan **) lfirst(cell)))
			return true;
	return false;
}

/* Why the node stays with core whichever operator might run it, or NULL. */
static const char *
general_refusal(Plan *plan, const HwcPlace *place)
{
	/* PostgreSQL 18 would blame a disabled child on our node. */
	if (HWC_DISABLED_NODES(plan) > 0 && !hwc_force)
		return "an enable_* setting disables it or a node below it";

	/* TimescaleDB's planner hook, which may run after ours, looks for such an Agg. */
	if (IsA(plan, Agg) && !hwc_force && reads_other_extension(outerPlan(plan)))
		return "the extension that scans its input may aggregate it faster";
	return hwc_effects_refusal(plan, place->effects);
}

static Plan *
replacement_for(Plan *plan, const HwcPlace *place)
{
	switch (nodeTag(plan))
	{
		case T_SeqScan:
			return hwc_replace_scan((SeqScan *) plan, place);
		case T_Sort:
		case T_IncrementalSort:
			return hwc_replace_sort((Sort *) plan, place);
		case T_HashJoin:
			return hwc_replace_join((HashJoin *) plan, place);
		case T_Agg:
			return hwc_replace_agg((Agg *) plan, place);
		case T_WindowAgg:
			return hwc_replace_window((WindowAgg *) plan, place);
		case T_IndexScan:
		case T_IndexOnlyScan:
			return hwc_replace_index_scan(plan, place);
		case T_BitmapHeapScan:
			return hwc_replace_bitmap_scan((BitmapHeapScan *) plan, place);
		case T_NestLoop:
			return hwc_replace_index_join((NestLoop *) plan, place);
		case T_Result:
		case T_SubqueryScan:
			return hwc_replace_projection(plan, place);
		case T_Append:
			return hwc_refuse(plan, "there is no need: batches pass through it");
		case T_Hash:
			return hwc_refuse(plan, "it is part of the Hash Join");
		default:
			return hwc_refuse(plan, "hwc has no operator for this kind of node");
	}
}

static Plan *
rewrite(Plan *plan, const HwcPlace *place)
{
	Plan *replacement = NULL;
	const char *refusal;
	ListCell *cell;

	check_stack_depth();

	if (hwc_plan_is_source(plan))
		return plan;

	/* What another extension's node does with its children is its own business. */
	if (IsA(plan, CustomScan) || IsA(plan, ForeignScan))
	{
		hwc_refuse_tree(plan, "another extension runs this part of the plan");
		return plan;
	}

	if (IsA(plan, CteScan))
	{
		replacement = hwc_replace_cte_scan((CteScan *) plan, place);
		return replacement ? replacement : plan;
	}

	refusal = general_refusal(plan, place);
	if (refusal)
		hwc_refuse(plan, refusal);
	else
	{
		if (IsA(plan, Agg) && ((Agg *) plan)->groupingSets != NIL)
			hwc_aggregate_before_sets((Agg *) plan, place);
		plan = hwc_group_without_sort(plan, place);
		replacement = replacement_for(plan, place);
	}
	foreach(cell, replacement ? hwc_inputs_of(replacement) : hwc_plan_children(plan))
	{
		Plan **child = lfirst(cell);
		HwcPlace below = place_of_child(plan, replacement != NULL, *child, place);

		*child = rewrite(*child, &below);
	}
	return replacement ? replacement : plan;
}

/* Plans that may be rechecked row by row after a concurrent update stay with core. */
static bool
may_rewrite(const PlannedStmt *statement)
{
	return (statement->commandType == CMD_SELECT || statement->commandType == CMD_INSERT) &&
		   statement->rowMarks == NIL && !statement->hasModifyingCTE;
}

static void
rewrite_statement(PlannedStmt *statement, int options)
{
	bool is_cursor = (options & (CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL)) != 0;

	/* PL/pgSQL's FOR loop asks for just this, and runs its body between fetches. */
	bool is_loop =
		(options & (CURSOR_OPT_NO_SCROLL | CURSOR_OPT_PARALLEL_OK | HWC_CURSOR_OPT_BATCHES)) ==
		CURSOR_OPT_NO_SCROLL;
	HwcPlace root = {.statement = statement,
					 .survey = hwc_survey_plan(statement),
					 .effects = hwc_statement_effects(statement, is_cursor || is_loop),
					 .demand = HWC_DEMAND_CLIENT,
					 .all_used = true};
	HwcPlace subplan = root;
	ListCell *cell;

	root.cursor_reaches = is_cursor;
	root.may_scroll = root.cursor_reaches && !(options & CURSOR_OPT_NO_SCROLL);
	root.feeds_batches = (options & HWC_CURSOR_OPT_BATCHES) != 0;
	root.lazy = root.cursor_reaches || root.feeds_batches;
	root.batched_ctes = subplan.batched_ctes = hwc_find_batched_ctes(&root);
	statement->planTree = rewrite(statement->planTree, &root);

	subplan.demand = HWC_DEMAND_SOME;
	subplan.lazy = true;
	subplan.effects.repeated = true;
	foreach(cell, statement->subplans)
	{
		subplan.feeds_batches = bms_is_member(foreach_current_index(cell) + 1, root.batched_ctes);
		if (lfirst(cell))
			lfirst(cell) = rewrite(lfirst(cell), &subplan);
	}
}

static PlannedStmt *plan_query(Query *query, const char *text, int options,
							   ParamListInfo parameters);

/* A second planning, and a plan kept aside, would both bypass what another hook does. */
static bool
hooks_leave_plans_alone(void)
{
	return (previous_planner_hook == NULL && planner_hook == plan_query) ||
		   hwc_other_hooks_only_observe();
}

/* Replaces the nodes of core's plan, or of a better one. */
static PlannedStmt *
accelerate(const HwcPlanning *planning, PlannedStmt *first)
{
	/* A report is about hwc's nodes, and hwc_fdw's server puts one of its own on top. */
	bool may_fall_back = !hwc_force && planning->text != NULL && !hwc_refusals_are_heard() &&
						 !(planning->options & HWC_CURSOR_OPT_BATCHES);
	PlannedStmt *chosen = first;
	PlannedStmt *stock;

	/* Only a plan that is used once is given the values of its parameters. */
	if (may_fall_back && planning->parameters && hwc_expect_brief(first, planning->text))
		return first;

	may_fall_back = may_fall_back && hooks_leave_plans_alone();
	stock = may_fall_back || planning->query ? hwc_copy_nodes(first) : NULL;
	if (planning->query)
		chosen = hwc_choose_plan(planning, first, stock);
	else
		rewrite_statement(first, planning->options);
	if (may_fall_back && chosen == first)
		hwc_keep_fallback(first, stock, planning->text);
	return chosen;
}

static PlannedStmt *
plan_query(Query *query, const char *text, int options, ParamListInfo parameters)
{
	HwcPlanning planning = {NULL, text, options, parameters, .rewrite = rewrite_statement};
	HwcShape *shape = hwc_enabled ? hwc_shape_to_plan_again(query, options) : NULL;
	PlannedStmt *statement;
	bool is_cheap;

	/* The planner scribbles on its query. */
	if (shape && (shape->cheap_plans < CHEAP_PLANS_TO_SKIP_COPY || hwc_force) &&
		hooks_leave_plans_alone())
	{
		hwc_number_tables(query);
		planning.query = copyObject(query);
		planning.first_ns = hwc_read_clock(CLOCK_THREAD_CPUTIME_ID);
	}
	statement = (previous_planner_hook ? previous_planner_hook
									   : standard_planner)(query, text, options, parameters);

	is_cheap = hwc_enabled && !hwc_force && hwc_is_too_cheap(statement);
	if (shape)
		shape->cheap_plans = is_cheap ? Min(shape->cheap_plans + 1, CHEAP_PLANS_TO_SKIP_COPY) : 0;

	if (!hwc_enabled)
		hwc_refuse_tree(statement->planTree, "hwc.enable is off");
	else if (is_cheap)
		hwc_refuse_tree(statement->planTree, "the statement is too cheap to gain");
	else if (hwc_citus_owns_statement())
		hwc_refuse_tree(statement->planTree, "it is part of a plan that Citus is making");
	else if (!may_rewrite(statement))
		hwc_refuse_tree(statement->planTree, "the statement updates, deletes or locks rows");
	else
	{
		if (planning.query)
			planning.first_ns = hwc_read_clock(CLOCK_THREAD_CPUTIME_ID) - planning.first_ns;
		statement = accelerate(&planning, statement);
	}
	return statement;
}

void
hwc_planner_init(void)
{
	RegisterCustomScanMethods(&hwc_scan_operator.custom_scan);
	RegisterCustomScanMethods(&hwc_sort_operator.custom_scan);
	RegisterCustomScanMethods(&hwc_join_operator.custom_scan);
	RegisterCustomScanMethods(&hwc_agg_operator.custom_scan);
	RegisterCustomScanMethods(&hwc_window_operator.custom_scan);
	RegisterCustomScanMethods(&hwc_index_scan_operator.custom_scan);
	RegisterCustomScanMethods(&hwc_bitmap_scan_operator.custom_scan);
	RegisterCustomScanMethods(&hwc_index_join_operator.custom_scan);
	RegisterCustomScanMethods(&hwc_cte_scan_operator.custom_scan);
	RegisterCustomScanMethods(&hwc_project_operator.custom_scan);

	hwc_fallback_init();
	hwc_citus_init();
	previous_planner_hook = planner_hook;
	planner_hook = plan_query;
}
