/*
 * cost.c
 *	  The figures of SetOp and HwcSetOp.
 */
#include "postgres.h"

#include "cost/aggregates.h"
#include "inspect/inspect.h"
#include "model/walk.h"
#include "ops/agg/agg.h"
#include "ops/set_op/set_op.h"

/* Predicts the children, and returns their rows. */
static double
read_operands(HwcWork *work, double fraction)
{
	double rows = 0;
	ListCell *cell;

	foreach(cell, hwc_plan_children(work->plan))
		rows += hwc_predict_child(work, *(Plan **) lfirst(cell),
								  hwc_request(work, work->request.loops, fraction));
	return rows;
}

void
hwc_predict_core_set_op(HwcWork *work)
{
	bool streams = ((const SetOp *) work->plan)->strategy == SETOP_SORTED;

	hwc_formula_execute(work->formula, read_operands(work, streams ? work->request.fraction : 1),
						"rows matched", HWC_FIG_GROUP_ROW);
}

void
hwc_predict_set_op(HwcWork *work)
{
	const HwcSetOpPlan *data = work->data;
	HwcGroupingFigures grouping = {.rows = read_operands(work, 1),
								   .sets = 1,
								   .passes = Max(work->request.loops, 1),
								   .hashed = true,
								   .input_width = outerPlan(work->plan)->plan_width,
								   .width = outerPlan(work->plan)->plan_width,
								   .memory = HWC_HASH_MEM_BYTES};

	grouping.groups = Max(Min(grouping.passes * data->groups, grouping.rows), 1);
	grouping.keys.all = list_length(data->operators);
	for (int k = 0; k < grouping.keys.all; k++)
	{
		Node *key = (Node *) list_nth_node(TargetEntry, work->plan->targetlist, k)->expr;

		grouping.keys.of[hwc_operation_on_key(work, key)]++;
	}
	grouping.memory *= hwc_partitions_each(work);
	hwc_cost_batch_grouping(work->formula, &grouping);
}
