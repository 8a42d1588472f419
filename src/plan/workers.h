/*
 * workers.h
 *	  Replaces a plan's nodes, and decides who runs them.
 */
#ifndef HWC_PLAN_WORKERS_H
#define HWC_PLAN_WORKERS_H

#include "ops/replace.h"
#include "plan/planning.h"

/* Changes the statement in place, and returns it or another.  "options" are the walk's. */
extern PlannedStmt *hwc_replace_and_divide(const HwcPlanning *planning, PlannedStmt *statement,
										   int options, HwcCacheView cache, HwcRisk *risk);

#endif
