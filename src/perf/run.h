/*
 * run.h
 *	  Plans and runs a statement for its measurements alone.
 */
#ifndef HWC_PERF_RUN_H
#define HWC_PERF_RUN_H

#include "nodes/pg_list.h"

/* Returns a list of HwcSeries.  With no runs, each holds one report of the plan. */
extern List *hwc_run_for_reports(const char *text, int runs, bool compare);

#endif
