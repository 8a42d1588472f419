/*
 * cost.c
 *	  The figures of Agg and HwcAgg.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "utils/fmgroids.h"

#include "cost/aggregates.h"
#include "expr/aggregates/aggregates.h"
#include "model/walk.h"
#include "ops/agg/agg.h"
#include "ops/agg/early.h"
#include "ops/agg/grouping_sets.h"
#include "ops/agg/support.h"

static HwcValueOrdering
ordering_of(const HwcWork *work, const Aggref *aggref)
{
	const HwcAggPlan *data = work->data;

	if (aggref->aggdistinct == NIL && aggref->aggorder == NIL)
		return HWC_VALUES_UNORDERED;
	if (work->batched && hwc_agg_sorts_values(aggref, data->strategy))
		return HWC_VALUES_SORTED_IN_BATCHES;
	if (work->batched && aggref->aggdistinct != NIL)
		return HWC_VALUES_HASHED;
	return HWC_IS_PRESORTED(aggref) ? HWC_VALUES_PRESORTED : HWC_VALUES_SORTED_BY_CORE;
}

static void
predict_aggregate(HwcWork *work, const Aggref *aggref, const HwcGroupingFigures *grouping)
{
	HwcAggregateFigures aggregate = {
		.batched = work->batched,
		.rows = grouping->rows * grouping->sets,
		.groups = grouping->groups,
		.operation =
			hwc_operation_on(aggref->aggargtypes ? linitial_oid(aggref->aggargtypes) : INT8OID),
		.arguments = list_length(aggref->args),
		.has_kernel = work->batched && (hwc_agg_has_kernel(aggref) || hwc_agg_collects(aggref)),
		.is_ordered_set = aggref->aggkind != AGGKIND_NORMAL,
		.has_internal_state = aggref->aggtranstype == INTERNALOID,
		.ordering = ordering_of(work, aggref),
		.memory = grouping->memory};

	/* A kernel's state becomes a numeric only for a group that passes HAVING. */
	if (hwc_is_for_report(work) && aggregate.has_kernel &&
		aggregate.ordering == HWC_VALUES_UNORDERED)
		aggregate.groups = Min(aggregate.groups, work->rows);
	hwc_predict_expression(work, (Node *) aggref->aggfilter, aggregate.rows);
	hwc_predict_expression(work, (Node *) aggref->args, aggregate.rows);
	if (aggref->aggfnoid != F_COUNT_ANY)
		hwc_predict_detoasting(work, aggref->args, aggregate.rows);
	hwc_cost_aggregate(work->formula, &aggregate);
}

/* The aggregates, and then the node's filter and target list on the groups. */
static void
predict_results(HwcWork *work, const HwcGroupingFigures *grouping)
{
	List *exprs = list_make2(hwc_work_outputs(work), hwc_work_filter(work));
	Bitmapset *states = NULL;
	ListCell *cell;

	foreach(cell, hwc_find_aggrefs((Node *) exprs))
	{
		const Aggref *aggref = lfirst(cell);
		int state = Max(aggref->aggtransno, 0);

		/* sum(x) and avg(x) may share one state. */
		if (!bms_is_member(state, states))
			predict_aggregate(work, aggref, grouping);
		states = bms_add_member(states, state);
	}
	hwc_predict_output(work, grouping->groups);
}

/* Predicts the child, and fills in the figures that do not depend on the keys or the groups. */
static HwcGroupingFigures
read_input(HwcWork *work, AggStrategy strategy, const List *sets)
{
	HwcGroupingFigures grouping = {.sets = Max(list_length(sets), 1),
								   .passes = Max(work->request.loops, 1) * work->request.fraction,
								   .sorted = strategy == AGG_SORTED,
								   .hashed = strategy == AGG_HASHED || strategy == AGG_MIXED,
								   .input_width = outerPlan(work->plan)->plan_width,
								   .width = work->plan->plan_width,
								   .memory = HWC_HASH_MEM_BYTES};

	grouping.rows = grouping.sorted ? hwc_predict_streaming_child(work)
									: hwc_predict_whole_child(work, &grouping.passes);
	return grouping;
}

/* "estimate" is for one pass.  There are no more groups than rows, but at least one a pass. */
static double
count_groups(const HwcWork *work, double estimate, double passes, double rows)
{
	double groups = work->actual ? work->actual->examined : passes * Max(estimate, 1);

	return Min(groups, Max(rows, passes));
}

void
hwc_predict_core_agg(HwcWork *work)
{
	const Agg *agg = (const Agg *) work->plan;
	HwcGroupingSets all = hwc_grouping_sets(agg);
	HwcGroupingFigures grouping = read_input(work, agg->aggstrategy, all.sets);
	Var key = {.xpr.type = T_Var,
			   .varno = OUTER_VAR,
			   .varattno = agg->numCols > 0 ? agg->grpColIdx[0] : 0};
	ListCell *cell;

	grouping.groups = count_groups(work, all.groups, grouping.passes, grouping.rows);
	grouping.state_bytes = (double) agg->transitionSpace;
	for (int k = 0; k < agg->numCols; k++)
		hwc_count_key(
			&grouping.keys,
			(Node *) list_nth_node(TargetEntry, outerPlan(agg)->targetlist, agg->grpColIdx[k] - 1)
				->expr);
	if (grouping.hashed)
		grouping.in_order = hwc_column_order(work->predictor, work->plan, &key.xpr);

	/* A member of the chain that sorts for itself has a Sort as its child. */
	foreach(cell, agg->chain)
		grouping.further_sorts += outerPlan(lfirst(cell)) != NULL;
	hwc_cost_grouping(work->formula, &grouping);
	predict_results(work, &grouping);
}

/* Partitions spare a table from spilling.  The grouper keeps it in the cache without them too. */
double
hwc_partitions_each(const HwcWork *work)
{
	return Max(work->common.partitions / work->request.processes, 1);
}

/* Is it an early phase that is expected to pass most rows on? */
static bool
gives_up(const HwcWork *work)
{
	const HwcAggPlan *data = work->data;

	return data->phase == HWC_AGG_FIRST_PHASE && data->split == HWC_AGGSPLIT_EARLY &&
		   !hwc_early_should_pay(data->groups, outerPlan(work->plan)->plan_rows);
}

void
hwc_predict_agg(HwcWork *work)
{
	const HwcAggPlan *data = work->data;
	HwcGroupingFigures grouping = read_input(work, data->strategy, data->sets);
	ListCell *cell;

	grouping.groups =
		count_groups(work, data->groups, grouping.passes, grouping.rows * grouping.sets);
	grouping.keys.all = list_length(data->keys);
	foreach(cell, data->keys)
		grouping.keys.of[hwc_operation_on_key(work, lfirst(cell))]++;
	if (grouping.hashed && data->keys != NIL)
		grouping.in_order = hwc_column_order(work->predictor, work->plan, linitial(data->keys));

	grouping.memory *= hwc_partitions_each(work);
	if (work->actual)
	{
		grouping.rows -= Min(work->actual->passed_rows, grouping.rows);
		grouping.groups -= Min(work->actual->passed_rows, grouping.groups);
	}
	else if (gives_up(work))
	{
		grouping.rows /= HWC_EARLY_PASSED_PER_WASTED_ROW;
		grouping.groups = Min(grouping.groups, grouping.rows);
	}
	hwc_cost_batch_grouping(work->formula, &grouping);
	predict_results(work, &grouping);
}
