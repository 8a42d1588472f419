/*
 * cost.c
 *	  The figures of Recursive Union and HwcRecursiveUnion.
 */
#include "postgres.h"

#include "model/walk.h"
#include "ops/recursion/recursion.h"

/* The planner's guess for the depth of a recursive query. */
#define RECURSION_STEPS 10

void
hwc_predict_recursion(HwcWork *work)
{
	const RecursiveUnion *core = (const RecursiveUnion *) work->plan;
	const HwcRecursionPlan *data = work->data;
	double steps = work->request.loops * RECURSION_STEPS * work->request.fraction;
	double rows = hwc_predict_streaming_child(work);

	work->predictor->changes[work->batched ? data->param : core->wtParam] = steps;
	rows += hwc_predict_child(work, innerPlan(work->plan), hwc_request(work, steps, 1));
	hwc_formula_execute(work->formula, rows, "rows stored",
						work->batched ? HWC_FIG_BATCH_BUILD_ROW : HWC_FIG_STORE_ROW);
	if (work->batched ? data->operators != NIL : core->numCols > 0)
		hwc_formula_execute(work->formula, rows, "rows hashed",
							work->batched ? HWC_FIG_BATCH_GROUP_ROW : HWC_FIG_GROUP_ROW);
}
