/*
 * kernels.c
 *	  Aggregate kernels for counts, small integers, extremes and floats.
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
#include "kernel/arith.h"
#include "types/decimal.h"
#include "types/type.h"

/* Runs the statement for each row i whose argument is not NULL, with its state. */
#define FOR_EACH_VALUE(Type, transition, batch, ...)                                               \
	do                                                                                             \
	{                                                                                              \
		const HwcAggRows local = *(batch);                                                         \
		const HwcColumn column = local.columns[(transition)->args[0]];                             \
		char *first = local.states + (transition)->offset;                                         \
                                                                                                   \
		for (int i = 0; i < local.n; i++)                                                          \
		{                                                                                          \
			Type *state = (Type *) (first + (local.groups ? local.groups[i] * local.stride : 0));  \
                                                                                                   \
			if (!hwc_is_null(&column, i))                                                          \
				__VA_ARGS__;                                                                       \
		}                                                                                          \
	} while (0)

static const NullableDatum null_result = {.isnull = true};

bool
hwc_agg_sum_few(const HwcAggRows *rows, const int64 *values, const bool *nulls, int64 *sums,
				int32 *counts)
{
	const uint32 *groups = rows->groups;
	int n = rows->n;

	/* Consecutive rows use different sums, so that no addition waits for the one before it. */
	int64 partial[4][HWC_FEW_GROUPS];

	if (rows->counts == NULL || !hwc_all_fit(values, n, 48))
		return false;
	memcpy(counts, rows->counts, sizeof(int32) * rows->ngroups);

	if (groups == NULL)
		sums[0] = hwc_sum(values, n);
	else
	{
		for (uint32 g = 0; g < rows->ngroups; g++)
			partial[0][g] = partial[1][g] = partial[2][g] = partial[3][g] = 0;
#pragma GCC unroll 4
		for (int i = 0; i < n; i++)
			partial[i & 3][groups[i]] += values[i];
		for (uint32 g = 0; g < rows->ngroups; g++)
			sums[g] = partial[0][g] + partial[1][g] + partial[2][g] + partial[3][g];
	}

	/* The loops above ignore NULLs for speed, so take those rows out again. */
	for (int i = 0; nulls && i < n; i++)
	{
		sums[groups ? groups[i] : 0] -= nulls[i] ? values[i] : 0;
		counts[groups ? groups[i] : 0] -= nulls[i];
	}
	return true;
}

static void
count_update(HwcTransition *transition, HwcAggRows *rows)
{
	const bool *nulls = transition->nargs > 0 ? rows->columns[transition->args[0]].nulls : NULL;
	const HwcAggRows local = *rows;
	char *first = local.states + transition->offset;

	if (local.counts && nulls == NULL)
		for (uint32 g = 0; g < local.ngroups; g++)
			*(int64 *) (first + g * local.stride) += local.counts[g];
	else
		for (int i = 0; i < local.n; i++)
			*(int64 *) (first + (local.groups ? local.groups[i] * local.stride : 0)) +=
				nulls == NULL || !nulls[i];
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
	int64 sums[HWC_FEW_GROUPS];
	int32 counts[HWC_FEW_GROUPS];

	if (!hwc_agg_sum_few(rows, (const int64 *) input->values, input->nulls, sums, counts))
	{
		FOR_EACH_VALUE(IntegerSum, transition, rows,
					   *state = (IntegerSum){state->count + 1, state->sum + column.values[i]});
		return;
	}
	for (uint32 g = 0; g < rows->ngroups; g++)
	{
		IntegerSum *state = hwc_agg_state(transition, rows, g);

		state->count += counts[g];
		state->sum += sums[g];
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
integer_sum_finish(const void *memory, Oid function, int128 *value, int *scale)
{
	const IntegerSum *state = memory;

	*value = state->sum;
	*scale = 0;
	return function == F_INT8_AVG && hwc_decimal_divide(value, scale, state->count, 0);
}

const HwcAggKernel hwc_integer_sum_kernel = {.state_size = sizeof(IntegerSum),
											 .update = integer_sum_update,
											 .export = integer_sum_export,
											 .finish_scaled = integer_sum_finish};

/* min() and max() of what compares as an integer; also bool_and() and bool_or(). */
typedef struct Extreme
{
	int64 value; /* with its kind's bias */
	bool found;
} Extreme;

static inline int64
extreme_bias(const HwcTransition *transition)
{
	return hwc_kind_bias(transition->variant & HWC_EXTREME_UNSIGNED ? HWC_KIND_UNSIGNED
																	: HWC_KIND_SIGNED);
}

static inline void
keep_extreme(Extreme *state, int64 value, bool maximum)
{
	bool better = (!state->found) | (maximum ? value > state->value : value < state->value);

	state->value = better ? value : state->value;
	state->found = true;
}

static void
extreme_update(HwcTransition *transition, HwcAggRows *rows)
{
	const HwcColumn *input = &rows->columns[transition->args[0]];
	bool maximum = transition->variant & HWC_EXTREME_MAXIMUM;
	int64 bias = extreme_bias(transition);
	int64 min = PG_INT64_MAX;
	int64 max = PG_INT64_MIN;

	if (rows->groups || input->nulls || bias != 0)
	{
		FOR_EACH_VALUE(Extreme, transition, rows,
					   keep_extreme(state, (int64) column.values[i] ^ bias, maximum));
		return;
	}
	hwc_extend_range((const int64 *) input->values, rows->n, &min, &max);
	keep_extreme(hwc_agg_state(transition, rows, 0), maximum ? max : min, maximum);
}

static NullableDatum
extreme_export(HwcTransition *transition, void *memory, HwcScratch *scratch)
{
	const Extreme *state = memory;

	return (NullableDatum){(Datum) (state->value ^ extreme_bias(transition)), !state->found};
}

const HwcAggKernel hwc_extreme_kernel = {
	.state_size = sizeof(Extreme), .update = extreme_update, .export = extreme_export};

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
	bool real = transition->variant;

	FOR_EACH_VALUE(FloatSum, transition, rows,
				   add_float(state, float_input(column.values[i], real), real));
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
	bool real = transition->variant;

	FOR_EACH_VALUE(Moments, transition, rows,
				   add_moments(state, float_input(column.values[i], real)));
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
