/*
 * cost.c
 *	  The figures of WindowAgg and HwcWindow.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "cost/windows.h"
#include "model/walk.h"
#include "node/aggrefs.h"
#include "ops/window/window.h"

typedef struct Calls
{
	HwcWork *work;
	HwcWindowFigures *window;
} Calls;

static void
count_call(HwcWindowFigures *window, bool is_aggregate, Oid type, const List *args)
{
	window->aggregates += is_aggregate;
	window->numeric_aggregates += is_aggregate && type == NUMERICOID;
	window->functions += !is_aggregate;
	window->value_functions += !is_aggregate && args != NIL;
}

static bool
predict_calls(Node *node, Calls *calls)
{
	const WindowFunc *call = (const WindowFunc *) node;

	if (node == NULL)
		return false;
	if (!IsA(node, WindowFunc))
		return expression_tree_walker(node, predict_calls, calls);
	count_call(calls->window, call->winagg, call->wintype, call->args);
	hwc_predict_expression(calls->work, (Node *) list_make2(call->args, call->aggfilter),
						   calls->window->rows);
	return false;
}

void
hwc_predict_core_window(HwcWork *work)
{
	const WindowAgg *plan = (const WindowAgg *) work->plan;
	HwcWindowFigures window = {
		.rows = hwc_predict_streaming_child(work),
		.frame_is_partition = hwc_frame_is_partition(plan->frameOptions, plan->ordNumCols > 0)};

	predict_calls((Node *) work->plan->targetlist, &(Calls){.work = work, .window = &window});
	hwc_cost_window(work->formula, &window);
	hwc_predict_output(work, window.rows);
}

void
hwc_predict_window(HwcWork *work)
{
	const HwcWindowPlan *data = work->data;
	bool is_ordered = list_length(data->keys) > data->npartition_keys;
	List *outputs = hwc_work_outputs(work);
	HwcWindowFigures window = {.rows = hwc_predict_streaming_child(work),
							   .frame_is_partition =
								   hwc_frame_is_partition(data->frame, is_ordered),
							   .columns = list_length(outputs)};
	ListCell *cell;

	foreach(cell, data->keys)
		hwc_count_key(&window.keys, lfirst(cell));
	foreach(cell, hwc_find_aggrefs((Node *) outputs))
	{
		const Aggref *call = lfirst(cell);

		count_call(&window, get_func_prokind(call->aggfnoid) == PROKIND_AGGREGATE, call->aggtype,
				   call->args);
		hwc_predict_expression(work, (Node *) list_make2(call->args, call->aggfilter), window.rows);
	}
	hwc_cost_batch_window(work->formula, &window);
	hwc_predict_output(work, window.rows);
}
