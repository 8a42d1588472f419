/*
 * replace_agg.c
 *	  Decides whether an Agg becomes an HwcAgg.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "batch/group_table.h"
#include "exec/agg.h"
#include "exec/agg_ordered.h"
#include "plan/harm.h"
#include "plan/inspect.h"
#include "plan/replace.h"
#include "settings.h"

static bool
supports_aggregate(const Aggref *aggref)
{
	Node *filter = (Node *) aggref->aggfilter;

	if (aggref->aggkind != AGGKIND_NORMAL && !hwc_percentile_is_supported(aggref))
		return false;

	/* Only a kernel evaluates the filter in just one place. */
	return filter == NULL ||
		   (hwc_agg_has_kernel(aggref) && aggref->aggdistinct == NIL && aggref->aggorder == NIL) ||
		   (!contain_volatile_functions(filter) && !contain_subplans(filter));
}

/* GROUPING() needs core's node, and so does EXPLAIN for a subplan that is passed an aggregate. */
static bool
needs_core_node(Node *node, void *context)
{
	if (node == NULL || IsA(node, Aggref))
		return false;
	if (IsA(node, GroupingFunc) ||
		(IsA(node, SubPlan) && hwc_find_aggrefs((Node *) ((SubPlan *) node)->args) != NIL))
		return true;
	return expression_tree_walker(node, needs_core_node, context);
}

static Var *
key_of(const Agg *agg, int k)
{
	return makeVarFromTargetEntry(OUTER_VAR,
								  list_nth(outerPlan(agg)->targetlist, agg->grpColIdx[k] - 1));
}

bool
hwc_agg_is_supported(const Agg *agg)
{
	Node *exprs = (Node *) hwc_plan_expressions((Plan *) &agg->plan);
	ListCell *cell;

	if (!hwc_agg_enabled || agg->groupingSets != NIL || agg->numCols > HWC_MAX_GROUP_KEYS ||
		needs_core_node(exprs, NULL) || hwc_uses_special_columns(exprs))
		return false;
	for (int k = 0; k < agg->numCols; k++)
		if (!op_hashjoinable(agg->grpOperators[k], key_of(agg, k)->vartype))
			return false;
	foreach(cell, hwc_find_aggrefs(exprs))
		if (!supports_aggregate(lfirst(cell)))
			return false;
	return true;
}

static bool
suits_batches(Agg *agg, List *aggrefs)
{
	Plan *child = outerPlan(agg);
	bool any_kernel = false;
	ListCell *cell;

	foreach(cell, aggrefs)
	{
		const Aggref *aggref = lfirst(cell);

		/* Core only has to compare neighbours. */
		if (aggref->aggdistinct != NIL && HWC_IS_PRESORTED(aggref))
			return false;
		any_kernel |= (hwc_agg_has_kernel(aggref) && !DO_AGGSPLIT_COMBINE(agg->aggsplit)) ||
					  hwc_agg_sorts_values(aggref, agg->aggstrategy);
	}

	if (agg->aggstrategy == AGG_SORTED)
		return any_kernel && hwc_may_give_batches(child);

	/* Collecting core's rows into batches gains nothing if each then goes to core's functions. */
	return agg->numCols > 0 || any_kernel || IsA(child, SeqScan) || IsA(child, HashJoin);
}

/* Core never hashes an aggregate with DISTINCT or an order.  Such a node is ours, and core cannot
 * run it. */
static bool
is_ours(const Agg *agg, List *aggrefs)
{
	ListCell *cell;

	foreach(cell, aggrefs)
		if (agg->aggstrategy == AGG_HASHED && (lfirst_node(Aggref, cell)->aggdistinct != NIL ||
											   lfirst_node(Aggref, cell)->aggorder != NIL))
			return true;
	return false;
}

Plan *
hwc_replace_agg(Agg *agg, const HwcPlace *place)
{
	List *aggrefs = hwc_find_aggrefs((Node *) hwc_plan_expressions(&agg->plan));
	List *keys = NIL;
	List *operators = NIL;
	List *collations = NIL;
	bool harmless = agg->aggstrategy == AGG_SORTED && hwc_plan_is_harmless(outerPlan(agg));
	CustomScan *node;

	if (!hwc_agg_enabled)
		return hwc_refuse(&agg->plan, "hwc.enable_agg is off");
	if (agg->groupingSets != NIL)
		return hwc_refuse(&agg->plan, DO_AGGSPLIT_COMBINE(agg->aggsplit)
										  ? "it only combines the groups of the node below"
										  : "its grouping sets cannot gain from sharing states");
	if (!hwc_agg_is_supported(agg))
		return hwc_refuse(&agg->plan, "it has a key or an aggregate that hwc cannot run");
	if (agg->aggstrategy == AGG_SORTED && (place->lazy || place->demand == HWC_DEMAND_SOME) &&
		!(harmless && hwc_expr_is_harmless((Node *) aggrefs)))
		return hwc_refuse(&agg->plan, "working ahead could raise an error that core would not");
	if (!hwc_force && !is_ours(agg, aggrefs) && !suits_batches(agg, aggrefs))
		return hwc_refuse(&agg->plan, "none of its aggregates gains from batches");

	/* Grouping by no column gives no row for no input, unlike a plain aggregate. */
	if (agg->aggstrategy != AGG_PLAIN && agg->numCols == 0 && !is_ours(agg, aggrefs))
		return hwc_refuse(&agg->plan, "it groups by no column");

	for (int k = 0; k < agg->numCols; k++)
	{
		keys = lappend(keys, key_of(agg, k));
		operators = lappend_oid(operators, agg->grpOperators[k]);
		collations = lappend_oid(collations, agg->grpCollations[k]);
	}
	node = hwc_make_node(&agg->plan, &hwc_agg_methods, place);
	node->custom_exprs = lappend(node->custom_exprs, keys);
	node->custom_private = list_concat(node->custom_private,
									   list_make5(makeInteger(agg->aggsplit), operators, collations,
												  hwc_make_estimate((double) agg->numGroups),
												  hwc_parameter_list(agg->aggParams)));
	node->custom_private = list_concat(
		node->custom_private, list_make2(makeInteger(agg->aggstrategy), makeBoolean(harmless)));
	return is_ours(agg, aggrefs) ? &node->scan.plan : hwc_if_faster(&agg->plan, node, place);
}
