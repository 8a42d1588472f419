/*
 * intervals.c
 *	  Aggregate kernels for sum(), avg(), min() and max() of intervals.
 *
 * Up to PostgreSQL 16 the state of sum() is an interval, and that of avg() an array of two.  Since
 * then both have an internal one, which counts infinite intervals apart.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "expr/aggregates/aggregates.h"
#include "types/interval.h"

typedef struct IntervalSum
{
	Interval sum;
	int64 count; /* of the finite intervals */
	int64 infinities;
	int64 minus_infinities;
} IntervalSum;

static bool
has_internal_state(const HwcTransition *transition)
{
	return transition->aggref->aggtranstype == INTERNALOID;
}

/* Core's addition raises the error for an overflow. */
static pg_noinline void
add_unusual(const HwcTransition *transition, IntervalSum *state, const Interval *value)
{
	bool knows_infinity = has_internal_state(transition);
	Interval *sum;

	if (knows_infinity && value->month == PG_INT32_MAX && value->day == PG_INT32_MAX &&
		value->time == PG_INT64_MAX)
		state->infinities++;
	else if (knows_infinity && value->month == PG_INT32_MIN && value->day == PG_INT32_MIN &&
			 value->time == PG_INT64_MIN)
		state->minus_infinities++;
	else
	{
		sum = DatumGetIntervalP(DirectFunctionCall2(interval_pl, IntervalPGetDatum(&state->sum),
													IntervalPGetDatum(value)));
		state->sum = *sum;
		state->count++;
		pfree(sum);
	}
}

static inline void
add(const HwcTransition *transition, IntervalSum *state, const Interval *value)
{
	Interval sum;

	if (likely(hwc_interval_add(&state->sum, value, &sum)))
	{
		state->sum = sum;
		state->count++;
	}
	else
		add_unusual(transition, state, value);
}

static void
sum_update(HwcTransition *transition, HwcAggRows *rows)
{
	const Datum *values = rows->columns[transition->args[0]].values;

	HWC_FOR_EACH_VALUE(IntervalSum, transition, rows,
					   add(transition, state, DatumGetIntervalP(values[i])));
}

static NullableDatum
copy_of(const Interval *interval, bool isnull)
{
	return (NullableDatum){
		.value = PointerGetDatum(memcpy(palloc(sizeof(Interval)), interval, sizeof(Interval))),
		.isnull = isnull};
}

/* In the format of interval_avg_serialize() */
static NullableDatum
serialize(const IntervalSum *state)
{
	char bytes[sizeof(IntervalSum) + 1];
	StringInfoData buffer = {.data = bytes, .maxlen = sizeof(bytes)};

	pq_writeint64(&buffer, state->count);
	pq_writeint64(&buffer, state->sum.time);
	pq_writeint32(&buffer, state->sum.day);
	pq_writeint32(&buffer, state->sum.month);
	pq_writeint64(&buffer, state->infinities);
	pq_writeint64(&buffer, state->minus_infinities);
	return (NullableDatum){.value = PointerGetDatum(cstring_to_text_with_len(bytes, buffer.len))};
}

static NullableDatum
sum_export(HwcTransition *transition, void *memory, HwcScratch *scratch)
{
	IntervalSum *state = memory;
	Interval count = {.time = state->count};
	Datum elements[] = {IntervalPGetDatum(&state->sum), IntervalPGetDatum(&count)};

	if (has_internal_state(transition))
		return hwc_core_call(transition, transition->deserialize, serialize(state));
	if (transition->aggref->aggtranstype == INTERVALOID)
		return copy_of(&state->sum, state->count == 0);
	return (NullableDatum){
		.value = PointerGetDatum(construct_array(elements, lengthof(elements), INTERVALOID,
												 sizeof(Interval), false, TYPALIGN_DOUBLE))};
}

const HwcAggKernel hwc_interval_sum_kernel = {.state_size = sizeof(IntervalSum),
											  .order_matters = true,
											  .final_may_raise = true,
											  .update = sum_update,
											  .export = sum_export};

typedef struct IntervalExtreme
{
	Interval value;
	bool found;
} IntervalExtreme;

/* Of two that are equal, such as 1 day and 24 hours, core keeps the later. */
static inline void
keep_extreme(IntervalExtreme *state, const Interval *value, bool maximum)
{
	int128 excess = hwc_interval_span(value) - hwc_interval_span(&state->value);

	if (!state->found || (maximum ? excess >= 0 : excess <= 0))
		*state = (IntervalExtreme){.value = *value, .found = true};
}

static void
extreme_update(HwcTransition *transition, HwcAggRows *rows)
{
	const Datum *values = rows->columns[transition->args[0]].values;
	bool maximum = transition->variant & HWC_EXTREME_MAXIMUM;

	HWC_FOR_EACH_VALUE(IntervalExtreme, transition, rows,
					   keep_extreme(state, DatumGetIntervalP(values[i]), maximum));
}

static NullableDatum
extreme_export(HwcTransition *transition, void *memory, HwcScratch *scratch)
{
	const IntervalExtreme *state = memory;

	return copy_of(&state->value, !state->found);
}

const HwcAggKernel hwc_interval_extreme_kernel = {
	.state_size = sizeof(IntervalExtreme), .update = extreme_update, .export = extreme_export};
