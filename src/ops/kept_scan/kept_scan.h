/*
 * kept_scan.h
 *	  HwcKeptScan, which stands for a node that is restarted with other values in its filter.
 *
 * Its outer child is the "source": that node without the conditions that depend on those values,
 * returning plain columns.  Where the node is a simple scan, the inner child is a copy that has the
 * searched conditions too, and serves the restarts until the source's rows are kept.
 */
#ifndef HWC_OPS_KEPT_SCAN_KEPT_SCAN_H
#define HWC_OPS_KEPT_SCAN_KEPT_SCAN_H

#include "node/node.h"

typedef struct HwcKeptScanPlan
{
	/* An OR of ANDs, as Lists, of OpExprs between a source column and an operand without Vars */
	List *arms;

	List *pass_filter; /* the part of the filter that is left for the rows of a pass */
	double table_rows; /* 0 unless the source scans a table */
	bool harmless;	   /* may the source be read further than core would read it? */
	bool gives_rows;   /* does the parent read rows?  Then the expressions have no subplans. */
	bool is_read_whole;
} HwcKeptScanPlan;

static inline const HwcKeptScanPlan *
hwc_kept_scan_plan(const HwcNode *node)
{
	return node->data;
}

extern const HwcOperator hwc_kept_scan_operator;
extern const HwcNodeMethods hwc_kept_scan_methods;

/* cost.c */
extern void hwc_predict_kept_scan(struct HwcWork *work);

#endif
