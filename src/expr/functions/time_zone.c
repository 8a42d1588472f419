/*
 * time_zone.c
 *	  Time zone conversions for a batch.
 *
 * The rules always come from core.  Core is asked once per batch for the periods of constant offset
 * that span the batch's times, and each time is then looked up among them.  A time outside those
 * periods, or a local time that a change of offset makes ambiguous, is converted by core.
 */
#include "postgres.h"

#include "parser/scansup.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "expr/functions/time_zone.h"
#include "kernel/arith.h"

#define UNIX_EPOCH_SECONDS ((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY)

#define MAX_PERIODS 128

/* A POSIX zone may be up to a week from UTC. */
#define MAX_OFFSET (8 * USECS_PER_DAY)

/* Consecutive periods, from the start of a range.  All in microseconds. */
typedef struct Periods
{
	int count;
	int64 ends[MAX_PERIODS];
	int64 offsets[MAX_PERIODS + 1]; /* the last is that of the period after them */
} Periods;

pg_tz *
hwc_zone_named(const char *name, Size size)
{
	char copy[TZ_STRLEN_MAX + 1];
	char *lower;
	pg_tz *zone = NULL;
	int offset = 0;
	int kind;

	if (size > TZ_STRLEN_MAX)
		return NULL;
	memcpy(copy, name, size);
	copy[size] = '\0';
	lower = downcase_truncate_identifier(copy, (int) size, false);
	kind = hwc_decode_zone_abbreviation(lower, &offset, &zone);
	pfree(lower);

	if (kind == TZ || kind == DTZ)
		return pg_tzset_offset(-offset);
	return kind == UNKNOWN_FIELD ? pg_tzset(copy) : NULL;
}

static pg_time_t
unix_seconds(int64 time)
{
	return hwc_floor_divide(time, USECS_PER_SEC) + UNIX_EPOCH_SECONDS;
}

/*
 * Finds the periods that span the times, starting "lead" before the earliest.  It stops at n
 * periods, since converting each time through core would then be cheaper.  Returns true if the
 * first period lasts well beyond the latest time, whatever the offsets are.
 */
static bool
find_periods(pg_tz *zone, const int64 *times, int n, int64 lead, Periods *periods)
{
	int64 first = PG_INT64_MAX;
	int64 last = PG_INT64_MIN;

	hwc_extend_range(times, n, &first, &last);
	first -= lead;
	for (periods->count = 0; first <= last && periods->count < Min(n, MAX_PERIODS);)
	{
		pg_time_t second = unix_seconds(first);
		const struct pg_tm *local = pg_localtime(&second, zone);
		pg_time_t boundary;
		long before;
		long after;
		int before_dst;
		int after_dst;
		int found = pg_next_dst_boundary(&second, &before, &before_dst, &boundary, &after,
										 &after_dst, zone);

		/* Give up on a zone that counts leap seconds, since no plain offset describes it. */
		if (found < 0 || local == NULL || local->tm_gmtoff != before ||
			(second + before - local->tm_sec) % SECS_PER_MINUTE != 0 || !pg_tz_acceptable(zone))
			return false;
		first = found ? (boundary - UNIX_EPOCH_SECONDS) * USECS_PER_SEC : PG_INT64_MAX / 2;
		periods->offsets[periods->count] = before * USECS_PER_SEC;
		periods->ends[periods->count++] = first;
		periods->offsets[periods->count] = (found ? after : before) * USECS_PER_SEC;
	}
	return periods->count == 1 && last + MAX_OFFSET < periods->ends[0];
}

/* Binary search for the time's period.  Returns periods->count if it lies after them all. */
static inline int
period_of(const Periods *periods, int64 time)
{
	int first = 0;

	for (int size = periods->count + 1; size > 1; size -= size / 2)
		first += periods->ends[first + size / 2 - 1] <= time ? size / 2 : 0;
	return first;
}

bool
hwc_zone_to_local(pg_tz *zone, int64 *times, int n)
{
	Periods periods;

	if (find_periods(zone, times, n, 0, &periods))
	{
		for (int i = 0; i < n; i++)
			times[i] += periods.offsets[0];
		return true;
	}
	for (int i = 0; i < n; i++)
	{
		int period = period_of(&periods, times[i]);
		struct pg_tm fields;
		fsec_t fraction;
		int offset;

		if (likely(period < periods.count))
			times[i] += periods.offsets[period];
		else if (timestamp2tm(times[i], &offset, &fields, &fraction, NULL, zone) != 0 ||
				 tm2timestamp(&fields, fraction, NULL, &times[i]) != 0)
			return false;
	}
	return true;
}

bool
hwc_zone_to_instants(pg_tz *zone, int64 *times, int n)
{
	Periods periods;

	/*
	 * Core finds the first change of offset after the same time on the day before, and tries the
	 * offsets on both sides of it.  If both put the time before the change, the earlier offset
	 * applies.  Every other case goes to core.
	 */
	if (find_periods(zone, times, n, USECS_PER_DAY, &periods))
	{
		for (int i = 0; i < n; i++)
			times[i] -= periods.offsets[0];
		return true;
	}
	for (int i = 0; i < n; i++)
	{
		int period = period_of(&periods, times[i] - USECS_PER_DAY);
		struct pg_tm fields;
		fsec_t fraction;

		if (likely(period < periods.count &&
				   times[i] - Min(periods.offsets[period], periods.offsets[period + 1]) <
					   periods.ends[period]))
			times[i] -= periods.offsets[period];
		else if (timestamp2tm(times[i], NULL, &fields, &fraction, NULL, NULL) == 0)
			times[i] += DetermineTimeZoneOffset(&fields, zone) * USECS_PER_SEC;
		else
			return false;
	}
	return true;
}
