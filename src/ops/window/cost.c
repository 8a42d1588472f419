/*
 * cost.c
 *	  Formulas for WindowAgg and HwcWindow.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "model/walk.h"
#include "node/aggrefs.h"
#include "ops/window/window.h"

/* An aggregate's result is made for each row, unless the frame is the whole partition. */
static double
count_results(double rows, int frame, bool is_ordered)
{
	return hwc_frame_is_partition(frame, is_ordered) ? 0 : rows;
}

typedef struct Calls
{
	HwcWork *work;
	double rows;
} Calls;

static bool
predict_calls(Node *node, Calls *calls)
{
	const WindowAgg *window = (const WindowAgg *) calls->work->plan;
	const WindowFunc *call = (const WindowFunc *) node;
	HwcFormula *formula = calls->work->formula;

	if (node == NULL)
		return false;
	if (!IsA(node, WindowFunc))
		return expression_tree_walker(node, predict_calls, calls);

	/* Each row that enters or leaves a frame is fetched from the store again. */
	hwc_formula_execute(formula, calls->rows * (call->winagg ? 3 : 1 + 2 * (call->args != NIL)),
						"window steps", HWC_FIG_STORE_ROW);
	if (call->winagg && call->wintype == NUMERICOID)
		hwc_formula_execute(
			formula, 4 * count_results(calls->rows, window->frameOptions, window->ordNumCols > 0),
			"numeric operators", HWC_FIG_NUMERIC);
	hwc_predict_expression(calls->work, (Node *) list_make2(call->args, call->aggfilter),
						   calls->rows);
	return false;
}

void
hwc_predict_window(HwcWork *work)
{
	Calls calls = {work, hwc_predict_streaming_child(work)};

	hwc_formula_execute(work->formula, 2 * calls.rows, "rows stored or read", HWC_FIG_STORE_ROW);
	predict_calls((Node *) work->plan->targetlist, &calls);
	hwc_predict_output(work, calls.rows);
}

void
hwc_predict_batch_window(HwcWork *work)
{
	List *keys = ((const HwcWindowPlan *) work->data)->keys;
	int frame = ((const HwcWindowPlan *) work->data)->frame;
	bool is_ordered = list_length(keys) > ((const HwcWindowPlan *) work->data)->npartition_keys;
	double rows = hwc_predict_streaming_child(work);
	ListCell *cell;

	foreach(cell, keys)
		hwc_predict_key(work, exprType(lfirst(cell)), rows);
	hwc_formula_execute(work->formula, rows * (2 + list_length(hwc_work_outputs(work))), "values",
						HWC_FIG_BATCH_COLUMN);
	foreach(cell, hwc_find_aggrefs((Node *) hwc_work_outputs(work)))
	{
		const Aggref *call = lfirst(cell);

		hwc_formula_execute(work->formula, rows, "window steps", HWC_FIG_BATCH_GROUP_ROW);
		if (call->aggtype == NUMERICOID && get_func_prokind(call->aggfnoid) == PROKIND_AGGREGATE)
			hwc_formula_execute(work->formula, count_results(rows, frame, is_ordered),
								"numeric operators", HWC_FIG_NUMERIC);
		hwc_predict_expression(work, (Node *) list_make2(call->args, call->aggfilter), rows);
	}
	hwc_predict_output(work, rows);
}
