/*
 * order.h
 *	  Puts packed rows that are in memory in order, without moving them.
 *
 * Only the rows' items are sorted.  Rows whose items tie are told apart when they are about
 * to be read, so the cache miss that fetches a row serves both purposes.
 *
 * The files behind this one, each of which calls only those below it:
 *
 *	 order.c   sorts large ranges of items, in rounds
 *	 ties.c	   settles small groups of tied items
 *	 opaque.c  ranks or compares the keys that have no words
 *	 guess.c   puts collated text nearly in order
 *	 items.c   finds an item's row; items.h has the state that all of them share
 */
#ifndef HWC_STORE_SORT_ORDER_H
#define HWC_STORE_SORT_ORDER_H

#include "store/sort/items.h"

extern void hwc_sort_order_init(HwcSortOrder *order, HwcSortKeys *keys);

/* The memory that each row needs besides itself, and that "count" rows need in all. */
extern Size hwc_sort_order_row_overhead(const HwcSortKeys *keys);
extern Size hwc_sort_order_overhead(const HwcSortKeys *keys, Size count);

/*
 * Starts on "count" items without high bits, for rows of "bytes" in all that lie
 * within "extent" bytes of the buffer's start.  At most one of the next three
 * functions may follow, to say what is known about their order.
 */
extern void hwc_sort_order_begin(HwcSortOrder *order, Size count, Size bytes, Size extent);

/* The rows are in order on this many keys already. */
extern void hwc_sort_order_presorted(HwcSortOrder *order, int presorted);

/* The items' high bits now hold the whole first key. */
extern void hwc_sort_order_first_key(HwcSortOrder *order);

/* The items from starts[r] to starts[r + 1] - 1 are in order, for each run r. */
extern void hwc_sort_order_runs(HwcSortOrder *order, const Size *starts, int nruns);

/* Finds up to "limit" rows, from position "first" in the order.  Returns how many. */
extern int hwc_sort_order_read(HwcSortOrder *order, Size first, int limit, char **rows);

/* Gives back all memory, that of the rows included. */
extern void hwc_sort_order_release(HwcSortOrder *order);

#endif
