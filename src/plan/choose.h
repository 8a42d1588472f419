/*
 * choose.h
 *	  Plans an expensive query again, and keeps the plan that should be fastest.
 */
#ifndef HWC_CHOOSE_H
#define HWC_CHOOSE_H

#include "optimizer/planner.h"

/* A call of the planner. */
typedef struct HwcPlanning
{
	Query *query; /* an untouched copy */
	const char *text;
	int options;
	ParamListInfo parameters;
	int64 first_ns; /* the CPU time of the first planning */

	/* Replaces the nodes of a plan, and returns its predicted nanoseconds. */
	double (*rewrite)(PlannedStmt *statement, int options);
} HwcPlanning;

/* Quick, since every statement comes by.  "alone" says that hwc's is the only planner hook. */
extern bool hwc_may_plan_again(Query *query, int options, bool alone);

/* "first" is core's plan.  The result has had its nodes replaced. */
extern PlannedStmt *hwc_choose_plan(const HwcPlanning *planning, PlannedStmt *first);

#endif
