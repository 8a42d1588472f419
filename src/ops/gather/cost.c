/*
 * cost.c
 *	  The figures of HwcGather.
 */
#include "postgres.h"

#include "cost/flow.h"
#include "model/walk.h"
#include "ops/divide.h"
#include "ops/gather/gather.h"

void
hwc_predict_batch_gather(HwcWork *work)
{
	const HwcGatherPlan *data = work->data;
	HwcGatherFigures gather = hwc_predict_workers(work, data->workers, true);

	hwc_cost_batch_gather(work->formula, &gather, list_length(data->columns),
						  hwc_width_of_columns(outerPlan(work->plan), data->columns));
	hwc_predict_output(work, gather.rows);
}
