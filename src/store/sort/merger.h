/*
 * merger.h
 *	  Merges sorted streams of batches.
 */
#ifndef HWC_STORE_SORT_MERGER_H
#define HWC_STORE_SORT_MERGER_H

#include "nodes/bitmapset.h"

#include "store/sort/key.h"

typedef struct HwcMerger HwcMerger;

typedef struct HwcMergeInput
{
	int nstreams;
	int ncolumns;
	const HwcStorage *types;
	const Bitmapset *returned; /* the columns that the result has, from 0 */
	bool is_disjoint;		   /* are batches expected not to overlap?  Only for speed. */

	/* A stream's next batch, in any form, which lasts until its next one.  NULL at its end. */
	const HwcBatch *(*fetch)(void *owner, int stream, bool eager);
	void *owner;
} HwcMergeInput;

/* It lives in the current memory context. */
extern HwcMerger *hwc_merger_create(const HwcSortClause *clauses, int nclauses,
									HwcMergeInput input);

/* The next rows in order, or NULL.  The first call fetches from each stream in turn. */
extern HwcBatch *hwc_merger_next(HwcMerger *merger, bool eager);

/* For streams that start over. */
extern void hwc_merger_reset(HwcMerger *merger);

#endif
