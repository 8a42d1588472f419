/*
 * shipping.h
 *	  Which conditions mean the same on another server.
 */
#ifndef HWC_SHIPPING_H
#define HWC_SHIPPING_H

#include "nodes/primnodes.h"

/* In ascending order of what the two databases must have in common */
typedef enum HwcShipping
{
	HWC_SHIP_ALWAYS,
	HWC_SHIP_IF_SAME_ENCODING,
	HWC_SHIP_IF_SAME_LOCALE,
	HWC_SHIP_NEVER
} HwcShipping;

extern HwcShipping hwc_shipping_of(Expr *condition, Index table);

/*
 * If this node is a call whose result depends on a collation, makes its arguments name that
 * collation.  The remote columns may have another.  "original" is the same call while it
 * still has its parameters.
 */
extern void hwc_pin_collation(Node *node, Node *original);

#endif
