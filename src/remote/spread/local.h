/*
 * local.h
 *	  The rows of a local plan, as batches for a broadcast.
 */
#ifndef HWC_REMOTE_SPREAD_LOCAL_H
#define HWC_REMOTE_SPREAD_LOCAL_H

#include "nodes/execnodes.h"

#include "vector/batch.h"

typedef struct HwcLocalRows HwcLocalRows;

/* The plan must be at its start. */
extern HwcLocalRows *hwc_local_rows_create(PlanState *plan);

/* For HwcShuffleInput's next_local */
extern HwcBatch *hwc_local_rows_next(void *argument);

#endif
