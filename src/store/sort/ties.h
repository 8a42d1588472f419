/*
 * ties.h
 *	  Finishes the order of items whose high bits are equal.
 */
#ifndef HWC_STORE_SORT_TIES_H
#define HWC_STORE_SORT_TIES_H

#include "store/sort/items.h"

/* For n sorted items, at most a batch.  Those that tie agree in all words before "place". */
extern void hwc_sort_break_ties(HwcSortOrder *order, uint64 *items, int n, HwcSortPlace place);

#endif
