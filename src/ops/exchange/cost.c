/*
 * cost.c
 *	  The figures of HwcExchange.
 */
#include "postgres.h"

#include "cost/flow.h"
#include "cost/sorts.h"
#include "model/walk.h"
#include "ops/divide.h"
#include "ops/exchange/exchange.h"

void
hwc_predict_exchange(HwcWork *work)
{
	const HwcExchangePlan *data = work->data;
	Plan *child = outerPlan(work->plan);
	HwcExchangeFigures exchange = {
		.rows = hwc_predict_child(work, child, hwc_request(work, work->request.loops, 1)),
		.columns = list_length(data->columns),
		.width = hwc_width_of_columns(child, data->columns),
		.memory = HWC_HASH_MEM_BYTES * work->request.processes};
	ListCell *cell;

	foreach(cell, data->keys)
		hwc_count_key(
			&exchange.keys,
			(Node *) list_nth_node(TargetEntry, child->targetlist, lfirst_int(cell) - 1)->expr);
	hwc_cost_exchange(work->formula, &exchange);
	if (data->order.columns != NIL)
		hwc_cost_ranges(work->formula,
						&(HwcRangeFigures){.rows = exchange.rows,
										   .columns = exchange.columns,
										   .width = exchange.width,
										   .ranges = data->npartitions,
										   .keys = hwc_order_figures(&data->order),
										   .memory = HWC_WORK_MEM_BYTES * work->request.processes});
}
