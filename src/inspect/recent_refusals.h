/*
 * recent_refusals.h
 *	  The last few refusals, which refusal.c keeps even while no report listens.
 */
#ifndef HWC_INSPECT_RECENT_REFUSALS_H
#define HWC_INSPECT_RECENT_REFUSALS_H

#include "nodes/plannodes.h"

typedef struct HwcRecentRefusal
{
	const Plan *plan;
	const char *reason;
	bool is_for_tree;
} HwcRecentRefusal;

/* How many there have been in this process. */
extern uint64 hwc_refusal_count;

/* The node's first since that count, or NULL. */
extern const HwcRecentRefusal *hwc_recent_refusal_of(const Plan *plan, uint64 since);

#endif
