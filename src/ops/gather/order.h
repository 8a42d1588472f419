/*
 * order.h
 *	  Plans for an HwcGather that keeps the order of its processes' rows.
 */
#ifndef HWC_OPS_GATHER_ORDER_H
#define HWC_OPS_GATHER_ORDER_H

#include "ops/divide.h"
#include "ops/gather/gather.h"

/*
 * hwc_add_gather() for a part that returns the keys, and whose processes each keep that order.  The
 * keys must be harmless to compare, unless the serial plan sorts by them.
 */
extern Plan *hwc_add_ordered_gather(Plan *part, const HwcOrderPlan *order, const HwcPlace *place,
									HwcDivision *division);

/* For replacing a Gather Merge: a reason not to, or NULL; and what it adds to a Gather's data. */
extern const char *hwc_gather_merge_refusal(GatherMerge *merge, const HwcPlace *place);
extern void hwc_gather_in_order(HwcGatherPlan *data, const HwcOrderPlan *order,
								const HwcPlace *place);

#endif
