/*
 * cheap.h
 *	  Recognises the statements that end too soon for hwc to gain anything.
 */
#ifndef HWC_CHEAP_H
#define HWC_CHEAP_H

#include "nodes/plannodes.h"

/* Below this cost, about a millisecond, asking the model would eat what there is to gain. */
#define HWC_MIN_STATEMENT_COST 200

/* That of a scan of about a thousand rows. */
#define HWC_SIZEABLE_INPUT_COST 20

extern bool hwc_is_too_cheap(const PlannedStmt *statement);

/* Do the statistics show that no row of a small table passes?  "rows" is core's estimate. */
extern bool hwc_filter_matches_nothing(Oid table, List *conditions, double rows);

#endif
