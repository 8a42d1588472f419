/*
 * shared_scan.h
 *	  One scan for several aggregates of the same tables.
 */
#ifndef HWC_OPS_AGG_SHARED_SCAN_H
#define HWC_OPS_AGG_SHARED_SCAN_H

#include "ops/replace.h"

/* Rewrites the statement where that should pay, and returns whether it has. */
extern bool hwc_share_scans(const HwcPlace *root);

/* shared_plan.c.  Equal for two plain Aggs if they can be merged; NIL if this one cannot. */
extern List *hwc_aggregation_shape(Plan *agg, const List *rtable);

/*
 * A new plan that computes the outputs of all these Aggs, which have one shape.  "columns" receives
 * an IntList for each: where its outputs are.  The nodes have the ids of the first Agg's.
 */
extern Plan *hwc_merge_aggregations(List *aggs, List **columns);

#endif
