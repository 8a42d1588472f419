/*
 * composite_keys.h
 *	  Corrects the estimates of joins on a key of several columns.
 */
#ifndef HWC_PLAN_COMPOSITE_KEYS_H
#define HWC_PLAN_COMPOSITE_KEYS_H

#include "nodes/pathnodes.h"

/* For a table whose joins are still to be estimated.  Returns whether it has found such a join. */
extern bool hwc_assume_foreign_keys(PlannerInfo *root, RelOptInfo *table);

/* Raises the cost of the look-ups by several columns that are among a table's paths. */
extern void hwc_doubt_composite_look_ups(RelOptInfo *rel, Oid table);

#endif
