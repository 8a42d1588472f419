/*
 * reason.h
 *	  The main reason why something in a plan stayed with core.
 */
#ifndef HWC_ADMIN_STATEMENTS_REASON_H
#define HWC_ADMIN_STATEMENTS_REASON_H

#include "nodes/plannodes.h"

/* Its number in this connection.  "since" is what hwc_refusal_count was before the planning. */
extern int hwc_main_reason(const PlannedStmt *statement, uint64 since);

/* "" if nothing of weight stayed with core. */
extern const char *hwc_reason_text(int number);

#endif
