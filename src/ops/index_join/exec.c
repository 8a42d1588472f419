/*
 * exec.c
 *	  HwcIndexJoin: looks up a batch of outer rows in an index at a time.
 *
 * The rows come in the order of the outer rows, on which plans rely.  An outer row's matches come
 * as in the index, unless choice.c has gone over to a pass.  A sweep keeps no order at all.  Only
 * an inner join may have conditions that can raise an error, unless the plan has taken that risk,
 * since the others look at pairs that core would not have reached.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"

#include "node/explain.h"
#include "node/input.h"
#include "node/pace.h"
#include "ops/index_join/choice.h"
#include "ops/index_join/index_join.h"
#include "ops/index_scan/index_scan.h"
#include "vector/key_filter.h"

/* A batch of matches may be interleaved with a batch of unmatched rows. */
#define MAX_READY (2 * HWC_BATCH_ROWS)

/* Pairs of rows as a batch, with the outer child's columns and then the inner's. */
typedef struct Pairs
{
	HwcBatch batch;
	const struct IndexJoin *join;
	const HwcRowNumber *outer_rows;
	const uint32 *inner_rows; /* in the scan's batch, or among the kept rows */
	HwcScratch scratch;
} Pairs;

typedef struct IndexJoin
{
	HwcNode node;
	JoinType type;
	HwcMatches matches;
	HwcInput input;
	HwcNode *scan;
	int outer_columns;
	int ncolumns;
	HwcStage condition;
	HwcJoinChoice choice;

	/* The outer batch, of which the rows up to "end" have been given to the scan or the pass */
	const HwcBatch *outer;
	int end;
	HwcPace pace;
	bool looking_up;
	HwcInnerPass *pass;	  /* if it has the latest of those */
	HwcInnerSweep *sweep; /* or if they are being swept */
	int unsettled;		  /* rows before this have been returned, or never will be */
	bool matched[HWC_BATCH_ROWS];

	/* The latest candidates */
	const HwcBatch *inner; /* if they are the scan's or a sweep's */
	HwcRowNumber owners[HWC_BATCH_ROWS];
	uint32 inner_rows[HWC_BATCH_ROWS];
	Pairs candidates;

	/* Joined rows, of which those from "returned" on are still to be returned */
	HwcRowNumber ready_outer[MAX_READY];
	uint32 ready_inner[MAX_READY];
	int nready;
	int returned;
	Pairs result;
} IndexJoin;

static HwcColumn
gather_outer(Pairs *pairs, const HwcColumn *source, const HwcRowNumber *rows, int n)
{
	int nrows = pairs->batch.nrows;
	HwcColumn column;

	if (source->values == NULL || source->nulls != NULL)
		return hwc_column_gather(source, pairs->outer_rows, nrows, &pairs->scratch);
	column = (HwcColumn){.values = hwc_scratch_array(&pairs->scratch, Datum, nrows)};
	for (int i = 0; i < n; i++)
		column.values[rows[i]] = source->values[pairs->outer_rows[rows[i]]];
	return column;
}

/* The scan's columns are flat. */
static HwcColumn
gather_inner(Pairs *pairs, const HwcColumn *source, const HwcRowNumber *rows, int n)
{
	const IndexJoin *join = pairs->join;
	int nrows = pairs->batch.nrows;
	HwcColumn column = {.values = hwc_scratch_array(&pairs->scratch, Datum, nrows)};

	if (source->nulls == NULL && (join->type == JOIN_INNER || pairs != &join->result))
	{
		for (int i = 0; i < n; i++)
			column.values[rows[i]] = source->values[pairs->inner_rows[rows[i]]];
		return column;
	}
	column.nulls = hwc_scratch_array(&pairs->scratch, bool, nrows);
	for (int i = 0; i < n; i++)
	{
		uint32 from = pairs->inner_rows[rows[i]];

		column.nulls[rows[i]] = from == HWC_ABSENT_ROW || hwc_is_null(source, (int) from);
		column.values[rows[i]] = from == HWC_ABSENT_ROW ? (Datum) 0 : source->values[from];
	}
	return column;
}

/* A sweep's columns have any form, and its unmatched rows come by themselves. */
static HwcColumn
gather_swept(Pairs *pairs, const HwcColumn *source)
{
	int n = pairs->batch.nrows;
	HwcRowNumber *rows = hwc_scratch_array(&pairs->scratch, HwcRowNumber, n);

	for (int i = 0; i < n; i++)
		rows[i] = (HwcRowNumber) pairs->inner_rows[i];
	return hwc_column_gather(source, rows, n, &pairs->scratch);
}

static void
load_pair_column(HwcBatch *batch, int c, const HwcRowNumber *rows, int n)
{
	Pairs *pairs = (Pairs *) batch;
	const IndexJoin *join = pairs->join;
	int inner_column = c - join->outer_columns;
	HwcColumn *column = &batch->columns[c];

	if (hwc_column_is_set(column))
		return;
	if (inner_column < 0)
		*column = gather_outer(pairs, &join->outer->columns[c], rows, n);
	else if (join->pass)
		*column = hwc_side_store_fetch(&join->pass->store, inner_column, pairs->inner_rows,
									   batch->nrows, &pairs->scratch);
	else if (join->inner && join->sweep)
		*column = gather_swept(pairs, &join->inner->columns[inner_column]);
	else if (join->inner)
		*column = gather_inner(pairs, &join->inner->columns[inner_column], rows, n);
	else
		*column = hwc_null_column;
}

static void
init_pairs(Pairs *pairs, const IndexJoin *join)
{
	*pairs = (Pairs){{0, palloc(sizeof(HwcColumn) * join->ncolumns), load_pair_column}, join};
	hwc_scratch_init(&pairs->scratch);
}

static HwcBatch *
set_pairs(Pairs *pairs, const HwcRowNumber *outer_rows, const uint32 *inner_rows, int n)
{
	hwc_scratch_reset(&pairs->scratch);
	memset(pairs->batch.columns, 0, sizeof(HwcColumn) * pairs->join->ncolumns);
	pairs->batch.nrows = n;
	pairs->outer_rows = outer_rows;
	pairs->inner_rows = inner_rows;
	return &pairs->batch;
}

static List *
outer_expressions(const HwcNode *node)
{
	List *exprs = NIL;
	ListCell *cell;

	foreach(cell, outerPlan(hwc_node_plan(node))->targetlist)
		exprs = lappend(exprs, makeVarFromTargetEntry(OUTER_VAR, lfirst(cell)));
	return list_concat(exprs, hwc_index_join_plan(node)->computed_keys);
}

TupleDesc
hwc_index_join_outer_columns(const HwcNode *node)
{
	if (hwc_index_join_plan(node)->computed_keys == NIL)
		return ExecGetResultType(outerPlanState(node));
	return ExecTypeFromExprList(outer_expressions(node));
}

static void
init_input(IndexJoin *join, const Bitmapset *used)
{
	List *outputs = outer_expressions(&join->node);
	ListCell *cell;

	foreach(cell, outputs)
		if (!bms_is_member(foreach_current_index(cell), used))
			lfirst(cell) = NULL;
	hwc_input_init(&join->input, &join->node, outerPlanState(join), NIL, outputs);
}

static void
begin(HwcNode *node, int eflags)
{
	IndexJoin *join = (IndexJoin *) node;
	Plan *plan = node->css.ss.ps.plan;
	List *conditions = hwc_index_join_plan(node)->conditions;
	HwcProgram *program;
	Bitmapset *used;
	Bitmapset *keys = NULL;
	ListCell *cell;

	join->type = hwc_index_join_plan(node)->type;
	outerPlanState(node) = hwc_input_init_child(node, outerPlan(plan), eflags);
	innerPlanState(node) = hwc_input_init_child(node, innerPlan(plan), eflags);
	join->scan = hwc_node_of(innerPlanState(node));
	join->outer_columns = list_length(outerPlan(plan)->targetlist) +
						  list_length(hwc_index_join_plan(node)->computed_keys);
	join->ncolumns = join->outer_columns + list_length(innerPlan(plan)->targetlist);
	program = hwc_node_program(node, hwc_index_join_outer_columns(node),
							   ExecGetResultType(innerPlanState(node)));

	used =
		hwc_program_columns(program, (Node *) list_make2(hwc_node_output_exprs(node), conditions));
	foreach(cell, hwc_index_scan_plan(join->scan)->sources)
		keys = bms_add_member(keys, lfirst_int(cell));
	used = bms_add_members(used, keys);
	init_input(join, used);
	hwc_join_choice_init(&join->choice, node, &join->input, used);
	hwc_stage_keep_forms(&join->input.stage, keys);
	join->input.harmless = hwc_index_join_plan(node)->outer_harmless;
	hwc_stage_init(&join->condition, program, conditions, NIL);
	hwc_node_init_output(node, program, NULL);
	init_pairs(&join->candidates, join);
	init_pairs(&join->result, join);

	if (join->type == JOIN_SEMI || join->type == JOIN_ANTI)
		join->matches = HWC_MATCH_ANY;
	else if (hwc_index_join_plan(node)->inner_unique)
		join->matches = HWC_MATCH_FIRST;
	else
		join->matches = HWC_MATCH_ALL;
	hwc_index_scan_serve(join->scan, join->matches, join->matched);
}

/*
 * May the scan skip an outer row's entries after the first visible one?  Without conditions, that
 * row is the match.  With conditions, the planner has checked that the keys fix a unique index, in
 * which a snapshot sees one row.  The exception is a transaction that has written: it may have
 * inserted a row beside one whose deletion its snapshot does not see.
 */
static bool
needs_one_visible_row(const IndexJoin *join)
{
	return join->matches == HWC_MATCH_FIRST &&
		   (join->condition.nconditions + join->scan->output.nconditions == 0 ||
			GetTopTransactionIdIfAny() == InvalidTransactionId);
}

static bool
fetch_outer(IndexJoin *join, bool eager)
{
	if ((join->outer = hwc_join_choice_next_outer(&join->choice, eager)) == NULL)
		return false;
	memset(join->matched, 0, join->outer->nrows);
	join->end = join->unsettled = 0;
	return true;
}

static bool
start_look_up(IndexJoin *join, bool eager)
{
	int64 *sums = join->node.stats.sums;
	int step = hwc_pace_next(&join->pace, eager);
	int first;

	if ((join->outer == NULL || join->end == join->outer->nrows) && !fetch_outer(join, eager))
		return false;
	join->sweep = hwc_join_choice_sweep(&join->choice, join->outer, join->end, eager);
	if (join->sweep == NULL && hwc_join_choice_revise(&join->choice, join->outer, join->end, eager))
		fetch_outer(join, eager);

	first = join->end;
	if ((join->pass = hwc_join_choice_pass(&join->choice, eager)) != NULL)
	{
		join->end = join->outer->nrows;
		hwc_inner_pass_probe(join->pass, join->outer, first,
							 join->matches == HWC_MATCH_ANY ? join->matched : NULL);
	}
	else if (join->sweep != NULL)
		join->end = join->outer->nrows;
	else
	{
		join->end = Min(join->outer->nrows, first + Min(step, hwc_join_choice_step(&join->choice)));
		join->pace.last_step = join->end - first;
		hwc_index_scan_look_up(join->scan, join->outer, first, join->end,
							   needs_one_visible_row(join));
		sums[HWC_INDEX_JOIN_STAT_LOOK_UPS] += join->end - first;
	}
	sums[HWC_INDEX_JOIN_STAT_OUTER_ROWS] += join->end - first;
	return join->looking_up = true;
}

static inline void
add_ready(IndexJoin *join, int outer_row, uint32 inner_row)
{
	join->ready_outer[join->nready] = (HwcRowNumber) outer_row;
	join->ready_inner[join->nready++] = inner_row;
}

/*
 * The outer rows before "end" will find no further match.  A semi join returns those that have
 * found one, and a left or anti join those that have not.
 */
static void
settle_outer_rows(IndexJoin *join, int end)
{
	for (; join->unsettled < end; join->unsettled++)
		if (join->matched[join->unsettled] == (join->type == JOIN_SEMI))
			add_ready(join, join->unsettled, HWC_ABSENT_ROW);
}

static void
accept_swept_matches(IndexJoin *join, const HwcRowNumber *candidates, int n)
{
	for (int i = 0; i < n; i++)
	{
		join->ready_outer[i] = join->owners[candidates[i]];
		join->ready_inner[i] = join->inner_rows[candidates[i]];
	}
	for (int i = 0; join->type == JOIN_LEFT && i < n; i++)
		join->matched[join->ready_outer[i]] = true;
	join->nready = n;
}

static void
accept_matches(IndexJoin *join, const HwcRowNumber *candidates, int n)
{
	if (join->sweep)
	{
		accept_swept_matches(join, candidates, n);
		return;
	}
	for (int i = 0; i < n; i++)
	{
		int owner = join->owners[candidates[i]];

		if (join->matches != HWC_MATCH_ALL && join->matched[owner])
			continue;
		join->matched[owner] = true;
		if (join->type == JOIN_LEFT)
			settle_outer_rows(join, owner);
		if (join->matches != HWC_MATCH_ANY)
			add_ready(join, owner, join->inner_rows[candidates[i]]);
	}
}

/* Lists the next candidates, and returns how many.  0 at the end of a look-up. */
static int
fetch_candidates(IndexJoin *join, bool eager)
{
	if (join->sweep)
	{
		int n = hwc_inner_sweep_next(join->sweep, join->owners, join->inner_rows);

		join->inner = join->sweep->inner;
		return n;
	}
	if (join->pass)
		return hwc_inner_pass_next(join->pass, join->owners, join->inner_rows);
	if ((join->inner = hwc_node_next_batch(join->scan, eager)) == NULL)
		return 0;
	hwc_index_scan_owners(join->scan, join->owners);
	for (int i = 0; i < join->inner->nrows; i++)
		join->inner_rows[i] = i;
	return join->inner->nrows;
}

/*
 * Takes one step of a look-up: runs the conditions on the pairs that are waiting, or fetches the
 * next candidates, or ends the look-up if there are none.
 */
static void
find_matches(IndexJoin *join, bool eager)
{
	HwcStage *condition =
		join->pass || join->sweep ? &join->choice.pass->condition : &join->condition;
	int n;

	/* A semi or anti join's conditions may run ahead, and it needs their results to go on. */
	eager |= join->matches == HWC_MATCH_ANY;

	if (hwc_stage_next(condition, eager))
		accept_matches(join, condition->result_rows, condition->result.nrows);
	else if ((n = fetch_candidates(join, eager)) == 0)
	{
		if (join->type != JOIN_INNER)
			settle_outer_rows(join, join->end);
		join->looking_up = false;
	}
	else if (condition->nconditions == 0)
		accept_matches(join, hwc_all_rows, n);
	else
		hwc_stage_feed(condition, set_pairs(&join->candidates, join->owners, join->inner_rows, n));
	join->node.stats.sums[HWC_INDEX_JOIN_STAT_CONDITION_REMOVED] += condition->removed;
	condition->removed = 0;
}

/*
 * Gives the scan the keys of some outer rows, and turns its batches into a list of pairs until it
 * has no more.  Then it does the same for the next outer rows.  The pairs of each step are returned
 * before the next, since they point into the scan's batch.
 */
static HwcBatch *
produce(HwcNode *node, bool eager)
{
	IndexJoin *join = (IndexJoin *) node;
	int first;

	while (join->returned == join->nready)
	{
		CHECK_FOR_INTERRUPTS();
		join->returned = join->nready = 0;
		if (!join->looking_up && !start_look_up(join, eager))
			return NULL;
		find_matches(join, eager);
	}
	first = join->returned;
	join->returned = Min(join->nready, first + HWC_BATCH_ROWS);
	return set_pairs(&join->result, join->ready_outer + first, join->ready_inner + first,
					 join->returned - first);
}

/* A filter in the index scan spares its conditions.  The rows of a pass are tested when joined. */
static bool
pass_filter_on(HwcNode *node, HwcKeyFilter *filter, List *keys)
{
	IndexJoin *join = (IndexJoin *) node;

	if (join->type == JOIN_INNER && filter->reach == HWC_REACH_ANYWHERE && hwc_keys_are_inner(keys))
		hwc_node_offer_filter(join->scan, filter, keys);
	if (!hwc_keys_are_outer(keys))
		return false;
	hwc_input_pass_filter(&join->input, filter, keys);
	return true;
}

static void
rescan(HwcNode *node)
{
	IndexJoin *join = (IndexJoin *) node;

	join->outer = join->inner = NULL;
	join->looking_up = false;
	join->returned = join->nready = 0;
	hwc_pace_stop(&join->pace);
	hwc_stage_reset(&join->condition);
	hwc_join_choice_rescan(&join->choice);
	hwc_input_rescan(&join->input);

	/*
	 * Otherwise the scan would rescan itself on its next call, and forget the keys given by then.
	 */
	ExecReScan(innerPlanState(node));
}

static void
end(HwcNode *node)
{
	hwc_join_choice_end(&((IndexJoin *) node)->choice);
}

static void
explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	hwc_explain_join_type(((IndexJoin *) node)->type, es);
	hwc_explain_conditions(node, "Index Cond", hwc_index_join_plan(node)->shown, ancestors, es);
	hwc_explain_conditions(node, "Join Filter", hwc_index_join_plan(node)->conditions, ancestors,
						   es);
}

static void
explain_run(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	if (hwc_index_join_plan(node)->conditions != NIL)
		hwc_explain_removed(node, "Rows Removed by Join Filter",
							(double) stats->sums[HWC_INDEX_JOIN_STAT_CONDITION_REMOVED], es);
	hwc_join_choice_explain(stats, es);
}

const HwcNodeMethods hwc_index_join_methods = {
	.size = sizeof(IndexJoin),
	.begin = begin,
	.produce = produce,
	.pass_filter_on = pass_filter_on,
	.rescan = rescan,
	.end = end,
	.explain_plan = explain_plan,
	.explain_run = explain_run,
};
