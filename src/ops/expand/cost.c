/*
 * cost.c
 *	  The figures of Values Scan, ProjectSet, and the nodes that replace them and function scans.
 */
#include "postgres.h"

#include "expr/sets/set_call.h"
#include "model/walk.h"
#include "ops/expand/expand.h"

/* Core compiles each item of the list when it gets to its row. */
void
hwc_predict_values_scan(HwcWork *work)
{
	double examined = hwc_predict_examined(work);
	List *row = linitial(((ValuesScan *) work->plan)->values_lists);

	hwc_formula_execute(work->formula, examined * list_length(row), "items compiled",
						HWC_FIG_STORE_ROW);
	hwc_predict_expression(work, (Node *) row, examined);
	hwc_predict_output(work, examined);
}

void
hwc_predict_project_set(HwcWork *work)
{
	hwc_formula_execute(work->formula, hwc_predict_streaming_child(work), "sets started",
						HWC_FIG_STORE_ROW);
	hwc_formula_execute(work->formula, work->rows, "rows returned", HWC_FIG_ROW);
	hwc_predict_output(work, work->rows);
}

/* The figure for each row of the call's sets. */
static HwcFigure
figure_for_rows(Node *call)
{
	const HwcSetKernel *kernel = hwc_set_kernel(call);

	if (kernel == NULL)
		return HWC_FIG_STORE_ROW;
	return kernel->copies ? HWC_FIG_TEXT : HWC_FIG_BATCH_COLUMN;
}

void
hwc_predict_expansion(HwcWork *work)
{
	const HwcExpandPlan *data = work->data;
	double sets = outerPlan(work->plan) ? hwc_predict_streaming_child(work) : work->request.loops;
	double examined = hwc_predict_examined(work);
	double computed = sets;
	int repeated = list_length(data->carried);
	ListCell *cell;

	if (hwc_is_for_report(work))
		repeated = Min(repeated, list_length(hwc_work_outputs(work)));
	if (data->has_cache && work->actual == NULL && data->distinct_inputs > 0)
		computed = Min(sets, data->distinct_inputs * work->request.processes);
	hwc_formula_execute(work->formula, sets, "sets started", HWC_FIG_BATCH_PROBE_ROW);
	hwc_predict_expression(work, (Node *) data->carried, sets);
	foreach(cell, data->calls)
	{
		Node *call = lfirst(cell);

		hwc_predict_expression(work, hwc_set_kernel(call) ? (Node *) hwc_set_inputs(call) : call,
							   computed);
		hwc_formula_execute(work->formula, examined * hwc_share(computed, sets), "rows made",
							figure_for_rows(call));
	}
	hwc_formula_execute(work->formula, examined * repeated, "values repeated",
						HWC_FIG_BATCH_OPERATOR);
	hwc_predict_conditions(work, data->conditions, examined, examined);
	hwc_predict_output(work, examined);
}
