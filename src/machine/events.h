/*
 * events.h
 *	  What a report counts, and the processor's event for each count.
 */
#ifndef HWC_MACHINE_EVENTS_H
#define HWC_MACHINE_EVENTS_H

#include "machine/cores.h"

typedef enum HwcCounter
{
	HWC_CYCLES,
	HWC_INSTRUCTIONS,
	HWC_BRANCH_MISSES,
	HWC_L1_MISSES,
	HWC_L2_MISSES,
	HWC_LLC_MISSES,
	HWC_TLB_MISSES,
	HWC_SLOTS, /* this and the next five: the top-down method's slots */
	HWC_RETIRING_SLOTS,
	HWC_BAD_SPECULATION_SLOTS,
	HWC_FRONTEND_SLOTS,
	HWC_BACKEND_SLOTS,
	HWC_OTHER_THREAD_SLOTS, /* given to the core's other thread; only AMD counts those as slots */
	HWC_PAGE_FAULTS,
	HWC_NUM_COUNTERS
} HwcCounter;

/* An event in perf_event_open()'s terms.  It has no pointers, so it can be copied to workers. */
typedef struct HwcEvent
{
	bool known; /* false if there is no event for the counter */
	uint32 type;
	uint64 config;
	uint64 config1;
} HwcEvent;

typedef enum HwcEventStart
{
	HWC_EVENT_DISABLED,
	HWC_EVENT_ENABLED
} HwcEventStart;

extern const char *const hwc_counter_names[HWC_NUM_COUNTERS];

/* Defines hwc.perf_events. */
extern void hwc_events_init(void);

/* Why libpfm4 cannot be used, as a string constant; NULL if it can. */
extern const char *hwc_libpfm_problem(void);

extern bool hwc_events_are_off(void);

/*
 * Chooses an event for each counter that one kind of core counts with a single event.  Only the
 * first kind gets those that belong to no kind, such as page faults.  Returns the counters for
 * which hwc.perf_events names an event, as bits.
 */
extern unsigned hwc_find_events(const HwcCoreKind *kind, bool is_first_kind, HwcEvent *events);

/* The result is not known if "config" is zero. */
extern HwcEvent hwc_raw_event(const HwcCoreKind *kind, uint64 config);
extern HwcEvent hwc_cycles_event(const HwcCoreKind *kind);

/*
 * Opens an event for this process in user mode, which needs no privilege by default.  "leader" is
 * its group's descriptor, or -1.  It overflows after each "period", unless that is 0.  Returns the
 * descriptor, or -1 with errno set.
 */
extern int hwc_open_event(const HwcEvent *event, int leader, uint64 period, HwcEventStart start);

#endif
