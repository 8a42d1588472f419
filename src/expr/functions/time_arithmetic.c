/*
 * time_arithmetic.c
 *	  Kernels that move timestamps or measure between them: sums, differences, age and date_bin.
 *
 * Like those in datetime.c, they cover the years 1 to 9999 and decline the rest.
 */
#include "postgres.h"

#include <math.h>

#include "utils/fmgroids.h"

#include "expr/functions/datetime.h"
#include "kernel/arith.h"

/* Flags in a variant */
#define ZONED 0x01 /* the timestamps are timestamptz, so months and days are the session's */
#define SUBTRACTS 0x02

/* About 8,000 years in each unit.  With no more, nothing below overflows. */
#define MAX_MONTHS 96000
#define MAX_DAYS 3000000
#define MAX_MICROSECONDS (MAX_DAYS * USECS_PER_DAY)

static inline bool
is_moderate(const Interval *interval)
{
	return interval->month >= -MAX_MONTHS && interval->month <= MAX_MONTHS &&
		   interval->day >= -MAX_DAYS && interval->day <= MAX_DAYS &&
		   interval->time >= -MAX_MICROSECONDS && interval->time <= MAX_MICROSECONDS;
}

static inline int
days_in_month(int year, int month)
{
	return day_tab[isleap(year)][month - 1];
}

/* A day that the new month lacks becomes its last.  Returns false for a year before the first. */
static bool
add_months(int64 *times, const int32 *months, int n)
{
	HwcDay from = HWC_NO_DAY;

	for (int i = 0; i < n; i++)
	{
		int total;
		int year;
		int month;

		hwc_set_day(&from, times[i]);
		if ((total = from.year * MONTHS_PER_YEAR + from.month - 1 + months[i]) < MONTHS_PER_YEAR)
			return false;
		year = total / MONTHS_PER_YEAR;
		month = total % MONTHS_PER_YEAR + 1;
		times[i] += (date2j(year, month, Min(from.day, days_in_month(year, month))) -
					 POSTGRES_EPOCH_JDATE - from.number) *
					USECS_PER_DAY;
	}
	return true;
}

static bool
add_days(int64 *times, const int32 *days, int n)
{
	for (int i = 0; i < n; i++)
		times[i] += days[i] * USECS_PER_DAY;
	return true;
}

/*
 * Moves times on the wall clock.  Those with nothing to add must not go there and back, which would
 * change a time in an hour that occurs twice.
 */
static bool
move_on_calendar(const HwcCall *call, int64 *times, const int32 *amounts,
				 bool (*add)(int64 *, const int32 *, int))
{
	bool is_zoned = call->variant & ZONED;
	int64 moved[HWC_BATCH_ROWS];
	int n = call->n;

	memcpy(moved, times, sizeof(int64) * n);
	if ((is_zoned && !hwc_zone_to_local(session_timezone, moved, n)) || !add(moved, amounts, n) ||
		!hwc_times_are_covered(moved, n) ||
		(is_zoned && !hwc_zone_to_instants(session_timezone, moved, n)))
		return false;
	for (int i = 0; i < n; i++)
		times[i] = amounts[i] != 0 ? moved[i] : times[i];
	return true;
}

/*
 * A date or a timestamp, plus or minus an interval: first its months, its days, and then the rest.
 */
static bool
add_interval(HwcCall *call)
{
	static const Interval nothing;
	int sign = call->variant & SUBTRACTS ? -1 : 1;
	int64 *times = hwc_arg_timestamps(call, 0);
	int64 *result = hwc_result_ints(call);
	int32 months[HWC_BATCH_ROWS];
	int32 days[HWC_BATCH_ROWS];
	int32 any_months = 0;
	int32 any_days = 0;
	int n = call->n;

	if (times == NULL)
		return false;
	for (int i = 0; i < n; i++)
	{
		const Interval *term =
			hwc_is_null(call->result, i) ? &nothing : hwc_arg_interval(call, 1, i);

		if (!is_moderate(term))
			return false;
		any_months |= months[i] = sign * term->month;
		any_days |= days[i] = sign * term->day;
		result[i] = sign * term->time;
	}
	if ((any_months && !move_on_calendar(call, times, months, add_months)) ||
		(any_days && !move_on_calendar(call, times, days, add_days)))
		return false;
	for (int i = 0; i < n; i++)
		result[i] += times[i];
	return hwc_times_are_covered(result, n);
}

/* Core gives every 24 hours of a difference as a day. */
static bool
subtract_timestamps(HwcCall *call)
{
	const int64 *a = hwc_arg_timestamps(call, 0);
	const int64 *b = hwc_arg_timestamps(call, 1);
	Interval *result = hwc_result_intervals(call);

	if (a == NULL || b == NULL)
		return false;
	for (int i = 0, n = call->n; i < n; i++)
		result[i] = (Interval){.time = (a[i] - b[i]) % USECS_PER_DAY,
							   .day = (int32) ((a[i] - b[i]) / USECS_PER_DAY)};
	return true;
}

/* Subtracts field by field.  A borrowed month is as long as that of the earlier day. */
static inline Interval
time_between(const HwcDay *earlier, const HwcDay *later, int64 elapsed)
{
	Interval result = {.time = elapsed - (later->number - earlier->number) * USECS_PER_DAY,
					   .day = later->day - earlier->day,
					   .month = (later->year - earlier->year) * MONTHS_PER_YEAR + later->month -
								earlier->month};
	bool borrows_day = result.time < 0;

	result.time += borrows_day * USECS_PER_DAY;
	result.day -= borrows_day;
	for (; result.day < 0; result.month--)
		result.day += days_in_month(earlier->year, earlier->month);
	return result;
}

static bool
age(HwcCall *call)
{
	int64 *a = hwc_arg_timestamps(call, 0);
	int64 *b = hwc_arg_timestamps(call, 1);
	Interval *result = hwc_result_intervals(call);
	HwcDay a_day = HWC_NO_DAY;
	HwcDay b_day = HWC_NO_DAY;

	if (a == NULL || b == NULL ||
		((call->variant & ZONED) && !(hwc_zone_to_local(session_timezone, a, call->n) &&
									  hwc_zone_to_local(session_timezone, b, call->n))))
		return false;
	for (int i = 0; i < call->n; i++)
	{
		Interval ahead;

		hwc_set_day(&a_day, a[i]);
		hwc_set_day(&b_day, b[i]);

		/* The instants decide which is earlier, even where the clock has been put back. */
		if (hwc_arg_ints(call, 0)[i] >= hwc_arg_ints(call, 1)[i])
			result[i] = time_between(&b_day, &a_day, a[i] - b[i]);
		else
		{
			ahead = time_between(&a_day, &b_day, b[i] - a[i]);
			result[i] = (Interval){.time = -ahead.time, .day = -ahead.day, .month = -ahead.month};
		}
	}
	return true;
}

static bool
date_bin(HwcCall *call)
{
	int64 *times = hwc_arg_timestamps(call, 1);
	const int64 *origins = hwc_arg_timestamps(call, 2);
	int64 width = 0;

	if (times == NULL || origins == NULL)
		return false;
	for (int i = 0, n = call->n; i < n; i++)
	{
		int64 excess;

		if (hwc_is_null(call->result, i))
			continue;
		if (width == 0 || !call->constant[0])
		{
			const Interval *stride = hwc_arg_interval(call, 0, i);

			if (stride->month != 0 || !is_moderate(stride) ||
				(width = stride->day * USECS_PER_DAY + stride->time) <= 0)
				return false;
		}
		excess = (times[i] - origins[i]) % width;

		/* Before 15.7 and 16.3, core puts such a time into the bin before its own. */
		if (unlikely(times[i] < origins[i] && excess == 0))
			hwc_leave_to_core(call, i);
		times[i] -= excess + (excess < 0 ? width : 0);
	}
	call->result->values = (Datum *) times;
	return hwc_times_are_covered(times, call->n);
}

/* to_timestamp() of the seconds since 1970 */
static bool
from_epoch(HwcCall *call)
{
	const double offset = (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY;
	int64 *result = hwc_result_ints(call);

	for (int i = 0; i < call->n; i++)
	{
		double seconds =
			hwc_is_null(call->result, i) ? 0 : DatumGetFloat8(call->args[0]->values[i]);
		double time = (seconds - offset) * USECS_PER_SEC;

		if (!(fabs(time) < 0x1p62))
			return false;
		result[i] = (int64) rint(time);
	}
	return hwc_times_are_covered(result, call->n);
}

const HwcFunction hwc_time_arithmetic_functions[] = {
	{F_DATE_PL_INTERVAL, add_interval, 0, HWC_PREFERS_LOOK_UP},
	{F_DATE_MI_INTERVAL, add_interval, SUBTRACTS, HWC_PREFERS_LOOK_UP},
	{F_TIMESTAMP_PL_INTERVAL, add_interval, 0, HWC_PREFERS_LOOK_UP},
	{F_TIMESTAMP_MI_INTERVAL, add_interval, SUBTRACTS, HWC_PREFERS_LOOK_UP},
	{F_TIMESTAMPTZ_PL_INTERVAL, add_interval, ZONED, HWC_PREFERS_LOOK_UP},
	{F_TIMESTAMPTZ_MI_INTERVAL, add_interval, ZONED | SUBTRACTS, HWC_PREFERS_LOOK_UP},
	{F_TIMESTAMP_MI, subtract_timestamps},
	{F_TIMESTAMPTZ_MI, subtract_timestamps},
	{F_AGE_TIMESTAMP_TIMESTAMP, age, 0, HWC_PREFERS_LOOK_UP},
	{F_AGE_TIMESTAMPTZ_TIMESTAMPTZ, age, ZONED, HWC_PREFERS_LOOK_UP},
	{F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP, date_bin},
	{F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ, date_bin},
	{F_TO_TIMESTAMP_FLOAT8, from_epoch},
	{InvalidOid},
};
