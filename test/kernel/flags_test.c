/*
 * flags_test.c
 *	  The kernels on flags against plain loops, for every width and for ranges near every limit.
 */
#include <string.h>

#include "kernel/flags.h"
#include "testing.h"

typedef struct Column
{
	int64_t *values;
	HwcPacked packed;
} Column;

static Column
random_column(int n, int width)
{
	uint64_t farthest = width == 8 ? UINT64_MAX : (UINT64_C(1) << 8 * width) - 1;
	int64_t bases[] = {0, -3, INT64_MIN, (int64_t) (INT64_MAX - farthest)};
	int64_t base = width == 8 ? INT64_MIN : bases[test_random_below(4)];
	int64_t *values = test_alloc(n, sizeof(int64_t));
	char *data = test_alloc((size_t) n * width, 1);

	for (int i = 0; i < n; i++)
	{
		uint64_t distance = test_random_below(2) ? test_random() : test_random_below(5) - 2;

		values[i] = (int64_t) ((uint64_t) base + (distance & farthest));
	}
	hwc_pack(data, width, base, values, n);
	return (Column){.values = values, .packed = {.data = data, .width = width, .base = base}};
}

static void
free_column(Column column)
{
	free(column.values);
	free((char *) column.packed.data);
}

static bool *
random_flags(int n)
{
	bool *flags = test_alloc(n, sizeof(bool));
	uint64_t eighths = test_random_below(9);

	for (int i = 0; i < n; i++)
		flags[i] = test_random_below(8) < eighths;
	return flags;
}

static int64_t
random_end(Column column, int n)
{
	int64_t ends[] = {INT64_MIN, INT64_MAX, (int64_t) test_random()};

	if (test_random_below(4) == 0)
		return ends[test_random_below(3)];
	return (int64_t) ((uint64_t) column.values[test_random_below(n)] + test_random_below(3) - 1);
}

static bool
updated(bool flag, bool matches, HwcFlagUpdate update)
{
	return update == HWC_ADD_MATCHES ? flag || matches
									 : flag && matches == (update == HWC_KEEP_MATCHES);
}

static void
check_updates(int n, int width, HwcFlagUpdate update)
{
	Column column = random_column(n, width);
	HwcExtent range = {.min = random_end(column, n), .max = random_end(column, n)};
	bool *before = random_flags(n);
	bool *matches = random_flags(n);
	bool *flags = test_alloc(n, sizeof(bool));

	hwc_flag_range(column.packed, n, range, update, memcpy(flags, before, n));
	for (int i = 0; i < n; i++)
		CHECK(flags[i] == updated(before[i],
								  range.min <= column.values[i] && column.values[i] <= range.max,
								  update));
	hwc_flags_update(matches, n, update, memcpy(flags, before, n));
	for (int i = 0; i < n; i++)
		CHECK(flags[i] == updated(before[i], matches[i], update));
	free_column(column);
	free(before);
	free(matches);
	free(flags);
}

static void
check_narrow(int n, const bool *is_member)
{
	Column a = random_column(n, (int) test_random_below(3));
	Column b = random_column(n, (int) test_random_below(3));
	HwcPacked codes = {.data = a.packed.data, .width = a.packed.width, .base = 1};
	uint32_t *buffer = test_alloc(n, sizeof(uint32_t));
	int64_t *differences = test_alloc(n, sizeof(int64_t));
	bool *before = random_flags(n);
	bool *flags = memcpy(test_alloc(n, sizeof(bool)), before, n);

	hwc_unpack(hwc_subtract_distances(a.packed, b.packed, n, buffer), n, differences);
	hwc_flag_members(codes, n, is_member, flags);
	for (int i = 0; i < n; i++)
	{
		int64_t distance = a.values[i] - a.packed.base;

		CHECK(differences[i] == distance - (b.values[i] - b.packed.base));
		CHECK(flags[i] == (before[i] && is_member[1 + distance]));
	}
	free_column(a);
	free_column(b);
	free(buffer);
	free(differences);
	free(before);
	free(flags);
}

static void
check_selection(int n)
{
	bool *flags = random_flags(n);
	uint16_t *rows = test_alloc(n, sizeof(uint16_t));
	int count = hwc_flags_select(flags, n, rows);
	int expected = 0;

	for (int i = 0; i < n; i++)
		if (flags[i])
			CHECK(rows[expected++] == i);
	CHECK(count == expected);
	free(flags);
	free(rows);
}

int
main(void)
{
	static const int widths[] = {0, 1, 2, 4, 8};
	static bool is_member[UINT16_MAX + 2];

	for (size_t i = 0; i < sizeof(is_member); i++)
		is_member[i] = test_random_below(2);
	FOR_EACH_SIMD
		for (int round = 0; round < 3000; round++)
		{
			int n = 1 + (int) test_random_below(round % 10 ? 100 : 1024);

			check_updates(n, widths[round % 5], (HwcFlagUpdate) (round % 3));
			check_narrow(n, is_member);
			check_selection(n);
		}
	return 0;
}
