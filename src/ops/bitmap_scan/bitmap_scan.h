/*
 * bitmap_scan.h
 *	  HwcBitmapScan, which replaces Bitmap Heap Scan.
 */
#ifndef HWC_OPS_BITMAP_SCAN_BITMAP_SCAN_H
#define HWC_OPS_BITMAP_SCAN_BITMAP_SCAN_H

#include "node/node.h"

typedef struct HwcBitmapScanPlan
{
	List *recheck; /* the index conditions, on the table's columns */
} HwcBitmapScanPlan;

static inline const HwcBitmapScanPlan *
hwc_bitmap_scan_plan(const HwcNode *node)
{
	return node->data;
}

extern const HwcOperator hwc_bitmap_scan_operator;
extern const HwcNodeMethods hwc_bitmap_scan_methods;

/* cost.c */
extern void hwc_predict_bitmap_scan(struct HwcWork *work);

#endif
