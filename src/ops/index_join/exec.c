/*
 * exec.c
 *	  HwcIndexJoin: looks up a batch of outer rows in an index at a time.
 *
 * The rows come in a nested loop's order, on which plans rely: by outer row, and
 * within that as in the index.  Only an inner join may have conditions that can
 * raise an error, since the others look at pairs that core would not have reached.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"

#include "node/explain.h"
#include "node/input.h"
#include "node/pace.h"
#include "ops/index_join/index_join.h"
#include "ops/index_scan/index_scan.h"

#define NO_ROW PG_UINT16_MAX

/* A batch of matches may be interleaved with a batch of unmatched rows. */
#define MAX_READY (2 * HWC_BATCH_ROWS)

enum
{
	STAT_CONDITION_REMOVED
};

/* Pairs of rows as a batch, with the outer child's columns and then the inner's. */
typedef struct Pairs
{
	HwcBatch batch;
	const struct IndexJoin *join;
	const HwcRowNumber *outer_rows;
	const HwcRowNumber *inner_rows;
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

	/* The outer batch, of which the rows up to "end" have been given to the scan */
	const HwcBatch *outer;
	int end;
	HwcPace pace;
	bool looking_up;
	int unsettled; /* rows before this have been returned, or never will be */
	bool matched[HWC_BATCH_ROWS];

	/* The scan's last batch */
	const HwcBatch *inner;
	HwcRowNumber owners[HWC_BATCH_ROWS];
	Pairs candidates;

	/* Joined rows, of which those from "returned" on are still to be returned */
	HwcRowNumber ready_outer[MAX_READY];
	HwcRowNumber ready_inner[MAX_READY];
	int nready;
	int returned;
	Pairs result;
} IndexJoin;

static void
load_pair_column(HwcBatch *batch, int c, const HwcRowNumber *rows, int n)
{
	Pairs *pairs = (Pairs *) batch;
	const IndexJoin *join = pairs->join;
	bool outer = c < join->outer_columns;
	const HwcRowNumber *sources = outer ? pairs->outer_rows : pairs->inner_rows;
	bool may_be_absent = !outer && join->type != JOIN_INNER && pairs == &join->result;
	const HwcBatch *side = outer ? join->outer : join->inner;
	HwcColumn *column = &batch->columns[c];
	HwcColumn source;

	if (hwc_column_is_set(column))
		return;
	if (side == NULL)
	{
		*column = hwc_null_column;
		return;
	}
	source = side->columns[outer ? c : c - join->outer_columns];

	/* Only outer columns come in other forms than flat, and every pair has an outer row. */
	if (source.values == NULL)
	{
		*column = hwc_column_gather(&source, sources, batch->nrows, &pairs->scratch);
		return;
	}
	column->values = hwc_scratch_array(&pairs->scratch, Datum, batch->nrows);

	if (!may_be_absent && source.nulls == NULL)
	{
		for (int i = 0; i < n; i++)
			column->values[rows[i]] = source.values[sources[rows[i]]];
		return;
	}
	column->nulls = hwc_scratch_array(&pairs->scratch, bool, batch->nrows);
	for (int i = 0; i < n; i++)
	{
		int from = sources[rows[i]];

		column->nulls[rows[i]] = from == NO_ROW || hwc_is_null(&source, from);
		column->values[rows[i]] = from == NO_ROW ? (Datum) 0 : source.values[from];
	}
}

static void
init_pairs(Pairs *pairs, const IndexJoin *join)
{
	*pairs = (Pairs){{0, palloc(sizeof(HwcColumn) * join->ncolumns), load_pair_column}, join};
	hwc_scratch_init(&pairs->scratch);
}

static HwcBatch *
set_pairs(Pairs *pairs, const HwcRowNumber *outer_rows, const HwcRowNumber *inner_rows, int n)
{
	hwc_scratch_reset(&pairs->scratch);
	memset(pairs->batch.columns, 0, sizeof(HwcColumn) * pairs->join->ncolumns);
	pairs->batch.nrows = n;
	pairs->outer_rows = outer_rows;
	pairs->inner_rows = inner_rows;
	return &pairs->batch;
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
	join->outer_columns = list_length(outerPlan(plan)->targetlist);
	join->ncolumns = join->outer_columns + list_length(innerPlan(plan)->targetlist);
	program = hwc_node_program(node, ExecGetResultType(outerPlanState(node)),
							   ExecGetResultType(innerPlanState(node)));

	used =
		hwc_program_columns(program, (Node *) list_make2(hwc_node_output_exprs(node), conditions));
	foreach(cell, hwc_index_scan_plan(join->scan)->sources)
		keys = bms_add_member(keys, lfirst_int(cell));
	hwc_input_init_columns(&join->input, node, bms_union(used, keys));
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
start_look_up(IndexJoin *join, bool eager)
{
	int step = hwc_pace_next(&join->pace, eager);
	int first;

	if (join->outer == NULL || join->end == join->outer->nrows)
	{
		if ((join->outer = hwc_input_next(&join->input, eager)) == NULL)
			return false;
		memset(join->matched, 0, join->outer->nrows);
		join->end = join->unsettled = 0;
	}
	first = join->end;
	join->end = Min(join->outer->nrows, first + step);
	join->pace.last_step = join->end - first;
	hwc_index_scan_look_up(join->scan, join->outer, first, join->end, needs_one_visible_row(join));
	return join->looking_up = true;
}

static inline void
add_ready(IndexJoin *join, int outer_row, int inner_row)
{
	join->ready_outer[join->nready] = (HwcRowNumber) outer_row;
	join->ready_inner[join->nready++] = (HwcRowNumber) inner_row;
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
			add_ready(join, join->unsettled, NO_ROW);
}

static void
accept_matches(IndexJoin *join, const HwcRowNumber *inner_rows, int n)
{
	for (int i = 0; i < n; i++)
	{
		int owner = join->owners[inner_rows[i]];

		if (join->matches != HWC_MATCH_ALL && join->matched[owner])
			continue;
		join->matched[owner] = true;
		if (join->type == JOIN_LEFT)
			settle_outer_rows(join, owner);
		if (join->matches != HWC_MATCH_ANY)
			add_ready(join, owner, inner_rows[i]);
	}
}

/*
 * Takes one step of a look-up: runs the conditions on the pairs that are waiting, or fetches the
 * scan's next batch, or ends the look-up if there is none.
 */
static void
find_matches(IndexJoin *join, bool eager)
{
	/* A semi or anti join's conditions are harmless, and it needs their results to go on. */
	eager |= join->matches == HWC_MATCH_ANY;

	if (hwc_stage_next(&join->condition, eager))
		accept_matches(join, join->condition.result_rows, join->condition.result.nrows);
	else if ((join->inner = hwc_node_next_batch(join->scan, eager)) != NULL)
	{
		hwc_index_scan_owners(join->scan, join->owners);
		if (join->condition.nconditions == 0)
			accept_matches(join, hwc_all_rows, join->inner->nrows);
		else
			hwc_stage_feed(&join->condition, set_pairs(&join->candidates, join->owners,
													   hwc_all_rows, join->inner->nrows));
	}
	else
	{
		if (join->type != JOIN_INNER)
			settle_outer_rows(join, join->end);
		join->looking_up = false;
	}
	join->node.stats.sums[STAT_CONDITION_REMOVED] += join->condition.removed;
	join->condition.removed = 0;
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

static bool
pass_filter_on(HwcNode *node, struct HwcKeyFilter *filter, List *keys)
{
	if (!hwc_keys_are_outer(keys))
		return false;
	hwc_input_pass_filter(&((IndexJoin *) node)->input, filter, keys);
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
	hwc_input_rescan(&join->input);

	/* Otherwise the scan would rescan itself on its next call, and forget the keys given by then.
	 */
	ExecReScan(innerPlanState(node));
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
							(double) stats->sums[STAT_CONDITION_REMOVED], es);
}

const HwcNodeMethods hwc_index_join_methods = {
	.size = sizeof(IndexJoin),
	.begin = begin,
	.produce = produce,
	.pass_filter_on = pass_filter_on,
	.rescan = rescan,
	.explain_plan = explain_plan,
	.explain_run = explain_run,
};
