/*
 * events.h
 *	  What a report counts, and the processor's event for each count.
 */
#ifndef HWC_MACHINE_EVENTS_H
#define HWC_MACHINE_EVENTS_H

typedef enum HwcCounter
{
	HWC_CYCLES,
	HWC_INSTRUCTIONS,
	HWC_BRANCH_MISSES,
	HWC_L1_MISSES,
	HWC_L2_MISSES,
	HWC_LLC_MISSES,
	HWC_TLB_MISSES,
	HWC_SLOTS, /* this and the next three: the top-down method's issue slots */
	HWC_RETIRING_SLOTS,
	HWC_FRONTEND_SLOTS,
	HWC_BACKEND_SLOTS,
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

extern const char *const hwc_counter_names[HWC_NUM_COUNTERS];

/* Defines hwc.perf_events. */
extern void hwc_events_init(void);

/* Why libpfm4 cannot be used, as a string constant; NULL if it can. */
extern const char *hwc_libpfm_problem(void);

/* Chooses an event for each counter, as hwc.perf_events says.  Returns false if that is off. */
extern bool hwc_find_events(HwcEvent *events);

#endif
