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
} HwcPlanning;

/* Is it certain that no other planner hook changes queries or plans? */
extern bool hwc_other_hooks_only_observe(void);

/* What a backend remembers of the queries that differ only in their constants. */
typedef struct HwcShape
{
	uint32 hash;
	int cheap_plans; /* in a row, up to the last */
} HwcShape;

/* NULL unless other plans of the query might be worth a look.  Every statement comes by here. */
extern HwcShape *hwc_shape_to_plan_again(Query *query, int options);

/* "first" is core's plan, and "stock" a copy.  The result has had its nodes replaced. */
extern PlannedStmt *hwc_choose_plan(const HwcPlanning *planning, PlannedStmt *first,
									PlannedStmt *stock);

#endif
