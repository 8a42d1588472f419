/*
 * node.h
 *	  What all of hwc's plan nodes have in common.
 *
 * An operator supplies a table of methods and produces batches.  This layer
 * applies the plan's filter and target list to them, hands them to an hwc parent
 * whole or to any other parent row by row, and looks after statistics and
 * the common part of EXPLAIN.
 *
 * In the plan, custom_scan_tlist holds the target list of the node that was
 * replaced, with its Vars unchanged, and the real target list just refers to it.
 * The batches that an operator produces have the columns that those Vars name:
 * the table's, or the outer child's followed by the inner child's.
 */
#ifndef HWC_NODE_NODE_H
#define HWC_NODE_NODE_H

#include "nodes/extensible.h"
#include "storage/dsm.h"

#include "expr/stage.h"
#include "node/operator.h"
#include "node/plan_data.h"
#include "node/stats.h"

#define HWC_OPERATOR_STATS 8

/* One record per node.  The workers' records are merged into the leader's. */
typedef struct HwcNodeStats
{
	int64 executions; /* 0 or 1 */
	int64 rows;
	int64 produced; /* rows before any filter */
	int64 spills;
	int64 peak_memory; /* bytes, in one process */
	int64 disk_bytes;
	int64 sums[HWC_OPERATOR_STATS];	  /* the operator's own; added up over processes */
	int64 maxima[HWC_OPERATOR_STATS]; /* the same, but the largest counts */
} HwcNodeStats;

typedef struct HwcNode HwcNode;

typedef struct HwcNodeMethods
{
	Size size; /* of the operator's state, which starts with an HwcNode */

	/* Initialises the children, and calls hwc_node_init_output(). */
	void (*begin)(HwcNode *node, int eflags);

	/* The next batch, or NULL at the end.  See expr/stage.h for "eager". */
	HwcBatch *(*produce)(HwcNode *node, bool eager);

	/*
	 * Optional.  While "before_batches" is set, a parent that reads rows and may stop gets them
	 * from here, filtered and projected in the node's slot.  After false, batches take over.
	 * The operator may put off hwc_node_init_output() until then.
	 */
	bool (*produce_row)(HwcNode *node);

	/*
	 * Optional, for a harmless node.  Passes a join's filter on to a child, and returns whether
	 * that took it.  "keys" are the Vars of the node's outputs.
	 */
	bool (*pass_filter_on)(HwcNode *node, struct HwcKeyFilter *filter, List *keys);

	void (*rescan)(HwcNode *node);
	void (*end)(HwcNode *node); /* optional */

	/*
	 * For Merge Join, from an operator whose batches reach its parent unfiltered.
	 * The mark is a row of the last batch; after restoring, it starts the next.
	 */
	void (*mark)(HwcNode *node, int row);
	void (*restore)(HwcNode *node);

	/*
	 * Of an exchange whose parent takes one partition at a time.  claim_partition() returns a
	 * negative number if none is left.  turn_to_partition() makes the node look changed to its
	 * parent.
	 */
	int (*claim_partition)(HwcNode *node);
	void (*turn_to_partition)(HwcNode *node, int partition);

	/* EXPLAIN lines before the filter, and after it under ANALYZE.  Optional. */
	void (*explain_plan)(HwcNode *node, List *ancestors, struct ExplainState *es);
	void (*explain_run)(HwcNode *node, const HwcNodeStats *stats, struct ExplainState *es);

	/* For a parallel-aware node: what its processes share.  shared_detach is optional. */
	Size (*shared_size)(HwcNode *node, int nworkers);
	void (*shared_init)(HwcNode *node, void *shared, dsm_segment *segment, int nworkers);
	void (*shared_reset)(HwcNode *node, void *shared);
	void (*shared_attach)(HwcNode *node, void *shared);
	void (*shared_detach)(HwcNode *node);
} HwcNodeMethods;

struct HwcNode
{
	CustomScanState css;
	const HwcOperator *op;
	const HwcNodeMethods *methods;
	HwcCommonPlan common;
	const void *data; /* the operator's plan data */
	HwcStage output;
	List *outputs; /* the stage's expressions; NULL where unused */
	bool finished;
	bool resumes;	 /* may it produce more after a NULL, without a rescan? */
	bool runs_alone; /* has the gather above it got no worker? */

	struct HwcParcel *parcel; /* if its batches pass through an Append; see input.c */

	/* For a parent that reads rows */
	TupleTableSlot *slot;
	bool before_batches;
	HwcBatch *batch;
	int next_row;
	uint64 batch_number; /* counts the batches fetched */
	uint64 marked_batch;
	int marked_row;

	HwcNodeStats stats;	  /* of this process */
	HwcNodeStats workers; /* of the workers that have finished */

	/* Set while a report is being made: told when work on a batch begins and ends. */
	void (*observer)(HwcNode *node, bool begins);
};

extern Node *hwc_node_create(CustomScan *plan);

/* Counts the nodes that this process has begun. */
extern uint64 hwc_nodes_begun;

/* Could the statement meet a concurrent update, and recheck the row?  See plan/recheck.c. */
static inline bool
hwc_may_be_rechecked(const PlannedStmt *statement)
{
	return (statement->commandType != CMD_SELECT && statement->commandType != CMD_INSERT) ||
		   statement->rowMarks != NIL || statement->hasModifyingCTE;
}

/* The state as an hwc node, or NULL if it is somebody else's. */
extern HwcNode *hwc_node_of(PlanState *state);

static inline CustomScan *
hwc_node_plan(const HwcNode *node)
{
	return (CustomScan *) node->css.ss.ps.plan;
}

static inline List *
hwc_node_filter(const HwcNode *node)
{
	return node->common.filter;
}

/* A program for this node's expressions over the given columns. */
extern HwcProgram *hwc_node_program(HwcNode *node, TupleDesc first, TupleDesc inner);

/* The plan's filter and used outputs, as one list: what the operator must supply columns for. */
extern List *hwc_node_output_exprs(HwcNode *node);

/* Compiles them.  "rewrite", if given, is applied to each first. */
extern void hwc_node_init_output(HwcNode *node, HwcProgram *program,
								 Node *(*rewrite)(Node *expr, HwcNode *node));

/* The record of this process and of the workers that have finished. */
extern HwcNodeStats hwc_node_total_stats(const HwcNode *node);
extern void hwc_merge_stats(HwcNodeStats *into, const HwcNodeStats *from);

/* ExecProcNode for batches. */
extern HwcBatch *hwc_node_next_batch(HwcNode *node, bool eager);

/* The same from within ExecProcNode(), which has seen to rescans and instrumentation. */
extern HwcBatch *hwc_node_produce(HwcNode *node, bool eager);

static inline void
hwc_node_note_memory(HwcNode *node, Size bytes)
{
	node->stats.peak_memory = Max(node->stats.peak_memory, (int64) bytes);
}

/* Installs the executor hook that resolves HWC_DEMAND_CLIENT. */
extern void hwc_node_init(void);

#endif
