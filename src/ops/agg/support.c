/*
 * support.c
 *	  What HwcAgg can run, and how.  Planning, the model and execution all ask.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "inspect/inspect.h"
#include "node/aggrefs.h"
#include "node/input.h"
#include "ops/agg/grouping_sets.h"
#include "ops/agg/ordered.h"
#include "ops/agg/support.h"
#include "settings.h"
#include "store/hash/group_table.h"
#include "types/type.h"

static bool
supports_aggregate(const Aggref *aggref)
{
	Node *filter = (Node *) aggref->aggfilter;

	if (aggref->aggkind != AGGKIND_NORMAL && !hwc_is_mode(aggref) &&
		!hwc_percentile_is_supported(aggref))
		return false;

	/* Only a kernel evaluates the filter in just one place. */
	return filter == NULL ||
		   (hwc_agg_has_kernel(aggref) && aggref->aggdistinct == NIL && aggref->aggorder == NIL) ||
		   (!contain_volatile_functions(filter) && !contain_subplans(filter));
}

static bool
has_result(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return IsA(node, Aggref) || IsA(node, GroupingFunc) ||
		   expression_tree_walker(node, has_result, context);
}

/* EXPLAIN needs core's node for a subplan that is passed an aggregate. */
static bool
needs_core_node(Node *node, Agg *agg)
{
	if (node == NULL || IsA(node, Aggref))
		return false;
	if ((IsA(node, GroupingFunc) && agg->groupingSets == NIL) ||
		(IsA(node, SubPlan) && has_result((Node *) ((SubPlan *) node)->args, NULL)))
		return true;
	return expression_tree_walker(node, needs_core_node, agg);
}

Var *
hwc_agg_key(const Agg *agg, int k)
{
	return makeVarFromTargetEntry(OUTER_VAR,
								  list_nth(outerPlan(agg)->targetlist, agg->grpColIdx[k] - 1));
}

bool
hwc_agg_is_supported(const Agg *agg)
{
	Node *exprs = (Node *) hwc_plan_expressions((Plan *) &agg->plan);
	const Agg *keys = hwc_grouping_sets(agg).keys;
	bool has_sets = agg->groupingSets != NIL;
	Bitmapset *columns = NULL;
	ListCell *cell;

	if (!hwc_agg_enabled || keys->numCols + has_sets > HWC_MAX_GROUP_KEYS ||
		needs_core_node(exprs, (Agg *) agg) || hwc_uses_special_columns(exprs))
		return false;
	for (int k = 0; k < keys->numCols; k++)
	{
		if (!hwc_can_hash(keys->grpOperators[k], hwc_agg_key(keys, k)->vartype))
			return false;
		columns = bms_add_member(columns, keys->grpColIdx[k]);
	}
	if (has_sets && (agg->aggsplit != AGGSPLIT_SIMPLE || bms_num_members(columns) < keys->numCols))
		return false;
	foreach(cell, hwc_find_aggrefs(exprs))
		if (!supports_aggregate(lfirst(cell)))
			return false;
	return true;
}

bool
hwc_agg_sorts_values(const Aggref *aggref, AggStrategy strategy)
{
	if (aggref->aggkind != AGGKIND_NORMAL)
		return true;
	if (aggref->aggdistinct != NIL)
		return !linitial_node(SortGroupClause, aggref->aggdistinct)->hashable ||
			   !hwc_agg_has_kernel(aggref) || hwc_agg_order_matters(aggref);
	return aggref->aggorder != NIL && (strategy == AGG_HASHED || !HWC_IS_PRESORTED(aggref));
}

bool
hwc_agg_shows_row_order(const Aggref *aggref)
{
	return aggref->aggorder == NIL && aggref->aggdistinct == NIL && hwc_agg_order_matters(aggref);
}

bool
hwc_has_computed_key(const Agg *agg)
{
	const Plan *plan = outerPlan(agg);

	/* An Append computes nothing, and its members compute much the same. */
	while (IsA(plan, Append) && ((const Append *) plan)->appendplans != NIL)
		plan = linitial(((const Append *) plan)->appendplans);
	for (int k = 0; k < agg->numCols; k++)
	{
		const Expr *key = list_nth_node(TargetEntry, plan->targetlist, agg->grpColIdx[k] - 1)->expr;

		if (IsA(key, FuncExpr) || IsA(key, OpExpr) || IsA(key, CaseExpr) || IsA(key, CoerceViaIO))
			return true;
	}
	return false;
}

bool
hwc_reads_other_extension(Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, CustomScan) || IsA(plan, ForeignScan))
		return !hwc_plan_is_source(plan);
	if (IsA(plan, Agg) || innerPlan(plan) != NULL)
		return false;
	foreach(cell, hwc_plan_children(plan))
		if (hwc_reads_other_extension(*(Plan **) lfirst(cell)))
			return true;
	return false;
}

Aggref *
hwc_number_aggregate(Aggref *aggref, List **aggrefs)
{
	ListCell *cell;

	foreach(cell, *aggrefs)
	{
		aggref->aggno = aggref->aggtransno = foreach_current_index(cell);
		if (equal(aggref, lfirst(cell)))
			return aggref;
	}
	aggref->aggno = aggref->aggtransno = list_length(*aggrefs);
	*aggrefs = lappend(*aggrefs, aggref);
	return aggref;
}
