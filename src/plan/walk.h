/*
 * walk.h
 *	  Replaces nodes of a finished plan with hwc's.
 */
#ifndef HWC_PLAN_WALK_H
#define HWC_PLAN_WALK_H

#include "nodes/plannodes.h"

#include "ops/replace.h"

/* An option for the walk alone: the statement must write its rows in core's order. */
#define HWC_OPT_KEEP_ORDER 0x20000000

/*
 * "options" are the planner's.  The statement is changed in place.  If "sites" is given, it gets an
 * HwcSite for each node, as ops/divide.h needs them.
 */
extern void hwc_replace_nodes(PlannedStmt *statement, int options, HwcCacheView cache,
							  HwcRisk *risk, List **sites);

extern HwcEffects hwc_effects_of(const PlannedStmt *statement, int options);

#endif
