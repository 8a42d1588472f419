/*
 * arith.h
 *	  Comparisons, checked arithmetic and selection over arrays of int64.
 */
#ifndef HWC_KERNEL_ARITH_H
#define HWC_KERNEL_ARITH_H

#include "kernel/cpu.h"

typedef enum HwcComparison
{
	HWC_EQ,
	HWC_NE,
	HWC_LT,
	HWC_LE,
	HWC_GT,
	HWC_GE
} HwcComparison;

#define HWC_NUM_COMPARISONS (HWC_GE + 1)

typedef enum HwcArithmetic
{
	HWC_ADD,
	HWC_SUBTRACT,
	HWC_MULTIPLY,
	HWC_DIVIDE,
	HWC_MODULO
} HwcArithmetic;

/* Each result is 0 or 1. */
extern void hwc_compare(HwcComparison how, const int64_t *a, const int64_t *b, int n,
						int64_t *result);

/* These return false, with the result unspecified, if any row overflows. */
extern bool hwc_add(const int64_t *a, const int64_t *b, int n, int64_t *result);
extern bool hwc_subtract(const int64_t *a, const int64_t *b, int n, int64_t *result);
extern bool hwc_multiply(const int64_t *a, const int64_t *b, int n, int64_t *result);

/* Likewise: the constant plus each value, or if it "subtracts" the constant less each value. */
extern bool hwc_add_constant(int64_t constant, bool subtracts, const int64_t *values, int n,
							 int64_t *result);

/* Sets marks[i] to "mark" where values[i] is the wanted one. */
extern void hwc_mark_equal(const int64_t *values, int n, int64_t wanted, int64_t mark,
						   int64_t *marks);

/* Does every value fit a signed integer of this many bits? */
extern bool hwc_all_fit(const int64_t *values, int n, int bits);

/* The sum of values that cannot overflow. */
extern int64_t hwc_sum(const int64_t *values, int n);

/* Widens the range from *min to *max so that it includes the values. */
extern void hwc_extend_range(const int64_t *values, int n, int64_t *min, int64_t *max);

/* Keeps rows[i] where truth[i] is 1 and nulls, if given, is false; returns how many. */
extern int hwc_select_true(const int64_t *truth, const bool *nulls, const uint16_t *rows, int n,
						   uint16_t *kept);

/* An integer that orders as PostgreSQL orders floats: -0 equals 0, and NaN comes last. */
HWC_INLINE int64_t
hwc_float_order(double value)
{
	union
	{
		double real;
		int64_t bits;
	} u = {value + 0.0};

	if (value != value)
		return INT64_MAX;
	return u.bits < 0 ? u.bits ^ INT64_MAX : u.bits;
}

#endif
