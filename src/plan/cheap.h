/*
 * cheap.h
 *	  Recognises the statements that end too soon for hwc to gain anything.
 */
#ifndef HWC_CHEAP_H
#define HWC_CHEAP_H

#include "nodes/plannodes.h"

/* Below this cost, about a millisecond, asking the model would eat what there is to gain. */
#define HWC_MIN_STATEMENT_COST 200

extern bool hwc_is_too_cheap(const PlannedStmt *statement);

#endif
