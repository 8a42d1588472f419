/*
 * select.c
 *	  Quickselect with a branch-free partition.
 *
 * Pivots are medians of three.  After several that split poorly, the pivot is the middle of the
 * values' range instead.  That range can be halved only 64 times, so the time stays linear.
 */
#include "kernel/hash.h"
#include "kernel/select.h"

#define MAX_POOR_PIVOTS 8
#define VALUES_BETWEEN_POLLS ((size_t) 1 << 20)

/* Moves the values up to "most" to the front, and returns how many there are. */
static size_t
partition(int64_t *values, size_t n, int64_t most, void (*poll)(void))
{
	size_t low = 0;

	for (size_t i = 0; i < n;)
	{
		size_t stop = n - i > VALUES_BETWEEN_POLLS ? i + VALUES_BETWEEN_POLLS : n;

		if (i > 0)
			poll();
		for (; i < stop; i++)
		{
			int64_t value = values[i];

			values[i] = values[low];
			values[low] = value;
			low += value <= most;
		}
	}
	return low;
}

static int64_t
median_of_three(const int64_t *values, size_t n)
{
	int64_t a = values[hwc_hash_mix(1, n) % n];
	int64_t b = values[hwc_hash_mix(2, n) % n];
	int64_t c = values[n / 2];
	int64_t low = a < b ? a : b;
	int64_t high = a < b ? b : a;

	return c < low ? low : (c > high ? high : c);
}

static int64_t
middle_of_range(const int64_t *values, size_t n)
{
	int64_t min = values[0];
	int64_t max = values[0];

	for (size_t i = 1; i < n; i++)
	{
		min = values[i] < min ? values[i] : min;
		max = values[i] > max ? values[i] : max;
	}
	return min + (int64_t) (((uint64_t) max - (uint64_t) min) / 2);
}

void
hwc_select_rank(int64_t *values, size_t n, size_t rank, void (*poll)(void))
{
	for (int poor = 0; n > 1;)
	{
		int64_t pivot =
			poor < MAX_POOR_PIVOTS ? median_of_three(values, n) : middle_of_range(values, n);
		size_t low = partition(values, n, pivot, poll);
		size_t before = n;

		if (low == n)
		{
			/* The pivot is the maximum, so set its copies apart. */
			low = pivot == INT64_MIN ? 0 : partition(values, n, pivot - 1, poll);
			if (rank >= low)
				return;
		}
		if (rank < low)
			n = low;
		else
		{
			values += low;
			rank -= low;
			n -= low;
		}
		poor += n > before - before / 8;
	}
}
