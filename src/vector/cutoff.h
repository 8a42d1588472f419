/*
 * cutoff.h
 *	  The first key of the last row that a top-N sort still keeps.  With it, a node below the sort
 *	  drops rows that come later before it fetches their other columns.
 *
 * It travels in an HwcKeyFilter.  It may let through rows that the sort then drops.
 */
#ifndef HWC_VECTOR_CUTOFF_H
#define HWC_VECTOR_CUTOFF_H

#include "utils/sortsupport.h"

#include "vector/batch.h"
#include "vector/entry_memo.h"
#include "vector/stored.h"

typedef struct HwcCutoff
{
	/* The sort's first key.  The comparator must neither raise an error nor leak a value. */
	SortSupport comparator;
	HwcKind kind;
	const HwcType *type;
	HwcStorage storage;
	bool keeps_ties; /* further keys decide among rows that equal the cutoff */

	/* The sort's N, if every row that passes its node's conditions reaches the sort; else 0. */
	int64 rows;

	bool is_set;
	bool is_null;
	Datum value;
	HwcScratch memory;	   /* for that */
	HwcEntryMemo verdicts; /* does an entry pass? */
} HwcCutoff;

/* For one of which the key has been filled in.  It lives in the current memory context. */
extern void hwc_cutoff_init(HwcCutoff *cutoff);

/* Copies the value, which comes no later than the last one did since "is_set" was cleared. */
extern void hwc_cutoff_set(HwcCutoff *cutoff, Datum value, bool is_null);

/* Do the bounds show that no row passes? */
extern bool hwc_cutoff_excludes(const HwcCutoff *cutoff, const HwcStoredColumn *stored);

/*
 * Lists the rows that may pass in "kept", which may be "rows", and returns how many.  The column
 * at "position" is loaded if need be.  "are_final" says that the rows have passed the node's
 * conditions.
 */
extern int hwc_cutoff_select(HwcCutoff *cutoff, HwcBatch *batch, int position,
							 const HwcRowNumber *rows, int n, bool are_final, HwcRowNumber *kept,
							 HwcScratch *scratch);

#endif
