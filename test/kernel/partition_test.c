/*
 * partition_test.c
 *	  Histogram and scatter move each row whole, in order, to the partition of its hash.
 */
#include "kernel/bytes.h"
#include "kernel/partition.h"
#include "testing.h"

#define MAX_BITS 6
#define SIZE_OFFSET 4

static uint32_t
random_size(void)
{
	return 8 + 4 * (uint32_t) test_random_below(20);
}

static size_t
write_rows(HwcRadix radix, char *rows, size_t room)
{
	for (size_t used = 0;;)
	{
		uint32_t size = radix.row_size ? radix.row_size : random_size();

		if (used + size > room)
			return used;
		for (uint32_t i = 0; i < size; i++)
			rows[used + i] = (char) test_random();
		HWC_STORE_AS(uint32_t, rows + used + SIZE_OFFSET, size);
		used += size;
	}
}

static void
check_partitioning(HwcRadix radix, size_t room)
{
	char *rows = test_alloc(room, 1);
	size_t bytes = write_rows(radix, rows, room);
	char *moved = test_alloc(bytes, 1);
	HwcPartitionSize sizes[1 << MAX_BITS] = {0};
	char *cursors[1 << MAX_BITS];
	char *next = moved;

	/* In two parts, of which the first may end within a row. */
	CHECK(hwc_histogram(radix, hwc_histogram(radix, rows, rows + bytes / 2, sizes), rows + bytes,
						sizes) == rows + bytes);
	for (uint32_t p = 0; p <= radix.mask; next += sizes[p++].bytes)
		cursors[p] = next;
	CHECK(hwc_scatter(radix, hwc_scatter(radix, rows, rows + bytes / 3, cursors), rows + bytes,
					  cursors) == rows + bytes);

	next = moved;
	for (uint32_t p = 0; p <= radix.mask; p++)
	{
		for (size_t at = 0, size; at < bytes; at += size)
		{
			size = HWC_LOAD_AS(uint32_t, rows + at + SIZE_OFFSET);
			if ((HWC_LOAD_AS(uint32_t, rows + at) >> radix.shift & radix.mask) != p)
				continue;
			CHECK(memcmp(next, rows + at, size) == 0);
			next += size;
			sizes[p].rows--;
		}
		CHECK(next == cursors[p] && sizes[p].rows == 0);
	}
	free(rows);
	free(moved);
}

int
main(void)
{
	for (int round = 0; round < 2000; round++)
	{
		int bits = 1 + (int) test_random_below(MAX_BITS);
		HwcRadix radix = {(int) test_random_below(33 - bits), (1U << bits) - 1,
						  round % 2 ? random_size() : 0, SIZE_OFFSET};

		check_partitioning(radix, test_random_below(10000));
	}
	return 0;
}
