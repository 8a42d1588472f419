/*
 * counters.h
 *	  This process's performance counters, through perf_event_open().
 *
 * They count in user mode only, which an unprivileged process may do by default.
 */
#ifndef HWC_COUNTERS_H
#define HWC_COUNTERS_H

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

/* What the kernel is asked to count.  It holds no pointer, so that workers can be given it. */
typedef struct HwcEvent
{
	bool known;
	uint32 type;
	uint64 config;
	uint64 config1;
} HwcEvent;

/* Why there are no hardware counters.  Both are string constants. */
typedef struct HwcCounterProblem
{
	const char *reason; /* NULL if there are some */
	const char *remedy;
} HwcCounterProblem;

typedef struct HwcCounters
{
	int fds[HWC_NUM_COUNTERS];		/* -1 where there is no counter */
	bool signals[HWC_NUM_COUNTERS]; /* does it raise the signal every so many events? */
} HwcCounters;

/* events.c */
extern const char *const hwc_counter_names[HWC_NUM_COUNTERS];
extern void hwc_events_init(void);

/* Why that library cannot be used, as a string constant; NULL if it can. */
extern const char *hwc_libpfm_problem(void);

/* Fills in an event for each counter, by hwc.perf_events.  Returns false if that is off. */
extern bool hwc_find_events(HwcEvent *events);

/* counters.c.  The same, keeping only the events that this process can open. */
extern HwcCounterProblem hwc_usable_events(HwcEvent *events);

/* None of these raises an error, and reading is safe in a signal handler. */
extern void hwc_counters_open(HwcCounters *counters, const HwcEvent *events, int signal);
extern uint64 hwc_counter_read(const HwcCounters *counters, HwcCounter counter);

/* The share of the time that it counted: below 1 if it took turns with others. */
extern double hwc_counter_coverage(const HwcCounters *counters, HwcCounter counter);
extern void hwc_counters_close(HwcCounters *counters);

#endif
