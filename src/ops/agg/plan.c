/*
 * plan.c
 *	  Decides whether an Agg becomes an HwcAgg.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "miscadmin.h"

#include "expr/aggregates/aggregates.h"
#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "node/aggrefs.h"
#include "node/input.h"
#include "ops/agg/agg.h"
#include "ops/agg/early.h"
#include "ops/agg/grouping_sets.h"
#include "ops/agg/ordered.h"
#include "ops/agg/regroup.h"
#include "ops/agg/shared_scan.h"
#include "ops/agg/state.h"
#include "ops/agg/support.h"
#include "ops/single_rows.h"
#include "settings.h"

/* Groups of this many rows repay computing their outputs one at a time. */
#define LARGE_GROUP_ROWS 8

/* This is for sorted groups, whose reader may stop early. */
static bool
works_on_single_rows(Agg *agg)
{
	return hwc_gives_single_rows(outerPlan(agg)) ||
		   (outerPlan(agg)->plan_rows < LARGE_GROUP_ROWS * (double) agg->numGroups &&
			hwc_takes_single_rows((Node *) hwc_plan_expressions(&agg->plan)));
}

static bool
suits_batches(Agg *agg, List *aggrefs, const HwcPlace *place)
{
	Plan *child = outerPlan(agg);
	bool any_kernel = false;
	bool combines_sums = false;
	ListCell *cell;

	foreach(cell, aggrefs)
	{
		const Aggref *aggref = lfirst(cell);
		int variant;

		/* With presorted values, core's DISTINCT only has to compare neighbours. */
		if (aggref->aggdistinct != NIL && HWC_IS_PRESORTED(aggref))
			return false;
		any_kernel |= (hwc_agg_has_kernel(aggref) && !DO_AGGSPLIT_COMBINE(agg->aggsplit)) ||
					  hwc_agg_collects(aggref) || hwc_agg_sorts_values(aggref, agg->aggstrategy);
		combines_sums |= hwc_agg_kernel_for(aggref, &variant) == &hwc_decimal_combining_kernel;
	}

	/* Core takes so long to read a sum's state that collecting its rows pays. */
	if (combines_sums && hwc_rows_repay_setup(child->plan_rows) && !place->lazy &&
		!hwc_may_be_stopped(place))
		return true;
	if (agg->aggstrategy == AGG_SORTED)
		return any_kernel && hwc_may_give_batches(child) &&
			   !(place->lazy && works_on_single_rows(agg));

	/* Collecting core's rows into batches gains nothing if each then goes to core's functions. */
	return agg->numCols > 0 || any_kernel || IsA(child, SeqScan) || IsA(child, HashJoin);
}

/*
 * Has regroup.c made this node?  It hashes DISTINCT or ordered aggregates, or a rollup, which core
 * cannot run, so the node has to be replaced whatever the model says.  So has an early grouping,
 * which core would not know to give up.
 */
static bool
needs_hwc(const Agg *agg, List *aggrefs)
{
	ListCell *cell;

	if (hwc_is_early_grouping(&agg->plan))
		return true;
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
		!(hwc_plan_is_harmless(outerPlan(agg)) &&
		  hwc_expr_is_harmless_in((Node *) aggrefs, &agg->plan)) &&
		!hwc_take_risk(place))
		return "working ahead could raise an error that core would not";
	if (sets->sets)
		return sets_refusal(agg, sets, aggrefs);
	if (!hwc_force && !suits_batches(agg, aggrefs, place))
		return "none of its aggregates gains from batches";

	/* Grouping by no column gives no row for no input, unlike a plain aggregate. */
	return agg->aggstrategy != AGG_PLAIN && agg->numCols == 0 ? "it groups by no column" : NULL;
}

HwcAggPlan
hwc_describe_agg(const Agg *agg)
{
	HwcGroupingSets sets = hwc_grouping_sets(agg);
	HwcAggPlan data = {.strategy = sets.sets ? AGG_HASHED : agg->aggstrategy,
					   .split = agg->aggsplit,
					   .sets = sets.sets,
					   .groups = sets.groups,
					   .params =
						   hwc_parameter_list(sets.sets ? agg->plan.allParam : agg->aggParams)};

	for (int k = 0; k < sets.keys->numCols; k++)
	{
		data.keys = lappend(data.keys, hwc_agg_key(sets.keys, k));
		data.operators = lappend_oid(data.operators, sets.keys->grpOperators[k]);
		data.collations = lappend_oid(data.collations, sets.keys->grpCollations[k]);
	}
	return data;
}

static Plan *
replace(Plan *plan, const HwcPlace *place)
{
	Agg *agg = (Agg *) plan;
	List *aggrefs = hwc_find_aggrefs((Node *) hwc_plan_expressions(plan));
	HwcGroupingSets sets = hwc_grouping_sets(agg);
	const char *refusal = needs_hwc(agg, aggrefs) ? NULL : refusal_of(agg, &sets, aggrefs, place);
	Plan *child = outerPlan(agg);
	HwcAggPlan data;
	CustomScan *node;

	if (refusal)
		return hwc_refuse(plan, refusal);
	data = hwc_describe_agg(agg);
	data.harmless =
		(data.strategy == AGG_SORTED || hwc_is_early_grouping(plan)) && hwc_plan_is_harmless(child);
	node = hwc_make_node(plan, &hwc_agg_operator, &data, place);

	/* All sets are hashed, so a Sort that served one of them is dropped. */
	if (sets.sets && sets.need_order && IsA(child, Sort) && child->initPlan == NIL)
		outerPlan(node) = outerPlan(child);
	return needs_hwc(agg, aggrefs) ? &node->scan.plan : hwc_if_faster(plan, node, place);
}

/* TimescaleDB's planner hook, which may run after ours, looks for an Agg above its scan. */
static const char *
objection(Plan *plan)
{
	if (!hwc_force && hwc_reads_other_extension(outerPlan(plan)))
		return "the extension that scans its input may aggregate it faster";
	return NULL;
}

static Plan *
prepare(Plan *plan, const HwcPlace *place)
{
	bool has_sets = IsA(plan, Agg) && ((Agg *) plan)->groupingSets != NIL;
	Plan *regrouped;

	if (has_sets && !hwc_group_early(plan, place))
		hwc_aggregate_before_sets((Agg *) plan, place);
	regrouped = hwc_group_without_sort(hwc_merge_stages(plan, place), place);
	if (has_sets)
		return regrouped;
	plan = regrouped;
	if (IsA(plan, Agg))
		hwc_aggregate_in_workers((Agg *) plan, place);
	hwc_group_early(plan, place);
	return plan;
}

static bool
has_harmless_keys(const Agg *member, const Plan *input)
{
	return hwc_keys_are_harmless(input, member->numCols, member->grpColIdx, member->grpOperators,
								 member->grpCollations);
}

static bool
has_harmless_groups(const Agg *agg)
{
	ListCell *cell;

	foreach(cell, agg->chain)
		if (!has_harmless_keys(lfirst(cell), outerPlan(agg)))
			return false;
	return has_harmless_keys(agg, outerPlan(agg));
}

static bool
has_order_sensitive_aggregate(const Plan *plan)
{
	ListCell *cell;

	foreach(cell, hwc_find_aggrefs((Node *) list_make2(plan->targetlist, plan->qual)))
		if (hwc_agg_shows_row_order(lfirst(cell)) ||
			(((const Agg *) plan)->aggstrategy != AGG_HASHED &&
			 HWC_IS_PRESORTED(lfirst_node(Aggref, cell))))
			return true;
	return false;
}

static bool
has_trait(const Plan *plan, HwcTrait trait)
{
	const Agg *agg = (const Agg *) plan;

	switch (trait)
	{
		case HWC_MAY_GIVE_BATCHES:
			return true;
		case HWC_READS_ALL_INPUT:
			return agg->aggstrategy == AGG_PLAIN ||
				   (agg->aggstrategy == AGG_HASHED && !hwc_is_early_grouping(plan));
		case HWC_IGNORES_INPUT_ORDER:
			return has_trait(plan, HWC_READS_ALL_INPUT) && !has_order_sensitive_aggregate(plan);
		case HWC_WORKS_HARMLESSLY:
			return has_harmless_groups(agg);
		case HWC_RESTARTS_SLOWLY:
			/* Core takes longer to empty its hash table than hwc does. */
			return agg->aggstrategy != AGG_HASHED;
		case HWC_GUESSES_ROWS:
			return hwc_has_computed_key(agg);
		default:
			return false;
	}
}

static void
place_child(Plan *parent, const Plan *child, const HwcPlace *above, HwcPlace *place)
{
	const Agg *keys = hwc_grouping_sets((Agg *) parent).keys;

	if (!has_trait(parent, HWC_READS_ALL_INPUT))
		place->demand = above->demand;
	hwc_find_used_columns(parent, OUTER_VAR, place);
	for (int k = 0; k < keys->numCols; k++)
		place->used = bms_add_member(place->used, keys->grpColIdx[k]);
}

static bool
vouches_for(const Node *call)
{
	const Aggref *aggref = (const Aggref *) call;

	return IsA(call, Aggref) && aggref->aggkind != AGGKIND_NORMAL &&
		   (hwc_is_mode(aggref) || hwc_percentile_is_supported(aggref));
}

static void
add_actuals(const HwcNodeStats *stats, HwcActual *actual)
{
	actual->passed_rows = (double) stats->sums[HWC_AGG_STAT_PASSED_ROWS];
}

static const HwcPlanField fields[] = {
	HWC_SCALAR_FIELD(HwcAggPlan, strategy),
	HWC_SCALAR_FIELD(HwcAggPlan, split),
	HWC_EXPR_FIELD(HwcAggPlan, keys),
	HWC_NODE_FIELD(HwcAggPlan, operators),
	HWC_NODE_FIELD(HwcAggPlan, collations),
	HWC_NODE_FIELD(HwcAggPlan, sets),
	HWC_SCALAR_FIELD(HwcAggPlan, groups),
	HWC_NODE_FIELD(HwcAggPlan, params),
	HWC_SCALAR_FIELD(HwcAggPlan, harmless),
	HWC_SCALAR_FIELD(HwcAggPlan, phase),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_agg_operator = {
	.custom_scan = {"HwcAgg", hwc_node_create},
	.totals = "agg",
	.methods = &hwc_agg_methods,
	.fields = fields,
	.data_size = sizeof(HwcAggPlan),
	.replaces = {T_Agg},
	.replace = replace,
	.has_trait = has_trait,
	.predict_core = hwc_predict_core_agg,
	.place_child = place_child,
	.objection = objection,
	.prepare_statement = hwc_share_scans,
	.prepare = prepare,
	.vouches_for = vouches_for,
	.divide = hwc_divide_agg,
	.gather = hwc_gather_agg,
	.predict = hwc_predict_agg,
	.add_actuals = add_actuals,
};
