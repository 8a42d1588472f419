/*
 * distinct.h
 *	  Spares a SELECT DISTINCT the columns that a unique key determines.
 */
#ifndef HWC_PLAN_REWRITE_DISTINCT_H
#define HWC_PLAN_REWRITE_DISTINCT_H

#include "nodes/parsenodes.h"

/*
 * Changes a statement that is about to be planned, and returns whether it has.  The result is the
 * same, but the plan may evaluate expressions on other rows.
 */
extern bool hwc_simplify_distinct(Query *statement);

#endif
