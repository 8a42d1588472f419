/*
 * top.h
 *	  The filter of a top-N sort.
 */
#ifndef HWC_STORE_SORT_TOP_H
#define HWC_STORE_SORT_TOP_H

#include "store/sort/key.h"

/*
 * Selects those of n rows that come strictly before the packed row "cutoff", and
 * returns how many.  The rows must have been admitted by all keys.
 */
extern int hwc_sort_select_before(HwcSortKeys *keys, const HwcColumn *fields, int n, char *cutoff,
								  HwcRowNumber *selection, HwcScratch *scratch);

/*
 * Of n selected rows, drops some that cannot be among the first "bound" of them, and returns
 * how many are listed in "kept", which may be the selection itself.
 */
extern int hwc_sort_drop_overtaken(const HwcSortKey *key, const HwcColumn *fields,
								   const HwcRowNumber *selection, int n, int bound,
								   HwcRowNumber *kept, HwcScratch *scratch);

#endif
