/*
 * cte.h
 *	  HwcCteScan, which replaces all the CTE Scans of one WITH query.
 */
#ifndef HWC_OPS_CTE_CTE_H
#define HWC_OPS_CTE_CTE_H

#include "node/node.h"

/* The operator's items in custom_private */
typedef enum HwcCtePrivate
{
	HWC_CTE_NAME,	 /* String */
	HWC_CTE_PLAN_ID, /* Integer */
	HWC_CTE_PARAM,	 /* Integer: where the scans find what they share */
	HWC_CTE_HARMLESS /* Boolean: see HwcInput */
} HwcCtePrivate;

extern const HwcNodeMethods hwc_cte_scan_methods;

#endif
