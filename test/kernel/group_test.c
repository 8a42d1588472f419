/*
 * group_test.c
 *	  Digits, walks over slots and totals by group are what plain loops make of them.
 */
#include "kernel/group.h"
#include "testing.h"

#define LARGEST ((INT64_C(1) << 52) - 1)

static void
check_digits(int n, bool has_nulls)
{
	int64_t *values = test_alloc(n, sizeof(int64_t));
	uint16_t *codes = test_alloc(n, sizeof(uint16_t));
	bool *nulls = has_nulls ? test_alloc(n, sizeof(bool)) : NULL;
	uint64_t *numbers = test_alloc(n, sizeof(uint64_t));
	uint64_t base = test_random();
	HwcDigitPlace low = {.shift = 0, .bits = 16};
	HwcDigitPlace high = {.shift = 17, .bits = 30};

	for (int i = 0; i < n; i++)
	{
		bool is_null = has_nulls && (nulls[i] = i > 0 && test_random_below(3) == 0);

		codes[i] = (uint16_t) test_random();
		values[i] = (int64_t) (is_null ? test_random() : base + test_random_below(1 << high.bits));
	}
	hwc_place_codes(codes, nulls, n, low, numbers);
	CHECK(hwc_place_integers(values, nulls, n, base, high, numbers));
	for (int i = 0; i < n; i++)
		CHECK(numbers[i] == (has_nulls && nulls[i] ? UINT64_C(1) << 47 | 1 << 16
												   : (values[i] - base) << 17 | codes[i]));
	values[0] = (int64_t) (test_random_below(2) ? base - 1 : base + (1 << high.bits));
	CHECK(!hwc_place_integers(values, nulls, n, base, high, numbers));
	free(values);
	free(codes);
	free(nulls);
	free(numbers);
}

static void
check_totals(int n, uint32_t ngroups, bool are_largest)
{
	int64_t *values = test_alloc(n, sizeof(int64_t));
	uint32_t *groups = test_alloc(n, sizeof(uint32_t));
	int64_t *sums = test_alloc(ngroups, sizeof(int64_t));
	int32_t *counts = test_alloc(ngroups, sizeof(int32_t));
	uint16_t *starts;
	int64_t *run_sums;
	int nruns;

	for (int i = 0; i < n; i++)
	{
		values[i] = are_largest ? LARGEST : (int64_t) test_random() >> 11;
		groups[i] = (uint32_t) test_random_below(ngroups);
	}
	hwc_count_by_group(groups, n, ngroups, counts);
	CHECK(hwc_sum_by_group(values, groups, n, ngroups, sums));
	nruns = hwc_count_runs(groups, n);
	starts = test_alloc(n + 1, sizeof(uint16_t));
	run_sums = test_alloc(nruns, sizeof(int64_t));
	hwc_find_runs(groups, n, starts);
	CHECK(hwc_sum_runs(values, starts, nruns, run_sums));

	CHECK(starts[0] == 0 && starts[nruns] == n);
	for (int r = 0; r < nruns; r++)
	{
		for (int i = starts[r]; i < starts[r + 1]; i++)
		{
			CHECK(groups[i] == groups[starts[r]]);
			run_sums[r] -= values[i];
			sums[groups[i]] -= values[i];
			counts[groups[i]]--;
		}
		CHECK(run_sums[r] == 0);
	}
	for (uint32_t g = 0; g < ngroups; g++)
		CHECK(sums[g] == 0 && counts[g] == 0);

	values[test_random_below(n)] = test_random_below(2) ? LARGEST + 1 : -LARGEST - 2;
	CHECK(!hwc_sum_by_group(values, groups, n, ngroups, sums));
	CHECK(!hwc_sum_runs(values, starts, nruns, run_sums));
	free(values);
	free(groups);
	free(sums);
	free(counts);
	free(starts);
	free(run_sums);
}

static void
check_rises(int n)
{
	int64_t *values = test_alloc(n, sizeof(int64_t));
	bool *flags = test_alloc(n, sizeof(bool));
	int64_t previous = -(int64_t) test_random_below(n);

	for (int i = 0; i < n; i++)
		values[i] = (i > 0 ? values[i - 1] : previous) + (int64_t) test_random_below(2);
	CHECK(hwc_flag_rises(values, n, previous, flags));
	for (int i = 0; i < n; i++)
		CHECK(flags[i] == values[i] - (i > 0 ? values[i - 1] : previous));
	values[test_random_below(n)] = INT64_MIN;
	CHECK(!hwc_flag_rises(values, n, previous, flags));
	free(values);
	free(flags);
}

/* In a table that is three quarters full, with hashes that are there and hashes that are not. */
static void
check_walks(int n)
{
	enum
	{
		BITS = 8,
		SLOTS = 1 << BITS
	};
	HwcGroupSlot *slots = test_alloc(SLOTS, sizeof(HwcGroupSlot));
	uint32_t *hashes = test_alloc(n, sizeof(uint32_t));
	uint32_t *places = test_alloc(n, sizeof(uint32_t));
	uint32_t *groups = test_alloc(n, sizeof(uint32_t));

	for (int i = 0; i < n; i++)
	{
		uint32_t s = hwc_home_slot(hashes[i] = i > 0 ? (uint32_t) test_random() : 0, BITS);

		while (slots[s].group != 0)
			s = (s + 1) % SLOTS;
		if (i < SLOTS * 3 / 4)
			slots[s] = (HwcGroupSlot){.hash = hashes[i], .group = i + 1};
	}
	hwc_walk_slots(slots, BITS, hashes, n, places, groups);
	for (int i = 0; i < n; i++)
	{
		uint32_t s = hwc_home_slot(hashes[i], BITS);

		while (slots[s].group != 0 && slots[s].hash != hashes[i])
			s = (s + 1) % SLOTS;
		CHECK(places[i] == s && groups[i] == slots[s].group - 1);
	}
	free(slots);
	free(hashes);
	free(places);
	free(groups);
}

int
main(void)
{
	FOR_EACH_SIMD
	{
		for (int n = 1; n <= 1024; n += n < 20 || n > 1010 ? 1 : 97)
		{
			check_rises(n);
			check_walks(n);
			check_digits(n, false);
			check_digits(n, true);
			for (uint32_t ngroups = 1; ngroups <= HWC_FEW_GROUPS; ngroups += ngroups < 10 ? 1 : 18)
				check_totals(n, ngroups, n % 4 == 0 && ngroups % 2 == 1);
		}
	}
	return 0;
}
