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
	List *columns;	 /* a Var for each of the query's outputs */

	/* See divide.c. */
	bool may_be_copied; /* may the query be run to its end before the scan needs a row? */
	int copy_param;		/* through which workers find the copy; -1 if the scan is not in any */
} HwcCteScanPlan;

static inline const HwcCteScanPlan *
hwc_cte_scan_plan(const HwcNode *node)
{
	return node->data;
}

extern const HwcOperator hwc_cte_scan_operator;
extern const HwcNodeMethods hwc_cte_scan_methods;

/*
 * exec.c.  Runs the query with this "param" to its end, and sets its "copy_param".  Returns false
 * if the server has no segment left for the copy.
 */
extern bool hwc_copy_cte_for_workers(EState *estate, int param);

/* divide.c */
extern Plan *hwc_divide_cte_scan(Plan *plan, const struct HwcSplit *split,
								 struct HwcDivision *division);

/* May workers run this HwcCteScan?  That is a risk in any case. */
extern bool hwc_cte_may_be_copied(const Plan *scan, const struct HwcDivision *division);

/* Notes in a WITH query's sites what its scans need: how many rows, and in which order. */
extern void hwc_note_cte_scans(int plan_id, struct HwcDivision *division);

/* Charges a gather for the copies that its workers read. */
extern void hwc_predict_cte_copies(struct HwcWork *gather);

/* The HwcCteScans of a tree, and of the subplans that it calls. */
extern List *hwc_cte_scans_in(Plan *plan, const PlannedStmt *statement);

/* conditions.c.  Filters each WITH query's tables by what all its scans ask for. */
extern bool hwc_narrow_with_queries(const struct HwcPlace *root);

#endif
