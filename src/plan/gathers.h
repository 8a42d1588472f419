/*
 * gathers.h
 *	  Chooses which parts of a serial plan get workers.
 */
#ifndef HWC_PLAN_GATHERS_H
#define HWC_PLAN_GATHERS_H

#include "ops/divide.h"
#include "plan/planning.h"

/* The time that the query's work takes, over the predicted time, as far as earlier runs tell. */
extern double hwc_pace_of(const HwcPlanning *planning);

/* By how much more its runs with workers have exceeded their prediction; 1 if that is not known. */
extern double hwc_slowdown_with_workers(const HwcPlanning *planning);

/* Figures by which a launch has its true weight beside such work. */
extern HwcFigures hwc_figures_at_pace(double pace);

/* Do the settings and the statement's kind and cost allow workers? */
extern bool hwc_may_place_gathers(const HwcPlanning *planning, const PlannedStmt *statement);

/*
 * Changes a serial statement, whose nodes have been replaced, wherever workers should make it
 * faster. "sites" come from the walk.  Returns whether it has.
 */
extern bool hwc_place_gathers(const HwcPlanning *planning, PlannedStmt *statement, List *sites,
							  HwcCacheView cache, HwcRisk *risk, bool core_has_workers);

#endif
