/*
 * cost.c
 *	  The figures of HwcKeptScan.
 */
#include "postgres.h"

#include "model/walk.h"
#include "ops/kept_scan/kept_scan.h"

/* About so many passes cost what keeping the rows does. */
#define PASSES_BEFORE_KEEPING 2

void
hwc_predict_kept_scan(HwcWork *work)
{
	Plan *source = outerPlan(work->plan);
	Plan *direct = innerPlan(work->plan) ? innerPlan(work->plan) : source;
	double rebuilds = hwc_predict_rebuilds(work, source);
	double passes = Min(work->request.loops, PASSES_BEFORE_KEEPING * rebuilds);
	double builds = Min(rebuilds, work->request.loops - passes);
	double kept;

	if (direct != source)
		hwc_predict_child(work, direct, hwc_request(work, passes, work->request.fraction));
	kept = hwc_predict_child(work, source,
							 hwc_request(work, direct == source ? passes + builds : builds, 1));
	hwc_formula_execute(work->formula, kept, "rows kept", HWC_FIG_BATCH_BUILD_ROW);
	hwc_formula_execute(work->formula, work->request.loops - passes, "searches", HWC_FIG_PROBE_ROW);
	hwc_predict_output(work, work->rows);
}
