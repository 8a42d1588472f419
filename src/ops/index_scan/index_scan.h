/*
 * index_scan.h
 *	  HwcIndexScan, for Index Scan and Index Only Scan on a B-tree.
 */
#ifndef HWC_OPS_INDEX_SCAN_INDEX_SCAN_H
#define HWC_OPS_INDEX_SCAN_INDEX_SCAN_H

#include "access/index_entries.h"
#include "node/node.h"

typedef struct HwcIndexScanPlan
{
	Oid index;
	ScanDirection direction;
	List *columns; /* IntList: in an index-only scan, the table's column for each of the index's */
	List *keys;	   /* the conditions on the index's columns */
	List *shown;   /* the same on the table's */
	List *params;  /* IntList: under HwcIndexJoin, the parameters that an outer row sets */
	List *sources; /* IntList: and the outer column for each */

	/* In place of a Bitmap Heap Scan: each outer row's entries come in the table's order. */
	bool is_bitmap;
	List *more_indexes; /* OidList: the further arms of a BitmapOr */
	List *more_keys;	/* and a List for each */
} HwcIndexScanPlan;

static inline const HwcIndexScanPlan *
hwc_index_scan_plan(const HwcNode *node)
{
	return node->data;
}

/* The operator's sums in HwcNodeStats */
enum
{
	HWC_INDEX_STAT_HEAP_FETCHES
};

extern const HwcOperator hwc_index_scan_operator;
extern const HwcNodeMethods hwc_index_scan_methods;

/* cost.c */
extern void hwc_predict_core_index_scan(struct HwcWork *work);
extern void hwc_predict_index_scan(struct HwcWork *work);

/*
 * Says which matches the join needs.  Unless that is all of them, the node may leave out those
 * of the outer rows that are marked in "done" by then.
 */
extern void hwc_index_scan_serve(HwcNode *node, HwcMatches matches, const bool *done);

/*
 * Makes the node return the matches of some rows of "outer", and then NULL.  With "one_visible",
 * a row's entries after its first visible one are of no interest.
 */
extern void hwc_index_scan_look_up(HwcNode *node, const HwcBatch *outer, int first, int end,
								   bool one_visible);

/* The outer row that each row of the node's last batch matches. */
extern void hwc_index_scan_owners(const HwcNode *node, HwcRowNumber *owners);

/* What the node's look-ups have taken so far, by the counts of what they have read. */
extern double hwc_index_scan_spent_ns(HwcNode *node);

#endif
