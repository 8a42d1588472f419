/*
 * exec.c
 *	  HwcWindow: window functions over sorted batches.
 *
 * The input goes into a spool, which every function reads with cursors of its own.
 * So a function looks as far back or ahead as it needs, only what lies between the
 * cursors is kept, and that goes to disk beyond work_mem.  Partitions are not handled
 * one by one: a batch of results takes the same steps however many it spans.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "machine/phase.h"
#include "node/aggrefs.h"
#include "node/explain.h"
#include "ops/window/state.h"
#include "vector/key_filter.h"

/* A batch's copies of other rows' values stay near this size, down to so few rows. */
#define MAX_COPIED_BYTES ((Size) 1 << 20)
#define MIN_BATCH_ROWS 16

static void
init_functions(HwcWindow *window)
{
	ListCell *cell;

	foreach(cell, hwc_node_aggrefs(&window->node))
	{
		Aggref *call = lfirst(cell);

		window->functions =
			lappend(window->functions, get_func_prokind(call->aggfnoid) == PROKIND_AGGREGATE
										   ? hwc_window_aggregate_create(window, call)
										   : hwc_window_function_create(window, call));
	}
}

/* Returns the keys that have to be compared. */
static List *
init_keys(HwcWindow *window)
{
	HwcNode *node = &window->node;
	List *keys = hwc_window_plan(node)->keys;

	window->nkeys =
		window->needs_peers ? list_length(keys) : hwc_window_plan(node)->npartition_keys;
	window->keys = palloc(sizeof(HwcChanges) * window->nkeys);
	for (int k = 0; k < window->nkeys; k++)
		hwc_changes_init(&window->keys[k], list_nth_oid(hwc_window_plan(node)->operators, k),
						 list_nth_oid(hwc_window_plan(node)->collations, k),
						 exprType(list_nth(keys, k)));
	return list_truncate(list_copy(keys), window->nkeys);
}

static void
describe_spool(HwcWindow *window)
{
	int ncolumns = HWC_WINDOW_MARKS + list_length(window->spooled);
	HwcStorage *types = palloc(sizeof(HwcStorage) * ncolumns);

	for (int c = 0; c < ncolumns; c++)
		types[c] = hwc_storage_of(c < HWC_WINDOW_MARKS
									  ? INT8OID
									  : exprType(list_nth(window->spooled, c - HWC_WINDOW_MARKS)));
	window->incoming = palloc(sizeof(HwcColumn) * ncolumns);
	window->spool.types = types;
	window->spool.ncolumns = ncolumns;
}

static void
start_over(HwcWindow *window)
{
	ListCell *cell;

	window->first = window->n = 0;
	window->lazy_rows = 1;
	window->failed_partition = -1;
	window->widest_row = 1;
	foreach(cell, window->functions)
		if (((HwcWindowFunction *) lfirst(cell))->restart)
			((HwcWindowFunction *) lfirst(cell))->restart(lfirst(cell));
}

static void
begin(HwcNode *node, int eflags)
{
	HwcWindow *window = (HwcWindow *) node;
	Plan *child = outerPlan(hwc_node_plan(node));
	HwcProgram *program;
	Bitmapset *carried;

	outerPlanState(node) = hwc_input_init_child(node, child, eflags);
	program = hwc_results_program(node);
	hwc_spool_init(&window->spool, (Size) work_mem * 1024);
	hwc_spool_add_cursor(&window->spool, &window->current);

	carried = hwc_carried_columns(node, program);
	window->child_columns = list_length(child->targetlist);
	window->spool_column_of = palloc(sizeof(int) * window->child_columns);
	for (int c = 0; c < window->child_columns; c++)
	{
		Expr *column = (Expr *) makeVarFromTargetEntry(OUTER_VAR, list_nth(child->targetlist, c));

		window->spool_column_of[c] =
			bms_is_member(c, carried)
				? HWC_WINDOW_MARKS + hwc_add_input(&window->spooled, 0, column)
				: -1;
	}
	init_functions(window);
	describe_spool(window);

	hwc_input_init(&window->input, node, outerPlanState(node), NIL,
				   list_concat_copy(window->spooled, init_keys(window)));
	hwc_stage_keep_forms(&window->input.stage,
						 bms_add_range(window->flat_inputs, list_length(window->spooled),
									   list_length(window->spooled) + window->nkeys - 1));
	window->input.harmless = hwc_window_plan(node)->harmless;
	hwc_node_init_output(node, program, hwc_refer_to_results);
	hwc_stage_init(
		&window->run_condition, program,
		(List *) hwc_refer_to_results((Node *) hwc_window_plan(node)->run_condition, node), NIL);
	window->output.columns = palloc0(sizeof(HwcColumn) * program->first_columns);
	hwc_scratch_init(&window->scratch);
	start_over(window);
}

/*
 * A window below another must pass on the rows that fail its run condition.  Core gives
 * the first such row of a partition its results, and the later ones NULLs.  The top
 * window drops them all, but it evaluates its target list first, so this decides
 * whether an expression there raises an error.
 */
static void
hide_results_past_run_condition(HwcWindow *window)
{
	const int64 *partitions = hwc_window_marks(window, HWC_PARTITION_START);
	HwcColumn *results = window->output.columns + window->child_columns;
	bool *hidden = hwc_scratch_array(&window->scratch, bool, window->n);
	HwcRowNumber passed[HWC_BATCH_ROWS];
	int npassed = hwc_stage_select(&window->run_condition, &window->output, false, passed);

	for (int i = 0, next = 0; i < window->n; i++)
	{
		hidden[i] = partitions[i] == window->failed_partition;
		if (next < npassed && passed[next] == i)
			next++;
		else
			window->failed_partition = partitions[i];
	}
	for (int f = 0; f < list_length(window->functions); f++)
	{
		bool *nulls = results[f].nulls;

		for (int i = 0; nulls && i < window->n; i++)
			nulls[i] |= hidden[i];
		results[f] = (HwcColumn){results[f].values, nulls ? nulls : hidden};
	}
}

/* A batch of narrow rows may take its results from wide ones, and has to be as short as theirs. */
static void
shorten_for_wide_values(HwcWindow *window)
{
	int64 end = window->first + window->n;

	/* lead() is about to read these rows anyway. */
	while (window->spool.nrows < end + window->lead_rows && window->partition_start < end &&
		   hwc_window_read(window))
		continue;
	window->n = Min(window->n, (int) Max(MAX_COPIED_BYTES / window->widest_row, MIN_BATCH_ROWS));
}

/*
 * Returns the rows from "first" on that one batch of the spool holds, or fewer for a lazy parent.
 * The frames of all of them are found first, which reads as much input as they need.  Each function
 * then computes its column for all of them.
 */
static HwcBatch *
next_rows(HwcWindow *window)
{
	HwcColumn *columns = window->output.columns;
	ListCell *cell;

	hwc_spool_seek(&window->spool, &window->current, window->first);
	window->n = (int) Min(window->current.end - window->first,
						  window->eager ? HWC_BATCH_ROWS : window->lazy_rows);
	if (window->copies_values && window->n > MIN_BATCH_ROWS)
		shorten_for_wide_values(window);

	/* Under SERIALIZABLE, merely reading a row can cause an error. */
	if (window->input.harmless && !IsolationIsSerializable())
		window->lazy_rows = Min(2 * window->lazy_rows, HWC_BATCH_ROWS);

	hwc_scratch_reset(&window->scratch);
	if (window->frame_start)
	{
		window->starts = hwc_edge_find(window->frame_start, window);
		window->ends = hwc_edge_find(window->frame_end, window);
	}
	if (window->hole_start)
	{
		window->hole_starts = hwc_edge_find(window->hole_start, window);
		window->hole_ends = hwc_edge_find(window->hole_end, window);
	}
	for (int c = 0; c < window->child_columns; c++)
		if (window->spool_column_of[c] >= 0)
			columns[c] = hwc_column_gather(&window->current.columns[window->spool_column_of[c]],
										   hwc_all_rows + (window->first - window->current.first),
										   window->n, &window->scratch);
	foreach(cell, window->functions)
		columns[window->child_columns + foreach_current_index(cell)] =
			((HwcWindowFunction *) lfirst(cell))->evaluate(lfirst(cell), window);
	window->output.nrows = window->n;
	if (window->run_condition.nconditions > 0)
		hide_results_past_run_condition(window);
	return &window->output;
}

static void
release_rows(HwcNode *node)
{
	HwcWindow *window = (HwcWindow *) node;

	hwc_spool_clear(&window->spool);
	hwc_scratch_release(&window->scratch);
	hwc_stage_reset(&window->run_condition);
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	HwcWindow *window = (HwcWindow *) node;
	MemoryContext caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);
	HwcBatch *batch = NULL;

	window->eager = eager;
	window->first += window->n;
	if (window->first < window->spool.nrows || hwc_window_read(window))
		batch = next_rows(window);
	else
		release_rows(node);
	MemoryContextSwitchTo(caller);
	return batch;
}

static bool
pass_filter_on(HwcNode *node, HwcKeyFilter *filter, List *keys)
{
	const HwcWindowPlan *plan = hwc_window_plan(node);
	List *partition_keys = list_truncate(list_copy(plan->keys), plan->npartition_keys);

	if (filter->reach != HWC_REACH_ANYWHERE ||
		!hwc_filter_keeps_groups_whole(filter, keys, partition_keys, plan->operators,
									   plan->collations))
		return false;
	hwc_input_pass_filter(&((HwcWindow *) node)->input, filter, keys);
	return true;
}

static void
rescan(HwcNode *node)
{
	release_rows(node);
	start_over((HwcWindow *) node);
	hwc_input_rescan(&((HwcWindow *) node)->input);
}

static char *
describe_edge(HwcNode *node, bool is_end, List *ancestors, ExplainState *es)
{
	const HwcWindowPlan *plan = hwc_window_plan(node);
	int frame = plan->frame;
	Node *offset = (Node *) (is_end ? plan->end_offset : plan->start_offset);
	bool preceding = frame & (is_end ? FRAMEOPTION_END_OFFSET_PRECEDING
									 : FRAMEOPTION_START_OFFSET_PRECEDING |
										   FRAMEOPTION_START_UNBOUNDED_PRECEDING);

	if (frame & (is_end ? FRAMEOPTION_END_CURRENT_ROW : FRAMEOPTION_START_CURRENT_ROW))
		return "CURRENT ROW";
	return psprintf("%s %s",
					offset ? hwc_explain_deparse(node, offset, ancestors, es) : "UNBOUNDED",
					preceding ? "PRECEDING" : "FOLLOWING");
}

static const char *
describe_exclusion(int frame)
{
	if (frame & FRAMEOPTION_EXCLUDE_CURRENT_ROW)
		return " EXCLUDE CURRENT ROW";
	if (frame & FRAMEOPTION_EXCLUDE_GROUP)
		return " EXCLUDE GROUP";
	return frame & FRAMEOPTION_EXCLUDE_TIES ? " EXCLUDE TIES" : "";
}

static void
explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	int frame = hwc_window_plan(node)->frame;
	int npartition_keys = hwc_window_plan(node)->npartition_keys;
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, hwc_window_plan(node)->keys)
		keys = lappend(keys, hwc_explain_deparse(node, lfirst(cell), ancestors, es));
	if (npartition_keys > 0)
		ExplainPropertyList("Partition Key", list_truncate(list_copy(keys), npartition_keys), es);
	if (npartition_keys < list_length(keys))
		ExplainPropertyList("Order Key", list_copy_tail(keys, npartition_keys), es);
	if (((HwcWindow *) node)->frame_start)
		ExplainPropertyText(
			"Frame",
			psprintf("%s BETWEEN %s AND %s%s",
					 frame & FRAMEOPTION_ROWS ? "ROWS"
											  : (frame & FRAMEOPTION_GROUPS ? "GROUPS" : "RANGE"),
					 describe_edge(node, false, ancestors, es),
					 describe_edge(node, true, ancestors, es), describe_exclusion(frame)),
			es);
}

static void
explain_run(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	hwc_explain_resources(stats, es);
}

const HwcNodeMethods hwc_window_methods = {
	.size = sizeof(HwcWindow),
	.begin = begin,
	.produce = produce,
	.pass_filter_on = pass_filter_on,
	.rescan = rescan,
	.end = release_rows,
	.explain_plan = explain_plan,
	.explain_run = explain_run,
};
