/*
 * for_cache.h
 *	  The column cache's part in planning.
 */
#ifndef HWC_PLAN_FOR_CACHE_H
#define HWC_PLAN_FOR_CACHE_H

#include "plan/planning.h"

/* The cache as it is, or once it is filled if the query has run before. */
extern HwcCacheView hwc_view_cache(HwcPlanning *planning);

/* The same for the finished plan, which still has core's nodes. */
extern HwcCacheView hwc_view_cache_for(HwcPlanning *planning, PlannedStmt *statement);

/* Has the plan's next run fill what it counts on, and lets the plan expire. */
extern void hwc_commit_to_cache(const HwcPlanning *planning, PlannedStmt *statement,
								HwcCacheView cache);

#endif
