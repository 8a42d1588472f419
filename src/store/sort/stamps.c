/*
 * stamps.c
 *	  Stamps items with the first key.
 *
 * A stamp is as many low bits of the key's word as fit above the row's offset.
 * The smallest word is known only at the end.  Subtracting its stamp then, modulo
 * the stamps' width, is exact as long as the range of all words fits that width.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kernel/sort.h"
#include "store/sort/stamps.h"

#define ITEMS_PER_CHECK ((Size) 1 << 20)

static int
range_bits(const HwcSortStamps *stamps)
{
	return hwc_bit_width(stamps->summary.max - stamps->summary.min);
}

void
hwc_sort_stamps_start(HwcSortStamps *stamps, Size extent)
{
	*stamps = (HwcSortStamps){.row_bits = hwc_bit_width((extent - 1) / HWC_SORT_ROW_UNIT),
							  .valid = true,
							  .summary = HWC_SORT_EMPTY_SUMMARY};
}

void
hwc_sort_stamps_add(HwcSortStamps *stamps, const HwcSortKey *key, HwcColumn column, int n,
					uint64 *items)
{
	uint64 words[HWC_BATCH_ROWS];
	int row_bits = stamps->row_bits;

	stamps->valid &= column.nulls == NULL && hwc_sort_key_is_one_word(key);
	if (!stamps->valid)
		return;
	hwc_sort_key_words(key, column, n, 0, false, words);
	hwc_sort_summarise(words, NULL, n, &stamps->summary);
	stamps->valid = range_bits(stamps) + row_bits <= 64;
	for (int i = 0; i < n; i++)
		items[i] |= words[i] << row_bits;
}

void
hwc_sort_stamps_use(const HwcSortStamps *stamps, HwcSortOrder *order)
{
	/* With many ties, a round that takes the following keys along is faster. */
	bool useful = stamps->valid &&
				  (order->keys->count == 1 || range_bits(stamps) > hwc_bit_width(order->count));
	uint64 *items = hwc_sort_items(order);
	int from = stamps->row_bits;
	int to = order->row_bits;
	uint64 row_mask = ~(PG_UINT64_MAX << from);
	uint64 base = stamps->summary.min << from;
	uint64 kept = useful && from >= to ? PG_UINT64_MAX : 0;

	for (Size first = 0; first < order->count; first += ITEMS_PER_CHECK)
	{
		Size end = Min(first + ITEMS_PER_CHECK, order->count);

		CHECK_FOR_INTERRUPTS();
		for (Size i = first; i < end; i++)
			items[i] = ((items[i] - base) >> from << to & kept) | (items[i] & row_mask);
	}
	if (kept != 0)
		hwc_sort_order_first_key(order);
}
