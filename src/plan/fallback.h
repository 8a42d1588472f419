/*
 * fallback.h
 *	  Runs core's own nodes for a statement whose executions keep turning out brief.
 */
#ifndef HWC_FALLBACK_H
#define HWC_FALLBACK_H

#include "nodes/plannodes.h"

/* A copy of the statement's nodes, which shares everything else with it. */
extern PlannedStmt *hwc_copy_nodes(const PlannedStmt *statement);

/*
 * Stores in a statement the copy that was made before its nodes were replaced.  Without the
 * statement's text, brief executions will not use it.  False if no node was replaced.
 */
extern bool hwc_keep_fallback(PlannedStmt *statement, PlannedStmt *core, const char *text);

/* That copy, or NULL. */
extern PlannedStmt *hwc_core_plan_of(const PlannedStmt *statement);

/*
 * For a plan that is made for one execution: have the statement's last ones been brief?  If so,
 * the caller must leave it to core, and this one will be watched as well.
 */
extern bool hwc_expect_brief(const PlannedStmt *statement, const char *text);

extern void hwc_fallback_init(void);

#endif
