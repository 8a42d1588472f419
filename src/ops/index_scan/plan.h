/*
 * plan.h
 *	  The planning of HwcIndexScan, as far as HwcIndexJoin and HwcBitmapScan use it too.
 */
#ifndef HWC_OPS_INDEX_SCAN_PLAN_H
#define HWC_OPS_INDEX_SCAN_PLAN_H

#include "ops/replace.h"

/* A scan by an index, with all expressions but the keys on the table's columns. */
typedef struct HwcIndexAccess
{
	Scan scan;
	Oid index;
	ScanDirection direction;
	List *keys;
	List *shown;
	List *columns;	/* see HwcIndexScanPlan */
	bool is_bitmap; /* likewise, as are the next two */
	List *more_indexes;
	List *more_keys;
	bool finds_one;		  /* do the keys fix all columns of a unique index? */
	bool is_plain_prefix; /* are they equalities on the first columns of an index of all rows? */
	bool direct;		  /* can hwc's own reader look them up? */
} HwcIndexAccess;

/* Why a scan by an index cannot stand here by itself, or NULL. */
extern const char *hwc_index_refusal_at(const HwcPlace *place);

/* Fills in *access.  Returns why hwc cannot run the scan, or NULL. */
extern const char *hwc_describe_index_access(Plan *plan, const HwcPlace *place,
											 HwcIndexAccess *access);

/* The same for a Bitmap Heap Scan in a nested loop that sets these parameters. */
extern const char *hwc_describe_bitmap_access(BitmapHeapScan *plan, const Bitmapset *parameters,
											  const HwcPlace *place, HwcIndexAccess *access);

/* "parameters" are the NestLoopParams of the HwcIndexJoin above, if there is one. */
extern CustomScan *hwc_make_index_scan(HwcIndexAccess *access, const HwcPlace *place,
									   List *parameters);

/* narrow.c.  Returns the plan, or an Index Scan that has fewer tuples to fetch. */
extern Plan *hwc_narrow_index_scan(Plan *plan, const HwcPlace *place);

#endif
