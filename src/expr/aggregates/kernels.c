/*
 * kernels.c
 *	  Aggregate kernels for counts, and for sums of small integers and of floats.
 *
 * Floats are added in row order, one at a time, because any other order would change the last
 * digits.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/float.h"
#include "utils/fmgroids.h"

#include "expr/aggregates/aggregates.h"
#include "types/decimal.h"

static const NullableDatum null_result = {.isnull = true};

static void
count_update(HwcTransition *transition, HwcAggRows *rows)
{
	const bool *nulls = transition->nargs > 0 ? rows->columns[transition->args[0]].nulls : NULL;
	const int32 *counts;

	if (rows->parts == NULL)
	{
		HWC_FOR_EACH_VALUE(int64, transition, rows, ++*state);
		return;
	}
	counts = hwc_agg_count_parts(rows, nulls);
	for (int p = 0; p < rows->parts->count; p++)
		*(int64 *) hwc_agg_state(transition, rows, rows->parts->groups[p]) += counts[p];
}

static NullableDatum
count_export(HwcTransition *transition, void *state, HwcScratch *scratch)
{
	return (NullableDatum){Int64GetDatum(*(int64 *) state)};
}

const HwcAggKernel hwc_count_kernel = {.state_size = sizeof(int64),
									   .takes_codes = true,
									   .update = count_update,
									   .export = count_export};

/* For smallint and integer.  Like core's, the sum is not checked for overflow. */
typedef struct IntegerSum
{
	int64 count;
	int64 sum;
} IntegerSum;

static void
integer_sum_update(HwcTransition *transition, HwcAggRows *rows)
{
	const HwcColumn *input = &rows->columns[transition->args[0]];
	const int64 *values = (const int64 *) input->values;
	const int64 *sums = hwc_agg_sum_parts(rows, values, input->nulls);
	const int32 *counts;

	if (sums == NULL)
	{
		HWC_FOR_EACH_VALUE(IntegerSum, transition, rows,
						   *state = (IntegerSum){state->count + 1, state->sum + values[i]});
		return;
	}
	counts = hwc_agg_count_parts(rows, input->nulls);
	for (int p = 0; p < rows->parts->count; p++)
	{
		IntegerSum *state = hwc_agg_state(transition, rows, rows->parts->groups[p]);

		state->count += counts[p];
		state->sum += sums[p];
	}
}

/* The variant is true for avg(), whose state is an array. */
static NullableDatum
integer_sum_export(HwcTransition *transition, void *memory, HwcScratch *scratch)
{
	const IntegerSum *state = memory;
	Datum elements[] = {Int64GetDatum(state->count), Int64GetDatum(state->sum)};

	if (!transition->variant)
		return (NullableDatum){elements[1], state->count == 0};
	return (NullableDatum){PointerGetDatum(construct_array(elements, lengthof(elements), INT8OID,
														   sizeof(int64), true, TYPALIGN_DOUBLE))};
}

static bool
integer_sum_finish(const char *states, Size stride, int n, Oid function, int128 *values,
				   uint8 *scales, bool *nulls)
{
	if (function != F_INT8_AVG)
		return false;
	for (int i = 0; i < n; i++)
	{
		const IntegerSum *state = (const IntegerSum *) (states + i * stride);
		int scale = 0;

		values[i] = state->sum;
		nulls[i] = state->count == 0;
		if (!nulls[i] && !hwc_decimal_divide(&values[i], &scale, state->count, 0))
			return false;
		scales[i] = scale;
	}
	return true;
}

const HwcAggKernel hwc_integer_sum_kernel = {.state_size = sizeof(IntegerSum),
											 .update = integer_sum_update,
											 .export = integer_sum_export,
											 .finish_scaled = integer_sum_finish};

typedef struct FloatSum
{
	double sum;
	bool found;
} FloatSum;

/* For the float kernels, the variant is true if the input is a real. */
static inline double
float_input(Datum value, bool real)
{
	return real ? DatumGetFloat4(value) : DatumGetFloat8(value);
}

static inline void
add_float(FloatSum *state, double value, bool real)
{
	if (!state->found)
		state->sum = value;
	else
		state->sum =
			real ? float4_pl((float4) state->sum, (float4) value) : float8_pl(state->sum, value);
	state->found = true;
}

static void
float_sum_update(HwcTransition *transition, HwcAggRows *rows)
{
	const Datum *values = rows->columns[transition->args[0]].values;
	bool real = transition->variant;

	HWC_FOR_EACH_VALUE(FloatSum, transition, rows,
					   add_float(state, float_input(values[i], real), real));
}

static NullableDatum
float_sum_export(HwcTransition *transition, void *memory, HwcScratch *scratch)
{
	const FloatSum *state = memory;

	if (!state->found)
		return null_result;
	return (NullableDatum){transition->variant ? Float4GetDatum((float4) state->sum)
											   : Float8GetDatum(state->sum)};
}

const HwcAggKernel hwc_float_sum_kernel = {.state_size = sizeof(FloatSum),
										   .order_matters = true,
										   .update = float_sum_update,
										   .export = float_sum_export};

/* For avg(), variance() and stddev(): the Youngs-Cramer update, as core does it. */
typedef struct Moments
{
	double count;
	double sum;
	double deviations; /* the sum of squared deviations from the mean */
} Moments;

static inline void
add_moments(Moments *state, double value)
{
	Moments old = *state;
	double distance;

	state->count = old.count + 1;
	state->sum = old.sum + value;
	if (old.count == 0)
	{
		state->deviations = isfinite(value) ? 0 : get_float8_nan();
		return;
	}
	distance = value * state->count - state->sum;
	state->deviations = old.deviations + distance * distance / (state->count * old.count);
	if (unlikely(isinf(state->sum) || isinf(state->deviations)))
	{
		if (!isinf(old.sum) && !isinf(value))
			float_overflow_error();
		state->deviations = get_float8_nan();
	}
}

static void
moments_update(HwcTransition *transition, HwcAggRows *rows)
{
	const Datum *values = rows->columns[transition->args[0]].values;
	bool real = transition->variant;

	HWC_FOR_EACH_VALUE(Moments, transition, rows, add_moments(state, float_input(values[i], real)));
}

static NullableDatum
moments_export(HwcTransition *transition, void *memory, HwcScratch *scratch)
{
	const Moments *state = memory;
	Datum elements[] = {Float8GetDatum(state->count), Float8GetDatum(state->sum),
						Float8GetDatum(state->deviations)};

	return (NullableDatum){PointerGetDatum(construct_array(elements, lengthof(elements), FLOAT8OID,
														   sizeof(float8), true, TYPALIGN_DOUBLE))};
}

const HwcAggKernel hwc_moments_kernel = {.state_size = sizeof(Moments),
										 .order_matters = true,
										 .update = moments_update,
										 .export = moments_export};
