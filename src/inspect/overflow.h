/*
 * overflow.h
 *	  Recognises arithmetic whose operands are too small for it to overflow.
 */
#ifndef HWC_INSPECT_OVERFLOW_H
#define HWC_INSPECT_OVERFLOW_H

#include "nodes/plannodes.h"

/*
 * Is this a numeric with so few digits that computing it, summing it and summing its squares
 * cannot overflow?  "plan" is the node that evaluates it.  That and "statement" are optional,
 * and let a column be traced to the expression that made it.
 */
extern bool hwc_numeric_is_short(Node *expr, Plan *plan, const PlannedStmt *statement);

/* Is this a moment within centuries of the present, such as now() - interval '1 day'? */
extern bool hwc_moment_is_near(const Node *expr);

#endif
