/*
 * cost.c
 *	  The figures of Limit and HwcLimit.
 */
#include "postgres.h"

#include "model/walk.h"
#include "ops/limit/limit.h"

/* Pinning a page, finding a tuple in it and letting go take about as long as this many rows. */
#define ROWS_PER_FETCH 20

/* Returns the child's rows. */
static double
predict_child(HwcWork *work, const Node *offset, const Node *count)
{
	Plan *child = outerPlan(work->plan);
	double wanted = work->plan->plan_rows * work->request.fraction;
	HwcRequest request;

	if (offset != NULL && IsA(offset, Const) && !((const Const *) offset)->constisnull)
		wanted += Max((double) DatumGetInt64(((const Const *) offset)->constvalue), 0);
	request = hwc_request(work, work->request.loops, hwc_share(wanted, child->plan_rows));
	request.bounded = count != NULL;
	return hwc_predict_child(work, child, request);
}

void
hwc_predict_core_limit(HwcWork *work)
{
	const Limit *limit = (const Limit *) work->plan;

	hwc_formula_execute(work->formula, predict_child(work, limit->limitOffset, limit->limitCount),
						"rows counted", HWC_FIG_OPERATOR);
}

void
hwc_predict_limit(HwcWork *work)
{
	const HwcLimitPlan *data = work->data;
	ListCell *cell;

	predict_child(work, (const Node *) data->offset, (const Node *) data->count);
	foreach(cell, data->late)
	{
		hwc_formula_execute(work->formula, work->rows * ROWS_PER_FETCH, "rows' worth of fetching",
							HWC_FIG_ROW);
		hwc_formula_execute(work->formula,
							work->rows * list_length(hwc_late_columns(lfirst(cell)).outputs),
							"columns", HWC_FIG_COLUMN);
	}
}
