/*
 * conditions.h
 *	  Divides the filter of a node that is restarted with other parameters.
 */
#ifndef HWC_OPS_KEPT_SCAN_CONDITIONS_H
#define HWC_OPS_KEPT_SCAN_CONDITIONS_H

#include "ops/replace.h"

/* Each list keeps core's order. */
typedef struct HwcKeptConditions
{
	List *fixed;			/* the same in every restart, and harmless */
	List *remaining;		/* all others */
	List *direct;			/* the fixed ones, and those that "arms" come from */
	List *arms;				/* as in HwcKeptScanPlan, but with the node's expressions for columns */
	bool columns_may_raise; /* could one of those expressions? */
} HwcKeptConditions;

/* "arms" is NIL if no search can serve the filter.  "varying" are the parameters of restarts. */
extern HwcKeptConditions hwc_divide_conditions(const Plan *plan, const Bitmapset *varying,
											   const HwcPlace *place);

#endif
