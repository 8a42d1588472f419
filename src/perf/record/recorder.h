/*
 * recorder.h
 *	  Divides this process's time and counted events among the sites where it spends them.
 */
#ifndef HWC_PERF_RECORD_RECORDER_H
#define HWC_PERF_RECORD_RECORDER_H

#include "perf/record/ledger.h"
#include "perf/record/waits.h"

/* The same for every process of a run. */
typedef struct HwcRecorderSetup
{
	int nsites;
	int64 origin; /* of the timeline, by hwc_now() */
	HwcEventPlan events;
} HwcRecorderSetup;

/* How much was measured exactly, and what measuring cost. */
typedef struct HwcMethod
{
	double boundaries;		 /* between regions */
	double clock_readings;	 /* boundaries at which the clock was read */
	double counter_readings; /* and the counters too */
	double overflows;		 /* samples that a counter asked for */
	double overhead_ns;
} HwcMethod;

/* When the clock is read at a boundary between regions. */
typedef enum HwcReadClock
{
	HWC_READ_WITHIN_BUDGET,
	HWC_READ_ALWAYS
} HwcReadClock;

#define HWC_LEADER (-1)

/* Flat, so that a worker can hand it over in shared memory. */
typedef struct HwcRecording
{
	int worker; /* its number, or HWC_LEADER */
	HwcMethod method;
	HwcWaits waits;
	int64 slice_ns;
	int nentries;
	HwcEntry entries[FLEXIBLE_ARRAY_MEMBER];
} HwcRecording;

#define HWC_RECORDING_SIZE(nentries)                                                               \
	(offsetof(HwcRecording, entries) + sizeof(HwcEntry) * (nentries))

/*
 * Starts recording, in the region of "site".  "locate" must return the site that is running, and is
 * called in a signal handler.  Recording stops if the current memory context is reset.
 */
extern void hwc_recorder_start(const HwcRecorderSetup *setup, int site, int (*locate)(void));
extern bool hwc_recorder_is_running(void);

/*
 * Ends the current region, and starts that of "site".  "alone" promises that no other site runs
 * before the next call.
 */
extern void hwc_recorder_enter(int site, bool alone, HwcReadClock read_clock);

/* Both stop the recorder.  The recording is allocated in the current memory context. */
extern HwcRecording *hwc_recorder_finish(void);
extern void hwc_recorder_abandon(void);

#endif
