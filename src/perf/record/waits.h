/*
 * waits.h
 *	  Why a process was off the processor: the wait events that it slept in, and the scheduler's
 *	  account of how long it was ready to run.
 *
 * All but opening and closing is safe in a signal handler.
 */
#ifndef HWC_PERF_RECORD_WAITS_H
#define HWC_PERF_RECORD_WAITS_H

#define HWC_MAX_WAITS 16
#define HWC_WAIT_CLASS(event) ((event) &0xFF000000U)

typedef struct HwcWait
{
	int node_id;
	uint32 event; /* as in my_wait_event_info */
	double ns;
} HwcWait;

/* The longest waits of a process.  Unused entries are zero. */
typedef struct HwcWaits
{
	HwcWait of[HWC_MAX_WAITS];
} HwcWaits;

extern void hwc_add_wait(HwcWaits *waits, HwcWait wait);

/* Returns a descriptor for the caller to close, or -1 if the kernel keeps no such account. */
extern int hwc_open_run_delay(void);

/* The nanoseconds that this process has spent waiting for a free processor; 0 if unknown. */
extern double hwc_read_run_delay(int fd);

#endif
