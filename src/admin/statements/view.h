/*
 * view.h
 *	  What the statements' statistics say.
 */
#ifndef HWC_ADMIN_STATEMENTS_VIEW_H
#define HWC_ADMIN_STATEMENTS_VIEW_H

#include "admin/statements/table.h"

/* These need calls on the sides that they read. */
static inline double
hwc_mean_ms(const HwcTimes *times)
{
	return times->total_ms / (double) times->calls;
}

/* Has it run often enough on both sides to be judged? */
extern bool hwc_is_comparable(const HwcStatement *statement);

/* Is it slower with hwc, by more than noise would explain? */
extern bool hwc_is_slower(const HwcStatement *statement);

#endif
