/*
 * cost.c
 *	  The figures of HwcShare.
 */
#include "postgres.h"

#include "cost/operations.h"
#include "model/walk.h"
#include "ops/share/share.h"

void
hwc_predict_share(HwcWork *work)
{
	const HwcSharePlan *data = work->data;
	double passes = work->request.loops / work->request.processes * data->nshares;
	double rows = hwc_predict_child(work, outerPlan(work->plan),
									hwc_request(work, passes, work->request.fraction));
	int columns = list_length(work->plan->targetlist) - list_length(work->common.unused);
	HwcKeyCounts keys = {0};

	hwc_count_key(&keys, (Node *) data->key);
	hwc_cost_keys(work->formula, &keys, rows, true);
	hwc_formula_execute(work->formula, work->rows * columns, "values kept", HWC_FIG_BATCH_COLUMN);
}
