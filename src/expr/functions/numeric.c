/*
 * numeric.c
 *	  Kernels for numeric, on scaled integers.
 *
 * A column is "narrow" if it holds int64 values of one scale, and "wide" if it holds int128 values
 * with a scale each; see types/decimal.h.  Comparisons and arithmetic try a loop for narrow
 * columns first.  What does not fit the wide form is declined.  Display scales follow core: a sum
 * has the larger scale of its operands, and a product has the sum of their scales.
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "expr/functions/numeric.h"
#include "kernel/arith.h"

/* Makes the result a wide column of zeros. */
static HwcDecimals *
wide_result(HwcCall *call)
{
	HwcDecimals *result = hwc_scratch_array(call->scratch, HwcDecimals, 1);
	int n = call->n;

	*result = (HwcDecimals){0};
	result->wide = memset(hwc_scratch_array(call->scratch, int128, n), 0, sizeof(int128) * n);
	result->scales = memset(hwc_scratch_array(call->scratch, uint8, n), 0, n);
	call->result->decimals = result;
	call->result->values = NULL;
	return result;
}

/* Returns false if the scale is too large, or the value could not safely be negated or doubled. */
static inline bool
store(HwcDecimals *result, int row, HwcDecimal decimal)
{
	result->wide[row] = decimal.value;
	result->scales[row] = decimal.scale;
	return decimal.scale <= HWC_MAX_SCALE && hwc_decimal_in_range(decimal.value);
}

/* The values of a wide column, raised to "scale".  Returns NULL if some row does not fit that. */
static const int64 *
wide_at_scale(HwcCall *call, const HwcDecimals *decimals, int scale)
{
	int64 *result = hwc_scratch_array(call->scratch, int64, call->n);

	for (int i = 0, n = call->n; i < n; i++)
	{
		unsigned digits = scale - decimals->scales[i];
		int64 value = (int64) decimals->wide[i];

		if (digits >= lengthof(hwc_powers_of_ten) || value != decimals->wide[i] ||
			__builtin_mul_overflow(value, hwc_powers_of_ten[digits], &result[i]))
			return NULL;
	}
	return result;
}

const int64 *
hwc_decimals_at_scale(HwcCall *call, const HwcDecimals *decimals, int scale)
{
	int digits = scale - decimals->scale;
	HwcColumn factor;
	int64 *result;

	if (decimals->narrow == NULL)
		return wide_at_scale(call, decimals, scale);
	if (digits == 0)
		return decimals->narrow;
	if (digits >= (int) lengthof(hwc_powers_of_ten))
		return NULL;
	factor = hwc_column_repeat(hwc_powers_of_ten[digits], false, call->n, call->scratch);
	result = hwc_scratch_array(call->scratch, int64, call->n);
	return hwc_multiply(decimals->narrow, (int64 *) factor.values, call->n, result) ? result : NULL;
}

static int
narrow_scale(const HwcDecimals *a, const HwcDecimals *b)
{
	return Max(a->narrow ? a->scale : 0, b->narrow ? b->scale : 0);
}

/* Raises two columns to the larger scale of those that are narrow.  False if they do not fit it. */
static bool
align_narrow(HwcCall *call, const HwcDecimals *a, const HwcDecimals *b, const int64 *aligned[2])
{
	int scale = narrow_scale(a, b);

	return (a->narrow || b->narrow) &&
		   (aligned[0] = hwc_decimals_at_scale(call, a, scale)) != NULL &&
		   (aligned[1] = hwc_decimals_at_scale(call, b, scale)) != NULL;
}

static bool
compare(HwcCall *call)
{
	HwcDecimals *a = hwc_arg_decimals(call, 0);
	HwcDecimals *b = hwc_arg_decimals(call, 1);
	const int64 *aligned[2];

	if (a == NULL || b == NULL)
		return false;
	if (!align_narrow(call, a, b, aligned))
	{
		/* Comparing the flags "x > y" and "x < y" gives the same answer as comparing x and y. */
		int64 *above = hwc_scratch_array(call->scratch, int64, call->n);
		int64 *below = hwc_scratch_array(call->scratch, int64, call->n);

		for (int i = 0; i < call->n; i++)
		{
			HwcDecimal x = hwc_decimal_at(a, i);
			HwcDecimal y = hwc_decimal_at(b, i);

			if (!hwc_align_decimals(&x, &y))
				return false;
			above[i] = x.value > y.value;
			below[i] = x.value < y.value;
		}
		aligned[0] = above;
		aligned[1] = below;
	}
	hwc_compare(call->variant, aligned[0], aligned[1], call->n, hwc_result_ints(call));
	return true;
}

/* A sum or difference of a narrow column and a constant that has no more digits after the point. */
static bool
add_constant(HwcCall *call, const HwcDecimals *a, const HwcDecimals *b)
{
	bool is_first = call->constant[0];
	bool subtracts = call->variant == HWC_SUBTRACT;
	const HwcDecimals *column = is_first ? b : a;
	HwcDecimal constant = hwc_decimal_at(is_first ? a : b, 0);

	if (!(is_first || call->constant[1]) || column->narrow == NULL ||
		constant.scale > column->scale ||
		!hwc_decimal_rescale(&constant.value, column->scale - constant.scale))
		return false;
	if (subtracts && !is_first)
		constant.value = -constant.value;
	return constant.value == (int64) constant.value &&
		   hwc_add_constant((int64) constant.value, subtracts && is_first, column->narrow, call->n,
							hwc_result_ints(call));
}

static bool
narrow_arithmetic(HwcCall *call, const HwcDecimals *a, const HwcDecimals *b)
{
	int64 *result = hwc_result_ints(call);
	const int64 *aligned[2];

	if (call->variant == HWC_MULTIPLY)
	{
		if (!a->narrow || !b->narrow || a->scale + b->scale > HWC_MAX_SCALE ||
			!hwc_multiply(a->narrow, b->narrow, call->n, result))
			return false;
		hwc_result_is_decimal(call, a->scale + b->scale);
		return true;
	}
	if (call->variant == HWC_DIVIDE)
		return false;
	if (!add_constant(call, a, b) &&
		!(align_narrow(call, a, b, aligned) && (call->variant == HWC_ADD ? hwc_add : hwc_subtract)(
												   aligned[0], aligned[1], call->n, result)))
		return false;
	hwc_result_is_decimal(call, narrow_scale(a, b));
	return true;
}

bool
hwc_numeric_arithmetic(HwcCall *call)
{
	HwcDecimals *a = hwc_arg_decimals(call, 0);
	HwcDecimals *b = hwc_arg_decimals(call, 1);
	HwcDecimals *result;

	if (a == NULL || b == NULL)
		return false;
	if (narrow_arithmetic(call, a, b))
		return true;

	result = wide_result(call);
	for (int i = 0; i < call->n; i++)
	{
		HwcDecimal x = hwc_decimal_at(a, i);
		HwcDecimal y = hwc_decimal_at(b, i);
		bool fits;

		if (hwc_is_null(call->result, i))
			continue;
		if (call->variant == HWC_DIVIDE)
			fits = hwc_decimal_divide(&x.value, &x.scale, y.value, y.scale);
		else if (call->variant == HWC_MULTIPLY)
		{
			fits = !__builtin_mul_overflow(x.value, y.value, &x.value);
			x.scale += y.scale;
		}
		else
			fits = hwc_align_decimals(&x, &y) &&
				   !__builtin_add_overflow(x.value, call->variant == HWC_ADD ? y.value : -y.value,
										   &x.value);
		if (!fits || !store(result, i, x))
			return false;
	}
	return true;
}

/* The variant is true for abs(), and false for unary minus. */
static bool
negate(HwcCall *call)
{
	HwcDecimals *a = hwc_arg_decimals(call, 0);
	HwcDecimals *result;

	if (a == NULL)
		return false;
	result = wide_result(call);
	for (int i = 0; i < call->n; i++)
	{
		HwcDecimal x = hwc_decimal_at(a, i);

		x.value = call->variant && x.value > 0 ? x.value : -x.value;
		store(result, i, x);
	}
	return true;
}

static bool
from_integer(HwcCall *call)
{
	memcpy(hwc_result_ints(call), hwc_arg_ints(call, 0), sizeof(int64) * call->n);
	hwc_result_is_decimal(call, 0);
	return true;
}

/*
 * Core converts through strtod(), which rounds correctly.  Division rounds correctly too, so it
 * gives the same result as long as the value and the power of ten are exact as doubles.
 */
static bool
to_double(HwcCall *call)
{
	HwcDecimals *a = hwc_arg_decimals(call, 0);

	if (a == NULL)
		return false;
	for (int i = 0; i < call->n; i++)
	{
		HwcDecimal x = hwc_decimal_at(a, i);

		if (x.scale >= (int) lengthof(hwc_powers_of_ten) || x.value > INT64CONST(1) << 53 ||
			x.value < -(INT64CONST(1) << 53))
			return false;
		call->result->values[i] =
			Float8GetDatum((double) (int64) x.value / (double) hwc_powers_of_ten[x.scale]);
	}
	return true;
}

const HwcFunction hwc_numeric_functions[] = {
	HWC_COMPARISONS(F_NUMERIC_, , compare, 0, HWC_NEVER_RAISES),
	{F_NUMERIC_ADD, hwc_numeric_arithmetic, HWC_ADD},
	{F_NUMERIC_SUB, hwc_numeric_arithmetic, HWC_SUBTRACT},
	{F_NUMERIC_MUL, hwc_numeric_arithmetic, HWC_MULTIPLY},
	{F_NUMERIC_DIV, hwc_numeric_arithmetic, HWC_DIVIDE},
	{F_NUMERIC_UMINUS, negate, false, HWC_NEVER_RAISES},
	{F_ABS_NUMERIC, negate, true, HWC_NEVER_RAISES},
	{F_NUMERIC_INT2, from_integer},
	{F_NUMERIC_INT4, from_integer},
	{F_NUMERIC_INT8, from_integer},
	{F_FLOAT8_NUMERIC, to_double},
	{InvalidOid},
};
