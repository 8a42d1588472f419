/*
 * merge.c
 *	  A natural merge sort.
 *
 * It finds the runs that the input already has, and merges them as a binary
 * counter carries, so each item goes through at most log2(runs) + 1 merges.  A
 * merge gallops where one side keeps winning, which makes a misplaced item cost a
 * logarithmic number of comparisons.  Nothing here allocates.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "store/sort/merge.h"

/* Shorter runs are extended by binary insertion. */
#define MIN_RUN 16

#define WINS_BEFORE_GALLOP 6
#define PREFETCH_ITEMS 8

static inline bool
is_after(const HwcItemOrder *order, uint64 a, uint64 b)
{
	CHECK_FOR_INTERRUPTS();
	return order->compare(a, b, order->context) > 0;
}

/* The first of the sorted items from "low" to "high" - 1 that comes after "item", or "high". */
static Size
search(const uint64 *items, Size low, Size high, uint64 item, const HwcItemOrder *order)
{
	while (low < high)
	{
		Size middle = low + (high - low) / 2;

		if (is_after(order, items[middle], item))
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* The same from 0 to n, for an answer that is probably small. */
static Size
gallop(const uint64 *items, Size n, uint64 item, const HwcItemOrder *order)
{
	Size low = 0;
	Size probe = 0;

	for (; probe < n && !is_after(order, items[probe], item); probe = 2 * probe + 2)
		low = probe + 1;
	return search(items, low, Min(probe, n), item, order);
}

/* Makes a sorted run at the start of the items, and returns its length. */
static Size
make_run(uint64 *items, Size n, const HwcItemOrder *order)
{
	bool falling = n > 1 && is_after(order, items[0], items[1]);
	Size length = Min(n, 2);

	for (; length < n && is_after(order, items[length - 1], items[length]) == falling; length++)
		if (order->prefetch && length + PREFETCH_ITEMS < n)
			order->prefetch(items[length + PREFETCH_ITEMS], order->context);
	for (Size i = 0; falling && i < length / 2; i++)
	{
		uint64 item = items[i];

		items[i] = items[length - 1 - i];
		items[length - 1 - i] = item;
	}

	for (; length < Min(n, MIN_RUN); length++)
	{
		uint64 item = items[length];
		Size place = search(items, 0, length, item, order);

		memmove(items + place + 1, items + place, (length - place) * sizeof(uint64));
		items[place] = item;
	}
	return length;
}

void
hwc_merge_pair(uint64 *items, Size middle, Size n, uint64 *spare, const HwcItemOrder *order)
{
	Size settled = middle == n ? n : search(items, 0, middle, items[middle], order);
	uint64 *next[2] = {spare, items + middle};
	uint64 *end[2] = {spare + (middle - settled), items + n};
	uint64 *output = items + settled;
	int winner = 1;
	int wins = 0;

	if (settled == middle)
		return;
	memcpy(spare, output, (middle - settled) * sizeof(uint64));
	while (next[0] < end[0] && next[1] < end[1])
	{
		int side = is_after(order, *next[0], *next[1]);

		wins = side == winner ? wins + 1 : 1;
		winner = side;
		*output++ = *next[side]++;
		if (wins == WINS_BEFORE_GALLOP)
		{
			Size count = gallop(next[side], end[side] - next[side], *next[!side], order);

			memmove(output, next[side], count * sizeof(uint64));
			output += count;
			next[side] += count;
			wins = 0;
		}
		if (order->prefetch && end[side] - next[side] > PREFETCH_ITEMS)
			order->prefetch(next[side][PREFETCH_ITEMS], order->context);
	}
	memcpy(output, next[0], (end[0] - next[0]) * sizeof(uint64));
}

void
hwc_merge_sort(uint64 *items, Size n, uint64 *spare, const HwcItemOrder *order)
{
	Size starts[64];
	int depth = 0;

	for (Size end = 0, runs = 1; end < n; runs++)
	{
		starts[depth++] = end;
		end += make_run(items + end, n - end, order);
		for (Size carry = runs; depth > 1 && (carry % 2 == 0 || end == n); carry /= 2)
		{
			Size middle = starts[--depth];
			Size start = starts[depth - 1];

			hwc_merge_pair(items + start, middle - start, end - start, spare, order);
		}
	}
}
