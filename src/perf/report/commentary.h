/*
 * commentary.h
 *	  What a report says in words, whatever its format.
 */
#ifndef HWC_PERF_REPORT_COMMENTARY_H
#define HWC_PERF_REPORT_COMMENTARY_H

#include "perf/report/series.h"

typedef struct HwcCauseInfo
{
	const char *name; /* in column names and keys */
	const char *phrase;
	char symbol; /* in a bar of text */
} HwcCauseInfo;

extern const HwcCauseInfo hwc_causes[HWC_NUM_CAUSES];

/* A time to three digits: "1.23 s", "45.6 ms". */
extern char *hwc_say_time(double ns);

/* Of the whole series.  Each returns NULL if there is nothing to say. */
extern char *hwc_say_runs(const HwcSeries *series);
extern char *hwc_say_comparison(const HwcSeries *hwc, const HwcSeries *stock);

/* Of one report */
extern char *hwc_say_prediction(const HwcReport *report);
extern char *hwc_say_plan_choice(const HwcReport *report);
extern char *hwc_say_breakdown_source(const HwcReport *report);
extern char *hwc_say_counters(const HwcReport *report);
extern char *hwc_say_method(const HwcReport *report);
extern char *hwc_say_scaling(const HwcReport *report);
extern char *hwc_say_critical_path(const HwcReport *report);
extern char *hwc_say_cache(const HwcNodeReport *node);
extern char *hwc_say_removed(const HwcNodeReport *node);
extern char *hwc_say_loops(const HwcReport *report, const HwcNodeReport *node);
extern char *hwc_say_roofline(const HwcReport *report, const HwcNodeReport *node);

/* The largest causes with their shares: "executing 61%, memory 30%". */
extern char *hwc_say_causes(const double *causes);

/* The times of a list of HwcParts; NULL if it is empty. */
extern char *hwc_say_parts(List *parts);

/* The CPU time and every count that was measured; NULL if the query did not run. */
extern char *hwc_say_counts(const HwcReport *report, const HwcAmounts *spent);

#endif
