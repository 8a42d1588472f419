/*
 * datetime.h
 *	  What the kernels on dates, timestamps and intervals share.
 */
#ifndef HWC_EXPR_FUNCTIONS_DATETIME_H
#define HWC_EXPR_FUNCTIONS_DATETIME_H

#include "utils/datetime.h"

#include "expr/functions/functions.h"
#include "expr/functions/time_zone.h"

/* Do these times, which are in microseconds, all lie in the years that the kernels cover? */
extern bool hwc_times_are_covered(const int64 *times, int n);

/*
 * Copies a date or timestamp argument, in microseconds.  Rows whose result is NULL get another
 * row's value, so that later loops need not skip them.  Returns NULL if a value is out of range.
 */
extern int64 *hwc_arg_timestamps(const HwcCall *call, int arg);

/* The DTK_ code of the unit that the first argument names, or -1.  It has to be constant. */
extern int hwc_arg_unit(const HwcCall *call);

typedef struct HwcDay
{
	int64 number; /* since 2000-01-01, a Saturday */
	int year;
	int month;
	int day;
} HwcDay;

#define HWC_NO_DAY ((HwcDay){.number = PG_INT64_MIN})

/* Moves to the day of a time.  Neighbouring rows often have the same. */
static inline void
hwc_set_day(HwcDay *day, int64 time)
{
	int64 number = hwc_floor_divide(time, USECS_PER_DAY);

	if (number != day->number)
		j2date((int) number + POSTGRES_EPOCH_JDATE, &day->year, &day->month, &day->day);
	day->number = number;
}

static inline const Interval *
hwc_arg_interval(const HwcCall *call, int arg, int row)
{
	return DatumGetIntervalP(call->args[arg]->values[row]);
}

/* Points each row of the result to an interval of its own, which the kernel has to fill in. */
static inline Interval *
hwc_result_intervals(const HwcCall *call)
{
	Interval *intervals = hwc_scratch_array(call->scratch, Interval, call->n);
	Datum *values = call->result->values;

	for (int i = 0, n = call->n; i < n; i++)
		values[i] = IntervalPGetDatum(&intervals[i]);
	return intervals;
}

#endif
