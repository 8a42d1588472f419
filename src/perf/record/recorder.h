/*
 * recorder.h
 *	  Divides this process's time and counted events among the sites where it spends them.
 */
#ifndef HWC_PERF_RECORD_RECORDER_H
#define HWC_PERF_RECORD_RECORDER_H

#include "perf/record/ledger.h"

/* The same for every process of a run. */
typedef struct HwcRecorderSetup
{
	int nsites;
	int64 origin; /* of the timeline, by hwc_now() */
	HwcEvent events[HWC_NUM_COUNTERS];
} HwcRecorderSetup;

/* How the measuring went. */
typedef struct HwcMethod
{
	double boundaries;		 /* between regions */
	double clock_readings;	 /* boundaries at which the clock was read */
	double counter_readings; /* and the counters too */
	double overflows;		 /* samples that a counter asked for */
	double overhead_ns;
} HwcMethod;

#define HWC_LEADER (-1)

/* Flat, so that a worker can hand it over in shared memory. */
typedef struct HwcRecording
{
	int worker;						   /* its number, or HWC_LEADER */
	double coverage[HWC_NUM_COUNTERS]; /* 0 if not measured; the amounts are scaled up by it */
	HwcMethod method;
	int64 slice_ns;
	int nentries;
	HwcEntry entries[FLEXIBLE_ARRAY_MEMBER];
} HwcRecording;

#define HWC_RECORDING_SIZE(nentries)                                                               \
	(offsetof(HwcRecording, entries) + sizeof(HwcEntry) * (nentries))

/*
 * Starts in the region of "site".  A signal handler calls "locate" for the running site.
 * Recording stops at the latest when the current memory context goes.
 */
extern void hwc_recorder_start(const HwcRecorderSetup *setup, int site, int (*locate)(void));
extern bool hwc_recorder_is_running(void);

/*
 * From now on the process is in the region of this site.  If "alone", nothing else runs there.
 * If "insist", the clock is read whatever that costs.
 */
extern void hwc_recorder_enter(int site, bool alone, bool insist);

/* Both stop it. */
extern HwcRecording *hwc_recorder_finish(void);
extern void hwc_recorder_abandon(void);

#endif
