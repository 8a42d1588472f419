/*
 * unique_checks.h
 *	  Whether a unique or exclusion constraint could tell in which order rows are written.
 */
#ifndef HWC_PLAN_UNIQUE_CHECKS_H
#define HWC_PLAN_UNIQUE_CHECKS_H

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"
#include "utils/relcache.h"

typedef bool (*HwcIndexTest)(Relation index, const Bitmapset *columns);

/* Does any index of the entry's table pass the test?  The table must be locked. */
extern bool hwc_has_index(const RangeTblEntry *entry, HwcIndexTest test, const Bitmapset *columns);

/* For a MERGE that the planner has not seen yet. */
extern bool hwc_may_reinsert_unique_value(const Query *query);

/* The remaining cases.  They need the plan, which says what partitions and children are written. */
extern bool hwc_may_move_unique_value(const PlannedStmt *statement);

#endif
