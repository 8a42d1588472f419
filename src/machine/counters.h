/*
 * counters.h
 *	  This process's performance counters, through perf_event_open().
 *
 * None of these functions raises an error, and all but opening and closing are safe in a signal
 * handler.  Sets of counters are passed as bits.
 */
#ifndef HWC_MACHINE_COUNTERS_H
#define HWC_MACHINE_COUNTERS_H

#include "machine/event_groups.h"

/* Totals since the counters were opened. */
typedef struct HwcReading
{
	double count;	   /* not scaled */
	double enabled_ns; /* the process's time on a processor */
	double running_ns; /* the part of it in which the event was counted */
} HwcReading;

typedef struct HwcOpenGroup
{
	HwcEventGroup planned;
	int fds[HWC_MAX_GROUP_EVENTS];
	uint64 values[HWC_MAX_GROUP_EVENTS]; /* at the latest reading, like the rest */
	double counts[HWC_NUM_COUNTERS];
	double enabled_ns;
	double running_ns;
} HwcOpenGroup;

typedef struct HwcCounters
{
	unsigned open;
	unsigned signalled; /* those for which an event raises the signal as it counts */
	int ngroups;
	HwcOpenGroup groups[HWC_MAX_EVENT_GROUPS];
} HwcCounters;

extern void hwc_counters_open(HwcCounters *counters, const HwcEventPlan *plan, int signal);
extern void hwc_counters_close(HwcCounters *counters);

/* Fills in "readings", by HwcCounter, for those of the wanted counters that are open. */
extern void hwc_counters_read(HwcCounters *counters, unsigned wanted, HwcReading *readings);

/* The counters whose events a signal from this descriptor is a sample of. */
extern unsigned hwc_counters_sampled_by(const HwcCounters *counters, int fd);

#endif
