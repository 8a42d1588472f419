/*
 * inner.h
 *	  The inner rows of an HwcLoopJoin, which are read from the child once and then from a spool.
 *
 * The child is read no further than the join has asked.  Batches that no outer row will need any
 * more are "retired", in their order, and a rewind goes back only to the first of the others.
 */
#ifndef HWC_OPS_LOOP_JOIN_INNER_H
#define HWC_OPS_LOOP_JOIN_INNER_H

#include "ops/loop_join/pairs.h"
#include "store/spill/spool.h"

typedef struct HwcInnerRows
{
	HwcLoopSide *side;
	HwcSpool spool;
	HwcSpoolCursor reader;
	HwcSpoolCursor retired; /* on the last such batch, if the spool is not rewindable */
	int64 nrows;			/* from the child so far */
	int64 nretired;
	bool is_complete;
	bool discards; /* set by the owner if it will not rewind: rows then bypass the spool */

	HwcBatch batch;
	int64 first; /* the batch's first row */

	/* For a right or full join: a bit for each row from "first_flag" on */
	uint8 *flags;
	Size flag_bytes;
	int64 first_flag;
} HwcInnerRows;

/* "drops_retired" frees retired batches.  The struct must not move. */
extern void hwc_inner_init(HwcInnerRows *inner, HwcLoopSide *side, Size limit, bool drops_retired);

/* Forgets all rows, and rescans the child. */
extern void hwc_inner_restart(HwcInnerRows *inner);
extern void hwc_inner_rewind(HwcInnerRows *inner);

/* The next batch, or NULL at the end.  "eager" concerns the child. */
extern const HwcBatch *hwc_inner_next(HwcInnerRows *inner, bool eager);

/* These concern the last batch. */
extern void hwc_inner_flag(HwcInnerRows *inner, const HwcRowNumber *rows, int n);
extern int hwc_inner_unflagged(const HwcInnerRows *inner, HwcRowNumber *rows);
extern void hwc_inner_retire(HwcInnerRows *inner);

extern Size hwc_inner_memory(const HwcInnerRows *inner);

#endif
