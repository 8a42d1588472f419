/*
 * event_groups.h
 *	  The events that a report counts, in groups that the processor can count at one time.
 */
#ifndef HWC_MACHINE_EVENT_GROUPS_H
#define HWC_MACHINE_EVENT_GROUPS_H

#include "machine/events.h"

#define HWC_MAX_GROUP_EVENTS 8
#define HWC_MAX_EVENT_GROUPS 24

/* Why hardware counters cannot be used, and what to do about it.  Both are string constants. */
typedef struct HwcCounterProblem
{
	const char *reason; /* NULL if they can be used */
	const char *remedy;
} HwcCounterProblem;

typedef struct HwcEventGroup
{
	unsigned counters; /* those that it adds to, as bits */
	bool is_top_down;
	HwcSlotFormula formula;
	int nevents;
	HwcEvent events[HWC_MAX_GROUP_EVENTS]; /* the first is the leader */
	int meanings[HWC_MAX_GROUP_EVENTS];	   /* HwcSlotEvents if is_top_down, else HwcCounters */
} HwcEventGroup;

/* It has no pointers, so it can be copied to workers. */
typedef struct HwcEventPlan
{
	unsigned counters; /* those of all groups, as bits */
	int ngroups;
	HwcEventGroup groups[HWC_MAX_EVENT_GROUPS];
} HwcEventPlan;

/* Groups those of the events in hwc.perf_events that this process can open. */
extern HwcCounterProblem hwc_plan_events(HwcEventPlan *plan);

#endif
