/*
 * cutoffs.h
 *	  The lowest few ranks of each key, by which rows that cannot be among its first are dropped.
 *
 * Rows are counted in one pass, and selected in a second.  A key for which there is no room gets no
 * cutoff, and nor does a row without a rank.
 */
#ifndef HWC_STORE_KEYED_CUTOFFS_H
#define HWC_STORE_KEYED_CUTOFFS_H

#include "vector/column.h"

#define HWC_MAX_CUTOFF_ROWS 16

typedef struct HwcKeyCutoffs
{
	int wanted; /* rows of each key */
	int64 flip; /* a rank is its value XOR this */
	uint64 seed;
	uint32 nslots;
	int64 *slots; /* each has a key's code, and then its best ranks in ascending order */
} HwcKeyCutoffs;

/* Puts a rank among the best, of which the last drops out. */
static inline void
hwc_note_rank(int64 *best, int wanted, int64 rank)
{
	for (int b = 0; b < wanted; b++)
	{
		int64 better = Min(best[b], rank);

		rank = Max(best[b], rank);
		best[b] = better;
	}
}

/* It lives in the current memory context, as one allocation. */
extern HwcKeyCutoffs *hwc_key_cutoffs_create(int wanted, bool descending, int nkeys, Size memory);

/* Equal codes must prove equal keys.  "values" is a flat column of signed integers. */
extern void hwc_key_cutoffs_count(HwcKeyCutoffs *cutoffs, const uint64 *codes,
								  const HwcColumn *values, const HwcRowNumber *rows, int n);

/* Keeps those of "rows" that their keys' cutoffs pass, and returns how many. */
extern int hwc_key_cutoffs_select(const HwcKeyCutoffs *cutoffs, const uint64 *codes,
								  const HwcColumn *values, HwcRowNumber *rows, int n);

#endif
