/*
 * blind.h
 *	  Plans a query again without asking for the values of its stable expressions.
 */
#ifndef HWC_PLAN_BLIND_H
#define HWC_PLAN_BLIND_H

#include "optimizer/planner.h"

#include "plan/planning.h"
#include "plan/shape.h"

/* Notes that hwc may drop the cached plans of this shape. */
extern void hwc_expect_replanning(const HwcShape *shape);

/* Could this planning be one that stock would not do, and evaluate a stable expression? */
extern bool hwc_planning_may_add_error(const HwcPlanning *planning, const HwcShape *shape);

/* The plan that "planner" makes of the query's source with those expressions hidden from it. */
extern PlannedStmt *hwc_plan_blindly(planner_hook_type planner, const HwcPlanning *planning);

#endif
