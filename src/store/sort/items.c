/*
 * items.c
 *	  Goes from items to their rows, and sorts items as numbers.
 *
 * All memory is in the order's buffers and scratch.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kernel/sort.h"
#include "store/sort/forms.h"
#include "store/sort/items.h"

void
hwc_sort_poll(void)
{
	CHECK_FOR_INTERRUPTS();
}

void
hwc_sort_order_radix(HwcSortOrder *order, uint64 *items, Size n)
{
	hwc_buffer_reserve(order->kernel_space, hwc_sort_scratch_size(n, sizeof(uint64)));
	hwc_sort_u64(items, n, order->kernel_space->data, hwc_sort_poll);
}

void
hwc_sort_order_locate(const HwcSortOrder *order, const uint64 *items, int n, char **rows)
{
	uint64 row_mask = hwc_sort_row_mask(order);
	char *base = order->rows->data;
	Size last = order->row_span - 1;

	for (int i = 0; i < n; i++)
	{
		char *row = rows[i] = base + (items[i] & row_mask) * HWC_SORT_ROW_UNIT;

		__builtin_prefetch(row);
		__builtin_prefetch(row + last);
	}
}

int
hwc_sort_next_rows(HwcSortOrder *order, const uint64 *items, Size remaining, char **rows)
{
	int n = (int) Min(remaining, HWC_BATCH_ROWS);

	CHECK_FOR_INTERRUPTS();
	hwc_scratch_reset(&order->scratch);
	hwc_sort_order_locate(order, items, n, rows);
	return n;
}

HwcColumn
hwc_sort_decode_key(HwcSortOrder *order, int key, char **rows, int n)
{
	HwcSortKey *sort_key = &order->keys->keys[key];

	if (!order->rankings[key].by_codes)
		return hwc_sort_key_decode(order->keys, sort_key, rows, n, &order->scratch);
	order->ranked_values += hwc_sort_key_rank(order->keys, sort_key);
	return hwc_sort_key_ranks(order->keys, sort_key, rows, n, &order->scratch);
}

uint64 *
hwc_sort_spare_words(HwcSortOrder *order, Size n)
{
	hwc_buffer_reserve(order->spare, n * sizeof(uint64));
	return (uint64 *) order->spare->data;
}
