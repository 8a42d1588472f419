/*
 * partial.h
 *	  Partial aggregates, which SQL cannot ask for, from those that it can.
 *
 * The state of count(), min() or an integer sum() is the aggregate's own result.  That of
 * an average or a variance is built here from a count and sums.  A query's "states" lists those.
 */
#ifndef HWC_REMOTE_FDW_PARTIAL_H
#define HWC_REMOTE_FDW_PARTIAL_H

#include "remote/fdw/query.h"
#include "vector/batch.h"

/*
 * Replaces the partial Aggrefs among the outputs with ordinary ones, and adds others at the
 * end.  False if there is one whose state cannot be had that way.
 */
extern bool hwc_partial_plan(HwcRemoteQuery *query);

/* Replaces the sums in a batch of the query's outputs with the states. */
extern void hwc_partial_build_states(List *states, HwcBatch *batch, HwcScratch *scratch);

#endif
