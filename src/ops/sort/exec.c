/*
 * exec.c
 *	  HwcSort, which stands in for Sort and for Incremental Sort.
 *
 * The input is sorted in segments.  A plain sort has just one.  If the input is
 * sorted on some leading keys, a segment ends at the last change in those keys
 * within a batch, so no more is read ahead than the rest of that batch.
 *
 * Only the keys and the columns that the parent reads are kept.  Everything lives
 * in the query's memory context.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "node/input.h"
#include "ops/sort/bound.h"
#include "ops/sort/pushdown.h"
#include "ops/sort/sieve.h"
#include "ops/sort/sort.h"
#include "vector/keys.h"

typedef enum Phase
{
	UNSORTED,
	READING,
	REWOUND /* the sorter's result can be read again, if the bound is still the same */
} Phase;

typedef struct SortNode
{
	HwcNode node;
	HwcInput input;
	int ncolumns; /* that are kept */
	HwcStorage *types;
	int noutputs;
	int *sources; /* for each of the child's columns, the kept one with its values, or -1 */
	int nclauses;
	HwcSortClause *clauses;
	List *bound_exprs; /* of ExprState */
	HwcSortOptions options;

	Phase phase;
	HwcSorter *sorter;		   /* made on first use: a sort that never runs raises no error */
	HwcSieve *sieve;		   /* optional, before it */
	HwcSortPushdown *pushdown; /* of its cutoff, or NULL */
	HwcSortReport reported;
	HwcBatch output;
	uint64 mark;

	/* Of a presorted input: rows that belong to the next segment, or NULL at the end */
	HwcBatch *held;
	int first_held;

	/* The presorted keys of the segment's last rows, a column of one value each */
	HwcColumn *open_group;
	HwcScratch open_group_memory;
} SortNode;

/* Chooses the columns to keep for the keys and those "read", and returns a Var for each. */
static List *
choose_columns(SortNode *sort, Bitmapset *read)
{
	List *child_outputs = outerPlan(hwc_node_plan(&sort->node))->targetlist;
	List *originals = hwc_sort_plan(&sort->node)->originals;
	Bitmapset *kept = NULL;
	List *vars = NIL;
	ListCell *cell;

	foreach(cell, hwc_sort_plan(&sort->node)->sieve.columns)
		read = bms_add_member(read, lfirst_int(cell) - 1);
	sort->nclauses = list_length(hwc_sort_plan(&sort->node)->columns);
	sort->clauses = palloc(sizeof(HwcSortClause) * sort->nclauses);
	for (int k = 0; k < sort->nclauses; k++)
	{
		sort->clauses[k] = hwc_sort_node_clause(&sort->node, k);
		read = bms_add_member(read, sort->clauses[k].column);
	}
	for (int c = -1; (c = bms_next_member(read, c)) >= 0;)
		kept = bms_add_member(kept, list_nth_int(originals, c));

	sort->noutputs = list_length(child_outputs);
	sort->sources = palloc(sizeof(int) * sort->noutputs);
	for (int c = 0; c < sort->noutputs; c++)
		sort->sources[c] = bms_member_index(kept, list_nth_int(originals, c));
	for (int k = 0; k < sort->nclauses; k++)
		sort->clauses[k].column = sort->sources[sort->clauses[k].column];

	sort->types = palloc(sizeof(HwcStorage) * bms_num_members(kept));
	for (int c = -1; (c = bms_next_member(kept, c)) >= 0;)
	{
		Var *var = makeVarFromTargetEntry(OUTER_VAR, list_nth(child_outputs, c));

		sort->types[sort->ncolumns++] = hwc_storage_of(var->vartype);
		vars = lappend(vars, var);
	}
	return vars;
}

static void
begin_sort(HwcNode *node, int eflags)
{
	SortNode *sort = (SortNode *) node;
	PlanState *child = hwc_input_init_child(node, outerPlan(hwc_node_plan(node)), eflags);
	TupleDesc desc = ExecGetResultType(child);
	HwcProgram *program;
	Bitmapset *read;
	Bitmapset *presorted = NULL;
	List *vars;

	outerPlanState(node) = child;
	program = hwc_node_program(node, desc, NULL);
	read = hwc_program_columns(program, (Node *) hwc_node_output_exprs(node));
	vars = choose_columns(sort, read);
	hwc_input_init(&sort->input, node, child, NIL, vars);
	for (int k = 0; k < hwc_sort_plan(node)->presorted; k++)
		presorted = bms_add_member(presorted, sort->clauses[k].column);
	hwc_stage_keep_forms(&sort->input.stage, presorted);
	sort->input.harmless = hwc_sort_plan(node)->child_is_harmless;
	if (hwc_sort_plan(node)->has_cutoff)
		sort->pushdown =
			hwc_sort_push_cutoff(&sort->input, list_nth(vars, sort->clauses[0].column));
	hwc_node_init_output(node, program, NULL);
	sort->output.columns = palloc0(sizeof(HwcColumn) * desc->natts);

	sort->bound_exprs = hwc_bound_init(hwc_sort_plan(node)->bound, &node->css.ss.ps);
	sort->options.keeps_memory = node->common.partitions > 0;
	sort->options.presorted = hwc_sort_plan(node)->presorted;
	sort->options.may_reorder_ties = true;
	sort->options.replayable =
		sort->options.presorted == 0 && (eflags & (EXEC_FLAG_REWIND | EXEC_FLAG_MARK)) != 0;
	if (sort->options.presorted > 0)
	{
		sort->open_group = palloc(sizeof(HwcColumn) * sort->ncolumns);
		hwc_scratch_init(&sort->open_group_memory);
	}
}

static void
add_rows(SortNode *sort, const HwcBatch *batch, int first, int end)
{
	if (sort->sieve)
		hwc_sieve_add(sort->sieve, batch);
	else
		hwc_sorter_add(sort->sorter, batch->columns, first, end);
	if (sort->pushdown)
		hwc_sort_pushdown_update(sort->pushdown, sort->sorter);
	sort->node.stats.sums[HWC_SORT_INPUT_ROWS] += end - first;
}

static bool
same_group(SortNode *sort, const HwcColumn *a, int a_row, const HwcColumn *b, int b_row)
{
	HwcSortKey *keys = hwc_sorter_keys(sort->sorter)->keys;

	CHECK_FOR_INTERRUPTS();
	for (int k = sort->options.presorted - 1; k >= 0; k--)
	{
		int c = keys[k].clause.column;

		if (ApplySortComparator(a[c].values[a_row], hwc_is_null(&a[c], a_row), b[c].values[b_row],
								hwc_is_null(&b[c], b_row), &keys[k].comparator) != 0)
			return false;
	}
	return true;
}

/* Where the held batch's last group starts, or its first held row. */
static int
last_group_start(SortNode *sort)
{
	const HwcColumn *columns = sort->held->columns;
	int low = sort->first_held;
	int high = sort->held->nrows - 1;

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (same_group(sort, columns, middle, columns, high))
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

static void
remember_open_group(SortNode *sort)
{
	hwc_scratch_reset(&sort->open_group_memory);
	for (int k = 0; k < sort->options.presorted; k++)
	{
		int c = sort->clauses[k].column;
		bool isnull = hwc_is_null(&sort->held->columns[c], sort->first_held);
		Datum value = sort->held->columns[c].values[sort->first_held];

		if (!isnull)
			value = hwc_value_import(value, sort->types[c], &sort->open_group_memory);
		sort->open_group[c] = hwc_column_repeat(value, isnull, 1, &sort->open_group_memory);
	}
}

static void
hold_next_batch(SortNode *sort, bool eager)
{
	sort->held = hwc_input_next(&sort->input, eager);
	sort->first_held = 0;
}

/*
 * Gives the sorter one segment of a presorted input.  A group is a run of rows with equal presorted
 * keys.  All held rows before the batch's last group make a segment.  If that group is all there
 * is, it may go on, so further batches are added until one has the start of another group.
 */
static void
add_whole_groups(SortNode *sort, bool eager)
{
	for (bool is_open = false; sort->held != NULL; is_open = true)
	{
		int cut = last_group_start(sort);

		if (cut > sort->first_held)
		{
			add_rows(sort, sort->held, sort->first_held, cut);
			sort->first_held = cut;
			return;
		}
		if (!is_open)
			remember_open_group(sort);
		else if (!same_group(sort, sort->open_group, 0, sort->held->columns, cut))
			return;
		add_rows(sort, sort->held, cut, sort->held->nrows);
		hold_next_batch(sort, eager);
	}
}

static void
sort_segment(SortNode *sort, bool eager)
{
	HwcNodeStats *stats = &sort->node.stats;
	HwcSortReport report;
	HwcBatch *batch;
	int64 cut_off;

	hwc_sorter_start(sort->sorter, sort->options);
	if (sort->pushdown)
		hwc_sort_pushdown_start(sort->pushdown, sort->sorter, sort->options.bound);
	if (sort->options.presorted > 0)
		add_whole_groups(sort, eager);
	else
		while ((batch = hwc_input_next(&sort->input, true)) != NULL)
			add_rows(sort, batch, 0, batch->nrows);
	if (sort->sieve)
		stats->sums[HWC_SORT_SPARED_ROWS] += hwc_sieve_finish(sort->sieve);
	cut_off = sort->pushdown ? hwc_sort_pushdown_finish(sort->pushdown) : 0;
	stats->sums[HWC_SORT_SPARED_ROWS] += cut_off;
	hwc_sorter_finish(sort->sorter);

	report = hwc_sorter_report(sort->sorter);
	if (report.runs > 0)
		stats->sums[HWC_SORT_EXTERNAL]++;
	else
		stats->sums[report.discarded || cut_off > 0 ? HWC_SORT_TOP_N : HWC_SORT_IN_MEMORY]++;
	stats->sums[HWC_SORT_RUNS] += report.runs;
	stats->spills += report.runs > 0;
	stats->disk_bytes = Max(stats->disk_bytes, report.disk_bytes);
	hwc_node_note_memory(&sort->node, report.peak_memory);
	sort->reported = (HwcSortReport){0};
}

static HwcSieve *
create_sieve(SortNode *sort, const HwcSievePlan *plan)
{
	Plan *child = outerPlan(hwc_node_plan(&sort->node));
	List *columns = plan->columns;
	HwcGroupBound bound = {plan->rows, plan->with_ties, list_length(columns),
						   palloc(sizeof(int) * list_length(columns)),
						   palloc(sizeof(HwcKey) * list_length(columns))};

	for (int k = 0; k < bound.nkeys; k++)
	{
		int column = list_nth_int(columns, k) - 1;

		bound.columns[k] = sort->sources[column];
		sort->input.stage.flat_outputs =
			bms_add_member(sort->input.stage.flat_outputs, bound.columns[k]);
		hwc_key_init(
			&bound.keys[k], list_nth_oid(plan->operators, k), list_nth_oid(plan->collations, k),
			exprType((Node *) list_nth_node(TargetEntry, child->targetlist, column)->expr), false);
	}
	return hwc_sieve_create(sort->sorter, sort->types, sort->ncolumns, bound,
							child->plan_rows / Max(sort->node.common.partitions, 1),
							&sort->node.stats);
}

static void
start_reading(SortNode *sort, bool eager)
{
	int64 bound = hwc_bound_evaluate(sort->bound_exprs, &sort->node.css.ss.ps);

	if (sort->phase == REWOUND && bound == sort->options.bound)
	{
		hwc_sorter_seek(sort->sorter, 0);
		return;
	}
	if (sort->phase == REWOUND)
		hwc_input_rescan(&sort->input);
	if (sort->sorter == NULL)
	{
		sort->sorter =
			hwc_sorter_create(sort->clauses, sort->nclauses, sort->types, sort->ncolumns);
		if (hwc_sort_plan(&sort->node)->sieve.rows > 0)
			sort->sieve = create_sieve(sort, &hwc_sort_plan(&sort->node)->sieve);
	}
	sort->options.bound = bound;
	sort->options.memory = (Size) work_mem * 1024;
	if (sort->options.presorted > 0)
		hold_next_batch(sort, eager);
	sort_segment(sort, eager);
}

/* Ties are settled as rows are read, so these figures grow until the end. */
static void
count_comparisons(SortNode *sort)
{
	HwcSortReport report = hwc_sorter_report(sort->sorter);
	int64 *sums = sort->node.stats.sums;

	sums[HWC_SORT_RANKED_VALUES] += report.ranked_values - sort->reported.ranked_values;
	sums[HWC_SORT_COMPARED_ROWS] += report.compared_rows - sort->reported.compared_rows;
	sort->reported = report;
}

static HwcBatch *
produce_sorted(HwcNode *node, bool eager)
{
	SortNode *sort = (SortNode *) node;
	HwcBatch *batch;

	if (sort->phase != READING)
	{
		MemoryContext caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);

		start_reading(sort, eager);
		MemoryContextSwitchTo(caller);
	}
	sort->phase = READING;

	while ((batch = hwc_sorter_next(sort->sorter)) == NULL)
	{
		if (sort->held == NULL)
			return NULL;
		sort_segment(sort, eager);
	}
	count_comparisons(sort);

	sort->output.nrows = batch->nrows;
	for (int c = 0; c < sort->noutputs; c++)
		if (sort->sources[c] >= 0)
			sort->output.columns[c] = batch->columns[sort->sources[c]];
	return &sort->output;
}

/*
 * A sieve's groups are those of the parent, which has seen to it that the filter keeps them whole.
 */
static bool
pass_filter_on(HwcNode *node, struct HwcKeyFilter *filter, List *keys)
{
	List *child_outputs = outerPlan(hwc_node_plan(node))->targetlist;
	List *originals = NIL;
	ListCell *cell;

	foreach(cell, keys)
	{
		int column =
			list_nth_int(hwc_sort_plan(node)->originals, lfirst_node(Var, cell)->varattno - 1);

		originals =
			lappend(originals, makeVarFromTargetEntry(OUTER_VAR, list_nth(child_outputs, column)));
	}
	return hwc_sort_plan(node)->bound == NIL &&
		   hwc_input_pass_filter_to_store(&((SortNode *) node)->input, filter, originals);
}

static void
mark_sort(HwcNode *node, int row)
{
	SortNode *sort = (SortNode *) node;

	sort->mark = sort->phase == READING ? hwc_sorter_tell(sort->sorter, row) : 0;
}

static void
restore_sort(HwcNode *node)
{
	SortNode *sort = (SortNode *) node;

	if (sort->phase == READING)
		hwc_sorter_seek(sort->sorter, sort->mark);
}

static void
rescan_sort(HwcNode *node)
{
	SortNode *sort = (SortNode *) node;

	if (sort->phase == UNSORTED)
		return;
	if (sort->options.presorted == 0 && outerPlanState(node)->chgParam == NULL &&
		hwc_sorter_can_seek(sort->sorter))
	{
		sort->phase = REWOUND;
		return;
	}
	sort->phase = UNSORTED;
	hwc_input_rescan(&sort->input);
}

static void
end_sort(HwcNode *node)
{
	SortNode *sort = (SortNode *) node;

	if (sort->sorter)
		hwc_sorter_release(sort->sorter);
}

static Size
shared_size(HwcNode *node, int nworkers)
{
	return sizeof(HwcSharedCutoff);
}

static void
shared_attach(HwcNode *node, void *shared)
{
	SortNode *sort = (SortNode *) node;

	if (sort->pushdown)
		hwc_sort_pushdown_share(sort->pushdown, shared);
}

static void
shared_reset(HwcNode *node, void *shared)
{
	hwc_shared_cutoff_reset(shared);
}

static void
shared_init(HwcNode *node, void *shared, dsm_segment *segment, int nworkers)
{
	shared_reset(node, shared);
	shared_attach(node, shared);
}

static void
shared_detach(HwcNode *node)
{
	shared_attach(node, NULL);
}

const HwcNodeMethods hwc_sort_methods = {
	.size = sizeof(SortNode),
	.begin = begin_sort,
	.produce = produce_sorted,
	.pass_filter_on = pass_filter_on,
	.rescan = rescan_sort,
	.end = end_sort,
	.mark = mark_sort,
	.restore = restore_sort,
	.explain_plan = hwc_sort_explain_plan,
	.explain_run = hwc_sort_explain_run,
	.shared_size = shared_size,
	.shared_init = shared_init,
	.shared_reset = shared_reset,
	.shared_attach = shared_attach,
	.shared_detach = shared_detach,
};
