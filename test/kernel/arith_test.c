/*
 * arith_test.c
 *	  The integer kernels against 128-bit arithmetic, on values near every width's limits.
 */
#include <math.h>

#include "kernel/arith.h"
#include "testing.h"

typedef __int128 Wide;

static int64_t
random_value(int max_bits)
{
	int bits = (int) test_random_below(max_bits);
	uint64_t near_power = (UINT64_C(1) << bits) + test_random_below(3) - 1;

	if (test_random_below(2))
		return (int64_t) test_random() >> (63 - bits);
	return (int64_t) (test_random_below(2) ? near_power : -near_power);
}

static int64_t *
random_values(int n, int max_bits)
{
	int64_t *values = test_alloc(n, sizeof(int64_t));

	for (int i = 0; i < n; i++)
		values[i] = random_value(max_bits);
	return values;
}

static void
check_comparisons(const int64_t *a, const int64_t *b, int n, int64_t *result)
{
	for (HwcComparison how = HWC_EQ; how <= HWC_GE; how++)
	{
		hwc_compare(how, a, b, n, result);
		for (int i = 0; i < n; i++)
		{
			bool expected[] = {
				[HWC_EQ] = a[i] == b[i], [HWC_NE] = a[i] != b[i],  [HWC_LT] = (a[i] < b[i]),
				[HWC_LE] = a[i] <= b[i], [HWC_GT] = (a[i] > b[i]), [HWC_GE] = a[i] >= b[i]};

			CHECK(result[i] == expected[how]);
		}
	}
}

static void
check_arithmetic(HwcArithmetic how, const int64_t *a, const int64_t *b, int n, int64_t *result)
{
	bool (*const kernels[])(const int64_t *, const int64_t *, int,
							int64_t *) = {hwc_add, hwc_subtract, hwc_multiply};
	bool succeeded = kernels[how](a, b, n, result);
	bool fits = true;

	for (int i = 0; i < n; i++)
	{
		Wide exact[] = {(Wide) a[i] + b[i], (Wide) a[i] - b[i], (Wide) a[i] * b[i]};

		fits &= exact[how] == (int64_t) exact[how];
		CHECK(!succeeded || result[i] == exact[how]);
	}
	CHECK(succeeded == fits);
}

static void
check_constant(int64_t constant, bool subtracts, const int64_t *values, int n, int64_t *result)
{
	bool succeeded = hwc_add_constant(constant, subtracts, values, n, result);
	bool fits = true;

	for (int i = 0; i < n; i++)
	{
		Wide exact = subtracts ? (Wide) constant - values[i] : (Wide) constant + values[i];

		fits &= exact == (int64_t) exact;
		CHECK(!succeeded || result[i] == exact);
		result[i] = i;
	}
	CHECK(succeeded == fits);

	hwc_mark_equal(values, n, values[n / 2], -1, result);
	for (int i = 0; i < n; i++)
		CHECK(result[i] == (values[i] == values[n / 2] ? -1 : i));
}

static void
check_summaries(const int64_t *values, int n)
{
	int64_t min = INT64_MAX;
	int64_t max = INT64_MIN;
	int64_t low = INT64_MAX;
	int64_t high = INT64_MIN;
	Wide sum = 0;

	for (int i = 0; i < n; i++)
	{
		low = values[i] < low ? values[i] : low;
		high = values[i] > high ? values[i] : high;
		sum += values[i];
	}
	hwc_extend_range(values, n, &min, &max);
	CHECK(min == low && max == high);
	for (int bits = 8; bits <= 64; bits += 8)
	{
		Wide limit = (Wide) 1 << (bits - 1);

		CHECK(hwc_all_fit(values, n, bits) == (low >= -limit && high < limit));
	}
	CHECK(!hwc_all_fit(values, n, 48) || hwc_sum(values, n) == sum);
}

static void
check_selection(int n, bool with_nulls)
{
	int64_t *truth = test_alloc(n, sizeof(int64_t));
	bool *nulls = test_alloc(n, sizeof(bool));
	uint16_t *rows = test_alloc(n, sizeof(uint16_t));
	int count;
	int next = 0;

	for (int i = 0; i < n; i++)
	{
		nulls[i] = with_nulls && test_random_below(3) == 0;
		truth[i] = (int64_t) (nulls[i] ? test_random() : test_random_below(2));
		rows[i] = 3 * i;
	}
	count = hwc_select_true(truth, with_nulls ? nulls : NULL, rows, n, rows);
	for (int i = 0; i < n; i++)
		if (!nulls[i] && truth[i])
			CHECK(rows[next++] == 3 * i);
	CHECK(count == next);
	free(truth);
	free(nulls);
	free(rows);
}

static void
check_float_order(void)
{
	const double ascending[] = {-INFINITY, -1e308, -1, -5e-324, 0, 5e-324, 1, 1e308, INFINITY, NAN};

	for (size_t i = 1; i < sizeof(ascending) / sizeof(double); i++)
		CHECK(hwc_float_order(ascending[i - 1]) < hwc_float_order(ascending[i]));
	CHECK(hwc_float_order(-0.0) == hwc_float_order(0.0));
	CHECK(hwc_float_order(-NAN) == hwc_float_order(NAN));
}

int
main(void)
{
	for (int round = 0; round < 20000; round++)
	{
		int n = 1 + (int) test_random_below(round % 50 ? 20 : 1024);
		int max_bits = round % 2 ? 64 : 1 + (int) test_random_below(64);
		int64_t *a = random_values(n, max_bits);
		int64_t *b = random_values(n, max_bits);
		int64_t *result = test_alloc(n, sizeof(int64_t));

		FOR_EACH_SIMD
		{
			check_comparisons(a, b, n, result);
			check_constant(a[0], round % 3 == 0, b, n, result);
			for (HwcArithmetic how = HWC_ADD; how <= HWC_MULTIPLY; how++)
				check_arithmetic(how, a, b, n, result);
			check_summaries(a, n);
			check_selection(n, round % 2);
		}
		free(a);
		free(b);
		free(result);
	}
	check_float_order();
	return 0;
}
