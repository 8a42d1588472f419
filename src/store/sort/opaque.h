/*
 * opaque.h
 *	  Words and comparisons for keys that have no words of their own.
 */
#ifndef HWC_STORE_SORT_OPAQUE_H
#define HWC_STORE_SORT_OPAQUE_H

#include "store/sort/guess.h"

/* Ranks pay if each distinct value stands for this many rows. */
#define HWC_SORT_ROWS_PER_RANK 8

/*
 * Gives an opaque key ranks, unless it has more than about one distinct value in
 * rows_per_value rows.  Returns whether the key has ranks now.
 */
extern bool hwc_sort_order_rank(HwcSortOrder *order, int key, Size rows_per_value);

static inline bool
hwc_sort_order_has_words(const HwcSortOrder *order, int key)
{
	return order->keys->keys[key].kind != HWC_KIND_OPAQUE || order->rankings[key].by_codes ||
		   order->rankings[key].ranks.entries != NULL;
}

/* Are the key's words made of its strings' bytes? */
static inline bool
hwc_sort_order_has_strings(const HwcSortOrder *order, int key)
{
	return hwc_sort_key_is_string(&order->keys->keys[key]) && !order->rankings[key].by_codes;
}

/* hwc_sort_key_words(), for ranked keys too. */
extern bool hwc_sort_order_words(const HwcSortOrder *order, int key, HwcColumn column, int n,
								 Size offset, uint64 *words);

/* Abbreviations are used once for each key, and only where guessing does not do better. */
static inline bool
hwc_sort_should_abbreviate(HwcSortOrder *order, HwcSortPlace place)
{
	return order->keys->keys[place.key].abbreviates && place.offset == 0 &&
		   !hwc_sort_can_guess(order, place.key);
}

/* Sorts items with core's comparators, on the given key and all after it. */
extern void hwc_sort_order_compare(HwcSortOrder *order, uint64 *items, Size n, int key);

/* Merges all items with core's comparators.  Run r is from starts[r] to starts[r + 1] - 1. */
extern void hwc_sort_merge_runs(HwcSortOrder *order, const Size *starts, int nruns);

#endif
