/*
 * recursion.h
 *	  HwcRecursiveUnion and HwcWorkTableScan, which replace the nodes of a recursive WITH query.
 *
 * They share the working table, and the query's scans share its result.  So all of these nodes are
 * replaced or none, and ops/cte/plan.c makes that choice.
 */
#ifndef HWC_OPS_RECURSION_RECURSION_H
#define HWC_OPS_RECURSION_RECURSION_H

#include "node/node.h"

typedef struct HwcRecursionPlan
{
	int param;			/* changes with each iteration, and leads the scan to the working table */
	List *operators;	/* OidList: equality for each column; NIL for UNION ALL */
	List *collations;	/* OidList */
	Plan *row_step;		/* the inner child as core planned it, or NULL */
	double hashed_rows; /* that each of the two reads for hash tables of its own */
} HwcRecursionPlan;

typedef struct HwcWorkTableScanPlan
{
	String *name;
	int param;
} HwcWorkTableScanPlan;

extern const HwcOperator hwc_recursive_union_operator;
extern const HwcOperator hwc_work_table_scan_operator;
extern const HwcNodeMethods hwc_recursive_union_methods;
extern const HwcNodeMethods hwc_work_table_scan_methods;

/* plan.c.  Can hwc run this recursion, and should that pay if it is read to its end? */
extern bool hwc_recursion_suits_batches(RecursiveUnion *recursion, const struct HwcPlace *root);

/* row_plan.c.  Can core's plan of a recursive term run beside hwc's?  And the plan for that. */
extern bool hwc_may_copy_step(Plan *plan, PlannedStmt *statement);
extern Plan *hwc_copy_step(Plan *step, const struct HwcPlace *place);

/* cost.c.  For core's node and for hwc's. */
extern void hwc_predict_recursion(struct HwcWork *work);

#endif
