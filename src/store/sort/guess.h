/*
 * guess.h
 *	  A cheap first pass for sorting collated text.
 */
#ifndef HWC_STORE_SORT_GUESS_H
#define HWC_STORE_SORT_GUESS_H

#include "store/sort/items.h"

/* Is this collated text whose order can be guessed?  The first call samples the rows. */
extern bool hwc_sort_can_guess(HwcSortOrder *order, int key);

/* Puts items nearly in the order of such a key.  It overwrites their high bits. */
extern void hwc_sort_guess(HwcSortOrder *order, int key, uint64 *items, Size n);

#endif
