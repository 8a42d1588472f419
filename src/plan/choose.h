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

	/* Replaces the nodes of a plan. */
	void (*rewrite)(PlannedStmt *statement, int options);
} HwcPlanning;

/* Is it certain that no other planner hook changes queries or plans? */
extern bool hwc_other_hooks_only_observe(void);

/* Might other plans of the query be worth a look?  Quick, since every statement comes by. */
extern bool hwc_may_plan_again(Query *query, int options);

/* "first" is core's plan, and "stock" a copy.  The result has had its nodes replaced. */
extern PlannedStmt *hwc_choose_plan(const HwcPlanning *planning, PlannedStmt *first,
									PlannedStmt *stock);

#endif
