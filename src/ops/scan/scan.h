/*
 * scan.h
 *	  HwcScan, which replaces Seq Scan.
 */
#ifndef HWC_OPS_SCAN_SCAN_H
#define HWC_OPS_SCAN_SCAN_H

#include "node/node.h"

typedef struct HwcScanPlan
{
	bool starts_with_tuples; /* if so, the expressions have no subplans */
	bool may_use_cache;
	bool may_look_up; /* a join's keys in an index */
} HwcScanPlan;

static inline const HwcScanPlan *
hwc_scan_plan(const HwcNode *node)
{
	return node->data;
}

extern const HwcOperator hwc_scan_operator;
extern const HwcNodeMethods hwc_scan_methods;

/* Why none of hwc's scans can read this table here, or NULL. */
extern const char *hwc_table_refusal(const Scan *scan, const struct HwcPlace *place);

/* An HwcScan with the table, the filter and the target list of any scan. */
extern CustomScan *hwc_make_table_scan(Scan *scan, const struct HwcPlace *place);

/* The HwcCacheKeys of the expressions that the scan would cache, had an earlier one met them. */
extern List *hwc_scan_new_expressions(const HwcNode *node);

/*
 * Before its first batch: lets the scan spend at most so long on filling, for each page it reads.
 */
extern void hwc_scan_limit_filling(HwcNode *node, double page_ns);

/* pushdown.c */
extern Plan *hwc_push_derivations(Plan *plan, const struct HwcPlace *place);

/* cost.c */
extern void hwc_predict_scan(struct HwcWork *work);

/* The nanoseconds that the filter of one of core's scans takes for a row, in batches. */
extern double hwc_price_scan_filter(Plan *scan, const struct HwcPlace *place);

/* And how much longer it takes in core. */
extern double hwc_filter_gain_ns(Plan *scan, const struct HwcPlace *place);

/* plan.c.  divide() for a scan that has a parallel-aware form, if its table allows workers. */
extern Plan *hwc_divide_scan(Plan *plan, const struct HwcSplit *split,
							 struct HwcDivision *division);

#endif
