/*
 * lift.h
 *	  Takes the conditions on a call's parameters out of a plan, so that it gives the rows for
 *	  all calls.
 */
#ifndef HWC_OPS_SUBQUERY_LIFT_H
#define HWC_OPS_SUBQUERY_LIFT_H

#include "ops/replace.h"

typedef struct HwcLift
{
	const HwcPlace *place;
	Bitmapset *parameters; /* whose conditions are taken out */
	List *key_sources;	   /* HwcKeySources for some of them */

	/* Set by the lift */
	bool scans_for_each_call; /* did a table's condition on them have no index? */
} HwcLift;

/* A condition that has been taken out.  It refers to the new plan's columns with OUTER_VAR. */
typedef struct HwcLiftedCondition
{
	Expr *expr;
	double growth; /* by what factor the plan's rows have grown without it */
} HwcLiftedCondition;

/*
 * Changes the plan in place, and returns its new top, whose first columns are the old one's, in no
 * particular order of rows.  Appends to *conditions.  NULL if the plan's shape does not allow it.
 */
extern Plan *hwc_lift_plan(HwcLift *lift, Plan *plan, List **conditions);

/* Does an expression, or a subquery within it, read any of the lift's parameters? */
extern bool hwc_lift_affects(const HwcLift *lift, Node *expr);

/* The condition as "column = expression without columns", by an operator that hashes; or NULL. */
extern OpExpr *hwc_as_key_equality(Expr *condition);

#endif
