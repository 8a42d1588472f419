/*
 * cost.c
 *	  The figures of HwcGather.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "cost/flow.h"
#include "cost/sorts.h"
#include "model/walk.h"
#include "ops/cte/cte.h"
#include "ops/divide.h"
#include "ops/gather/gather.h"

void
hwc_predict_batch_gather(HwcWork *work)
{
	const HwcGatherPlan *data = work->data;
	HwcGatherFigures gather = hwc_predict_workers(work, data->workers, true);

	hwc_cost_batch_gather(work->formula, &gather, list_length(data->columns),
						  hwc_width_of_columns(outerPlan(work->plan), data->columns));

	/* Ranges do not overlap, so their batches are passed on whole. */
	if (data->order.columns != NIL && !data->has_ranges)
		hwc_cost_batch_merge(work->formula, gather.rows,
							 gather.workers + parallel_leader_participation,
							 list_length(data->columns), hwc_order_figures(&data->order));
	hwc_predict_cte_copies(work);
	hwc_predict_output(work, gather.rows);
}
