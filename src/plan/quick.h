/*
 * quick.h
 *	  Leaves a few index look-ups to core's planner and core's nodes.
 */
#ifndef HWC_PLAN_QUICK_H
#define HWC_PLAN_QUICK_H

#include "executor/execdesc.h"
#include "executor/instrument.h"

#include "plan/shape.h"

/* After so many quick runs in a row, core alone should plan the next query of a shape. */
#define HWC_RUNS_TO_PROVE_QUICK 4

/* Should this plan of core's run as it is?  If so, its runs will be watched. */
extern bool hwc_expect_quick(HwcShape *shape, PlannedStmt *statement, bool has_proved_quick);

/* For any other plan. */
extern void hwc_watch_for_quick_runs(const HwcShape *shape, PlannedStmt *statement);

/* Drops the cached plans of this one's shape.  False if neither function above has seen it. */
extern bool hwc_drop_plans_like(const PlannedStmt *statement);

/* How many of the plan's first invalItems are this file's mark. */
extern int hwc_quick_items_in(const PlannedStmt *statement);

/* A run that failed may have had the address of one that is starting. */
extern void hwc_quick_forget_run(const QueryDesc *query);

/* For the executor's hooks.  The first returns whether the plan has been left to core. */
extern bool hwc_quick_start_run(const QueryDesc *query);
extern void hwc_quick_end_run(const QueryDesc *query);

static inline int64
hwc_pages_touched(void)
{
	return pgBufferUsage.shared_blks_hit + pgBufferUsage.shared_blks_read +
		   pgBufferUsage.local_blks_hit + pgBufferUsage.local_blks_read;
}

#endif
