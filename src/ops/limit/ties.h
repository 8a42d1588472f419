/*
 * ties.h
 *	  The rows that FETCH FIRST ... WITH TIES returns beyond its count.
 */
#ifndef HWC_OPS_LIMIT_TIES_H
#define HWC_OPS_LIMIT_TIES_H

#include "ops/limit/limit.h"

typedef struct HwcTies HwcTies;

/* In the current memory context.  "desc" describes the child's rows, whose keys must come flat. */
extern HwcTies *hwc_ties_create(const HwcLimitPlan *plan, TupleDesc desc);

/* Copies the keys of the last row that counts. */
extern void hwc_ties_remember(HwcTies *ties, const HwcBatch *batch, int row);

/* The first row from this one on that has other keys, or the batch's number of rows. */
extern int hwc_ties_end(HwcTies *ties, const HwcBatch *batch, int row);

#endif
