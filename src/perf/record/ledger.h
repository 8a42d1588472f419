/*
 * ledger.h
 *	  What a process spent, by slice of time and by site.
 *
 * A "site" is a plan node in one of its phases, numbered by HWC_SITE().  A "measure" is anything
 * that can be spent there: a kind of time, or a counter's events.
 */
#ifndef HWC_PERF_RECORD_LEDGER_H
#define HWC_PERF_RECORD_LEDGER_H

#include "machine/counters.h"
#include "machine/phase.h"

/*
 * The first measures are the HwcCounters, as counted: hwc_events_in() scales them.  Times are in
 * nanoseconds.
 */
typedef enum HwcMeasure
{
	HWC_ENABLED = HWC_NUM_COUNTERS, /* plus a counter: the time that it should have counted for */
	HWC_RUNNING = 2 * HWC_NUM_COUNTERS, /* plus a counter: the time that it did */
	HWC_WALL = 3 * HWC_NUM_COUNTERS,
	HWC_OFF_CPU,
	HWC_IO,			 /* in one of core's I/O wait events, on the processor or off it */
	HWC_WAITING,	 /* off the processor for any other reason */
	HWC_RUN_DELAY,	 /* the part of HWC_WAITING in which it was ready, but got no processor */
	HWC_ASLEEP,		 /* the part of HWC_WAITING in which it slept in a wait event */
	HWC_WORKING,	 /* on the processor outside I/O, by samples alone */
	HWC_IN_ROUTINES, /* the part of that in a trigger, or a function in SQL or a PL */
	HWC_WAITS,		 /* how often the process gave the processor up */
	HWC_SAMPLES,
	HWC_NUM_MEASURES
} HwcMeasure;

#define HWC_SITE(node_id, phase) ((int) (phase) + HWC_PHASES * (node_id))
#define HWC_SITE_NODE(site) ((site) / HWC_PHASES)
#define HWC_SITE_PHASE(site) ((HwcPhase) ((site) % HWC_PHASES))

typedef struct HwcAmounts
{
	double of[HWC_NUM_MEASURES];
} HwcAmounts;

typedef struct HwcEntry
{
	int slice;
	int site;
	HwcAmounts amounts;
} HwcEntry;

typedef struct HwcLedger
{
	int64 slice_ns; /* doubles as time goes on, so that the size is bounded */
	int nsites;
	int *latest; /* by site: its last entry, or -1 */
	int capacity;
	int nentries;
	HwcEntry *entries; /* in the order of their slices */
} HwcLedger;

extern void hwc_ledger_init(HwcLedger *ledger, int nsites);

/*
 * The site's amounts in the slice that holds this time, for the caller to add to.  The time must
 * not go backwards between calls.  Safe in a signal handler.
 */
extern HwcAmounts *hwc_ledger_at(HwcLedger *ledger, int site, int64 elapsed_ns);

static inline void
hwc_add_amounts(HwcAmounts *sum, const HwcAmounts *amounts)
{
	for (int m = 0; m < HWC_NUM_MEASURES; m++)
		sum->of[m] += amounts->of[m];
}

static inline double
hwc_cpu_ns(const HwcAmounts *spent)
{
	return Max(spent->of[HWC_WALL] - spent->of[HWC_OFF_CPU], 0);
}

#endif
