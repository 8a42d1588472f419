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

#endif
