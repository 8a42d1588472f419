/*
 * ranks.h
 *	  Words for an opaque key with few distinct values: collated text above all.
 */
#ifndef HWC_STORE_SORT_RANKS_H
#define HWC_STORE_SORT_RANKS_H

#include "kernel/byte_map.h"
#include "store/sort/key.h"

/*
 * The distinct values of one key.  Once they are all known they are sorted, and
 * a value's rank among them is its word.  The values are not copied.
 */
typedef struct HwcSortRanks
{
	HwcSortKey *key;
	struct HwcRankEntry *entries; /* shares an allocation with the map's slots */
	HwcByteMap map;
	Size max_slots;
	Size count;
} HwcSortRanks;

/* A bound on the memory for each slot, with its share of entries and of a table being outgrown. */
#define HWC_RANK_SLOT_BYTES 24

/* max_slots is a power of two.  Memory comes from the context that is current at each call. */
extern void hwc_sort_ranks_init(HwcSortRanks *ranks, HwcSortKey *key, Size max_slots);

/* False if the distinct values would fill more than half of max_slots. */
extern bool hwc_sort_ranks_add(HwcSortRanks *ranks, HwcColumn column, int n);

/* "spare" has room for max_slots items. */
extern void hwc_sort_ranks_finish(HwcSortRanks *ranks, uint64 *spare);

/* The values must have been added.  NULLs get zero. */
extern void hwc_sort_ranks_words(const HwcSortRanks *ranks, HwcColumn column, int n, uint64 *words);

extern void hwc_sort_ranks_release(HwcSortRanks *ranks);

#endif
