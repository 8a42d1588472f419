/*
 * hooks.h
 *	  Chooses scans and joins at hwc's prices, from within core's planner.
 */
#ifndef HWC_PLAN_PATHS_HOOKS_H
#define HWC_PLAN_PATHS_HOOKS_H

#include "optimizer/planner.h"

#include "plan/planning.h"

/* Do the settings and other extensions leave the choice of a plan to hwc? */
extern bool hwc_may_offer_paths(const HwcPlanning *planning);

/* Calls the planner.  If "offers_paths", hwc's path hooks take part, and say so in "planning". */
extern PlannedStmt *hwc_plan_with_paths(planner_hook_type plan, Query *query, HwcPlanning *planning,
										bool offers_paths);

/* Has the walk taken the scans that were chosen because they would run in batches? */
extern bool hwc_paths_run_as_priced(const HwcPlanning *planning, const PlannedStmt *statement);

extern void hwc_paths_init(void);

#endif
