/*
 * rounding.c
 *	  Kernels that round numerics, and that put them into buckets.
 *
 * A histogram or a chart rounds a quotient, as in floor(x / 10).  Core first works that out to 16
 * digits or more.  If the dividend has fewer, that cannot move it across a whole number or a half,
 * so one division of integers gives the same result.
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "expr/functions/numeric.h"
#include "kernel/arith.h"

/* A signed integer of so many bits is below 10^16. */
#define SHORT_DIVIDEND_BITS 54

/* The variant of the kernels that round */
typedef enum Rounding
{
	TO_NEAREST,
	TOWARDS_ZERO,
	DOWNWARDS,
	UPWARDS
} Rounding;

static inline int128
divide_by_unit(int128 value, int128 unit, Rounding rounding)
{
	if (rounding == TO_NEAREST)
		return hwc_divide_rounded(value, unit);
	if (rounding == DOWNWARDS && value < 0)
		value -= unit - 1;
	else if (rounding == UPWARDS && value > 0)
		value += unit - 1;
	return hwc_divide_wide(value, unit);
}

/* Both must be below 2^62, and the divisor positive. */
static inline int64
divide_narrow(int64 dividend, int64 divisor, Rounding rounding)
{
	int64 below = rounding == TO_NEAREST ? divisor / 2 : (rounding == DOWNWARDS ? divisor - 1 : 0);
	int64 above = rounding == TO_NEAREST ? divisor / 2 : (rounding == UPWARDS ? divisor - 1 : 0);

	return (dividend + (dividend < 0 ? -below : above)) / divisor;
}

/* Drops some digits of a narrow column, into the result's integers. */
static bool
round_narrow(HwcCall *call, const int64 *values, int digits)
{
	int64 *result = hwc_result_ints(call);
	Rounding rounding = call->variant;

	if (digits < 0 || digits >= (int) lengthof(hwc_powers_of_ten) ||
		!hwc_all_fit(values, call->n, 62))
		return false;
	if (digits == 0)
		memcpy(result, values, sizeof(int64) * call->n);
	else
		for (int i = 0, n = call->n; i < n; i++)
			result[i] = divide_narrow(values[i], hwc_powers_of_ten[digits], rounding);
	return true;
}

/* Rounds every row to one scale, into the result's integers. */
static bool
round_rows(HwcCall *call, int scale)
{
	HwcDecimals *a = hwc_arg_decimals(call, 0);

	if (a == NULL || scale < 0 || scale > HWC_MAX_SCALE)
		return false;
	if (a->narrow && round_narrow(call, a->narrow, a->scale - scale))
		return true;
	for (int i = 0; i < call->n; i++)
	{
		HwcDecimal x = hwc_decimal_at(a, i);

		if (x.scale > scale)
		{
			int128 unit = 1;

			if (!hwc_decimal_rescale(&unit, x.scale - scale))
				return false;
			x.value = divide_by_unit(x.value, unit, call->variant);
		}
		else if (!hwc_decimal_rescale(&x.value, scale - x.scale))
			return false;
		if (x.value != (int64) x.value)
			return false;
		hwc_result_ints(call)[i] = (int64) x.value;
	}
	return true;
}

static bool
round_to_scale(HwcCall *call)
{
	int scale = (int) hwc_arg_ints(call, 1)[0];

	if (!call->constant[1] || !round_rows(call, scale))
		return false;
	hwc_result_is_decimal(call, scale);
	return true;
}

static bool
round_to_whole(HwcCall *call)
{
	if (!round_rows(call, 0))
		return false;
	hwc_result_is_decimal(call, 0);
	return true;
}

/* The cast to numeric(precision, scale). */
static bool
apply_typmod(HwcCall *call)
{
	int32 typmod = (int32) hwc_arg_ints(call, 1)[0] - VARHDRSZ;
	int precision = typmod >> 16;
	int scale = typmod & 0xffff; /* a negative scale is large here, and is declined */
	int64 min = 0;
	int64 max = 0;

	if (!call->constant[1] || typmod < 0 || !round_rows(call, scale))
		return false;
	hwc_extend_range(hwc_result_ints(call), call->n, &min, &max);
	if (precision < (int) lengthof(hwc_powers_of_ten) &&
		(max >= hwc_powers_of_ten[precision] || min <= -hwc_powers_of_ten[precision]))
		return false;
	hwc_result_is_decimal(call, scale);
	return true;
}

static bool
to_integer(HwcCall *call)
{
	return round_rows(call, 0) &&
		   hwc_all_fit(hwc_result_ints(call), call->n, BITS_PER_BYTE * call->result_length);
}

/* Rounds the quotients of the first two arguments into the result's integers, if that is exact. */
static bool
round_short_quotients(HwcCall *call, int scale)
{
	const HwcDecimals *a = hwc_arg_decimals(call, 0);
	const HwcDecimals *b = hwc_arg_decimals(call, 1);
	int64 *result = hwc_result_ints(call);
	Rounding rounding = call->variant;
	const int64 *dividends;
	const int64 *divisors;
	int divisor_scale;

	if (a == NULL || b == NULL || a->narrow == NULL || b->narrow == NULL)
		return false;
	divisor_scale = Max(b->scale, a->scale - scale);
	dividends = hwc_decimals_at_scale(call, a, divisor_scale + scale);
	divisors = hwc_decimals_at_scale(call, b, divisor_scale);
	if (dividends == NULL || divisors == NULL ||
		!hwc_all_fit(dividends, call->n, SHORT_DIVIDEND_BITS) ||
		!hwc_all_fit(divisors, call->n, 62))
		return false;
	for (int i = 0, n = call->n; i < n; i++)
	{
		if (likely(divisors[i] > 0))
			result[i] = divide_narrow(dividends[i], divisors[i], rounding);
		else if (hwc_is_null(call->result, i))
			result[i] = 0;
		else
			return false;
	}
	return true;
}

static bool
divide_and_round(HwcCall *call, int scale)
{
	HwcColumn quotients = *call->result;
	HwcCall division = *call;
	HwcCall rounding = *call;

	division.variant = HWC_DIVIDE;
	division.result = rounding.args[0] = &quotients;
	return hwc_numeric_arithmetic(&division) && round_rows(&rounding, scale);
}

/* The arguments are the dividend, the divisor and optionally the scale. */
static bool
round_quotients(HwcCall *call)
{
	int scale = call->nargs > 2 ? (int) hwc_arg_ints(call, 2)[0] : 0;

	if (scale < 0 || scale > HWC_MAX_SCALE ||
		!(round_short_quotients(call, scale) || divide_and_round(call, scale)))
		return false;
	hwc_result_is_decimal(call, scale);
	return true;
}

const HwcFunction *
hwc_rounded_quotient_kernel(const FuncExpr *call, List **operands)
{
	static const HwcFunction kernels[] = {{F_ROUND_NUMERIC_INT4, round_quotients, TO_NEAREST},
										  {F_TRUNC_NUMERIC_INT4, round_quotients, TOWARDS_ZERO},
										  {F_FLOOR_NUMERIC, round_quotients, DOWNWARDS},
										  {F_CEIL_NUMERIC, round_quotients, UPWARDS},
										  {F_CEILING_NUMERIC, round_quotients, UPWARDS}};
	const OpExpr *quotient = call->args ? linitial(call->args) : NULL;

	if (quotient == NULL || !IsA(quotient, OpExpr) || quotient->opfuncid != F_NUMERIC_DIV ||
		(list_length(call->args) > 1 && !IsA(lsecond(call->args), Const)))
		return NULL;
	for (Size k = 0; k < lengthof(kernels); k++)
		if (kernels[k].oid == call->funcid)
		{
			*operands = list_concat_copy(quotient->args, list_copy_tail(call->args, 1));
			return &kernels[k];
		}
	return NULL;
}

/* The arguments are the value, the two bounds and the number of buckets between them. */
static bool
width_bucket(HwcCall *call)
{
	const int64 *counts = hwc_arg_ints(call, 3);
	int64 *result = hwc_result_ints(call);
	const HwcDecimals *decimals[3];
	const int64 *args[3];
	int scale = 0;

	for (int a = 0; a < 3; a++)
	{
		if ((decimals[a] = hwc_arg_decimals(call, a)) == NULL)
			return false;
		for (int i = 0; i < (decimals[a]->narrow ? 1 : call->n); i++)
			scale = Max(scale, hwc_decimal_at(decimals[a], i).scale);
	}
	for (int a = 0; a < 3; a++)
		if ((args[a] = hwc_decimals_at_scale(call, decimals[a], scale)) == NULL ||
			!hwc_all_fit(args[a], call->n, 62))
			return false;

	hwc_result_clear(call);
	for (int i = 0; i < call->n; i++)
	{
		int64 direction = args[1][i] < args[2][i] ? 1 : -1;
		int64 width = direction * (args[2][i] - args[1][i]);
		int64 distance = direction * (args[0][i] - args[1][i]);
		int64 dividend;

		if (hwc_is_null(call->result, i))
			continue;
		if (width == 0 || counts[i] <= 0 || counts[i] == PG_INT32_MAX ||
			__builtin_mul_overflow(Min(Max(distance, 0), width), counts[i], &dividend) ||
			dividend >> (SHORT_DIVIDEND_BITS - 1) != 0)
			hwc_leave_to_core(call, i);
		else
			result[i] = distance < 0 ? 0 : dividend / width + 1;
	}
	return true;
}

const HwcFunction hwc_rounding_functions[] = {
	{F_ROUND_NUMERIC_INT4, round_to_scale, TO_NEAREST},
	{F_TRUNC_NUMERIC_INT4, round_to_scale, TOWARDS_ZERO},
	{F_FLOOR_NUMERIC, round_to_whole, DOWNWARDS},
	{F_CEIL_NUMERIC, round_to_whole, UPWARDS},
	{F_CEILING_NUMERIC, round_to_whole, UPWARDS},
	{F_NUMERIC_NUMERIC_INT4, apply_typmod, TO_NEAREST},
	{F_INT2_NUMERIC, to_integer, TO_NEAREST},
	{F_INT4_NUMERIC, to_integer, TO_NEAREST},
	{F_INT8_NUMERIC, to_integer, TO_NEAREST},
	{F_WIDTH_BUCKET_NUMERIC_NUMERIC_NUMERIC_INT4, width_bucket},
	{InvalidOid},
};
