/*
 * float.c
 *	  Kernels for real and double precision.
 *
 * Everything is computed in double.  For the four basic operations, rounding
 * that to float gives the same bits as computing in float.
 */
#include "postgres.h"

#include <fenv.h>
#include <math.h>

#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"

#include "expr/functions/functions.h"
#include "kernel/arith.h"

/* As a share of a bucket, this exceeds any error of rounding. */
#define BUCKET_EDGE 1e-5

static const double *
arg_doubles(const HwcCall *call, int arg)
{
	const Datum *values = call->args[arg]->values;
	double *doubles;

	if (call->arg_lengths[arg] == sizeof(float8))
		return (const double *) values;
	doubles = hwc_scratch_array(call->scratch, double, call->n);
	for (int i = 0; i < call->n; i++)
		doubles[i] = DatumGetFloat4(values[i]);
	return doubles;
}

static bool
compare(HwcCall *call)
{
	int64 *orders[2];

	for (int arg = 0; arg < 2; arg++)
	{
		const double *doubles = arg_doubles(call, arg);

		orders[arg] = hwc_scratch_array(call->scratch, int64, call->n);
		for (int i = 0, n = call->n; i < n; i++)
			orders[arg][i] = hwc_float_order(doubles[i]);
	}
	hwc_compare(call->variant, orders[0], orders[1], call->n, hwc_result_ints(call));
	return true;
}

/* Stores a result, and returns it as rounded to the result's type. */
static inline double
store(const HwcCall *call, int row, double value)
{
	if (call->result_length == sizeof(float8))
	{
		call->result->values[row] = Float8GetDatum(value);
		return value;
	}
	call->result->values[row] = Float4GetDatum((float4) value);
	return (float4) value;
}

/* Inlined once for each operator.  Declines the batch if core might raise an error for a row. */
HWC_INLINE bool
arithmetic_as(HwcCall call, HwcArithmetic how)
{
	const double *a = arg_doubles(&call, 0);
	const double *b = arg_doubles(&call, 1);
	const bool *nulls = call.result->nulls;
	bool suspect = false;

	for (int i = 0; i < call.n; i++)
	{
		double exact = how == HWC_ADD		 ? a[i] + b[i]
					   : how == HWC_SUBTRACT ? a[i] - b[i]
					   : how == HWC_MULTIPLY ? a[i] * b[i]
											 : a[i] / b[i];
		double result = store(&call, i, exact);

		/* A zero from nonzero operands, or a result that is not finite, may be an error in core. */
		bool underflow = how >= HWC_MULTIPLY && (result == 0) & (a[i] != 0) & (b[i] != 0);

		suspect |= (!isfinite(result) | underflow) && !(nulls && nulls[i]);
	}
	return !suspect;
}

static bool
arithmetic(HwcCall *call)
{
	switch (call->variant)
	{
		case HWC_ADD:
			return arithmetic_as(*call, HWC_ADD);
		case HWC_SUBTRACT:
			return arithmetic_as(*call, HWC_SUBTRACT);
		case HWC_MULTIPLY:
			return arithmetic_as(*call, HWC_MULTIPLY);
		default:
			return arithmetic_as(*call, HWC_DIVIDE);
	}
}

/* The variant is true for abs(), and false for unary minus. */
static bool
negate(HwcCall *call)
{
	const double *a = arg_doubles(call, 0);

	for (int i = 0; i < call->n; i++)
		store(call, i, call->variant ? fabs(a[i]) : -a[i]);
	return true;
}

/* The variant is the direction, as <fenv.h> names it. */
static bool
round_to_whole(HwcCall *call)
{
	const double *a = arg_doubles(call, 0);
	int direction = call->variant;

	for (int i = 0; i < call->n; i++)
		store(call, i,
			  direction == FE_DOWNWARD	   ? floor(a[i])
			  : direction == FE_UPWARD	   ? ceil(a[i])
			  : direction == FE_TOWARDZERO ? trunc(a[i])
										   : rint(a[i]));
	return true;
}

/*
 * The arguments are the value, the two bounds and the number of buckets between them.  Versions of
 * PostgreSQL round differently, so core's function places a value that is at the edge of a bucket.
 * It cannot fail once the arguments have been checked.
 */
static bool
width_bucket(HwcCall *call)
{
	const double *values = arg_doubles(call, 0);
	const double *starts = arg_doubles(call, 1);
	const double *ends = arg_doubles(call, 2);
	const int64 *counts = hwc_arg_ints(call, 3);
	int64 *result = hwc_result_ints(call);

	hwc_result_clear(call);
	for (int i = 0; i < call->n; i++)
	{
		double width = ends[i] - starts[i];
		double count = (double) counts[i];
		double place = (values[i] - starts[i]) / width * count;
		double fraction;

		if (hwc_is_null(call->result, i))
			continue;
		if (isnan(values[i]) || !(fabs(width) > 1e-100 && fabs(width) < 1e100) || count <= 0 ||
			count >= PG_INT32_MAX)
		{
			hwc_leave_to_core(call, i);
			continue;
		}
		place = Min(Max(place, -0.5), count + 0.5) + 1;
		result[i] = (int64) place;
		fraction = place - (double) result[i];
		if (fraction < BUCKET_EDGE || fraction > 1 - BUCKET_EDGE)
			result[i] = DatumGetInt32(DirectFunctionCall4(
				width_bucket_float8, Float8GetDatum(values[i]), Float8GetDatum(starts[i]),
				Float8GetDatum(ends[i]), Int32GetDatum((int32) counts[i])));
	}
	return true;
}

static bool
from_float(HwcCall *call)
{
	const double *a = arg_doubles(call, 0);

	for (int i = 0; i < call->n; i++)
	{
		double result = store(call, i, a[i]);

		if (result != a[i] && (isinf(result) || result == 0) && !hwc_is_null(call->result, i))
			return false;
	}
	return true;
}

static bool
from_integer(HwcCall *call)
{
	const int64 *a = hwc_arg_ints(call, 0);
	Datum *result = call->result->values;

	/* Going through double would round a bigint twice. */
	for (int i = 0; i < call->n; i++)
		result[i] = call->result_length == sizeof(float8) ? Float8GetDatum((float8) a[i])
														  : Float4GetDatum((float4) a[i]);
	return true;
}

static bool
to_integer(HwcCall *call)
{
	const double *a = arg_doubles(call, 0);
	double limit = ldexp(1, BITS_PER_BYTE * call->result_length - 1);

	for (int i = 0; i < call->n; i++)
	{
		double rounded = hwc_is_null(call->result, i) ? 0 : rint(a[i]);

		if (!(rounded >= -limit && rounded < limit))
			return false;
		hwc_result_ints(call)[i] = (int64) rounded;
	}
	return true;
}

#define OPERATORS(prefix)                                                                          \
	HWC_COMPARISONS(prefix, , compare, 0, 0), {prefix##PL, arithmetic, HWC_ADD},                   \
		{prefix##MI, arithmetic, HWC_SUBTRACT}, {prefix##MUL, arithmetic, HWC_MULTIPLY},           \
	{                                                                                              \
		prefix##DIV, arithmetic, HWC_DIVIDE                                                        \
	}

const HwcFunction hwc_float_functions[] = {
	OPERATORS(F_FLOAT8),
	OPERATORS(F_FLOAT4),
	OPERATORS(F_FLOAT48),
	OPERATORS(F_FLOAT84),
	{F_FLOAT4UM, negate, false, HWC_NEVER_RAISES},
	{F_FLOAT8UM, negate, false, HWC_NEVER_RAISES},
	{F_ABS_FLOAT4, negate, true, HWC_NEVER_RAISES},
	{F_ABS_FLOAT8, negate, true, HWC_NEVER_RAISES},
	{F_FLOOR_FLOAT8, round_to_whole, FE_DOWNWARD, HWC_NEVER_RAISES},
	{F_CEIL_FLOAT8, round_to_whole, FE_UPWARD, HWC_NEVER_RAISES},
	{F_CEILING_FLOAT8, round_to_whole, FE_UPWARD, HWC_NEVER_RAISES},
	{F_TRUNC_FLOAT8, round_to_whole, FE_TOWARDZERO, HWC_NEVER_RAISES},
	{F_ROUND_FLOAT8, round_to_whole, FE_TONEAREST, HWC_NEVER_RAISES},
	{F_WIDTH_BUCKET_FLOAT8_FLOAT8_FLOAT8_INT4, width_bucket},
	{F_FLOAT8_FLOAT4, from_float},
	{F_FLOAT4_FLOAT8, from_float},
	{F_FLOAT4_INT2, from_integer},
	{F_FLOAT4_INT4, from_integer},
	{F_FLOAT4_INT8, from_integer},
	{F_FLOAT8_INT2, from_integer},
	{F_FLOAT8_INT4, from_integer},
	{F_FLOAT8_INT8, from_integer},
	{F_INT2_FLOAT4, to_integer},
	{F_INT2_FLOAT8, to_integer},
	{F_INT4_FLOAT4, to_integer},
	{F_INT4_FLOAT8, to_integer},
	{F_INT8_FLOAT4, to_integer},
	{F_INT8_FLOAT8, to_integer},
	{InvalidOid},
};
