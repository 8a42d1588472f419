/*
 * workers.h
 *	  Replaces a plan's nodes, and decides who runs them.
 */
#ifndef HWC_PLAN_WORKERS_H
#define HWC_PLAN_WORKERS_H

#include "ops/replace.h"
#include "plan/planning.h"

/* Should core's first plan for this query be a serial one? */
extern bool hwc_may_hide_workers(const HwcPlanning *planning, const Query *query);

/*
 * For the result of such a planning, which took so long: could one with core's workers be better?
 */
extern bool hwc_may_miss_core_workers(const HwcPlanning *planning, PlannedStmt *statement,
									  double planning_ns);

/* Is that second plan the one to run? */
extern bool hwc_prefers_second_plan(const HwcPlanning *planning, PlannedStmt *first,
									PlannedStmt *second, bool has_lost_paths);

/* Is the statement so short that planning it twice shows? */
extern bool hwc_should_end_soon(const HwcPlanning *planning, PlannedStmt *statement);

/* Changes the statement in place, and returns it or another.  "options" are the walk's. */
extern PlannedStmt *hwc_replace_and_divide(HwcPlanning *planning, PlannedStmt *statement,
										   int options, HwcCacheView cache, HwcRisk *risk);

#endif
