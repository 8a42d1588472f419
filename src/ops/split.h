/*
 * split.h
 *	  Splits one of core's nodes in two: a copy that returns plain columns, and an hwc node above it
 *	  that computes the rest.  The upper node takes over the initplans.
 */
#ifndef HWC_OPS_SPLIT_H
#define HWC_OPS_SPLIT_H

#include "ops/replace.h"

extern bool hwc_may_split(Plan *plan, const HwcPlace *place);

/*
 * An expression of the node, for the upper one.  Its columns, and those of its parts that are in
 * "whole", are added to the lower one's target list and replaced by OUTER_VARs.
 */
extern Node *hwc_name_columns(Node *expr, List *whole, List **columns);

/* The lower node.  It shares its children with the original, and still has its plan_node_id. */
extern Plan *hwc_variant_of(Plan *plan, List *filter, List *columns);

#endif
