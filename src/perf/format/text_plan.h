/*
 * text_plan.h
 *	  The plan of a text report.
 */
#ifndef HWC_PERF_FORMAT_TEXT_PLAN_H
#define HWC_PERF_FORMAT_TEXT_PLAN_H

#include "perf/report/contents.h"

/* Returns the lines, with all that is known of each node. */
extern List *hwc_whole_plan(const HwcReport *report);

/* Folds nodes to stay within "room" lines, but never one that "verdict" mentions. */
extern List *hwc_short_plan(const HwcReport *report, const char *verdict, int room);

#endif
