/*
 * counts.h
 *	  The counted events of any part of a run, and the top-down breakdown that follows from them.
 */
#ifndef HWC_PERF_REPORT_COUNTS_H
#define HWC_PERF_REPORT_COUNTS_H

#include "perf/report/contents.h"

/* The events in "spent", scaled up for the time that the counter missed; -1 if not measured. */
extern double hwc_events_in(const HwcReport *report, const HwcAmounts *spent, HwcCounter counter);

/* Was there an event for the counter, whether or not it ever had a turn? */
extern bool hwc_was_opened(const HwcReport *report, HwcCounter counter);

/* Adds the counts and the top-down shares that were measured. */
extern List *hwc_add_counters(List *properties, const HwcReport *report, const HwcAmounts *spent);

/* ", cycles 1.2e9, ..." for all that the run counted, except the top-down method's slots */
extern char *hwc_say_events(const HwcReport *report, const HwcAmounts *spent);

/* "retiring 31%, ...", or "not measured".  NULL if the machine has no events for it. */
extern char *hwc_say_top_down(const HwcReport *report, const HwcAmounts *spent);

#endif
