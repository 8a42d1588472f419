/*
 * prune.h
 *	  Finds the blocks of an image in which no row can pass a scan's conditions.
 */
#ifndef HWC_IMAGE_PRUNE_H
#define HWC_IMAGE_PRUNE_H

#include "nodes/execnodes.h"

#include "image/image.h"

typedef struct HwcPruner
{
	struct HwcBlockTest *test;
	Bitmapset *attributes; /* whose bounds it can use */
	ExprContext *econtext;
} HwcPruner;

/* Could it rule out blocks?  Here and below, conditions have no volatile call or subplan. */
extern bool hwc_condition_may_prune(Node *condition);

extern void hwc_pruner_init(HwcPruner *pruner, List *conditions, PlanState *parent);

/*
 * Sets a flag for each block.  "bounds" is by attribute number, and may hold NULLs.  Like an
 * index scan, this evaluates the other side of each comparison before any row is read.
 */
extern void hwc_prune(const HwcPruner *pruner, const HwcBounds *const *bounds, uint32 nblocks,
					  bool *wanted);

#endif
