/*
 * analysis.h
 *	  What follows from a report's measurements and predictions.
 */
#ifndef HWC_PERF_REPORT_ANALYSIS_H
#define HWC_PERF_REPORT_ANALYSIS_H

#include "perf/report/contents.h"

/* Fills in the causes of time, the rooflines, the serial fraction and the critical path. */
extern void hwc_analyze(HwcReport *report);

/*
 * Divides "spent", which is all or part of what the node spent, among the causes of time.  Returns
 * a bit for each cause that was counted rather than modelled.
 */
extern unsigned hwc_break_down(const HwcReport *report, const HwcNodeReport *node,
							   const HwcAmounts *spent, double *causes);

#endif
