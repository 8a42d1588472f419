/*
 * regroup_sets.c
 *	  Aggregates the input of ROLLUP, CUBE and GROUPING SETS once, by all their keys together.
 *
 * Core's node then only combines those groups' states, as it would the states from
 * parallel workers.  So GROUPING(), empty sets and the order of rows remain its work.
 * The new node keeps every column of the input in its place, and appends the states.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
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

static bool
can_combine(const Aggref *aggref)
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
		   !hwc_agg_order_matters(aggref);
}

static TargetEntry *
append_entry(List **targetlist, Expr *expr)
{
	*targetlist =
		lappend(*targetlist,
				makeTargetEntry(expr, (AttrNumber) (list_length(*targetlist) + 1), NULL, false));
	return llast(*targetlist);
}

/* Turns each aggregate into its final stage, and adds its first to the target list. */
static Node *
split_aggregates(Node *node, List **targetlist)
{
	TargetEntry *state = NULL;
	Aggref *first;
	Aggref *final;
	ListCell *cell;

	if (node == NULL)
		return NULL;
	if (!IsA(node, Aggref))
		return expression_tree_mutator(node, split_aggregates, targetlist);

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
	final->plan.targetlist = (List *) split_aggregates((Node *) final->plan.targetlist, targetlist);
	final->plan.qual = (List *) split_aggregates((Node *) final->plan.qual, targetlist);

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

static bool
can_split(Agg *agg, const HwcGroupingSets *sets, const HwcPlace *place)
{
	List *aggrefs = hwc_find_aggrefs((Node *) hwc_plan_expressions(&agg->plan));
	ListCell *cell;

	/* The rows may be in order without a Sort, and under a LIMIT not all of them are evaluated. */
	if (sets->need_order &&
		(!IsA(outerPlan(agg), Sort) ||
		 (hwc_may_be_stopped(place) && !hwc_expr_is_harmless((Node *) aggrefs))))
		return false;
	foreach(cell, aggrefs)
		if (!can_combine(lfirst(cell)))
			return false;
	return enable_hashagg && agg->aggsplit == AGGSPLIT_SIMPLE &&
		   !hwc_uses_special_columns((Node *) hwc_plan_expressions(&agg->plan));
}

void
hwc_aggregate_before_sets(Agg *agg, const HwcPlace *place)
{
	Plan *sort = IsA(outerPlan(agg), Sort) ? outerPlan(agg) : NULL;
	Plan *input = outerPlan(sort ? sort : &agg->plan);
	HwcGroupingSets sets = hwc_grouping_sets(agg);
	Agg *partial = sets.keys;
	Agg final = *agg;
	double groups = Min(sets.finest_groups, input->plan_rows);

	if (partial->numCols == 0 || !can_split(agg, &sets, place) || (sort && sort->initPlan != NIL))
		return;

	partial->plan = agg->plan;
	partial->plan.lefttree = input;
	if (!hwc_force &&
		(!hwc_rows_repay_setup(input->plan_rows) ||
		 (groups * MIN_ROWS_PER_GROUP > input->plan_rows && !hwc_has_computed_key(partial))))
		return;

	partial->plan.qual = partial->plan.initPlan = NIL;
	partial->plan.startup_cost = partial->plan.total_cost = input->total_cost;
	partial->plan.plan_rows = groups;
	partial->plan.extParam = partial->aggParams = agg->plan.allParam;
	partial->aggstrategy = AGG_HASHED;
	partial->aggsplit = AGGSPLIT_INITIAL_SERIAL;
	partial->numGroups = (long) Min(groups, (double) PG_INT32_MAX);
	fill_target_list(partial, &final);
	if (!hwc_agg_is_supported(partial))
		return;

	hwc_survey_insert(place->survey, &partial->plan, input);
	*agg = final;
	agg->aggsplit = AGGSPLIT_FINAL_DESERIAL;
	outerPlan(sort ? sort : &agg->plan) = &partial->plan;
	if (sort)
	{
		sort->targetlist = hwc_references_to(partial->plan.targetlist, OUTER_VAR);
		sort->plan_rows = groups;
		sort->extParam = sort->allParam = agg->plan.allParam;
	}
}
