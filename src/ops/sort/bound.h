/*
 * bound.h
 *	  How many rows a LIMIT will read, for a node that core does not tell.
 */
#ifndef HWC_OPS_SORT_BOUND_H
#define HWC_OPS_SORT_BOUND_H

#include "node/input.h"

/* The LIMIT and then its OFFSET, if any.  NIL without a Limit. */
extern List *hwc_bound_of(const Limit *limit);

/* Will they have the same values as they had for the Limit, in the same process? */
extern bool hwc_bound_is_repeatable(List *bound);

/* The executor parameters in them, which a worker has only if it is sent them. */
extern Bitmapset *hwc_bound_parameters(List *bound);

/* Compiles them.  The second function returns HWC_SORT_UNBOUNDED if they set no bound. */
extern List *hwc_bound_init(List *bound, PlanState *parent);
extern int64 hwc_bound_evaluate(List *states, PlanState *parent);

/*
 * hwc_input_next() that ends once *remaining rows have come, unless that is negative.  Core's Sort
 * must not be read beyond its bound.
 */
extern HwcBatch *hwc_read_within_bound(HwcInput *input, int64 *remaining, bool eager);

#endif
