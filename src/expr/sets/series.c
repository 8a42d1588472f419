/*
 * series.c
 *	  Kernels for generate_series() of integers and timestamps.
 */
#include "postgres.h"

#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "expr/sets/set_call.h"

/*
 * Core computes the timestamp after the last, and raises an error if that is out of range.  It
 * cannot be if the ends lie so near the year 2000, and no field of the step is longer than this.
 */
#define MAX_YEARS_FROM_EPOCH 5000
#define MAX_STEP_YEARS 100
#define DAYS_IN_YEAR 366

typedef struct Series
{
	int64 next;
	int64 step;	  /* for a calendar step, just its sign */
	uint128 left; /* rows, which may be 2^64 */

	/* For a step whose length depends on the calendar */
	PGFunction add;
	Interval interval;
	int64 finish;
} Series;

static void
start_even_steps(Series *series, int64 start, int64 finish, int64 step)
{
	uint64 distance =
		step > 0 ? (uint64) finish - (uint64) start : (uint64) start - (uint64) finish;
	uint64 length = step > 0 ? (uint64) step : -(uint64) step;

	series->next = start;
	series->step = step;
	series->add = NULL;
	if (step > 0 ? start > finish : start < finish)
		series->left = 0;
	else
		series->left = (uint128) (length == 1 ? distance : distance / length) + 1;
}

static int
read_even_steps(HwcSetCall *call, int at, int most)
{
	Series *series = call->state;
	Datum *values = call->columns[0].values + at;
	int n = (int) Min(series->left, (uint128) most);
	uint64 next = series->next;
	uint64 step = series->step;

	for (int i = 0; i < n; i++, next += step)
		values[i] = next;
	series->next = (int64) next;
	series->left -= n;
	return n;
}

static bool
start_integers(HwcSetCall *call)
{
	int64 step = call->nargs == 3 ? (int64) call->args[2].value : 1;

	if (step != 0)
		start_even_steps(call->state, (int64) call->args[0].value, (int64) call->args[1].value,
						 step);
	return step != 0;
}

static bool
is_within(int64 value, int64 limit)
{
	return value >= -limit && value <= limit;
}

/* 1 or -1; or 0 if the step is empty or very long, or if its fields differ in sign. */
static int
direction_of(const Interval *step)
{
	if (!is_within(step->month, (int64) MAX_STEP_YEARS * MONTHS_PER_YEAR) ||
		!is_within(step->day, (int64) MAX_STEP_YEARS * DAYS_IN_YEAR) ||
		!is_within(step->time, USECS_PER_DAY * MAX_STEP_YEARS * DAYS_IN_YEAR))
		return 0;
	return (step->month > 0 || step->day > 0 || step->time > 0) -
		   (step->month < 0 || step->day < 0 || step->time < 0);
}

/* The variant is true if they have a time zone, in which days differ in length. */
static bool
start_timestamps(HwcSetCall *call)
{
	Series *series = call->state;
	int64 limit = USECS_PER_DAY * MAX_YEARS_FROM_EPOCH * DAYS_IN_YEAR;
	int64 start = (int64) call->args[0].value;
	int64 finish = (int64) call->args[1].value;
	const Interval *step = DatumGetIntervalP(call->args[2].value);
	bool has_zone = call->kernel->variant;
	int direction = direction_of(step);

	if (direction == 0 || !is_within(start, limit) || !is_within(finish, limit))
		return false;
	if (step->month == 0 && (step->day == 0 || !has_zone))
		start_even_steps(series, start, finish, step->day * USECS_PER_DAY + step->time);
	else
		*series = (Series){.next = start,
						   .step = direction,
						   .add = has_zone ? timestamptz_pl_interval : timestamp_pl_interval,
						   .interval = *step,
						   .finish = finish};
	return true;
}

static int
read_timestamps(HwcSetCall *call, int at, int most)
{
	Series *series = call->state;
	int n;

	if (series->add == NULL)
		return read_even_steps(call, at, most);
	for (n = 0; n < most && (series->finish - series->next) * series->step >= 0; n++)
	{
		call->columns[0].values[at + n] = TimestampGetDatum(series->next);
		series->next = DatumGetTimestamp(DirectFunctionCall2(
			series->add, TimestampGetDatum(series->next), IntervalPGetDatum(&series->interval)));
	}
	return n;
}

#define INTEGERS .start = start_integers, .read = read_even_steps, .cost = HWC_SET_TRIVIAL, SERIES
#define TIMESTAMPS .start = start_timestamps, .read = read_timestamps, .cost = HWC_SET_DEAR, SERIES
#define SERIES .state_size = sizeof(Series), .ncolumns = 1

const HwcSetKernel hwc_series_kernels[] = {
	{F_GENERATE_SERIES_INT4_INT4, INTEGERS},
	{F_GENERATE_SERIES_INT4_INT4_INT4, INTEGERS},
	{F_GENERATE_SERIES_INT8_INT8, INTEGERS},
	{F_GENERATE_SERIES_INT8_INT8_INT8, INTEGERS},
	{F_GENERATE_SERIES_TIMESTAMP_TIMESTAMP_INTERVAL, TIMESTAMPS},
	{F_GENERATE_SERIES_TIMESTAMPTZ_TIMESTAMPTZ_INTERVAL, TIMESTAMPS, .variant = true},
	{InvalidOid},
};
