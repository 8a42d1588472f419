/*
 * fetcher.h
 *	  Fetches the columns that a Limit's child has left in their tables.
 */
#ifndef HWC_OPS_LIMIT_FETCHER_H
#define HWC_OPS_LIMIT_FETCHER_H

#include "ops/limit/limit.h"

typedef struct HwcLateFetcher HwcLateFetcher;

/*
 * In the current memory context.  The batch has the child's columns, with flat locators, and from
 * "first_column" on it has room for the late ones, in the order of the plan's lists.
 */
extern HwcLateFetcher *hwc_late_fetcher_create(HwcNode *node, HwcBatch *batch, int first_column);

/*
 * Fills those in from row "first" on.  Returns where it has stopped: at "end", or short of memory.
 */
extern int hwc_late_fetch(HwcLateFetcher *fetcher, int first, int end);

#endif
