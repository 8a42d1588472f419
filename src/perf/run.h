/*
 * run.h
 *	  Plans and runs a statement for its measurements alone.
 */
#ifndef HWC_PERF_RUN_H
#define HWC_PERF_RUN_H

#include "nodes/pg_list.h"

#include "perf/parameters.h"

/*
 * Returns a list of HwcSeries: one, or with "compare" hwc's followed by stock's.  If "runs" is 0,
 * the statement is only planned, and each series holds one report of predictions.
 */
extern List *hwc_run_for_reports(const HwcGivenStatement *given, int runs, bool compare);

#endif
