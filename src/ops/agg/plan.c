/*
 * plan.c
 *	  Decides whether an Agg becomes an HwcAgg.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "ops/agg/agg.h"
#include "ops/agg/grouping_sets.h"
#include "ops/agg/ordered.h"
#include "ops/replace.h"
#include "settings.h"
#include "store/hash/group_table.h"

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
	const Agg *keys = hwc_grouping_sets(agg).keys;
	bool has_sets = agg->groupingSets != NIL;
	Bitmapset *columns = NULL;
	ListCell *cell;

	if (!hwc_agg_enabled || keys->numCols + has_sets > HWC_MAX_GROUP_KEYS ||
		needs_core_node(exprs, (Agg *) agg) || hwc_uses_special_columns(exprs))
		return false;
	for (int k = 0; k < keys->numCols; k++)
	{
		if (!op_hashjoinable(keys->grpOperators[k], key_of(keys, k)->vartype))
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

/* Core hashes neither these aggregates nor a rollup, and cannot run a node of ours that does. */
static bool
is_ours(const Agg *agg, List *aggrefs)
{
	ListCell *cell;

	foreach(cell, aggrefs)
		if (lfirst_node(Aggref, cell)->aggdistinct != NIL ||
			lfirst_node(Aggref, cell)->aggorder != NIL)
			return agg->aggstrategy == AGG_HASHED;
	return agg->aggstrategy == AGG_HASHED && list_length(agg->groupingSets) > 1;
}

/* All sets are hashed.  A lone rollup promises an order, which is for regroup.c to restore. */
static const char *
sets_refusal(const Agg *agg, const HwcGroupingSets *sets, List *aggrefs)
{
	ListCell *cell;

	if (sets->need_order && agg->chain == NIL)
		return "its groups have to stay in order";
	foreach(cell, aggrefs)
		if (agg->aggstrategy != AGG_HASHED && hwc_agg_order_matters(lfirst(cell)) &&
			!hwc_agg_has_kernel(lfirst(cell)) && !hwc_agg_sorts_values(lfirst(cell), AGG_HASHED))
			return "an aggregate depends on the order of its rows";
	return NULL;
}

static const char *
refusal_of(Agg *agg, const HwcGroupingSets *sets, List *aggrefs, const HwcPlace *place)
{
	if (!hwc_agg_enabled)
		return "hwc.enable_agg is off";
	if (sets->sets && DO_AGGSPLIT_COMBINE(agg->aggsplit))
		return "it only combines the groups of the node below";
	if (!hwc_agg_is_supported(agg))
		return "it has a key or an aggregate that hwc cannot run";
	if (sets->need_order && (place->lazy || hwc_may_be_stopped(place)) &&
		!(hwc_plan_is_harmless(outerPlan(agg)) && hwc_expr_is_harmless((Node *) aggrefs)))
		return "working ahead could raise an error that core would not";
	if (sets->sets)
		return sets_refusal(agg, sets, aggrefs);
	if (!hwc_force && !suits_batches(agg, aggrefs))
		return "none of its aggregates gains from batches";

	/* Grouping by no column gives no row for no input, unlike a plain aggregate. */
	return agg->aggstrategy != AGG_PLAIN && agg->numCols == 0 ? "it groups by no column" : NULL;
}

Plan *
hwc_replace_agg(Agg *agg, const HwcPlace *place)
{
	List *aggrefs = hwc_find_aggrefs((Node *) hwc_plan_expressions(&agg->plan));
	HwcGroupingSets sets = hwc_grouping_sets(agg);
	AggStrategy strategy = sets.sets ? AGG_HASHED : agg->aggstrategy;
	const char *refusal = is_ours(agg, aggrefs) ? NULL : refusal_of(agg, &sets, aggrefs, place);
	Plan *child = outerPlan(agg);
	HwcAggPlan data;
	CustomScan *node;

	if (refusal)
		return hwc_refuse(&agg->plan, refusal);
	data =
		(HwcAggPlan){.strategy = strategy,
					 .split = agg->aggsplit,
					 .sets = sets.sets,
					 .groups = sets.groups,
					 .params = hwc_parameter_list(sets.sets ? agg->plan.allParam : agg->aggParams),
					 .harmless = strategy == AGG_SORTED && hwc_plan_is_harmless(child)};
	for (int k = 0; k < sets.keys->numCols; k++)
	{
		data.keys = lappend(data.keys, key_of(sets.keys, k));
		data.operators = lappend_oid(data.operators, sets.keys->grpOperators[k]);
		data.collations = lappend_oid(data.collations, sets.keys->grpCollations[k]);
	}
	node = hwc_make_node(&agg->plan, &hwc_agg_operator, &data, place);

	/* All sets are hashed, so a Sort that served one of them is dropped. */
	if (sets.sets && sets.need_order && IsA(child, Sort) && child->initPlan == NIL)
		outerPlan(node) = outerPlan(child);
	return is_ours(agg, aggrefs) ? &node->scan.plan : hwc_if_faster(&agg->plan, node, place);
}

static const HwcPlanField fields[] = {
	HWC_SCALAR_FIELD(HwcAggPlan, strategy), HWC_SCALAR_FIELD(HwcAggPlan, split),
	HWC_EXPR_FIELD(HwcAggPlan, keys),		HWC_NODE_FIELD(HwcAggPlan, operators),
	HWC_NODE_FIELD(HwcAggPlan, collations), HWC_NODE_FIELD(HwcAggPlan, sets),
	HWC_SCALAR_FIELD(HwcAggPlan, groups),	HWC_NODE_FIELD(HwcAggPlan, params),
	HWC_SCALAR_FIELD(HwcAggPlan, harmless), HWC_END_OF_FIELDS,
};

const HwcOperator hwc_agg_operator = {
	.custom_scan = {"HwcAgg", hwc_node_create},
	.methods = &hwc_agg_methods,
	.fields = fields,
	.data_size = sizeof(HwcAggPlan),
};
