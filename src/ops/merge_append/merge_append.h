/*
 * merge_append.h
 *	  HwcMergeAppend, which merges the batches of sorted members.
 *
 * Its child is one of core's Appends, which is never asked for a row.  That starts, prunes, rescans
 * and ends the members, and shows them in EXPLAIN.
 */
#ifndef HWC_OPS_MERGE_APPEND_MERGE_APPEND_H
#define HWC_OPS_MERGE_APPEND_MERGE_APPEND_H

#include "ops/sort/order_plan.h"

typedef struct HwcMergeAppendPlan
{
	HwcOrderPlan order;
	bool harmless; /* see HwcInput */
} HwcMergeAppendPlan;

extern const HwcOperator hwc_merge_append_operator;
extern const HwcNodeMethods hwc_merge_append_methods;

#endif
