/*
 * cte.h
 *	  HwcCteScan, which replaces all the CTE Scans of one WITH query.
 */
#ifndef HWC_OPS_CTE_CTE_H
#define HWC_OPS_CTE_CTE_H

#include "node/node.h"

typedef struct HwcCteScanPlan
{
	String *name;
	int plan_id;
	int param;		 /* where the scans find what they share */
	bool runs_ahead; /* is the query always asked eagerly? */
	bool harmless;	 /* see HwcInput */
} HwcCteScanPlan;

static inline const HwcCteScanPlan *
hwc_cte_scan_plan(const HwcNode *node)
{
	return node->data;
}

extern const HwcOperator hwc_cte_scan_operator;
extern const HwcNodeMethods hwc_cte_scan_methods;

/* conditions.c.  Filters each WITH query's tables by what all its scans ask for. */
extern bool hwc_narrow_with_queries(const struct HwcPlace *root);

#endif
