/*
 * interval.c
 *	  Kernels for intervals: comparisons, arithmetic and extract.
 *
 * Overflow and the infinities differ between versions of PostgreSQL, and are left to core.
 */
#include "postgres.h"

#include <math.h>

#include "utils/fmgroids.h"

#include "expr/functions/datetime.h"
#include "kernel/arith.h"
#include "types/interval.h"

static bool
compare(HwcCall *call)
{
	int64 *signs = hwc_scratch_array(call->scratch, int64, call->n);

	for (int i = 0; i < call->n; i++)
	{
		int128 difference = hwc_is_null(call->result, i)
								? 0
								: hwc_interval_span(hwc_arg_interval(call, 0, i)) -
									  hwc_interval_span(hwc_arg_interval(call, 1, i));

		signs[i] = (difference > 0) - (difference < 0);
	}
	hwc_result_from_signs(call, signs);
	return true;
}

static inline bool
negate(const Interval *interval, Interval *result)
{
	return !hwc_interval_may_be_infinite(interval) &&
		   !pg_sub_s32_overflow(0, interval->month, &result->month) &&
		   !pg_sub_s32_overflow(0, interval->day, &result->day) &&
		   !pg_sub_s64_overflow(0, interval->time, &result->time) &&
		   !hwc_interval_may_be_infinite(result);
}

static bool
unary_minus(HwcCall *call)
{
	Interval *result = hwc_result_intervals(call);

	for (int i = 0; i < call->n; i++)
		if (!hwc_is_null(call->result, i) && !negate(hwc_arg_interval(call, 0, i), &result[i]))
			hwc_leave_to_core(call, i);
	return true;
}

static bool
add_or_subtract(HwcCall *call)
{
	Interval *result = hwc_result_intervals(call);

	for (int i = 0; i < call->n; i++)
	{
		Interval term;

		if (hwc_is_null(call->result, i))
			continue;
		term = *hwc_arg_interval(call, 1, i);
		if ((call->variant == HWC_SUBTRACT && !negate(hwc_arg_interval(call, 1, i), &term)) ||
			!hwc_interval_add(hwc_arg_interval(call, 0, i), &term, &result[i]))
			hwc_leave_to_core(call, i);
	}
	return true;
}

/* Is it a whole number that is far from the limits of an int32? */
static inline bool
is_small_integer(double value)
{
	return fabs(value) < 0x1p30 && value == (int32) value;
}

/* Core hands fractions of months and days down to the smaller units.  Such rows are left to it. */
static inline bool
scale(const Interval *interval, double factor, bool divides, Interval *result)
{
	double months = divides ? interval->month / factor : interval->month * factor;
	double days = divides ? interval->day / factor : interval->day * factor;
	double time = divides ? (double) interval->time / factor : (double) interval->time * factor;

	if (hwc_interval_may_be_infinite(interval) || !is_small_integer(months) ||
		!is_small_integer(days) || !(fabs(time) < 0x1p62))
		return false;

	/* A product may be whole only by rounding, which a fused multiply-add in core would notice. */
	if (!divides && !is_small_integer(factor) && (interval->month | interval->day) != 0)
		return false;
	*result = (Interval){.time = (int64) rint(time), .day = (int32) days, .month = (int32) months};
	return true;
}

/* The variant is the number of the argument that is the interval, or HWC_DIVIDE. */
static bool
multiply_or_divide(HwcCall *call)
{
	bool divides = call->variant == HWC_DIVIDE;
	int arg = divides ? 0 : call->variant;
	const Datum *factors = call->args[1 - arg]->values;
	Interval *result = hwc_result_intervals(call);

	for (int i = 0; i < call->n; i++)
		if (!hwc_is_null(call->result, i) &&
			!scale(hwc_arg_interval(call, arg, i), DatumGetFloat8(factors[i]), divides, &result[i]))
			hwc_leave_to_core(call, i);
	return true;
}

/* The seconds in an interval's months and days.  A year has 365.25 days, and a month 30. */
static inline int64
calendar_seconds(const Interval *interval)
{
	return (int64) (interval->month / MONTHS_PER_YEAR) * SECS_PER_YEAR +
		   ((int64) (interval->month % MONTHS_PER_YEAR) * DAYS_PER_MONTH + interval->day) *
			   SECS_PER_DAY;
}

/* Each sum rounds, so they have to be in core's order. */
static inline double
epoch_as_float(const Interval *interval)
{
	int years = interval->month / MONTHS_PER_YEAR;
	int months = interval->month % MONTHS_PER_YEAR;

	return (double) interval->time / USECS_PER_SEC + (double) SECS_PER_YEAR * years +
		   (double) (DAYS_PER_MONTH * SECS_PER_DAY) * months +
		   (double) SECS_PER_DAY * interval->day;
}

static inline double
seconds_as_float(int64 microseconds)
{
	int64 whole = microseconds / USECS_PER_SEC;

	return (double) whole + (double) (microseconds % USECS_PER_SEC) / USECS_PER_SEC;
}

/* Seconds and the epoch come in microseconds. */
static inline bool
find_field(const Interval *interval, int unit, int64 *field)
{
	if (unit == DTK_EPOCH)
		return !pg_mul_s64_overflow(calendar_seconds(interval), USECS_PER_SEC, field) &&
			   !pg_add_s64_overflow(*field, interval->time, field);
	if (unit == DTK_YEAR)
		*field = interval->month / MONTHS_PER_YEAR;
	else if (unit == DTK_MONTH)
		*field = interval->month % MONTHS_PER_YEAR;
	else if (unit == DTK_DAY)
		*field = interval->day;
	else if (unit == DTK_HOUR)
		*field = interval->time / USECS_PER_HOUR;
	else if (unit == DTK_MINUTE)
		*field = interval->time / USECS_PER_MINUTE % MINS_PER_HOUR;
	else if (unit == DTK_SECOND)
		*field = interval->time % USECS_PER_MINUTE;
	else
		return false;
	return true;
}

/* The variant is true for date_part(), which gives a float. */
static bool
extract(HwcCall *call)
{
	int unit = hwc_arg_unit(call);
	int64 *fields = hwc_result_ints(call);

	hwc_result_clear(call);
	for (int i = 0; i < call->n; i++)
	{
		const Interval *interval = hwc_arg_interval(call, 1, i);

		if (hwc_is_null(call->result, i))
			continue;
		if (hwc_interval_may_be_infinite(interval) || !find_field(interval, unit, &fields[i]))
			return false;
		if (call->variant)
			call->result->values[i] =
				Float8GetDatum(unit == DTK_EPOCH	? epoch_as_float(interval)
							   : unit == DTK_SECOND ? seconds_as_float(fields[i])
													: (double) fields[i]);
	}
	if (!call->variant)
		hwc_result_is_decimal(call,
							  unit == DTK_EPOCH || unit == DTK_SECOND ? MAX_INTERVAL_PRECISION : 0);
	return true;
}

const HwcFunction hwc_interval_functions[] = {
	HWC_COMPARISONS(F_INTERVAL_, , compare, 0, HWC_NEVER_RAISES),
	{F_INTERVAL_UM, unary_minus},
	{F_INTERVAL_PL, add_or_subtract, HWC_ADD},
	{F_INTERVAL_MI, add_or_subtract, HWC_SUBTRACT},
	{F_INTERVAL_MUL, multiply_or_divide, 0},
	{F_MUL_D_INTERVAL, multiply_or_divide, 1},
	{F_INTERVAL_DIV, multiply_or_divide, HWC_DIVIDE},
	{F_EXTRACT_TEXT_INTERVAL, extract, false, HWC_OFTEN_DECLINES},
	{F_DATE_PART_TEXT_INTERVAL, extract, true, HWC_OFTEN_DECLINES},
	{InvalidOid},
};
