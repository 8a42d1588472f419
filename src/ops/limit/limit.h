/*
 * limit.h
 *	  HwcLimit: what the planner and the executor agree on.
 */
#ifndef HWC_OPS_LIMIT_LIMIT_H
#define HWC_OPS_LIMIT_LIMIT_H

#include "node/node.h"

/*
 * Columns of one table that the child does not carry.  It has each row's locator instead, and the
 * node fetches the columns for the rows that it returns.  The lists in "scans" and "attributes"
 * have several items if the rows come through an Append.
 */
typedef struct HwcLateColumns
{
	int locator;	  /* a resno in the child's target list */
	int scan;		  /* the same for the scanrelid of each row; 0 if there is just one */
	List *outputs;	  /* IntList: the resnos of the node's outputs that are fetched */
	List *scans;	  /* IntList of scanrelids */
	List *attributes; /* for each of those, an IntList with the attnum of each output */
} HwcLateColumns;

extern const HwcPlanField hwc_late_fields[];

typedef struct HwcLimitPlan
{
	Expr *offset; /* optional */
	Expr *count;  /* optional */

	/* For WITH TIES */
	List *tie_columns;	  /* IntList: resnos in the child's target list */
	List *tie_operators;  /* OidList */
	List *tie_collations; /* OidList */

	List *late; /* packed HwcLateColumns */
} HwcLimitPlan;

static inline const HwcLimitPlan *
hwc_limit_plan(const HwcNode *node)
{
	return node->data;
}

static inline HwcLateColumns
hwc_late_columns(const List *packed)
{
	HwcLateColumns late;

	hwc_unpack_fields(hwc_late_fields, packed, NIL, &late);
	return late;
}

extern const HwcOperator hwc_limit_operator;
extern const HwcNodeMethods hwc_limit_methods;

/* cost.c */
extern void hwc_predict_core_limit(struct HwcWork *work);
extern void hwc_predict_limit(struct HwcWork *work);

#endif
