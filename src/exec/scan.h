/*
 * scan.h
 *	  HwcScan, which replaces Seq Scan.
 */
#ifndef HWC_SCAN_H
#define HWC_SCAN_H

#include "exec/node.h"

extern const HwcNodeMethods hwc_scan_methods;

#endif
