/*
 * block_column_test.c
 *	  Random block columns come back as they were, and damaged ones are read within bounds.
 */
#include <string.h>

#include "kernel/block_column.h"
#include "testing.h"

#define BLOCK 77

static char letters[1024];
static int64_t integers[HWC_FRAME_ROWS];
static int64_t codes[HWC_FRAME_ROWS];
static bool nulls[HWC_FRAME_ROWS];

/* Its values are drawn from a pool, whose size is often near that of a full dictionary. */
static HwcFrameColumn
random_column(int n)
{
	HwcFrameColumn column = {test_random_below(HWC_NUM_LAYOUTS), (int) test_random_below(39)};
	uint64_t pool = test_random_below(2) ? 1 + test_random_below(9) : 240 + test_random_below(99);
	uint64_t step = test_random() >> test_random_below(64);
	uint64_t null_share = test_random_below(5);

	column.nulls = null_share > 0 ? test_alloc(n, sizeof(bool)) : NULL;
	column.integers = test_alloc(n, sizeof(int64_t));
	column.strings = test_alloc(n, sizeof(char *));
	for (int i = 0; i < n; i++)
	{
		uint64_t pick = test_random_below(pool);

		if (column.nulls && (column.nulls[i] = test_random_below(4) < null_share))
			continue;
		column.integers[i] = (int64_t) (pick * step);
		if (HWC_LAYOUT_HAS_STRINGS(column.layout))
		{
			column.integers[i] = (int64_t) (pick * step % (1 + step % 40));
			column.strings[i] = letters + pick;
			column.string_bytes += column.integers[i];
		}
	}
	return column;
}

/* Reads from memory of exactly the column's size, and follows every code.  Is it accepted? */
static bool
read_column(const char *data, size_t size, uint64_t block, int n, const HwcFrameColumn *expected)
{
	char *copy = memcpy(test_alloc(size, 1), data, size);
	HwcBlockColumn read = {.values = {.nulls = nulls, .integers = integers}, .codes = codes};
	bool accepted = hwc_block_column_read(&read, copy, size, block, n) == NULL;
	bool has_strings = accepted && HWC_LAYOUT_HAS_STRINGS(read.values.layout);
	const char *strings[HWC_FRAME_ROWS + 1] = {read.values.bytes};

	for (int v = 0; has_strings && v < read.nvalues; v++)
		strings[v + 1] = strings[v] + read.values.integers[v];
	CHECK(!has_strings || strings[read.nvalues] <= copy + size);
	CHECK(!expected || (accepted && read.values.layout == expected->layout &&
						read.values.scale == expected->scale));

	for (int i = 0; accepted && i < n; i++)
	{
		int64_t v = read.codes ? read.codes[i] : i;
		bool isnull = read.values.nulls && read.values.nulls[i];

		CHECK(v >= 0 && v < read.nvalues);
		CHECK(!expected || isnull == (expected->nulls && expected->nulls[i]));
		if (!expected || isnull)
			continue;
		CHECK(read.values.integers[v] == expected->integers[i]);
		CHECK(!has_strings || memcmp(strings[v], expected->strings[i], expected->integers[i]) == 0);
	}
	free(copy);
	return accepted;
}

static void
check_random_column(void)
{
	int n = test_random_below(2) ? HWC_FRAME_ROWS : 1 + (int) test_random_below(HWC_FRAME_ROWS);
	HwcFrameColumn column = random_column(n);
	char *data = test_alloc(hwc_block_column_bound(&column, n), 1);
	size_t size = hwc_block_column_write(data, BLOCK, &column, n);

	CHECK(size >= sizeof(HwcFrameHeader));
	read_column(data, size, BLOCK, n, &column);
	CHECK(!read_column(data, size, BLOCK + 1, n, NULL));
	CHECK(!read_column(data, size, BLOCK, n % HWC_FRAME_ROWS + 1, NULL));
	CHECK(!read_column(data, size - 1, BLOCK, n, NULL));
	for (int round = 0; round < 8; round++)
	{
		size_t at = test_random_below(round % 2 && size > 128 ? 128 : size);
		char original = data[at];

		data[at] = (char) (test_random() >> test_random_below(64));
		read_column(data, size, BLOCK, n, NULL);
		data[at] = original;
	}
	free(data);
	free(column.nulls);
	free(column.integers);
	free(column.strings);
}

/* The bytes of a full column that repeats so many integers, "step" apart. */
static size_t
size_of(int distinct, int64_t step)
{
	static char data[20 * HWC_FRAME_ROWS];

	for (int i = 0; i < HWC_FRAME_ROWS; i++)
		integers[i] = 1000000 + i % distinct * step;
	return hwc_block_column_write(data, 0, &(HwcFrameColumn){.integers = integers}, HWC_FRAME_ROWS);
}

static void
check_sizes(void)
{
	const size_t headers = sizeof(HwcFrameHeader) + sizeof(HwcColumnHeader);
	const size_t rows = HWC_FRAME_ROWS;
	const size_t entries = HWC_DICTIONARY_ENTRIES;

	CHECK(size_of(1, 0) == headers);
	CHECK(size_of(200, 1) == headers + rows);
	CHECK(size_of(entries, INT64_C(1) << 40) == 2 * headers + 8 * entries + rows);
	CHECK(size_of(entries + 1, INT64_C(1) << 40) == headers + 8 * rows);
}

int
main(void)
{
	/* Few letters, so that strings at different places are often equal. */
	for (size_t i = 0; i < sizeof(letters); i++)
		letters[i] = (char) test_random_below(3);
	FOR_EACH_SIMD
	{
		check_sizes();
		for (int round = 0; round < 1500; round++)
			check_random_column();
	}
	return 0;
}
