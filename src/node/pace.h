/*
 * pace.h
 *	  How far to work ahead of a consumer that may stop at any time.
 *
 * Each item that the consumer turns out to need earns credit, and each that was prepared in vain
 * costs eight times as much.  So the work that is wasted stays near an eighth of what is needed.
 * The credit is kept across rescans: a scan that is always read to its end soon works in whole
 * batches, and one under EXISTS keeps to single rows.
 */
#ifndef HWC_NODE_PACE_H
#define HWC_NODE_PACE_H

#include "access/xact.h"

#include "vector/batch.h"

#define HWC_NEEDED_PER_SPARE 8

typedef struct HwcPace
{
	int credit;
	int last_step; /* not yet known to be needed */
} HwcPace;

/* How many items may be taken besides the one that is asked for. */
static inline int
hwc_pace_spare(const HwcPace *pace)
{
	/* Under SERIALIZABLE, merely reading a row can cause an error. */
	return IsolationIsSerializable() ? 0 : pace->credit / HWC_NEEDED_PER_SPARE;
}

static inline void
hwc_pace_account(HwcPace *pace, int needed, int wasted)
{
	int credit = pace->credit + needed - HWC_NEEDED_PER_SPARE * wasted;

	pace->credit = Max(0, Min(credit, HWC_NEEDED_PER_SPARE * (HWC_BATCH_ROWS - 1)));
}

/* The consumer wants more, so it needed the whole last step.  Returns the next one's limit. */
static inline int
hwc_pace_next(HwcPace *pace, bool eager)
{
	hwc_pace_account(pace, pace->last_step, 0);
	pace->last_step = 0;
	return eager ? HWC_BATCH_ROWS : 1 + hwc_pace_spare(pace);
}

/* The consumer has stopped, perhaps at the first item of the last step. */
static inline void
hwc_pace_stop(HwcPace *pace)
{
	if (pace->last_step > 0)
		hwc_pace_account(pace, 1, pace->last_step - 1);
	pace->last_step = 0;
}

#endif
