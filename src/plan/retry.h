/*
 * retry.h
 *	  Starts a statement over, with core's plan, if hwc's plan raises an error.
 */
#ifndef HWC_PLAN_RETRY_H
#define HWC_PLAN_RETRY_H

#include "executor/execdesc.h"

#include "plan/planning.h"

/* False on a standby whose recovery may cancel statements. */
extern bool hwc_server_allows_retry(void);

/*
 * Does some work in a subtransaction.  Returns an error that another plan may not raise, or NULL.
 */
extern ErrorData *hwc_attempt(void (*work)(void *arg), void *arg);

/* Marks a SELECT whose plan may raise an error that stock would not. */
extern void hwc_allow_retry(PlannedStmt *statement, const HwcPlanning *planning);

/* Has a rewritten query planned again wherever its unique keys prove nothing. */
extern void hwc_guard_rewrite(PlannedStmt *statement, const HwcPlanning *planning);

/* Is a statement being planned for its second attempt?  That plan must take no risk. */
extern bool hwc_is_planning_retry(void);

/*
 * For a caller that watches the plan's nodes, and has to set that up for each attempt.  "run" must
 * run the query to its end and discard its rows.  Returns whether it was called twice.
 */
extern bool hwc_run_with_retry(QueryDesc *query, void (*run)(QueryDesc *query, void *arg),
							   void *arg);

/* To be called after hwc's other executor hooks are installed, so that they see each attempt. */
extern void hwc_retry_init(void);

#endif
