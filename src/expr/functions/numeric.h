/*
 * numeric.h
 *	  What the kernels on numerics share.
 */
#ifndef HWC_EXPR_FUNCTIONS_NUMERIC_H
#define HWC_EXPR_FUNCTIONS_NUMERIC_H

#include "expr/functions/functions.h"
#include "types/decimal.h"

/* One row in wide form. */
typedef struct HwcDecimal
{
	int128 value;
	int scale;
} HwcDecimal;

static inline HwcDecimals *
hwc_arg_decimals(HwcCall *call, int arg)
{
	return hwc_column_decimals(call->args[arg], call->n, call->scratch);
}

static inline HwcDecimal
hwc_decimal_at(const HwcDecimals *decimals, int row)
{
	if (decimals->narrow)
		return (HwcDecimal){decimals->narrow[row], decimals->scale};
	return (HwcDecimal){decimals->wide[row], decimals->scales[row]};
}

/* Raises the one with the smaller scale to that of the other.  False if it does not fit. */
static inline bool
hwc_align_decimals(HwcDecimal *a, HwcDecimal *b)
{
	HwcDecimal *coarse = a->scale < b->scale ? a : b;
	int digits = abs(a->scale - b->scale);

	coarse->scale += digits;
	return digits == 0 || hwc_decimal_rescale(&coarse->value, digits);
}

/* A column's values, raised to "scale".  Returns NULL if some row does not fit that. */
extern const int64 *hwc_decimals_at_scale(HwcCall *call, const HwcDecimals *decimals, int scale);

/* The kernel for + - * and /.  Its variant is an HwcArithmetic. */
extern bool hwc_numeric_arithmetic(HwcCall *call);

#endif
