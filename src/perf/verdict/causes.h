/*
 * causes.h
 *	  Looks for every known cause of slowness in a report.
 */
#ifndef HWC_PERF_VERDICT_CAUSES_H
#define HWC_PERF_VERDICT_CAUSES_H

#include "executor/execdesc.h"

#include "perf/verdict/finding.h"

/* Sets the report's own times and its findings.  It needs the executor, and hwc_analyze()'s work.
 */
extern void hwc_find_causes(HwcReport *report, const QueryDesc *query);

#endif
