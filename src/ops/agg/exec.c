/*
 * exec.c
 *	  HwcAgg: aggregation over batches.
 *
 * The input stage evaluates keys and arguments, the grouper numbers the groups, and
 * each transition then updates its states for a whole batch.  A DISTINCT aggregate
 * has a grouper of its own, and sees a value only when that finds it to be new.
 * Groups are returned after each of the grouper's passes.  Sorted input is cut into
 * short passes of whole groups instead, which keeps their order.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "machine/phase.h"
#include "node/explain.h"
#include "ops/agg/early.h"
#include "ops/agg/state.h"

/* Indexes into HwcNodeStats.maxima */
enum
{
	STAT_RADIX_BITS
};

static uint32
count_groups(const HwcAgg *agg)
{
	return agg->nkeys > 0 ? agg->grouper.table.ngroups : 1;
}

/* This counts twice what has overflowed the scratch's block. */
static Size
scratch_bytes(const HwcScratch *scratch)
{
	return scratch->used + MemoryContextMemAllocated(scratch->context, true);
}

static HwcAggRows
all_states(const HwcAgg *agg)
{
	const HwcGroupTable *table = &agg->grouper.table;

	if (agg->nkeys == 0 || table->ngroups == 0)
		return (HwcAggRows){.ngroups = count_groups(agg), .states = agg->only_state};
	return (HwcAggRows){.ngroups = table->ngroups,
						.states = table->records->data + table->state_offset,
						.stride = table->record_size};
}

static HwcAggRows
rows_with_states(HwcAgg *agg, HwcColumn *columns, int n, const uint32 *groups, HwcScratch *scratch)
{
	HwcAggRows rows = all_states(agg);

	rows.columns = columns;
	rows.n = n;
	rows.groups = groups;
	rows.scratch = scratch;
	return rows;
}

static void
advance(HwcTransition *transition, HwcAggRows *rows)
{
	CHECK_FOR_INTERRUPTS();
	for (int a = 0; !transition->kernel->takes_codes && a < transition->nargs; a++)
		hwc_column_expand_codes(&rows->columns[transition->args[a]], rows->n, rows->scratch);
	transition->kernel->update(transition, rows);
}

/* Gets the pairs of value and group, and advances the aggregate for those that are new. */
static void
consume_distinct(void *arg, HwcGroupedRows *rows)
{
	HwcDistinct *distinct = arg;
	HwcAgg *agg = distinct->agg;
	HwcScratch *scratch = &distinct->grouper.table.scratch;
	uint32 groups[HWC_BATCH_ROWS];
	HwcColumn values;
	HwcAggRows fresh;

	if (rows->nnew == 0)
		return;
	values = hwc_column_gather(&rows->columns[0], rows->new_rows, rows->nnew, scratch);
	for (int i = 0; agg->nkeys > 0 && i < rows->nnew; i++)
		groups[i] = rows->columns[1].values[rows->new_rows[i]];
	fresh = rows_with_states(agg, &values, rows->nnew, agg->nkeys > 0 ? groups : NULL, scratch);
	hwc_agg_divide(&fresh);
	advance(distinct->transition, &fresh);
}

static void
update_states(HwcAgg *agg, const HwcGroupedRows *grouped)
{
	HwcColumn *columns;
	HwcAggRows rows;
	ListCell *cell;
	Size size = sizeof(HwcColumn) * agg->ncolumns;

	/* Kernels note other forms of a column in it, which last only as long as this scratch. */
	hwc_scratch_reset(&agg->scratch);
	columns = memcpy(hwc_scratch_alloc(&agg->scratch, size), grouped->columns, size);
	rows = rows_with_states(agg, columns, grouped->n, grouped->groups, &agg->scratch);
	if (agg->transitions != NIL)
		hwc_agg_divide(&rows);
	foreach(cell, agg->transitions)
		advance(lfirst(cell), &rows);

	foreach(cell, agg->distincts)
	{
		HwcDistinct *distinct = lfirst(cell);
		HwcColumn pair[] = {columns[distinct->column],
							{hwc_scratch_array(&agg->scratch, Datum, rows.n)}};

		for (int i = 0; rows.groups && i < rows.n; i++)
			pair[1].values[i] = rows.groups[i];
		hwc_grouper_add(&distinct->grouper, pair, rows.n);
	}
	foreach(cell, agg->ordereds)
		hwc_ordered_add(lfirst(cell), &rows);
}

static void
evaluate_and_update_states(HwcAgg *agg, const HwcGroupedRows *grouped)
{
	HwcDeferredArguments *deferred = agg->deferred;
	const uint32 *groups = grouped->groups;
	const HwcBatch *batch;
	ListCell *cell;

	foreach(cell, agg->input_exprs)
		deferred->source.columns[lfirst_node(Var, cell)->varattno - 1] =
			grouped->columns[foreach_current_index(cell)];
	deferred->source.nrows = grouped->n;
	hwc_stage_feed(&deferred->stage, &deferred->source);
	for (; (batch = hwc_stage_next(&deferred->stage, true)) != NULL; groups += batch->nrows)
		update_states(agg, &(HwcGroupedRows){batch->columns, batch->nrows, groups});
}

/* Gets rows from the grouper, once it has numbered their groups. */
static void
consume(void *arg, HwcGroupedRows *grouped)
{
	HwcAgg *agg = arg;

	if (agg->deferred)
		evaluate_and_update_states(agg, grouped);
	else if (!agg->only_adds_groups)
		update_states(agg, grouped);
}

static void
note_memory(HwcAgg *agg, Size result_bytes)
{
	Size memory = agg->nkeys > 0 ? agg->grouper.peak_memory : hwc_agg_state_bytes(agg->context);
	ListCell *cell;

	foreach(cell, agg->distincts)
		memory += ((HwcDistinct *) lfirst(cell))->grouper.peak_memory;
	foreach(cell, agg->ordereds)
		memory += hwc_ordered_memory(lfirst(cell));
	hwc_node_note_memory(&agg->node, memory + result_bytes);
}

/* After the last row of a pass, finishes the DISTINCT and ordered values that are pending. */
static void
end_pass(HwcAgg *agg)
{
	int64 *radix_bits = &agg->node.stats.maxima[STAT_RADIX_BITS];
	HwcAggRows groups = all_states(agg);
	ListCell *cell;

	*radix_bits = Max(*radix_bits, agg->grouper.radix_bits);
	foreach(cell, agg->distincts)
	{
		HwcGrouper *grouper = &((HwcDistinct *) lfirst(cell))->grouper;

		hwc_grouper_finish(grouper);
		while (hwc_grouper_next_pass(grouper))
			continue;
		hwc_grouper_reset(grouper);
		*radix_bits = Max(*radix_bits, grouper->radix_bits);
	}
	foreach(cell, agg->ordereds)
		hwc_ordered_finish(lfirst(cell), &groups);
	note_memory(agg, 0);
	agg->next_group = 0;
}

static void
fill(HwcAgg *agg)
{
	HwcBatch *batch;

	if (agg->nkeys == 0)
		memset(agg->only_state, 0, agg->state_size);
	while ((batch = hwc_input_next(&agg->input, true)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		if (agg->sets)
			hwc_agg_add_to_sets(agg, batch);
		else if (agg->nkeys > 0)
			hwc_grouper_add(&agg->grouper, batch->columns, batch->nrows);
		else
			consume(agg, &(HwcGroupedRows){batch->columns, batch->nrows});
	}
	if (count_groups(agg) == 0)
		hwc_agg_add_empty_sets(agg);
	if (agg->nkeys > 0)
		hwc_grouper_finish(&agg->grouper);
	end_pass(agg);
	agg->filled = true;
	agg->reusable = agg->nkeys > 0 && agg->grouper.pending == NIL && agg->ordereds == NIL;
}

static void
forget_states(HwcAgg *agg)
{
	ListCell *cell;

	foreach(cell, agg->ordereds)
		hwc_ordered_reset(lfirst(cell));

	/* This also runs the callbacks that aggregate functions have registered. */
	ReScanExprContext(agg->context->curaggcontext);
}

static bool
hold_next_batch(HwcAgg *agg, bool eager)
{
	agg->first_held = 0;
	if ((agg->held = hwc_input_next(&agg->input, eager)) == NULL)
		return false;
	memset(agg->group_starts, false, agg->held->nrows);
	for (int k = 0; k < agg->nkeys; k++)
		hwc_changes_find(&agg->key_changes[k], &agg->held->columns[k], agg->held->nrows,
						 agg->group_starts);
	return true;
}

static void
add_held_rows(HwcAgg *agg, int end)
{
	if (end == agg->first_held)
		return;
	hwc_scratch_reset(&agg->grouper.scratch);
	for (int c = 0; c < list_length(agg->input_exprs); c++)
		agg->slice[c] = hwc_column_gather(&agg->held->columns[c], hwc_all_rows + agg->first_held,
										  end - agg->first_held, &agg->grouper.scratch);
	hwc_grouper_append(&agg->grouper, agg->slice, end - agg->first_held,
					   agg->group_starts + agg->first_held);
	agg->first_held = end;
}

/* The last held row up to "last" before which a pass can end, or -1.  A pass needs a group. */
static int
last_group_start(const HwcAgg *agg, int last)
{
	for (int row = last; row >= agg->first_held + (count_groups(agg) == 0); row--)
		if (agg->group_starts[row])
			return row;
	return -1;
}

/*
 * Adds sorted rows a slice at a time, until a slice has the start of a group.  The pass ends before
 * the last such start, so that all its groups are complete.  False if there are no more groups.
 */
static bool
next_sorted_pass(HwcAgg *agg, bool eager)
{
	int cut = -1;

	forget_states(agg);
	hwc_groups_clear(&agg->grouper.table);
	while (cut < 0 &&
		   ((agg->held && agg->first_held < agg->held->nrows) || hold_next_batch(agg, eager)))
	{
		int end = Min(agg->first_held + agg->grouper.slice_rows, agg->held->nrows);

		CHECK_FOR_INTERRUPTS();
		cut = last_group_start(agg, Min(end, agg->held->nrows - 1));
		add_held_rows(agg, cut < 0 ? end : cut);
	}
	end_pass(agg);
	agg->filled = true;
	return count_groups(agg) > 0;
}

static bool
next_pass(HwcAgg *agg, bool eager)
{
	if (agg->key_changes)
		return next_sorted_pass(agg, eager);
	if (agg->grouper.pending == NIL)
		return false;
	forget_states(agg);
	if (!hwc_grouper_next_pass(&agg->grouper))
		return false;
	end_pass(agg);
	return true;
}

/* Computes a column of the groups when the filter or the target list first reads it. */
static void
load_column(HwcBatch *batch, int column, const HwcRowNumber *rows, int n)
{
	HwcGroupBatch *groups = (HwcGroupBatch *) batch;
	HwcAgg *agg = groups->agg;
	HwcAggRows all = all_states(agg);
	int result = column - agg->child_columns;

	if (hwc_column_is_set(&batch->columns[column]))
		return;
	if (result < 0)
		batch->columns[column] = hwc_groups_column(&agg->grouper.table, agg->input_of[column],
												   groups->first, batch->nrows, &groups->scratch);
	else if (result < list_length(agg->aggrefs))
		batch->columns[column] =
			hwc_agg_results(&agg->results[result], all.states + groups->first * all.stride,
							all.stride, batch->nrows, &groups->scratch);
	else
		batch->columns[column] = hwc_agg_grouping(
			agg, list_nth(agg->groupings, result - list_length(agg->aggrefs)), groups);
}

/*
 * Computes the results that can be of any size, a group at a time, and ends the batch
 * once they fill a portion.  They cannot be computed ahead and dropped, since a final
 * function may destroy its state.
 */
static void
compute_unsized_results(HwcAgg *agg, const HwcAggRows *groups)
{
	HwcGroupBatch *output = &agg->output;
	HwcColumn *columns = output->batch.columns + agg->child_columns;
	HwcScratch *scratch = &output->scratch;
	int most = output->batch.nrows;
	ListCell *cell;
	Size limit;
	int n = 0;

	foreach(cell, agg->unsized)
		columns[lfirst_int(cell)] = (HwcColumn){hwc_scratch_array(scratch, Datum, most)};
	limit = scratch_bytes(scratch) + HWC_AGG_PORTION_BYTES;
	do
	{
		char *states = groups->states + (output->first + n) * groups->stride;

		foreach(cell, agg->unsized)
		{
			HwcColumn *column = &columns[lfirst_int(cell)];
			NullableDatum value = hwc_agg_result(&agg->results[lfirst_int(cell)], states, scratch);

			if (value.isnull && column->nulls == NULL)
				column->nulls = memset(hwc_scratch_array(scratch, bool, most), false, most);
			if (value.isnull)
				column->nulls[n] = true;
			column->values[n] = value.value;
		}
	} while (++n < most && scratch_bytes(scratch) < limit);
	output->batch.nrows = n;
}

static HwcBatch *
next_groups(HwcAgg *agg, bool eager)
{
	HwcGroupBatch *output = &agg->output;
	int ncolumns = agg->node.output.program->first_columns;
	uint32 most = eager || agg->finals_are_harmless ? agg->batch_groups : 1;
	HwcAggRows groups = all_states(agg);
	ListCell *cell;

	hwc_mark_phase(HWC_PHASE_OUTPUT);
	hwc_scratch_reset(&output->scratch);
	memset(output->batch.columns, 0, sizeof(HwcColumn) * ncolumns);
	output->first = agg->next_group;
	output->batch.nrows = (int) Min(most, count_groups(agg) - agg->next_group);
	foreach(cell, agg->ordereds)
		output->batch.nrows =
			hwc_ordered_batch_size(lfirst(cell), &groups, output->first, output->batch.nrows);
	if (agg->unsized != NIL)
		compute_unsized_results(agg, &groups);
	agg->next_group += output->batch.nrows;
	foreach(cell, agg->ordereds)
		hwc_ordered_results(lfirst(cell), &groups, output->first, output->batch.nrows,
							output->batch.columns + agg->child_columns, &output->scratch);

	/* Core calls every final function before it looks at HAVING. */
	for (int c = agg->child_columns; !agg->finals_are_harmless && c < ncolumns; c++)
		load_column(&output->batch, c, NULL, 0);
	if (agg->unsized != NIL || agg->ordereds != NIL)
		note_memory(agg, MemoryContextMemAllocated(output->scratch.context, true));
	return &output->batch;
}

static void
begin(HwcNode *node, int eflags)
{
	HwcAgg *agg = (HwcAgg *) node;

	agg->consume = consume;
	agg->consume_distinct = consume_distinct;
	agg->output.batch.load = load_column;
	hwc_agg_set_up(agg, eflags);
	if (agg->is_early)
		hwc_early_start(agg);
}

static HwcBatch *
next_early_groups(HwcAgg *agg, bool eager)
{
	agg->filled = true;
	if (agg->next_group < count_groups(agg))
		return next_groups(agg, true);
	if (agg->next_group > 0)
	{
		hwc_grouper_reset(&agg->grouper);
		forget_states(agg);
		agg->next_group = 0;
	}
	if (agg->early.rows_to_pass > 0)
		return hwc_early_pass_on(agg, eager);
	hwc_early_fill(agg);
	end_pass(agg);
	return count_groups(agg) > 0 ? next_groups(agg, true) : NULL;
}

/*
 * The first call reads all of an unsorted input, which leaves the groups of the first pass in
 * memory.  Each call then returns some of those.  When they run out, the next pass forms the
 * groups of a spilled partition, or of the next stretch of a sorted input.
 */
static HwcBatch *
produce(HwcNode *node, bool eager)
{
	HwcAgg *agg = (HwcAgg *) node;
	MemoryContext caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);
	HwcBatch *batch = NULL;

	if (!agg->filled && agg->key_changes == NULL && !agg->is_early)
		fill(agg);
	if (agg->is_early)
		batch = next_early_groups(agg, eager);
	else if (agg->next_group < count_groups(agg) || next_pass(agg, eager))
		batch = next_groups(agg, eager);
	if (batch == NULL)
		hwc_scratch_release(&agg->output.scratch);
	MemoryContextSwitchTo(caller);
	return batch;
}

static bool
is_in_all_sets(const HwcAgg *agg, int key)
{
	ListCell *cell;

	foreach(cell, agg->sets)
		if (!list_member_int(lfirst(cell), key))
			return false;
	return true;
}

static bool
pass_filter_on(HwcNode *node, struct HwcKeyFilter *filter, List *keys)
{
	HwcAgg *agg = (HwcAgg *) node;
	const HwcAggPlan *plan = hwc_agg_plan(node);
	ListCell *cell;

	if (!hwc_filter_keeps_groups_whole(filter, keys, plan->keys, plan->operators, plan->collations))
		return false;
	foreach(cell, keys)
		if (!is_in_all_sets(agg, agg->input_of[lfirst_node(Var, cell)->varattno - 1]))
			return false;
	if (hwc_input_pass_filter_to_store(&agg->input, filter, keys))
		return true;

	/* An early grouping keeps nothing for a rescan. */
	if (agg->is_early)
		hwc_input_pass_filter(&agg->input, filter, keys);
	return agg->is_early;
}

static void
forget_groups(HwcAgg *agg)
{
	if (agg->nkeys > 0)
		hwc_grouper_reset(&agg->grouper);
	forget_states(agg);
	if (agg->deferred)
		hwc_stage_reset(&agg->deferred->stage);
	agg->held = NULL;
	agg->filled = false;
}

static void
rescan(HwcNode *node)
{
	HwcAgg *agg = (HwcAgg *) node;
	PlanState *state = &node->css.ss.ps;

	agg->next_group = 0;
	if (!agg->filled || (agg->reusable && outerPlanState(state)->chgParam == NULL &&
						 !bms_overlap_list(state->chgParam, hwc_agg_plan(node)->params)))
		return;
	forget_groups(agg);
	if (agg->is_early)
		hwc_early_start(agg);
	hwc_input_rescan(&agg->input);
}

static void
end(HwcNode *node)
{
	forget_groups((HwcAgg *) node);
}

static const char *
partial_mode(const HwcAggPlan *plan)
{
	if (plan->phase == HWC_AGG_FIRST_PHASE || DO_AGGSPLIT_SKIPFINAL(plan->split))
		return "Partial";
	if (plan->phase == HWC_AGG_LAST_PHASE || DO_AGGSPLIT_COMBINE(plan->split))
		return "Finalize";
	return plan->split == HWC_AGGSPLIT_EARLY ? "Early" : NULL;
}

static void
explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	const char *mode = partial_mode(hwc_agg_plan(node));
	List *keys = NIL;
	ListCell *cell;

	if (mode != NULL || es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyText("Partial Mode", mode ? mode : "Simple", es);
	foreach(cell, hwc_agg_plan(node)->keys)
		keys = lappend(keys, hwc_explain_deparse(node, lfirst(cell), ancestors, es));
	if (keys != NIL)
		ExplainPropertyList("Group Key", keys, es);
	if (((HwcAgg *) node)->sets)
		ExplainPropertyInteger("Grouping Sets", NULL, list_length(((HwcAgg *) node)->sets), es);
	if (((HwcAgg *) node)->key_changes)
		ExplainPropertyBool("Sorted Input", true, es);
}

static void
explain_run(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	HwcAgg *agg = (HwcAgg *) node;

	if (agg->nkeys == 0 && agg->distincts == NIL && agg->ordereds == NIL && agg->unsized == NIL)
		return;
	if (agg->is_early)
		hwc_early_explain(stats, es);
	if (stats->maxima[STAT_RADIX_BITS] > 0 || es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyInteger("Radix Bits", NULL, stats->maxima[STAT_RADIX_BITS], es);
	hwc_explain_resources(stats, es);
}

const HwcNodeMethods hwc_agg_methods = {
	.size = sizeof(HwcAgg),
	.begin = begin,
	.produce = produce,
	.pass_filter_on = pass_filter_on,
	.rescan = rescan,
	.end = end,
	.explain_plan = explain_plan,
	.explain_run = explain_run,
};
