/*
 * divide_sorted.h
 *	  Divides a node that works on each group of a sorted input.
 */
#ifndef HWC_OPS_DIVIDE_SORTED_H
#define HWC_OPS_DIVIDE_SORTED_H

#include "ops/divide.h"

/* divide() for such a node, whose groups are equal in the "keys" of its outer child. */
extern Plan *hwc_divide_sorted_groups(Plan *plan, const HwcSplit *keys, const HwcSplit *split,
									  HwcDivision *division);

#endif
