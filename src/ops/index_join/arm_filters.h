/*
 * arm_filters.h
 *	  For a join on an OR: which inner rows may match outer rows that have been read ahead.
 */
#ifndef HWC_OPS_INDEX_JOIN_ARM_FILTERS_H
#define HWC_OPS_INDEX_JOIN_ARM_FILTERS_H

#include "node/node.h"

typedef struct HwcArmFilters HwcArmFilters;

/*
 * NULL unless each arm has an equality among its terms.  All lives in the current memory context.
 */
extern HwcArmFilters *hwc_arm_filters_create(List *arms);

/* Makes room for the keys of so many rows, within "limit". */
extern void hwc_arm_filters_begin(HwcArmFilters *filters, uint32 rows, Size limit);
extern void hwc_arm_filters_add(HwcArmFilters *filters, const HwcBatch *outer);
extern Size hwc_arm_filters_memory(const HwcArmFilters *filters);

/* Lists the rows that some arm may match, or all rows if it has not begun.  Returns how many. */
extern int hwc_arm_filters_select(HwcArmFilters *filters, HwcBatch *inner, HwcRowNumber *kept);

extern void hwc_arm_filters_clear(HwcArmFilters *filters);

#endif
