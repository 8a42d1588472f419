/*
 * clock.h
 *	  Clocks in whole nanoseconds, which instr_time gives only from PostgreSQL 16 on.
 */
#ifndef HWC_MACHINE_CLOCK_H
#define HWC_MACHINE_CLOCK_H

#include <time.h>

#define HWC_NS_PER_MS 1e6
#define HWC_NS_PER_SECOND INT64CONST(1000000000)

static inline int64
hwc_read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * HWC_NS_PER_SECOND + now.tv_nsec;
}

/* The same in every process of the machine. */
static inline int64
hwc_now(void)
{
	return hwc_read_clock(CLOCK_MONOTONIC);
}

/* The time for which this process has had a processor.  Reading it takes a system call. */
static inline int64
hwc_cpu_time(void)
{
	return hwc_read_clock(CLOCK_THREAD_CPUTIME_ID);
}

/* The first few of many short steps are all timed, and then one in so many. */
#define HWC_TIMED_STEPS 32

/* How many steps the one with this number, from 1, stands for; 0 if it is not to be timed. */
static inline int
hwc_sampling_weight(int64 step)
{
	if (step <= HWC_TIMED_STEPS)
		return 1;
	return step % HWC_TIMED_STEPS == 0 ? HWC_TIMED_STEPS : 0;
}

#endif
