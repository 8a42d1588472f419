/*
 * scan.h
 *	  HwcScan, which replaces Seq Scan.
 */
#ifndef HWC_OPS_SCAN_SCAN_H
#define HWC_OPS_SCAN_SCAN_H

#include "node/node.h"

/* Positions in custom_private */
enum
{
	HWC_SCAN_STARTS_WITH_TUPLES /* Boolean; the expressions then have no subplans */
};

extern const HwcNodeMethods hwc_scan_methods;

#endif
