/*
 * walk.h
 *	  Replaces nodes of a finished plan with hwc's.
 */
#ifndef HWC_PLAN_WALK_H
#define HWC_PLAN_WALK_H

#include "nodes/plannodes.h"

#include "model/cached.h"

/* "options" are the planner's.  The statement is changed in place. */
extern void hwc_replace_nodes(PlannedStmt *statement, int options, HwcCacheView cache);

#endif
