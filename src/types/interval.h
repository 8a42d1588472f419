/*
 * interval.h
 *	  The order and the limits of intervals.
 */
#ifndef HWC_TYPES_INTERVAL_H
#define HWC_TYPES_INTERVAL_H

#include "common/int.h"
#include "datatype/timestamp.h"

/* Intervals compare as these microseconds do, the infinite ones too.  They take at most 75 bits. */
static inline int128
hwc_interval_span(const Interval *interval)
{
	int64 days = (int64) interval->month * DAYS_PER_MONTH + interval->day;

	return (int128) days * USECS_PER_DAY + interval->time;
}

/* From PostgreSQL 17 on, an interval whose fields are all at one of their limits is infinite. */
static inline bool
hwc_interval_may_be_infinite(const Interval *interval)
{
	return interval->month == PG_INT32_MIN || interval->month == PG_INT32_MAX;
}

/* Returns false if a field overflows, or an infinity may be involved. */
static inline bool
hwc_interval_add(const Interval *a, const Interval *b, Interval *sum)
{
	return !hwc_interval_may_be_infinite(a) && !hwc_interval_may_be_infinite(b) &&
		   !pg_add_s32_overflow(a->month, b->month, &sum->month) &&
		   !pg_add_s32_overflow(a->day, b->day, &sum->day) &&
		   !pg_add_s64_overflow(a->time, b->time, &sum->time) && !hwc_interval_may_be_infinite(sum);
}

#endif
