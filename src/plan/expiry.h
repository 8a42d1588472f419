/*
 * expiry.h
 *	  Has a prepared statement planned again as the cache changes, and tells which queries recur.
 */
#ifndef HWC_PLAN_EXPIRY_H
#define HWC_PLAN_EXPIRY_H

#include "executor/execdesc.h"

#include "cache/history.h"

/*
 * Marks a plan that depends on what is cached.  It expires once it has run for about so long, and
 * for 0 after one run.  Its runs are noted under "shape".
 */
extern void hwc_set_expiry(PlannedStmt *statement, uint32 shape, double lifetime_ns);

/* Has the plan's runs compared with its predicted times.  Call it before hwc_set_expiry(). */
extern void hwc_set_forecast(PlannedStmt *statement, double work_ns, double launch_ns);

/* The last run of such a plan, in any connection. */
extern HwcRunHistory hwc_last_run(uint32 shape);

/* For the executor's hooks.  Both return at once if the plan has no mark. */
extern void hwc_expiry_start_run(const QueryDesc *query);
extern void hwc_expiry_end_run(const QueryDesc *query);

/* An entry for a statement's invalItems. */
extern PlanInvalItem *hwc_make_inval_item(int cache, uint32 value);

#endif
