/*
 * arith.c
 *	  Loops over int64 arrays, written so that the compiler vectorises them.
 *
 * Overflow is collected in a flag instead of being tested row by row.
 */
#include "kernel/arith.h"

#ifdef HWC_HAVE_AVX2
#include <immintrin.h>
#endif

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

HWC_INLINE bool
hwc_add_constant_body(int64_t constant, bool subtracts, const int64_t *restrict values, int n,
					  int64_t *restrict result)
{
	int64_t flip = -(int64_t) subtracts;
	int64_t overflow = 0;

	/* Subtracting a value adds its complement and one. */
	for (int i = 0; i < n; i++)
	{
		int64_t term = values[i] ^ flip;

		result[i] = (int64_t) ((uint64_t) constant + subtracts + (uint64_t) term);
		overflow |= (constant ^ result[i]) & (term ^ result[i]);
	}
	return overflow >= 0;
}

HWC_KERNEL(bool, hwc_add_constant,
		   (int64_t constant, bool subtracts, const int64_t *values, int n, int64_t *result),
		   (constant, subtracts, values, n, result))

#ifdef HWC_HAVE_AVX2
/* AVX2 multiplies only factors of 32 bits.  Returns how many rows had those from the start. */
static HWC_TARGET_AVX2 int
multiply_small_avx2(BINARY_PARAMS)
{
	const __m256i bias = _mm256_set1_epi64x(INT64_C(1) << 31);
	const __m256i high_half = _mm256_set1_epi64x(-(INT64_C(1) << 32));
	int i = 0;

	for (; i + 4 <= n; i += 4)
	{
		__m256i x = _mm256_loadu_si256((const __m256i *) (a + i));
		__m256i y = _mm256_loadu_si256((const __m256i *) (b + i));

		if (!_mm256_testz_si256(_mm256_add_epi64(x, bias) | _mm256_add_epi64(y, bias), high_half))
			break;
		_mm256_storeu_si256((__m256i *) (result + i), _mm256_mul_epi32(x, y));
	}
	return i;
}
#endif

bool
hwc_multiply(BINARY_PARAMS)
{
	bool overflow = false;
	int done = 0;

#ifdef HWC_HAVE_AVX2
	if (hwc_simd == HWC_SIMD_AVX2)
		done = multiply_small_avx2(a, b, n, result);
#endif
#pragma GCC unroll 4
	for (int i = done; i < n; i++)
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

HWC_INLINE void
hwc_mark_equal_body(const int64_t *restrict values, int n, int64_t wanted, int64_t mark,
					int64_t *restrict marks)
{
	for (int i = 0; i < n; i++)
		marks[i] = values[i] == wanted ? mark : marks[i];
}

HWC_KERNEL(void, hwc_mark_equal,
		   (const int64_t *values, int n, int64_t wanted, int64_t mark, int64_t *marks),
		   (values, n, wanted, mark, marks))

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
