/*
 * verdict.h
 *	  The conclusion of a report: why the query is slow, and what would help.
 */
#ifndef HWC_PERF_REPORT_VERDICT_H
#define HWC_PERF_REPORT_VERDICT_H

#include "perf/report/series.h"

/* Puts hwc itself first among the causes of the report that is shown, if stock is faster. */
extern void hwc_judge_against_stock(const HwcSeries *hwc, const HwcSeries *stock);

/* The stable name of the cause, such as "missing_index"; "none" if nothing is wrong. */
extern const char *hwc_name_cause(const HwcReport *report);

/* A phrase, without a full stop, that says where the time goes and why. */
extern char *hwc_say_bottleneck(const HwcReport *report);

/* One or more sentences of advice, with their SQL. */
extern char *hwc_say_remedy(const HwcReport *report);

/* The SQL of the remedy for the first cause, or NULL. */
extern const char *hwc_remedy_sql(const HwcReport *report);

#endif
