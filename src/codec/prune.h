/*
 * prune.h
 *	  Finds the blocks of rows in which no row can pass a scan's conditions.
 */
#ifndef HWC_CODEC_PRUNE_H
#define HWC_CODEC_PRUNE_H

#include "nodes/execnodes.h"

#include "types/bounds.h"

/* What a column is compared with */
typedef struct HwcOperand
{
	Node *expr;
	List *guard;	/* it is safe to evaluate once a row has passed these conditions */
	bool held_back; /* while the caller sets this, it is not evaluated and rules out no block */
} HwcOperand;

typedef struct HwcPruner
{
	List *operands;
	struct HwcBlockTest *test;
	Bitmapset *attributes; /* whose bounds it can use */
	ExprContext *econtext;
} HwcPruner;

/* Could it rule out blocks?  Here and below, a condition has no volatile call or subplan. */
extern bool hwc_condition_may_prune(Node *condition);

extern void hwc_pruner_init(HwcPruner *pruner, List *conditions, PlanState *parent);

/*
 * Sets a flag for each block.  "bounds" is by attribute number, and may hold NULLs.  This
 * evaluates the operands that are not held back.
 */
extern void hwc_prune(const HwcPruner *pruner, const HwcBounds *const *bounds, uint32 nblocks,
					  bool *wanted);

#endif
