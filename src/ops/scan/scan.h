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
} HwcScanPlan;

static inline const HwcScanPlan *
hwc_scan_plan(const HwcNode *node)
{
	return node->data;
}

extern const HwcOperator hwc_scan_operator;
extern const HwcNodeMethods hwc_scan_methods;

#endif
