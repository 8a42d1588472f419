/*
 * pairs.h
 *	  The two sides of an HwcLoopJoin, and batches that consist of pairs of their rows.
 *
 * A side's rows have only the columns that the join uses, which are its "fields".  A batch of pairs
 * has all columns of the outer child and then of the inner, and fetches those that are asked for.
 */
#ifndef HWC_OPS_LOOP_JOIN_PAIRS_H
#define HWC_OPS_LOOP_JOIN_PAIRS_H

#include "node/input.h"
#include "ops/loop_join/terms.h"
#include "store/search/kept.h"

typedef struct HwcLoopSide
{
	HwcInput input;
	int ncolumns;  /* of the child */
	int *field_of; /* by column */
	int nfields;
	HwcStorage *types;
} HwcLoopSide;

/* Some rows of a batch, or some kept rows.  If neither is set, rows of NULLs. */
typedef struct HwcPairHalf
{
	const HwcColumn *fields;
	const HwcRowNumber *rows;
	const HwcKeptRows *kept;
	const uint32 *numbers;
} HwcPairHalf;

typedef struct HwcPairs
{
	HwcBatch batch;
	const HwcLoopSide *sides;
	HwcPairHalf halves[HWC_NUM_SIDES];
	int count; /* a selection in the batch may leave some out */
	HwcScratch scratch;
} HwcPairs;

/* "used" are the child's attribute numbers. */
extern void hwc_loop_side_init(HwcLoopSide *side, HwcNode *join, HwcSideName name,
							   const Bitmapset *used);

extern void hwc_pairs_init(HwcPairs *pairs, const HwcLoopSide *sides);

/* The halves' arrays must last as long as the batch. */
extern HwcBatch *hwc_pairs_set(HwcPairs *pairs, HwcSideName name, HwcPairHalf half,
							   HwcPairHalf other, int n);

/* Narrows the batch to some of its pairs, in ascending order. */
static inline HwcBatch *
hwc_pairs_select(HwcPairs *pairs, const HwcRowNumber *selection, int n)
{
	pairs->batch.selection = n < pairs->count ? selection : NULL;
	pairs->batch.nrows = n;
	return &pairs->batch;
}

#define HWC_NULL_HALF ((HwcPairHalf){0})

#endif
