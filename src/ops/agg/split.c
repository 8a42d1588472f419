/*
 * split.c
 *	  Puts a hashed partial aggregation below one of core's, which then only combines its states.
 *
 * The input of ROLLUP, CUBE and GROUPING SETS is aggregated once, by all their keys together.
 * GROUPING(), empty sets and the order of rows remain core's work.  Parallel workers that would
 * sort their rows for a grouping in the leader sort their groups instead.
 *
 * The new node keeps every column of the input in its place, and appends the states.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/planner.h"
#include "utils/syscache.h"

#include "expr/aggregates/aggregates.h"
#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "node/aggrefs.h"
#include "ops/agg/grouping_sets.h"
#include "ops/agg/regroup.h"
#include "ops/agg/support.h"
#include "settings.h"

/* With fewer, the second aggregation costs what the first saves. */
#define MIN_ROWS_PER_GROUP 3

/* Rows that come from workers have no order that the last digits of a sum could depend on. */
static bool
can_combine(const Aggref *aggref, bool is_in_workers)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggref->aggfnoid));
	const FormData_pg_aggregate *form;
	bool has_functions;

	if (!HeapTupleIsValid(tuple))
		return false;
	form = (Form_pg_aggregate) GETSTRUCT(tuple);
	has_functions = OidIsValid(form->aggcombinefn) &&
					(aggref->aggtranstype != INTERNALOID || OidIsValid(form->aggserialfn));
	ReleaseSysCache(tuple);
	return has_functions && aggref->aggdistinct == NIL && aggref->aggorder == NIL &&
		   (!hwc_agg_order_matters(aggref) || (is_in_workers && hwc_agg_has_kernel(aggref)));
}

static TargetEntry *
append_entry(List **targetlist, Expr *expr)
{
	*targetlist =
		lappend(*targetlist,
				makeTargetEntry(expr, (AttrNumber) (list_length(*targetlist) + 1), NULL, false));
	return llast(*targetlist);
}

Node *
hwc_split_in_stages(Node *node, List **targetlist)
{
	TargetEntry *state = NULL;
	Aggref *first;
	Aggref *final;
	ListCell *cell;

	if (node == NULL)
		return NULL;
	if (!IsA(node, Aggref))
		return expression_tree_mutator(node, hwc_split_in_stages, targetlist);

	first = (Aggref *) copyObject(node);
	mark_partial_aggref(first, AGGSPLIT_INITIAL_SERIAL);
	foreach(cell, *targetlist)
		if (equal(lfirst_node(TargetEntry, cell)->expr, first))
			state = lfirst(cell);
	if (state == NULL)
		state = append_entry(targetlist, (Expr *) first);

	final = (Aggref *) copyObject(node);
	final->args = NIL;
	final->aggfilter = NULL;
	append_entry(&final->args, (Expr *) makeVarFromTargetEntry(OUTER_VAR, state));
	mark_partial_aggref(final, AGGSPLIT_FINAL_DESERIAL);
	return (Node *) final;
}

static void
fill_target_list(Agg *partial, Agg *final)
{
	List **targetlist = &partial->plan.targetlist;
	Bitmapset *used;
	ListCell *cell;

	*targetlist = hwc_references_to(outerPlan(partial)->targetlist, OUTER_VAR);
	final->plan.targetlist =
		(List *) hwc_split_in_stages((Node *) final->plan.targetlist, targetlist);
	final->plan.qual = (List *) hwc_split_in_stages((Node *) final->plan.qual, targetlist);

	used = hwc_attributes_of((Node *) hwc_plan_expressions(&final->plan), OUTER_VAR);
	for (int k = 0; k < partial->numCols; k++)
		used = bms_add_member(used, partial->grpColIdx[k]);
	foreach(cell, *targetlist)
	{
		TargetEntry *entry = lfirst(cell);
		const Var *column = (const Var *) entry->expr;

		if (!bms_is_member(entry->resno, used))
			entry->expr =
				(Expr *) makeNullConst(column->vartype, column->vartypmod, column->varcollid);
	}
}

/* "is_sorted" says that under a LIMIT core would not evaluate the aggregates for all rows. */
static bool
can_split(Agg *agg, bool is_sorted, const HwcPlace *place)
{
	List *aggrefs = hwc_find_aggrefs((Node *) hwc_plan_expressions(&agg->plan));
	ListCell *cell;

	foreach(cell, aggrefs)
		if (!can_combine(lfirst(cell),
						 IsA(outerPlan(agg), GatherMerge) && agg->groupingSets == NIL))
			return false;
	if (!enable_hashagg || agg->aggsplit != AGGSPLIT_SIMPLE ||
		hwc_uses_special_columns((Node *) hwc_plan_expressions(&agg->plan)))
		return false;
	return !is_sorted || !hwc_may_be_stopped(place) || hwc_expr_is_harmless((Node *) aggrefs) ||
		   hwc_take_risk(place);
}

/*
 * Completes "partial", which has its keys, its input and its parameters, and makes "agg" its final
 * stage.  Returns false, with "agg" as it was, if that would not pay.
 */
static bool
split(Agg *agg, Agg *partial, double groups, const HwcPlace *place)
{
	Plan *input = outerPlan(partial);
	Agg final = *agg;

	groups = Min(groups, input->plan_rows);
	if (!hwc_force &&
		(!hwc_rows_repay_setup(input->plan_rows) ||
		 (groups * MIN_ROWS_PER_GROUP > input->plan_rows && !hwc_has_computed_key(partial))))
		return false;

	partial->plan.qual = partial->plan.initPlan = NIL;
	partial->plan.startup_cost = partial->plan.total_cost = input->total_cost;
	partial->plan.plan_rows = groups;
	partial->plan.extParam = partial->aggParams = partial->plan.allParam;
	partial->aggstrategy = AGG_HASHED;
	partial->aggsplit = AGGSPLIT_INITIAL_SERIAL;
	partial->numGroups = (long) Min(groups, (double) PG_INT32_MAX);
	fill_target_list(partial, &final);
	if (!hwc_agg_is_supported(partial))
		return false;

	hwc_survey_insert(place->survey, &partial->plan, input);
	*agg = final;
	agg->aggsplit = AGGSPLIT_FINAL_DESERIAL;
	return true;
}

static void
pass_groups_through(Plan *plan, Plan *child)
{
	plan->lefttree = child;
	plan->targetlist = hwc_references_to(child->targetlist, OUTER_VAR);
	plan->plan_width = child->plan_width;
}

void
hwc_aggregate_before_sets(Agg *agg, const HwcPlace *place)
{
	Plan *sort = IsA(outerPlan(agg), Sort) ? outerPlan(agg) : NULL;
	HwcGroupingSets sets = hwc_grouping_sets(agg);
	Agg *partial = sets.keys;

	/* The rows may be in order without a Sort. */
	if (partial->numCols == 0 || (sort ? sort->initPlan != NIL : sets.need_order) ||
		!can_split(agg, sets.need_order, place))
		return;

	partial->plan = agg->plan;
	partial->plan.lefttree = outerPlan(sort ? sort : &agg->plan);
	if (!split(agg, partial, sets.finest_groups, place))
		return;
	if (sort == NULL)
	{
		outerPlan(agg) = &partial->plan;
		return;
	}
	pass_groups_through(sort, &partial->plan);
	sort->plan_rows = partial->plan.plan_rows;
	sort->extParam = sort->allParam = agg->plan.allParam;
}

static bool
workers_may_aggregate(Agg *agg)
{
	Query *calls = makeNode(Query);

	calls->havingQual = (Node *) hwc_find_aggrefs((Node *) hwc_plan_expressions(&agg->plan));
	return max_parallel_hazard(calls) == PROPARALLEL_SAFE && !contain_subplans(calls->havingQual) &&
		   !contain_volatile_functions(calls->havingQual);
}

static bool
sorts_only_by_keys(const Sort *sort, const Agg *agg)
{
	Bitmapset *keys = NULL;

	for (int k = 0; k < agg->numCols; k++)
		keys = bms_add_member(keys, agg->grpColIdx[k]);
	for (int c = 0; c < sort->numCols; c++)
		if (!bms_is_member(sort->sortColIdx[c], keys))
			return false;
	return true;
}

void
hwc_aggregate_in_workers(Agg *agg, const HwcPlace *place)
{
	Plan *gather = outerPlan(agg);
	Plan *sort = outerPlan(gather);
	Agg *partial;

	if (agg->aggstrategy != AGG_SORTED || agg->numCols == 0 || !IsA(gather, GatherMerge) ||
		!IsA(sort, Sort) || sort->initPlan != NIL || !equal(gather->targetlist, sort->targetlist) ||
		!sorts_only_by_keys((Sort *) sort, agg) || !can_split(agg, true, place) ||
		!workers_may_aggregate(agg))
		return;

	/* The Sort's parameters include the one by which the workers' part of the plan is rescanned. */
	partial = makeNode(Agg);
	*partial = *agg;
	partial->plan.lefttree = outerPlan(sort);
	partial->plan.allParam = sort->allParam;
	partial->plan.parallel_safe = true;
	if (!split(agg, partial, (double) agg->numGroups, place))
		return;
	pass_groups_through(sort, &partial->plan);
	pass_groups_through(gather, sort);
	gather->plan_rows *= partial->plan.plan_rows / sort->plan_rows;
	sort->plan_rows = partial->plan.plan_rows;
}
