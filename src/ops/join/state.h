/*
 * state.h
 *	  The state of an HwcRadixJoin, shared by the files that implement it.
 */
#ifndef HWC_OPS_JOIN_STATE_H
#define HWC_OPS_JOIN_STATE_H

#include "ops/join/join.h"
#include "ops/join/probe.h"
#include "store/spill/spill.h"
#include "vector/key_filter.h"

/* Indexes into HwcNodeStats.sums */
enum
{
	HWC_JOIN_STAT_BUILD_ROWS,
	HWC_JOIN_STAT_PROBE_ROWS,
	HWC_JOIN_STAT_CONDITION_REMOVED,
	HWC_JOIN_STAT_FILTER_REMOVED,
	HWC_JOIN_STAT_LOCAL_PARTITIONS /* indexed on the NUMA node that holds them */
};

/* And into HwcNodeStats.maxima */
enum
{
	HWC_JOIN_STAT_STRATEGY, /* of the largest table: its rows, then the strategy in the low byte */
	HWC_JOIN_STAT_BITS,
	HWC_JOIN_STAT_PASSES,
	HWC_JOIN_STAT_FILTER, /* an HwcJoinFilterKind */
	HWC_JOIN_STAT_FANOUT,
	HWC_JOIN_STAT_DEPTH,
	HWC_JOIN_STAT_EXCHANGED, /* the partitions, if the sides were */
	HWC_JOIN_STAT_SWAP		 /* see below */
};

/* The last swap: the inner side's rows by then, a bit that says that there was one, the outer's */
#define HWC_SWAP_STAT(inner, outer) (Min(inner, PG_INT32_MAX) << 32 | INT64CONST(1) << 31 | (outer))
#define HWC_SWAP_INNER_ROWS(stat) ((int) ((stat) >> 32))
#define HWC_SWAP_OUTER_ROWS(stat) ((int) ((stat) &PG_INT32_MAX))

typedef enum HwcJoinFilterKind
{
	HWC_NO_FILTER,
	HWC_RANGE_FILTER,
	HWC_BITMAP_FILTER,
	HWC_BLOOM_FILTER
} HwcJoinFilterKind;

#define HWC_KEY_FILTER_MEMORY(limit) ((limit) / 16)

typedef enum HwcJoinPhase
{
	HWC_JOIN_STARTING,
	HWC_JOIN_PROBING,
	HWC_JOIN_FILLING_INNER,
	HWC_JOIN_BETWEEN_PASSES,
	HWC_JOIN_DONE
} HwcJoinPhase;

/* Both sides of a pass that did not fit, in matching partitions. */
typedef struct HwcJoinSpill
{
	HwcSpill *inner;
	HwcSpill *outer;
	int resident; /* the first partitions, which are joined while the others are written */
	int next;	  /* to be joined */
	uint64 inner_rows;
} HwcJoinSpill;

/* An inner partition that cannot be split, which is joined one piece at a time. */
typedef struct HwcJoinPieces
{
	bool active;
	bool first;
	HwcHashedBatch *rest; /* the batch where the next piece starts; NULL during the last */
	int rest_row;

	/* A queue with a byte for each outer row: has it matched?  Without a file if not needed. */
	HwcStream flags;
	HwcStreamReader flags_reader;
	int unsaved_flags;
} HwcJoinPieces;

/* A filter that the outer child has taken. */
typedef struct HwcJoinFilter
{
	HwcKeyFilter filter;
	struct HwcJoin *join;
	int key; /* the one column that it is for, if it is not for whole keys */
	HwcBuffer *memory;
} HwcJoinFilter;

typedef struct HwcJoinFilters
{
	List *all;
	List *columns;		  /* those of them that are for one integer column */
	HwcJoinFilter *whole; /* or NULL */
	HwcJoinKeys inner_keys;
	bool are_steady; /* see HwcKeyFilter */
	bool columns_built;
	bool complete;		  /* is nothing left to build? */
	int64 window_probes;  /* since the need for a filter was last judged */
	int64 window_located; /* those of them that found a candidate */
} HwcJoinFilters;

typedef struct HwcJoin
{
	HwcNode node;
	HwcJoinRules rules;
	HwcJoinSide sides[2]; /* the plan's outer and inner side */
	HwcJoinSide *outer;	  /* the one that probes */
	HwcJoinSide *inner;	  /* the one that fills the table */
	HwcJoinTable table;
	HwcProbe probe;
	Size memory_limit; /* for everything */
	Size table_limit;  /* less what spilling and the key filter need */

	HwcJoinPhase phase;
	bool reusable;		 /* does the table hold the whole inner side? */
	bool inner_is_fresh; /* has the inner child not been read since it was (re)started? */
	bool outer_had_rows; /* in the previous scan */
	int outer_repeats;	 /* scans in a row that read the same outer rows to their end */
	bool keeps_outer;	 /* are the sides swapped for as long as those stay the same? */
	uint64 next_unmatched;

	/* The current pass reads the children at depth 0, and these otherwise. */
	int depth;
	HwcSpillReader inner_reader;
	HwcSpillReader outer_reader;
	bool outer_finished;
	List *spills;		   /* a stack of HwcJoinSpill */
	HwcJoinSpill *routing; /* the one that this pass writes to */
	HwcJoinPieces pieces;
	HwcBuffer *spill_memory;
	HwcScratch resident_scratch;

	/* Partitioning of the probes for the cache, or their collection in larger batches */
	HwcPartitioner *partitioner;
	HwcBuffer *partition_memory;
	HwcRun run;
	HwcScratch run_scratch;
	uint64 pass_probes;
	bool drains; /* are the buffers to be probed before the next batch is read? */

	HwcJoinFilters filters;

	struct HwcJoinSwap *swap;			 /* NULL until outer rows are read during a build */
	struct HwcJoinParallel *sharing;	 /* NULL without shared memory */
	struct HwcJoinParallel *parallel;	 /* the same, unless this process runs the join alone */
	struct HwcExchangedSides *exchanged; /* NULL unless the rows go through exchanges */
	int sharers;						 /* the processes that were planned for it */
} HwcJoin;

/* Does the current pass read a partition of the exchanges, instead of the readers? */
static inline bool
hwc_join_reads_exchanges(const HwcJoin *join)
{
	return join->exchanged != NULL && join->depth == 1;
}

/* memory.c.  Of a shared table, each process counts an equal share. */
extern Size hwc_join_share_of_table(const HwcJoin *join);
extern void hwc_join_note_memory(HwcJoin *join);
extern HwcPartitionSize hwc_join_pass_size(const HwcJoin *join, const HwcJoinSide *side);
extern double hwc_join_expected_cost(const HwcJoin *join);
extern double hwc_join_expected_probes(const HwcJoin *join);

/* exec.c */
extern HwcJoinRules hwc_join_planned_rules(const HwcJoin *join);

/* pass.c */
extern HwcHashedBatch *hwc_join_read_inner(HwcJoin *join);
extern HwcHashedBatch *hwc_join_fill_table(HwcJoin *join, HwcHashedBatch *batch, int *row,
										   Size limit, uint64 enough_rows);
extern void hwc_join_table_ready(HwcJoin *join);
extern void hwc_join_begin_first_pass(HwcJoin *join, bool may_swap);
extern HwcHashedBatch *hwc_join_read_outer(HwcJoin *join, bool eager);
extern void hwc_join_start_probe(HwcJoin *join, const HwcHashedBatch *batch, bool prefetch);
extern bool hwc_join_next_pass(HwcJoin *join);
extern void hwc_join_drop_passes(HwcJoin *join);

/* filter.c */
extern void hwc_join_filter_push(HwcJoin *join, bool is_steady);
extern double hwc_join_filter_expected_rows(const HwcJoin *join);
extern bool hwc_join_filter_is_needed_first(const HwcJoin *join);
extern void hwc_join_filter_table_ready(HwcJoin *join);
extern void hwc_join_filter_observe(HwcJoin *join, int probes, int located);
extern void hwc_join_filter_begin_spill(HwcJoin *join, double expected_rows);
extern void hwc_join_filter_add(HwcJoin *join, const HwcHashedBatch *batch);
extern void hwc_join_filter_end_spill(HwcJoin *join, uint64 rows);
extern void hwc_join_filter_check_outer(HwcJoin *join);
extern Size hwc_join_filter_memory(const HwcJoin *join);
extern int64 hwc_join_filter_take_removed(HwcJoin *join);
extern void hwc_join_filter_drop(HwcJoin *join);

/* relay.c */
extern bool hwc_join_pass_filter_on(HwcNode *node, HwcKeyFilter *filter, List *keys);

/* swap.c */
extern HwcHashedBatch *hwc_join_fill_or_swap(HwcJoin *join, int *row);
extern HwcHashedBatch *hwc_join_next_held(HwcJoin *join);
extern Size hwc_join_held_memory(const HwcJoin *join);
extern void hwc_join_drop_held(HwcJoin *join);
extern void hwc_join_swap_as_planned(HwcJoin *join);
extern void hwc_join_swap_back(HwcJoin *join, bool for_good);

/* parallel.c */
extern Size hwc_join_shared_size(HwcNode *node, int nworkers);
extern void hwc_join_shared_init(HwcNode *node, void *memory, dsm_segment *segment, int nworkers);
extern void hwc_join_shared_reset(HwcNode *node, void *memory);
extern void hwc_join_shared_attach(HwcNode *node, void *memory);
extern void hwc_join_shared_detach(HwcNode *node);
extern HwcJoinPhase hwc_join_parallel_build(HwcJoin *join);
extern bool hwc_join_parallel_claim(HwcJoin *join);
extern bool hwc_join_parallel_end_probe(HwcJoin *join);
extern void hwc_join_parallel_finish(HwcJoin *join);
extern void hwc_join_parallel_forget(HwcJoin *join);

/* exchanged.c.  The size is that of an average partition. */
extern HwcHashedBatch *hwc_join_read_exchanged(HwcJoin *join, const HwcJoinSide *side);
extern HwcPartitionSize hwc_join_exchanged_size(const HwcJoin *join, const HwcJoinSide *side);
extern Size hwc_join_exchanged_memory(const HwcJoin *join);

/* explain.c */
extern void hwc_join_explain_plan(HwcNode *node, List *ancestors, struct ExplainState *es);
extern void hwc_join_explain_run(HwcNode *node, const HwcNodeStats *stats, struct ExplainState *es);

#endif
