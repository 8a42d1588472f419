/*
 * regroup.h
 *	  Rearranges core's groupings so that HwcAgg can do their work by hashing.
 */
#ifndef HWC_OPS_AGG_REGROUP_H
#define HWC_OPS_AGG_REGROUP_H

#include "ops/replace.h"

/*
 * Where a Sort only feeds a grouping: an equivalent plan that groups by hashing, and that HwcAgg
 * will take.  Otherwise the plan itself.
 */
extern Plan *hwc_group_without_sort(Plan *plan, const HwcPlace *place);

/* A Sort that gives the groups the order of their input, or NULL if the keys are not output. */
extern Sort *hwc_sort_groups(const Sort *old, Agg *agg);

/* merge_stages.c.  One aggregation for a final stage right above its partial one, or the plan. */
extern Plan *hwc_merge_stages(Plan *plan, const HwcPlace *place);

/*
 * split.c.  Puts a partial aggregation below a node with grouping sets, if that is exact and pays.
 */
extern void hwc_aggregate_before_sets(Agg *agg, const HwcPlace *place);

/* The same below the Sort and the Gather Merge that feed a grouping without sets. */
extern void hwc_aggregate_in_workers(Agg *agg, const HwcPlace *place);

/* Turns each aggregate into its final stage, and adds its first to the target list. */
extern Node *hwc_split_in_stages(Node *node, List **targetlist);

#endif
