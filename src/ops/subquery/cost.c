/*
 * cost.c
 *	  The figures of HwcSubquery.
 */
#include "postgres.h"

#include "model/walk.h"
#include "ops/subquery/subquery.h"

void
hwc_predict_subquery(HwcWork *work)
{
	const HwcSubqueryPlan *data = work->data;
	Plan *pass = innerPlan(work->plan);
	HwcRequest calls = work->request;
	HwcRequest passes = hwc_request(work, work->request.processes, 1);
	double rows;

	if (pass == NULL)
	{
		pass = outerPlan(work->plan);
		passes.loops = calls.loops;
	}
	else
	{
		/* Whichever way is cheaper takes nearly all of the work. */
		if (calls.loops * data->call_ns < data->pass_ns)
			passes.loops = 0;
		else
			calls.loops = 0;
		hwc_predict_child(work, outerPlan(work->plan), calls);
	}

	passes.feeds_batches = true;
	rows = hwc_predict_child(work, pass, passes);
	hwc_formula_execute(work->formula, rows, "rows kept", HWC_FIG_BATCH_BUILD_ROW);
}
