/*
 * verdict.h
 *	  The conclusion of a report: where the time goes, and what would help.
 */
#ifndef HWC_PERF_REPORT_VERDICT_H
#define HWC_PERF_REPORT_VERDICT_H

#include "perf/report/contents.h"

/* A phrase that names the node that takes most time. */
extern char *hwc_say_bottleneck(const HwcReport *report);

/* One or more sentences of advice. */
extern char *hwc_say_remedy(const HwcReport *report);

#endif
