/*
 * state.h
 *	  What the files of HwcLoopJoin's executor share.  exec.c tells how they work together.
 */
#ifndef HWC_OPS_LOOP_JOIN_STATE_H
#define HWC_OPS_LOOP_JOIN_STATE_H

#include "ops/loop_join/inner.h"
#include "ops/loop_join/loop_join.h"
#include "ops/loop_join/matcher.h"

/* The node's sums */
enum
{
	HWC_LOOP_STAT_REMOVED,
	HWC_LOOP_STAT_SWEEPS,
	HWC_LOOP_STAT_OUTER_ROWS,
	HWC_LOOP_STAT_OUTER_INDEXES,
	HWC_LOOP_STAT_INNER_INDEXES
};

/* Its maxima */
enum
{
	HWC_LOOP_STAT_INNER_ROWS,
	HWC_LOOP_STAT_INNER_TOO_LARGE
};

/* What the join type returns. */
typedef struct HwcLoopRules
{
	bool emit_pairs;
	bool emit_matched_outer; /* in place of its only pair, whose inner columns nobody reads */
	bool fill_outer;
	bool fill_inner;
} HwcLoopRules;

/* Outer rows look for their matches among the kept inner rows. */
typedef struct HwcLoopProbe
{
	HwcMatcher matcher;
	bool is_loaded;
	HwcColumn *fields; /* of the outer rows at hand */
	int nrows;
	bool is_finished;
	int nsettled; /* rows that will have no further result */
	HwcScratch scratch;
	bool matched[HWC_BATCH_ROWS];

	/* Where a row stops at its first match */
	uint32 ncandidates[HWC_BATCH_ROWS];
	uint32 match_of[HWC_BATCH_ROWS];

	/* Results, of which those from "nreturned" on are still to be returned */
	HwcRowNumber outer_rows[2 * HWC_BATCH_ROWS];
	uint32 inner_rows[2 * HWC_BATCH_ROWS];
	int nready;
	int nreturned;
} HwcLoopProbe;

typedef enum HwcSweepPhase
{
	HWC_SWEEP_NEXT_BATCH,
	HWC_SWEEP_MATCHING,
	HWC_SWEEP_SETTLING,
	HWC_SWEEP_SORTED
} HwcSweepPhase;

typedef struct HwcMergeKey
{
	int fields[HWC_NUM_SIDES];
	FmgrInfo comparator;
	Oid collation;
	bool descending;
	bool nulls_first;
	Datum bound; /* of the chunk's last row that can match */
} HwcMergeKey;

/* The inner rows pass by a "chunk" of kept outer rows. */
typedef struct HwcLoopSweep
{
	HwcMatcher matcher;
	HwcSweepPhase phase;
	bool is_last;
	uint32 nsettled;
	uint32 outer_rows[HWC_BATCH_ROWS];
	HwcRowNumber inner_rows[HWC_BATCH_ROWS];
	HwcScratch scratch;

	int nmerge_keys;
	HwcMergeKey *merge_keys;
	HwcScratch bound_scratch;

	/* Puts the results back into the outer rows' order. */
	bool sorts;
	struct HwcSorter *sorter; /* made on demand */
	int64 nsorted;
} HwcLoopSweep;

typedef enum HwcLoopPhase
{
	HWC_LOOP_START,
	HWC_LOOP_CHOOSE,
	HWC_LOOP_PROBE,
	HWC_LOOP_SWEEP,
	HWC_LOOP_DONE
} HwcLoopPhase;

typedef struct HwcLoopJoin
{
	HwcNode node;
	HwcLoopRules rules;
	bool keeps_pairs_in_order;
	bool may_match_ahead; /* may the conditions see outer rows that core would not reach? */
	Size memory_limit;
	HwcLoopSide sides[HWC_NUM_SIDES];
	HwcLoopConditions conditions;
	HwcPairs result;

	HwcLoopPhase phase;
	bool was_rescanned;
	bool had_outer_rows; /* in the previous scan */

	/* The outer batch, whose rows from "next_outer" on have yet to be joined */
	const HwcBatch *outer;
	int next_outer;
	bool outer_is_finished;
	int64 outer_rows; /* that this scan has taken */

	HwcInnerRows inner;
	int64 counted_bytes; /* of its spool's file */
	bool inner_is_too_large;
	int nsweeps; /* over these inner rows */

	HwcLoopProbe probe;
	HwcLoopSweep sweep;
} HwcLoopJoin;

/* The inner rows' spool takes a quarter of the limit, and so does a sweep's sorter. */
#define HWC_LOOP_SPOOL_MEMORY(join) ((join)->memory_limit / 4)
#define HWC_LOOP_SORT_MEMORY(join) ((join)->memory_limit / 4)
#define HWC_LOOP_CHUNK_MEMORY(join) ((join)->memory_limit / 2)
#define HWC_LOOP_PROBE_MEMORY(join) ((join)->memory_limit - HWC_LOOP_SPOOL_MEMORY(join))

/* After so many rows, an input that may be read ahead is asked eagerly, though it may be left. */
#define HWC_LOOP_LAZY_ROWS 4096

static inline void
hwc_loop_note_memory(HwcLoopJoin *join, Size sort_memory)
{
	hwc_node_note_memory(&join->node, hwc_inner_memory(&join->inner) + sort_memory +
										  hwc_matcher_memory(&join->probe.matcher) +
										  hwc_matcher_memory(&join->sweep.matcher));
}

/* probe.c.  Loading returns false if the inner rows do not fit. */
extern void hwc_loop_probe_init(HwcLoopJoin *join, HwcSearchOrder order);
extern bool hwc_loop_probe_load(HwcLoopJoin *join);
extern void hwc_loop_probe_begin(HwcLoopJoin *join, int first, int n);
extern HwcBatch *hwc_loop_probe_next(HwcLoopJoin *join, bool eager);

/* sweep.c.  The chunk is filled before the sweep begins. */
extern void hwc_loop_sweep_init(HwcLoopJoin *join);
extern void hwc_loop_sweep_begin(HwcLoopJoin *join);
extern HwcBatch *hwc_loop_sweep_next(HwcLoopJoin *join, bool eager);
extern void hwc_loop_sweep_end(HwcLoopJoin *join);

/* explain.c */
extern void hwc_loop_explain_plan(HwcNode *node, List *ancestors, struct ExplainState *es);
extern void hwc_loop_explain_run(HwcNode *node, const HwcNodeStats *stats, struct ExplainState *es);

#endif
