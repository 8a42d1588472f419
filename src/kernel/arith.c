/*
 * arith.c
 *	  Loops over int64 arrays, written so that the compiler vectorises them.
 *
 * Overflow is collected in a flag instead of being tested row by row.
 */
#include "kernel/arith.h"

#define BINARY_PARAMS                                                                              \
	const int64_t *restrict a, const int64_t *restrict b, int n, int64_t *restrict result

HWC_INLINE void
hwc_compare_body(HwcComparison how, BINARY_PARAMS)
{
	/* Every comparison is "equal" or "greater", perhaps swapped or negated. */
	bool swap = how == HWC_LT || how == HWC_GE;
	const int64_t *left = swap ? b : a;
	const int64_t *right = swap ? a : b;
	int64_t negate = how == HWC_NE || how == HWC_LE || how == HWC_GE;

	if (how == HWC_EQ || how == HWC_NE)
		for (int i = 0; i < n; i++)
			result[i] = (left[i] == right[i]) ^ negate;
	else
		for (int i = 0; i < n; i++)
			result[i] = (left[i] > right[i]) ^ negate;
}

HWC_KERNEL(void, hwc_compare, (HwcComparison how, BINARY_PARAMS), (how, a, b, n, result))

HWC_INLINE bool
hwc_add_body(BINARY_PARAMS)
{
	int64_t overflow = 0;

	for (int i = 0; i < n; i++)
	{
		result[i] = (int64_t) ((uint64_t) a[i] + (uint64_t) b[i]);
		overflow |= (a[i] ^ result[i]) & (b[i] ^ result[i]);
	}
	return overflow >= 0;
}

HWC_KERNEL(bool, hwc_add, (BINARY_PARAMS), (a, b, n, result))

HWC_INLINE bool
hwc_subtract_body(BINARY_PARAMS)
{
	int64_t overflow = 0;

	for (int i = 0; i < n; i++)
	{
		result[i] = (int64_t) ((uint64_t) a[i] - (uint64_t) b[i]);
		overflow |= (a[i] ^ b[i]) & (a[i] ^ result[i]);
	}
	return overflow >= 0;
}

HWC_KERNEL(bool, hwc_subtract, (BINARY_PARAMS), (a, b, n, result))

bool
hwc_multiply(BINARY_PARAMS)
{
	bool overflow = false;

	/* AVX2 has no 64-bit multiplication, so there is only this form. */
#pragma GCC unroll 4
	for (int i = 0; i < n; i++)
		overflow |= __builtin_mul_overflow(a[i], b[i], &result[i]);
	return !overflow;
}

HWC_INLINE bool
hwc_all_fit_body(const int64_t *values, int n, int bits)
{
	uint64_t shifted = 0;

	if (bits >= 64)
		return true;
	for (int i = 0; i < n; i++)
		shifted |= (uint64_t) values[i] + (UINT64_C(1) << (bits - 1));
	return shifted >> bits == 0;
}

HWC_KERNEL(bool, hwc_all_fit, (const int64_t *values, int n, int bits), (values, n, bits))

HWC_INLINE int64_t
hwc_sum_body(const int64_t *values, int n)
{
	int64_t sum = 0;

	for (int i = 0; i < n; i++)
		sum += values[i];
	return sum;
}

HWC_KERNEL(int64_t, hwc_sum, (const int64_t *values, int n), (values, n))

HWC_INLINE void
hwc_extend_range_body(const int64_t *values, int n, int64_t *min, int64_t *max)
{
	int64_t low = *min;
	int64_t high = *max;

	for (int i = 0; i < n; i++)
	{
		low = values[i] < low ? values[i] : low;
		high = values[i] > high ? values[i] : high;
	}
	*min = low;
	*max = high;
}

HWC_KERNEL(void, hwc_extend_range, (const int64_t *values, int n, int64_t *min, int64_t *max),
		   (values, n, min, max))

int
hwc_select_true(const int64_t *truth, const bool *nulls, const uint16_t *rows, int n,
				uint16_t *kept)
{
	int64_t count = 0;

	if (nulls)
		for (int i = 0; i < n; i++)
		{
			kept[count] = rows[i];
			count += truth[i] & !nulls[i];
		}
	else
	{
#pragma GCC unroll 4
		for (int i = 0; i < n; i++)
		{
			kept[count] = rows[i];
			count += truth[i];
		}
	}
	return (int) count;
}
