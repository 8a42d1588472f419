/*
 * counters.h
 *	  This process's performance counters, through perf_event_open().
 *
 * They count in user mode only, which an unprivileged process may do by default.
 */
#ifndef HWC_MACHINE_COUNTERS_H
#define HWC_MACHINE_COUNTERS_H

#include "machine/events.h"

/* Why hardware counters cannot be used, and what to do about it.  Both are string constants. */
typedef struct HwcCounterProblem
{
	const char *reason; /* NULL if they can be used */
	const char *remedy;
} HwcCounterProblem;

typedef struct HwcCounters
{
	int fds[HWC_NUM_COUNTERS];		/* -1 where there is no counter */
	bool signals[HWC_NUM_COUNTERS]; /* does the counter raise the signal as it counts? */
} HwcCounters;

/* Like hwc_find_events(), but keeps only the events that this process can open. */
extern HwcCounterProblem hwc_usable_events(HwcEvent *events);

/* None of these raises an error, and reading is safe in a signal handler. */
extern void hwc_counters_open(HwcCounters *counters, const HwcEvent *events, int signal);
extern uint64 hwc_counter_read(const HwcCounters *counters, HwcCounter counter);

/* The share of the time that a counter ran: below 1 if it had to share a hardware register. */
extern double hwc_counter_coverage(const HwcCounters *counters, HwcCounter counter);
extern void hwc_counters_close(HwcCounters *counters);

#endif
