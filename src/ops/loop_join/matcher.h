/*
 * matcher.h
 *	  Keeps rows of one side of a join, and finds their matches in a batch of the other side's.
 *
 * It compares every pair until enough probe rows have arrived to pay for an index.  Either way all
 * conditions are evaluated on each candidate, in core's order, and one that can raise an error only
 * on pairs that core would reach.  Keys are computed speculatively unless that is harmless or the
 * plan takes the risk; rows whose keys cannot be had are compared with all others.
 *
 * Everything lives in the memory context in which the conditions were initialised.
 */
#ifndef HWC_OPS_LOOP_JOIN_MATCHER_H
#define HWC_OPS_LOOP_JOIN_MATCHER_H

#include "ops/loop_join/pairs.h"
#include "store/search/search.h"

typedef struct HwcLoopKeys
{
	List *sources;
	List *exprs; /* compiled */
	Bitmapset *speculative;
	Bitmapset *columns; /* that they read */
	bool are_columns;
} HwcLoopKeys;

/* What the matchers of both sides share.  One of them is at work at a time. */
typedef struct HwcLoopConditions
{
	MemoryContext context;
	const HwcLoopSide *sides;
	bool single_match; /* does an outer row stop at its first? */
	HwcStage harmless; /* the first conditions, which may be evaluated on any pair */
	HwcStage others;
	List *arms; /* see terms.h */
	HwcLoopKeys keys[HWC_NUM_SIDES];
	HwcScratch key_scratch;
	int64 removed;

	/* The latest candidates, and those of them that are still to be tried one by one */
	HwcPairs pairs;
	HwcRowNumber probes[HWC_BATCH_ROWS];
	uint32 rows[HWC_BATCH_ROWS];
	HwcRowNumber pending[HWC_BATCH_ROWS];
	int npending;
	int next_pending;

	/* The result of hwc_matcher_next() */
	int nmatches;
	HwcRowNumber match_pairs[HWC_BATCH_ROWS];
	HwcRowNumber match_probes[HWC_BATCH_ROWS];
	uint32 match_rows[HWC_BATCH_ROWS];
} HwcLoopConditions;

typedef struct HwcMatcher
{
	HwcLoopConditions *conditions;
	HwcSideName side; /* of the kept rows */
	HwcSearchOrder order;
	HwcSearch *search; /* made with the first row, like "kept" */
	HwcKeptRows kept;
	uint32 nrows; /* the next one may be a row of NULLs */

	/* By outer row, whether that is kept or probes */
	bool *matched;
	uint32 nmatched;
	uint32 *ncandidates; /* by probe row; counted if the owner provides it */

	/* Kept outer rows leave the search some time after their only match. */
	uint32 *unmatched; /* the rows that are in it, or NULL for all */
	uint32 nsearched;
	uint64 wasted_pairs;

	bool is_indexed;
	uint64 nprobes;
	uint64 probes_for_index; /* it is built once "nprobes" gets there */
	int64 nindexes;			 /* ever built */

	const HwcColumn *probe_fields;
	int probe_rows;
} HwcMatcher;

extern void hwc_loop_conditions_init(HwcLoopConditions *conditions, const HwcLoopSide *sides,
									 HwcProgram *program, List *exprs, bool takes_risk);
extern void hwc_loop_conditions_reset(HwcLoopConditions *conditions);

extern void hwc_matcher_init(HwcMatcher *matcher, HwcLoopConditions *conditions, HwcSideName side,
							 HwcSearchOrder order);
extern void hwc_matcher_clear(HwcMatcher *matcher);
extern void hwc_matcher_drop_index(HwcMatcher *matcher);

/* Keeps rows "first" to "end" - 1, or fewer once it takes "limit" bytes.  Returns how many. */
extern int hwc_matcher_add(HwcMatcher *matcher, const HwcColumn *fields, int first, int end,
						   Size limit);

/* Ends the kept rows.  Outer rows start unmatched, and inner rows are followed by one of NULLs. */
extern void hwc_matcher_seal(HwcMatcher *matcher);

/* With the index, even before that is built. */
extern Size hwc_matcher_memory(const HwcMatcher *matcher);

/* The fields must stay valid while matches are asked for. */
extern void hwc_matcher_probe(HwcMatcher *matcher, const HwcColumn *fields, int n);

/* Finds the next matches, in the probe rows' order and perhaps none.  False at the end. */
extern bool hwc_matcher_next(HwcMatcher *matcher, bool eager);

/* Those matches as a batch.  It uses "pairs" unless the candidates will do. */
extern HwcBatch *hwc_matcher_result(HwcMatcher *matcher, HwcPairs *pairs);

#endif
