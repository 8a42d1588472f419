/*
 * datetime.c
 *	  Kernels for dates and timestamps: mixed comparisons, casts, extract and date_trunc.
 *
 * They cover the years 1 to 9999 and decline the rest, infinities included.
 */
#include "postgres.h"

#include "utils/date.h"
#include "utils/fmgroids.h"

#include "expr/functions/datetime.h"
#include "expr/functions/text.h"
#include "kernel/arith.h"

/* 0001-01-03 and 9999-12-29: two days inside the range, to leave room for any zone's offset */
#define FIRST_DAY (-730117)
#define LAST_DAY 2921937

/* Flags in a variant, whose low bits may hold an HwcComparison */
#define COMPARISON_MASK 0x07
#define FIRST_ZONED 0x10  /* the first of the dates or timestamps is a timestamptz */
#define SECOND_ZONED 0x20 /* the second is */
#define AS_FLOAT 0x40	  /* date_part instead of extract */
#define NAMED_ZONE 0x80	  /* the last argument names the zone, instead of the session */

static bool
lie_within_years(const int64 *values, int n, int64 units_per_day)
{
	int64 min = 0;
	int64 max = 0;

	hwc_extend_range(values, n, &min, &max);
	return min >= FIRST_DAY * units_per_day && max <= LAST_DAY * units_per_day;
}

bool
hwc_times_are_covered(const int64 *times, int n)
{
	return lie_within_years(times, n, USECS_PER_DAY);
}

int64 *
hwc_arg_timestamps(const HwcCall *call, int arg)
{
	const int64 *values = hwc_arg_ints(call, arg);
	const uint8 *nulls = (const uint8 *) call->result->nulls;
	bool is_date = call->arg_lengths[arg] == sizeof(DateADT);
	int64 *result = hwc_scratch_array(call->scratch, int64, call->n);
	int n = call->n;

	if (nulls == NULL)
		memcpy(result, values, sizeof(int64) * n);
	else
	{
		const uint8 *first = memchr(nulls, false, n);
		int64 filler = first ? values[first - nulls] : 0;

		for (int i = 0; i < n; i++)
			result[i] = values[i] ^ ((values[i] ^ filler) & -(int64) nulls[i]);
	}
	if (!lie_within_years(result, n, is_date ? 1 : USECS_PER_DAY))
		return NULL;
	for (int i = 0; is_date && i < n; i++)
		result[i] *= USECS_PER_DAY;
	return result;
}

static pg_tz *
arg_zone(const HwcCall *call, int arg)
{
	HwcText name;

	return hwc_constant_text(call, arg, &name) ? hwc_zone_named(name.data, name.size) : NULL;
}

/* Like hwc_arg_timestamps(), but a timestamptz is converted to the zone's wall clock. */
static int64 *
arg_local_times(const HwcCall *call, int arg, pg_tz *zone)
{
	int64 *times = zone ? hwc_arg_timestamps(call, arg) : NULL;

	if (times && (call->variant & FIRST_ZONED) && !hwc_zone_to_local(zone, times, call->n))
		return NULL;
	return times;
}

/*
 * Compares dates with a constant timestamp without converting them, if that timestamp is a
 * midnight.  "date - interval" often makes such constants.
 */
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
	a = hwc_arg_timestamps(call, 0);
	b = hwc_arg_timestamps(call, 1);
	if (a == NULL || b == NULL)
		return false;
	if ((call->variant & (FIRST_ZONED | SECOND_ZONED)) &&
		!hwc_zone_to_instants(session_timezone, call->variant & FIRST_ZONED ? b : a, call->n))
		return false;
	hwc_compare(call->variant & COMPARISON_MASK, a, b, call->n, hwc_result_ints(call));
	return true;
}

int
hwc_arg_unit(const HwcCall *call)
{
	char lower[NAMEDATALEN];
	HwcText name;
	int unit;
	int kind;

	if (!hwc_constant_text(call, 0, &name) || name.size >= NAMEDATALEN)
		return -1;
	for (Size i = 0; i < name.size; i++)
		lower[i] = (char) pg_ascii_tolower(name.data[i]);
	lower[name.size] = '\0';
	if (DecodeUnits(0, lower, &unit) == UNITS)
		return unit;
	kind = DecodeSpecial(0, lower, &unit);
	return kind == UNITS || (kind == RESERV && unit == DTK_EPOCH) ? unit : -1;
}

static inline int
days_since_monday(const HwcDay *day)
{
	return (int) ((day->number + POSTGRES_EPOCH_JDATE) % 7);
}

/* The seconds since 1970, which no time zone affects.  Those of a date have no fraction. */
static bool
extract_epoch(HwcCall *call, bool has_time)
{
	const int64 *times = hwc_arg_timestamps(call, 1);
	int64 epoch = SetEpochTimestamp();

	if (times == NULL)
		return false;
	for (int i = 0; i < call->n; i++)
	{
		int64 elapsed = times[i] - epoch;

		if (call->variant & AS_FLOAT)
			call->result->values[i] = Float8GetDatum((double) elapsed / USECS_PER_SEC);
		else
			hwc_result_ints(call)[i] = has_time ? elapsed : elapsed / USECS_PER_SEC;
	}
	if (!(call->variant & AS_FLOAT))
		hwc_result_is_decimal(call, has_time ? MAX_TIMESTAMP_PRECISION : 0);
	return true;
}

static bool
extract(HwcCall *call)
{
	int unit = hwc_arg_unit(call);
	bool has_time = call->arg_lengths[1] != sizeof(DateADT);
	int64 *result = hwc_result_ints(call);
	HwcDay day = HWC_NO_DAY;
	int64 *times;

	if (unit == DTK_EPOCH)
		return extract_epoch(call, has_time);
	if (unit < 0 || (times = arg_local_times(call, 1, session_timezone)) == NULL)
		return false;
	for (int i = 0; i < call->n; i++)
	{
		hwc_set_day(&day, times[i]);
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
		else if (unit == DTK_DOY)
			result[i] = day.number + POSTGRES_EPOCH_JDATE - date2j(day.year, 1, 1) + 1;
		else if (unit == DTK_WEEK)
			result[i] = date2isoweek(day.year, day.month, day.day);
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
	HwcDay day = HWC_NO_DAY;

	for (int i = 0; i < n; i++)
	{
		int64 first;

		hwc_set_day(&day, times[i]);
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
	int unit = hwc_arg_unit(call);
	pg_tz *zone = call->variant & NAMED_ZONE ? arg_zone(call, 2) : session_timezone;
	int64 *times = unit < 0 ? NULL : arg_local_times(call, 1, zone);

	if (times == NULL)
		return false;
	if (unit == DTK_HOUR || unit == DTK_MINUTE || unit == DTK_SECOND)
	{
		int64 size = unit == DTK_HOUR ? USECS_PER_HOUR
									  : (unit == DTK_MINUTE ? USECS_PER_MINUTE : USECS_PER_SEC);

		/*
		 * For units below a day core keeps the input's offset, even if the zone changes it in
		 * between.  So subtract the local time's remainder from the original value.
		 */
		for (int i = 0; i < call->n; i++)
			times[i] =
				hwc_arg_ints(call, 1)[i] - (times[i] - hwc_floor_divide(times[i], size) * size);
	}
	else if (!truncate_to_days(times, call->n, unit) ||
			 ((call->variant & FIRST_ZONED) && !hwc_zone_to_instants(zone, times, call->n)))
		return false;
	call->result->values = (Datum *) times;
	return true;
}

static bool
cast(HwcCall *call)
{
	int64 *times = arg_local_times(call, 0, session_timezone);

	if (times == NULL)
		return false;
	if (call->result_length == sizeof(DateADT))
		for (int i = 0; i < call->n; i++)
			times[i] = hwc_floor_divide(times[i], USECS_PER_DAY);
	call->result->values = (Datum *) times;
	return true;
}

static bool
cast_to_instants(HwcCall *call)
{
	int64 *times = hwc_arg_timestamps(call, 0);

	call->result->values = (Datum *) times;
	return times && hwc_zone_to_instants(session_timezone, times, call->n);
}

/* Does the format have one of these patterns, in either case?  Quoted text counts too. */
static bool
mentions(HwcText format, const char *const *patterns)
{
	for (; *patterns; patterns++)
		for (Size at = 0; at + strlen(*patterns) <= format.size; at++)
			if (pg_strncasecmp(format.data + at, *patterns, strlen(*patterns)) == 0)
				return true;
	return false;
}

/*
 * The "coarsen" function of to_char().  Reduces each time to its local day, hour or minute,
 * whichever is the finest that the format shows.
 */
static HwcColumn *
coarsen_time(HwcCall *call)
{
	static const char *const finer[] = {"SS", "MS", "US", "FF", "TZ", "OF", NULL};
	static const char *const minutes[] = {"MI", NULL};
	static const char *const hours[] = {"HH", "AM", "PM", "A.M", "P.M", NULL};
	HwcColumn *result;
	HwcText format;
	int64 *times;
	int64 unit;

	if (!hwc_constant_text(call, 1, &format) || mentions(format, finer))
		return call->args[0];
	if ((times = arg_local_times(call, 0, session_timezone)) == NULL)
		return NULL;
	unit = mentions(format, minutes) ? USECS_PER_MINUTE
									 : (mentions(format, hours) ? USECS_PER_HOUR : USECS_PER_DAY);
	for (int i = 0; i < call->n; i++)
		times[i] = hwc_floor_divide(times[i], unit);
	result = hwc_scratch_array(call->scratch, HwcColumn, 1);
	*result = (HwcColumn){(Datum *) times, call->args[0]->nulls};
	return result;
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
	{F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT, truncate_time, FIRST_ZONED | NAMED_ZONE,
	 HWC_OFTEN_DECLINES},
	{F_TO_CHAR_TIMESTAMP_TEXT, .coarsen = coarsen_time},
	{F_TO_CHAR_TIMESTAMPTZ_TEXT, .variant = FIRST_ZONED, .coarsen = coarsen_time},
	{F_TIMESTAMP_DATE, cast},
	{F_TIMESTAMP_TIMESTAMPTZ, cast, FIRST_ZONED},
	{F_DATE_TIMESTAMP, cast},
	{F_TIMESTAMPTZ_DATE, cast_to_instants},
	{F_TIMESTAMPTZ_TIMESTAMP, cast_to_instants},
	{F_DATE_TIMESTAMPTZ, cast, FIRST_ZONED},
	{F_DATE_PLI, date_arithmetic, HWC_ADD},
	{F_DATE_MII, date_arithmetic, HWC_SUBTRACT},
	{F_DATE_MI, date_arithmetic, HWC_SUBTRACT},
	{InvalidOid},
};
