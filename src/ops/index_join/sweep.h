/*
 * sweep.h
 *	  HwcIndexJoin's third way to the inner rows: their table is read past a batch of outer rows.
 *
 * It suits a few outer rows that each match a long range of the index.  Nothing is kept but a
 * search of the outer rows, and the pairs come in the table's order.
 */
#ifndef HWC_OPS_INDEX_JOIN_SWEEP_H
#define HWC_OPS_INDEX_JOIN_SWEEP_H

#include "ops/index_join/pass.h"

typedef struct HwcInnerSweep
{
	HwcInnerPass *pass; /* lends its scan and its condition */
	HwcSearch *search;
	Bitmapset *searched; /* the outer columns that it needs */
	int first;			 /* the outer row that is its row 0 */
	const HwcBatch *inner;
	HwcScratch scratch;
} HwcInnerSweep;

/* In the current memory context. */
extern HwcInnerSweep *hwc_inner_sweep_create(HwcInnerPass *pass);

/* Starts the scan, for the rows of the batch from "first" on. */
extern void hwc_inner_sweep_begin(HwcInnerSweep *sweep, const HwcBatch *outer, int first);

/* The next candidates, up to a batch, whose inner rows are in "inner".  0 at the end. */
extern int hwc_inner_sweep_next(HwcInnerSweep *sweep, HwcRowNumber *owners, uint32 *rows);

#endif
