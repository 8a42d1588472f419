/*
 * functions_datetime.c
 *	  Kernels for dates and timestamps: mixed comparisons, extract and date_trunc.
 *
 * They cover the years 1 to 9999 and decline the rest, infinities included.
 * Time zone rules always come from core; a kernel only reuses core's answer for
 * as long as it is known to hold.
 */
#include "postgres.h"

#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"

#include "batch/functions.h"
#include "kernel/arith.h"

/* 0001-01-03 and 9999-12-29, which leaves room for any zone's offset */
#define FIRST_DAY (-730117)
#define LAST_DAY 2921937

#define UNIX_EPOCH_SECONDS ((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY)

/* Flags in a variant, whose low bits may hold an HwcComparison */
#define COMPARISON_MASK 0x07
#define FIRST_ZONED 0x10  /* the first of the dates or timestamps is a timestamptz */
#define SECOND_ZONED 0x20 /* the second is */
#define AS_FLOAT 0x40	  /* date_part instead of extract */

static inline int64
floor_divide(int64 value, int64 unit)
{
	return value / unit - (value % unit < 0);
}

/* An argument in microseconds, with 0 in rows whose result is NULL.  NULL if out of range. */
static int64 *
arg_timestamps(const HwcCall *call, int arg)
{
	const int64 *values = hwc_arg_ints(call, arg);
	int64 unit = call->arg_lengths[arg] == sizeof(DateADT) ? USECS_PER_DAY : 1;
	int64 *result = hwc_scratch_array(call->scratch, int64, call->n);
	int64 min = 0;
	int64 max = 0;

	for (int i = 0; i < call->n; i++)
		result[i] = hwc_is_null(call->result, i) ? 0 : values[i];
	hwc_extend_range(result, call->n, &min, &max);
	if (min < FIRST_DAY * (USECS_PER_DAY / unit) || max > LAST_DAY * (USECS_PER_DAY / unit))
		return NULL;
	for (int i = 0, n = call->n; i < n; i++)
		result[i] *= unit;
	return result;
}

/* Converts instants to the session's wall clock, in place. */
static bool
to_local_time(int64 *times, int n)
{
	/* The offset holds from "since" up to "until", in Unix seconds. */
	pg_time_t since = 0;
	pg_time_t until = 0;
	long offset = 0;

	for (int i = 0; i < n; i++)
	{
		pg_time_t second = floor_divide(times[i], USECS_PER_SEC) + UNIX_EPOCH_SECONDS;

		if (second < since || second >= until)
		{
			struct pg_tm *local = pg_localtime(&second, session_timezone);
			long before;
			long after;
			int before_dst;
			int after_dst;
			int found;

			if (local == NULL)
				return false;
			offset = local->tm_gmtoff;
			found = pg_next_dst_boundary(&second, &before, &before_dst, &until, &after, &after_dst,
										 session_timezone);
			since = second;
			if (found < 0 || before != offset)
				until = second;
			else if (found == 0)
				until = PG_INT64_MAX;
		}
		times[i] += offset * USECS_PER_SEC;
	}
	return true;
}

static int64 *
arg_local_times(const HwcCall *call, int arg)
{
	int64 *times = arg_timestamps(call, arg);

	if (times && (call->variant & FIRST_ZONED) && !to_local_time(times, call->n))
		return NULL;
	return times;
}

/* Converts wall clock times to instants, in place.  Equal neighbours are converted once. */
static void
to_instants(int64 *times, int n)
{
	int64 previous = PG_INT64_MIN;
	int64 instant = 0;

	for (int i = 0; i < n; i++)
	{
		if (times[i] != previous)
			instant = timestamp2timestamptz_opt_overflow(previous = times[i], NULL);
		times[i] = instant;
	}
}

/* Compares dates with a constant midnight as dates; "date - interval" makes such constants. */
static bool
compare_with_midnight(HwcCall *call)
{
	Timestamp midnight = hwc_arg_ints(call, 1)[0];
	HwcColumn day;

	if (call->variant & (FIRST_ZONED | SECOND_ZONED) || !call->constant[1] ||
		call->arg_lengths[0] != sizeof(DateADT) || call->arg_lengths[1] != sizeof(Timestamp) ||
		midnight % USECS_PER_DAY != 0)
		return false;
	day = hwc_column_repeat(Int64GetDatum(midnight / USECS_PER_DAY), false, call->n, call->scratch);
	hwc_compare(call->variant & COMPARISON_MASK, hwc_arg_ints(call, 0), (const int64 *) day.values,
				call->n, hwc_result_ints(call));
	return true;
}

static bool
compare(HwcCall *call)
{
	int64 *a;
	int64 *b;

	if (compare_with_midnight(call))
		return true;
	a = arg_timestamps(call, 0);
	b = arg_timestamps(call, 1);
	if (a == NULL || b == NULL)
		return false;
	if (call->variant & (FIRST_ZONED | SECOND_ZONED))
		to_instants(call->variant & FIRST_ZONED ? b : a, call->n);
	hwc_compare(call->variant & COMPARISON_MASK, a, b, call->n, hwc_result_ints(call));
	return true;
}

/* The DTK_ code of a constant unit name, or -1. */
static int
arg_unit(const HwcCall *call)
{
	const char *name = DatumGetPointer(call->args[0]->values[0]);
	char lower[NAMEDATALEN];
	Size size;
	int unit;

	if (!call->constant[0] || hwc_is_null(call->args[0], 0) ||
		hwc_is_toasted(PointerGetDatum(name)) || (size = VARSIZE_ANY_EXHDR(name)) >= NAMEDATALEN)
		return -1;
	for (Size i = 0; i < size; i++)
		lower[i] = (char) pg_ascii_tolower(VARDATA_ANY(name)[i]);
	lower[size] = '\0';
	if (DecodeUnits(0, lower, &unit) == UNITS)
		return unit;
	return DecodeSpecial(0, lower, &unit) == UNITS ? unit : -1;
}

typedef struct Day
{
	int64 number; /* since 2000-01-01, a Saturday */
	int year;
	int month;
	int day;
} Day;

static inline void
set_day(Day *day, int64 time)
{
	int64 number = floor_divide(time, USECS_PER_DAY);

	if (number != day->number)
		j2date((int) number + POSTGRES_EPOCH_JDATE, &day->year, &day->month, &day->day);
	day->number = number;
}

static inline int
days_since_monday(const Day *day)
{
	return (int) ((day->number + POSTGRES_EPOCH_JDATE) % 7);
}

static bool
extract(HwcCall *call)
{
	int unit = arg_unit(call);
	bool has_time = call->arg_lengths[1] != sizeof(DateADT);
	int64 *times = unit < 0 ? NULL : arg_local_times(call, 1);
	int64 *result = hwc_result_ints(call);
	Day day = {PG_INT64_MIN};

	if (times == NULL)
		return false;
	for (int i = 0; i < call->n; i++)
	{
		set_day(&day, times[i]);
		if (unit == DTK_YEAR)
			result[i] = day.year;
		else if (unit == DTK_QUARTER)
			result[i] = (day.month + 2) / 3;
		else if (unit == DTK_MONTH)
			result[i] = day.month;
		else if (unit == DTK_DAY)
			result[i] = day.day;
		else if (unit == DTK_DOW)
			result[i] = (days_since_monday(&day) + 1) % 7;
		else if (unit == DTK_ISODOW)
			result[i] = days_since_monday(&day) + 1;
		else if (unit == DTK_HOUR && has_time)
			result[i] = (times[i] - day.number * USECS_PER_DAY) / USECS_PER_HOUR;
		else if (unit == DTK_MINUTE && has_time)
			result[i] = (times[i] - day.number * USECS_PER_DAY) / USECS_PER_MINUTE % 60;
		else
			return false;
	}
	if (call->variant & AS_FLOAT)
		for (int i = 0; i < call->n; i++)
			call->result->values[i] = Float8GetDatum((double) result[i]);
	else
		hwc_result_is_decimal(call, 0);
	return true;
}

static bool
truncate_to_days(int64 *times, int n, int unit)
{
	Day day = {PG_INT64_MIN};

	for (int i = 0; i < n; i++)
	{
		int64 first;

		set_day(&day, times[i]);
		if (unit == DTK_DAY)
			first = day.number;
		else if (unit == DTK_WEEK)
			first = day.number - days_since_monday(&day);
		else if (unit == DTK_MONTH)
			first = day.number - (day.day - 1);
		else if (unit == DTK_QUARTER || unit == DTK_YEAR)
			first = date2j(day.year, unit == DTK_YEAR ? 1 : day.month - (day.month - 1) % 3, 1) -
					POSTGRES_EPOCH_JDATE;
		else
			return false;
		times[i] = first * USECS_PER_DAY;
	}
	return true;
}

static bool
truncate_time(HwcCall *call)
{
	int unit = arg_unit(call);
	int64 *times = unit < 0 ? NULL : arg_local_times(call, 1);

	if (times == NULL)
		return false;
	if (unit == DTK_HOUR || unit == DTK_MINUTE || unit == DTK_SECOND)
	{
		int64 size = unit == DTK_HOUR ? USECS_PER_HOUR
									  : (unit == DTK_MINUTE ? USECS_PER_MINUTE : USECS_PER_SEC);

		/* Below a day core keeps the zone's offset, even across a change of it. */
		for (int i = 0; i < call->n; i++)
			times[i] = hwc_arg_ints(call, 1)[i] - (times[i] - floor_divide(times[i], size) * size);
	}
	else if (!truncate_to_days(times, call->n, unit))
		return false;
	else if (call->variant & FIRST_ZONED)
		to_instants(times, call->n);
	call->result->values = (Datum *) times;
	return true;
}

static bool
cast(HwcCall *call)
{
	int64 *times = arg_local_times(call, 0);

	if (times == NULL)
		return false;
	if (call->result_length == sizeof(DateADT))
		for (int i = 0; i < call->n; i++)
			times[i] = floor_divide(times[i], USECS_PER_DAY);
	call->result->values = (Datum *) times;
	return true;
}

/* date + integer, date - integer and date - date */
static bool
date_arithmetic(HwcCall *call)
{
	const int64 *a = hwc_arg_ints(call, 0);
	const int64 *b = hwc_arg_ints(call, 1);

	/* Within 2^20 days of 2000, operands and result are all valid dates. */
	return hwc_all_fit(a, call->n, 21) && hwc_all_fit(b, call->n, 21) &&
		   (call->variant == HWC_ADD ? hwc_add : hwc_subtract)(a, b, call->n,
															   hwc_result_ints(call));
}

const HwcFunction hwc_datetime_functions[] = {
	HWC_COMPARISONS(F_DATE_, _TIMESTAMP, compare, 0, HWC_NEVER_RAISES),
	HWC_COMPARISONS(F_TIMESTAMP_, _DATE, compare, 0, HWC_NEVER_RAISES),
	HWC_COMPARISONS(F_DATE_, _TIMESTAMPTZ, compare, SECOND_ZONED, HWC_NEVER_RAISES),
	HWC_COMPARISONS(F_TIMESTAMPTZ_, _DATE, compare, FIRST_ZONED, HWC_NEVER_RAISES),
	HWC_COMPARISONS(F_TIMESTAMP_, _TIMESTAMPTZ, compare, SECOND_ZONED, 0),
	HWC_COMPARISONS(F_TIMESTAMPTZ_, _TIMESTAMP, compare, FIRST_ZONED, 0),
	{F_EXTRACT_TEXT_DATE, extract},
	{F_EXTRACT_TEXT_TIMESTAMP, extract},
	{F_EXTRACT_TEXT_TIMESTAMPTZ, extract, FIRST_ZONED},
	{F_DATE_PART_TEXT_TIMESTAMP, extract, AS_FLOAT},
	{F_DATE_PART_TEXT_TIMESTAMPTZ, extract, AS_FLOAT | FIRST_ZONED},
	{F_DATE_TRUNC_TEXT_TIMESTAMP, truncate_time},
	{F_DATE_TRUNC_TEXT_TIMESTAMPTZ, truncate_time, FIRST_ZONED},
	{F_TIMESTAMP_DATE, cast},
	{F_TIMESTAMP_TIMESTAMPTZ, cast, FIRST_ZONED},
	{F_DATE_TIMESTAMP, cast},
	{F_DATE_TIMESTAMPTZ, cast, FIRST_ZONED},
	{F_DATE_PLI, date_arithmetic, HWC_ADD},
	{F_DATE_MII, date_arithmetic, HWC_SUBTRACT},
	{F_DATE_MI, date_arithmetic, HWC_SUBTRACT},
	{InvalidOid},
};
