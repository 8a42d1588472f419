/*
 * work.c
 *	  What every node's prediction reads from its plan and its request.
 */
#include "postgres.h"

#include "model/walk.h"

/* The planner's guess for a condition that it knows nothing about. */
#define FILTER_SELECTIVITY (1.0 / 3)

HwcRequest
hwc_request(const HwcWork *work, double loops, double fraction)
{
	return (HwcRequest){.loops = Min(loops, HWC_MAX_ROWS),
						.fraction = fraction,
						.kept = 1,
						.keys_in_order = work->request.keys_in_order,
						.processes = work->request.processes,
						.cores = work->request.cores};
}

double
hwc_predict_rebuilds(const HwcWork *work, const Plan *child)
{
	const HwcPrediction *prediction = work->predictor->prediction;
	double rebuilds = work->request.processes;

	if (work->actual && child->plan_node_id < prediction->nnodes)
		return prediction->actuals[child->plan_node_id].loops;
	for (int p = -1; (p = bms_next_member(child->extParam, p)) >= 0;)
		rebuilds = Max(rebuilds, work->predictor->changes[p]);
	return Min(rebuilds, work->request.loops);
}

List *
hwc_work_filter(const HwcWork *work)
{
	return work->batched ? work->common.filter : work->plan->qual;
}

List *
hwc_work_outputs(const HwcWork *work)
{
	const CustomScan *scan = (const CustomScan *) work->plan;
	List *outputs = NIL;
	ListCell *cell;

	if (!work->batched)
		return work->plan->targetlist;
	foreach(cell, scan->custom_scan_tlist)
		if (!list_member_int(work->common.unused, lfirst_node(TargetEntry, cell)->resno))
			outputs = lappend(outputs, lfirst(cell));
	return outputs;
}

double
hwc_predict_examined(const HwcWork *work)
{
	if (work->actual)
		return work->actual->examined;
	return hwc_work_filter(work) == NIL ? work->rows : work->rows / FILTER_SELECTIVITY;
}
