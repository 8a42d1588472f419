/*
 * stage.c
 *	  Filters and projects batches.
 *
 * The rows of a source batch start out "pending".  Each condition in turn drops some of
 * them, and then the outputs are computed for those that are left.  Usually speculation does
 * all of that in one go.  Where it fails, the remaining conditions are evaluated for real and in
 * core's order, which row security and guards such as "b <> 0 AND a / b > 1" depend on: on all
 * pending rows for an eager consumer, and otherwise on one row after the other until one passes.
 *
 * A source that shows its stored columns first goes through a prefilter, which applies the
 * conditions that need no decoding.
 *
 * To bound memory, a condition or the outputs take the pending rows in slices.  A slice is the
 * whole batch unless there are very many expressions, or their results are long.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "expr/key_filters.h"
#include "expr/prefilter.h"
#include "expr/row_check.h"
#include "expr/stage.h"
#include "kernel/arith.h"
#include "kernel/flags.h"
#include "machine/clock.h"

/* What a computed column and its temporaries take for each row, as a first guess. */
#define GUESSED_BYTES 16

/* After speculation has failed on a batch, it is tried again on so many rows at a time. */
#define RETRIED_ROWS 32

/* Smaller slices are slower than core, so only long results lead to them. */
#define MIN_SLICE_ROWS 32

/* Results of this size are computed one row at a time, which saves copying them. */
#define LONG_RESULT_BYTES 4096

static void
init_step(HwcStep *step, HwcProgram *program, List *exprs)
{
	int earlier = program->ncomputed;
	Size row_bytes;
	ListCell *cell;

	*step = (HwcStep){.can_speculate = true, .only_columns = true};
	step->exprs = palloc(sizeof(HwcExpr *) * list_length(exprs));
	foreach(cell, exprs)
	{
		HwcExpr *expr = lfirst(cell) ? hwc_expr_compile(program, lfirst(cell)) : NULL;

		step->exprs[step->nexprs++] = expr;
		step->columns = bms_add_members(step->columns, expr ? hwc_expr_columns(expr) : NULL);
		step->can_speculate &= expr == NULL || hwc_expr_can_speculate(expr);
		step->has_effects |= expr != NULL && hwc_expr_has_effects(expr);
		step->only_columns &= expr == NULL || hwc_expr_column(expr) >= 0;
	}
	row_bytes = (Size) GUESSED_BYTES * Max(program->ncomputed - earlier, 1);
	step->slice_rows = Max(Min(HWC_PASS_BYTES / row_bytes, HWC_BATCH_ROWS), MIN_SLICE_ROWS);
}

void
hwc_stage_init(HwcStage *stage, HwcProgram *program, List *conditions, List *outputs)
{
	ListCell *cell;

	*stage = (HwcStage){.program = program};
	stage->conditions = palloc(sizeof(HwcStep) * list_length(conditions));
	foreach(cell, conditions)
		init_step(&stage->conditions[stage->nconditions++], program, list_make1(lfirst(cell)));
	init_step(&stage->outputs, program, outputs);
	stage->result.columns = palloc0(sizeof(HwcColumn) * list_length(outputs));
	hwc_scratch_init(&stage->scratch);
}

Bitmapset *
hwc_stage_columns(const HwcStage *stage)
{
	Bitmapset *columns = bms_copy(stage->outputs.columns);

	for (int c = 0; c < stage->nconditions; c++)
		columns = bms_add_members(columns, stage->conditions[c].columns);
	return columns;
}

void
hwc_stage_keep_forms(HwcStage *stage, Bitmapset *flat_outputs)
{
	stage->keeps_forms = true;
	stage->flat_outputs = flat_outputs;
}

void
hwc_stage_precede_stage(HwcStage *stage)
{
	hwc_stage_keep_forms(stage, NULL);
	stage->feeds_stage = true;
}

void
hwc_stage_add_key_filter(HwcStage *stage, struct HwcKeyFilter *filter, List *exprs, bool harmless)
{
	if (stage->key_filters == NULL)
		stage->key_filters = hwc_key_filters_create(stage->nconditions > 0);
	hwc_key_filters_add(stage->key_filters, filter, stage->program, exprs, harmless);
}

void
hwc_stage_feed(HwcStage *stage, HwcBatch *source)
{
	stage->source = source;
	stage->pending = source->selection ? source->selection : hwc_all_rows;
	stage->npending = source->nrows;
	stage->started = stage->filtered = stage->stalled = false;
}

void
hwc_stage_reset(HwcStage *stage)
{
	stage->npending = 0;
	hwc_scratch_release(&stage->scratch);
	hwc_program_rescan(stage->program);
}

static void
load_pending(HwcStage *stage, const HwcStep *step)
{
	if (stage->source->load && stage->npending > 0)
		for (int c = -1; (c = bms_next_member(step->columns, c)) >= 0;)
			stage->source->load(stage->source, c, stage->pending, stage->npending);
}

static void
end_pass(HwcStage *stage)
{
	stage->eval.program = NULL;
}

/* An evaluation of these rows.  Its pass goes on if it can, so that earlier results are reused. */
static HwcEval *
select_rows(HwcStage *stage, const HwcRowNumber *rows, int n, bool speculative)
{
	const HwcPass *pass = &stage->program->pass;
	HwcEval *eval = &stage->eval;
	bool same_rows;

	/* One row is a range, and columns need no gathering for those. */
	if (n == 1)
		rows = hwc_all_rows + rows[0];
	same_rows = eval->rows == rows && eval->n == n;

	if (eval->program == NULL || pass->cut < HWC_BATCH_ROWS ||
		(pass->single_row ? !same_rows
						  : !pass->may_cut || stage->scratch.used > HWC_PASS_BYTES / 2))
		*eval =
			hwc_eval_begin(stage->program, stage->source, rows, n, speculative, &stage->scratch);
	else if (!same_rows)
		*eval = hwc_eval_select(eval, rows, n);
	eval->speculative = speculative;
	return eval;
}

/* Sizes the step's next slice by the one that has just taken "bytes" of scratch memory. */
static void
adapt_slice(HwcStep *step, const HwcEval *eval, int done, Size bytes)
{
	if (eval->program->pass.result_bytes > (Size) done * LONG_RESULT_BYTES)
		step->slice_rows = 1;
	else if (done < eval->n)
		step->slice_rows = done;
	else if (bytes > HWC_PASS_BYTES && done > MIN_SLICE_ROWS)
		step->slice_rows = Max(done * HWC_PASS_BYTES / bytes, MIN_SLICE_ROWS);
	else if (done == step->slice_rows && (done < MIN_SLICE_ROWS || bytes < HWC_PASS_BYTES / 2))
		step->slice_rows = Min(2 * done, HWC_BATCH_ROWS);
}

static HwcRowNumber *
kept_rows(HwcStage *stage)
{
	if (stage->kept == NULL)
		stage->kept =
			MemoryContextAlloc(stage->scratch.owner, sizeof(HwcRowNumber) * HWC_BATCH_ROWS);
	return stage->kept;
}

/*
 * The first n of the kept rows become the pending ones.  If none was dropped, the old list stays,
 * so that results which were computed for it can be used again.
 */
static void
keep_pending(HwcStage *stage, int n)
{
	bool overwritten =
		stage->pending > stage->kept && stage->pending < stage->kept + HWC_BATCH_ROWS;

	if (n == stage->npending && !overwritten)
		return;
	stage->pending = stage->kept;
	stage->npending = n;

	/* The rows of the latest evaluation may have been overwritten. */
	stage->eval.rows = NULL;
}

/* Returns false if speculation failed, which may leave some failing rows pending. */
static bool
filter_pending(HwcStage *stage, HwcStep *step, bool speculative)
{
	HwcRowNumber *kept = kept_rows(stage);
	int nkept = 0;
	int next = 0;

	while (next < stage->npending)
	{
		HwcEval *eval = select_rows(stage, stage->pending + next,
									Min(step->slice_rows, stage->npending - next), speculative);
		Size before = stage->scratch.used;
		HwcColumn *truth = hwc_expr_eval(step->exprs[0], eval);
		int done;

		if (truth == NULL)
			break;
		done = hwc_eval_rows_done(eval);
		adapt_slice(step, eval, done, stage->scratch.used - before);
		nkept +=
			hwc_select_true((int64 *) truth->values, truth->nulls, eval->rows, done, kept + nkept);
		next += done;
	}

	step->applied = next == stage->npending;
	if (next > 0)
	{
		memmove(kept + nkept, stage->pending + next,
				sizeof(HwcRowNumber) * (stage->npending - next));
		stage->removed += next - nkept;
		keep_pending(stage, stage->npending - (next - nkept));
	}
	return step->applied;
}

/*
 * Whichever condition comes first waits for the batch's tuples to arrive from memory.  That says
 * nothing about the condition, so the first one's clock starts after its columns are loaded.
 */
static bool
apply_condition(HwcStage *stage, int condition, bool speculative, bool is_first)
{
	HwcStep *step = &stage->conditions[condition];
	int rows = stage->npending;
	int64 start;

	if (is_first)
		load_pending(stage, step);
	start = stage->timed ? hwc_now() : 0;
	if (!is_first)
		load_pending(stage, step);
	if (!filter_pending(stage, step, speculative))
		return false;
	if (stage->timed)
		hwc_order_observe(stage->order, condition, rows, stage->npending, hwc_now() - start);
	return true;
}

static void
apply_key_filters(HwcStage *stage, bool before_conditions)
{
	int n;

	if (stage->key_filters == NULL)
		return;
	n = (before_conditions ? hwc_key_filters_before : hwc_key_filters_after)(
		stage->key_filters, stage->source, stage->pending, stage->npending, kept_rows(stage));
	if (n < stage->npending)
		keep_pending(stage, n);
}

static void
finish_filtering(HwcStage *stage)
{
	apply_key_filters(stage, false);
	stage->filtered = true;
	stage->stalled = false;
	load_pending(stage, &stage->outputs);
}

static void
create_prefilter(HwcStage *stage)
{
	MemoryContext caller = MemoryContextSwitchTo(stage->scratch.owner);

	stage->prefilter = hwc_prefilter_create(stage->program, stage->nconditions);
	for (int c = 0; c < stage->nconditions; c++)
		hwc_prefilter_add(stage->prefilter, stage->conditions[c].exprs[0],
						  hwc_order_is_overtakable(stage->order, c));
	MemoryContextSwitchTo(caller);
}

/* A key filter may drop more of the rows while it lists them. */
static void
keep_flagged(HwcStage *stage, const bool *flags)
{
	int nrows = stage->npending;
	int n = flags ? hwc_flags_count(flags, nrows) : nrows;

	stage->removed += nrows - n;
	if (n > 0 && n < nrows &&
		!(stage->key_filters &&
		  hwc_key_filters_select(stage->key_filters, stage->source, flags, &n, kept_rows(stage))))
		hwc_flags_select(flags, nrows, kept_rows(stage));
	keep_pending(stage, n);
}

static void
prefilter_source(HwcStage *stage)
{
	int nrows = stage->npending;
	bool is_admitted;

	if (stage->prefilter == NULL)
		create_prefilter(stage);
	is_admitted = hwc_prefilter_admits(stage->prefilter, stage->source, &stage->scratch);
	if (!is_admitted ||
		(stage->key_filters && hwc_key_filters_exclude(stage->key_filters, stage->source)))
	{
		stage->removed += is_admitted ? 0 : nrows;
		stage->npending = 0;
		stage->skipped = true;
		return;
	}

	keep_flagged(stage, hwc_prefilter_flags(stage->prefilter));
	for (int c = 0; c < stage->nconditions; c++)
	{
		stage->conditions[c].applied = hwc_prefilter_has_decided(stage->prefilter, c);

		/* It removes no more rows, so the other conditions may move past it. */
		if (stage->timed && stage->conditions[c].applied)
			hwc_order_observe(stage->order, c, nrows, nrows, 0);
	}
}

static void
start_source(HwcStage *stage)
{
	stage->started = true;
	stage->timed = stage->order && hwc_order_begin_batch(stage->order, stage->npending);
	for (int c = 0; c < stage->nconditions; c++)
		stage->conditions[c].applied = false;
	if (stage->source->peek)
		prefilter_source(stage);
	if (stage->npending > 0)
		apply_key_filters(stage, true);
}

static void
speculate_on_conditions(HwcStage *stage)
{
	for (int i = 0; i < stage->nconditions && stage->npending > 0; i++)
	{
		int c = stage->order ? hwc_order_condition(stage->order, i) : i;
		const HwcStep *step = &stage->conditions[c];

		if (!step->applied && !(step->can_speculate && apply_condition(stage, c, true, i == 0)))
		{
			stage->stalled = true;
			return;
		}
	}
	finish_filtering(stage);
}

static void
apply_remaining_conditions(HwcStage *stage)
{
	for (int c = 0; c < stage->nconditions && stage->npending > 0; c++)
		if (!stage->conditions[c].applied)
			apply_condition(stage, c, false, false);
	finish_filtering(stage);
}

/* Evaluates the outputs that have effects, or the others.  False if speculation failed. */
static bool
eval_outputs(HwcStage *stage, const HwcEval *eval, HwcColumn **columns, bool with_effects)
{
	const HwcStep *step = &stage->outputs;

	for (int i = 0; i < step->nexprs; i++)
	{
		HwcExpr *expr = step->exprs[i];
		bool keeps_form;

		if (expr == NULL || (step->has_effects && hwc_expr_has_effects(expr) != with_effects))
			continue;
		keeps_form = stage->keeps_forms &&
					 (stage->flat_outputs == NULL || !bms_is_member(i, stage->flat_outputs));
		columns[i] = keeps_form ? hwc_expr_eval_in_form(expr, eval) : hwc_expr_eval(expr, eval);
		if (columns[i] == NULL)
			return false;
		if (!keeps_form)
			hwc_column_flatten(columns[i], eval->n, eval->scratch);
	}
	return true;
}

/* Returns the source's own columns with a selection.  The next stage copies what it needs. */
static HwcBatch *
pass_columns_on(HwcStage *stage, const HwcEval *eval)
{
	const HwcStep *step = &stage->outputs;

	for (int i = 0; i < step->nexprs; i++)
		stage->result.columns[i] = step->exprs[i]
									   ? stage->source->columns[hwc_expr_column(step->exprs[i])]
									   : hwc_null_column;
	stage->result.nrows = eval->n;
	stage->result.selection = stage->result_rows = eval->rows;
	return &stage->result;
}

/* NULL if speculation failed. */
static HwcBatch *
project(HwcStage *stage, const HwcEval *eval)
{
	const HwcStep *step = &stage->outputs;
	HwcColumn **columns;

	if (stage->feeds_stage && step->only_columns)
		return pass_columns_on(stage, eval);

	/* Those with effects come last, when it is settled which rows the others have cut. */
	columns = hwc_scratch_array(eval->scratch, HwcColumn *, step->nexprs);
	if (!eval_outputs(stage, eval, columns, false) ||
		(step->has_effects && !eval_outputs(stage, eval, columns, true)))
		return NULL;

	/* Copied last, since a later output may have decoded an earlier one's decimals. */
	for (int i = 0; i < step->nexprs; i++)
		stage->result.columns[i] = step->exprs[i] ? *columns[i] : hwc_null_column;
	stage->result.nrows = hwc_eval_rows_done(eval);
	stage->result_rows = eval->rows;
	return &stage->result;
}

static void
consume_pending(HwcStage *stage, int n)
{
	stage->pending += n;
	stage->npending -= n;
}

static HwcBatch *
project_slice(HwcStage *stage, bool speculative)
{
	HwcStep *step = &stage->outputs;
	HwcEval *eval =
		select_rows(stage, stage->pending, Min(step->slice_rows, stage->npending), speculative);
	Size before = stage->scratch.used;
	HwcBatch *result = project(stage, eval);

	stage->stalled = result == NULL;
	if (result)
	{
		adapt_slice(step, eval, result->nrows, stage->scratch.used - before);
		consume_pending(stage, result->nrows);
	}
	return result;
}

/* Key filters count their rows, so nothing may fail after them. */
static bool
may_retry(const HwcStage *stage)
{
	for (int c = 0; c < stage->nconditions; c++)
		if (!stage->conditions[c].can_speculate)
			return false;
	return stage->outputs.can_speculate &&
		   (stage->key_filters == NULL || stage->filtered || stage->outputs.only_columns);
}

/*
 * Mostly just a few rows are to blame where speculation fails, so this tries it on the next few
 * pending ones.  If that is enough it consumes them, and sets the result unless none has passed.
 */
static bool
retry_speculation(HwcStage *stage, HwcBatch **result)
{
	HwcEval eval = hwc_eval_begin(stage->program, stage->source, stage->pending, RETRIED_ROWS, true,
								  &stage->scratch);
	HwcRowNumber *rows;
	int n = RETRIED_ROWS;
	int removed;

	for (int c = 0; c < stage->nconditions && !stage->filtered && n > 0; c++)
	{
		const HwcColumn *truth;

		if (stage->conditions[c].applied)
			continue;
		truth = hwc_expr_eval(stage->conditions[c].exprs[0], &eval);
		if (truth == NULL || hwc_eval_rows_done(&eval) < n)
			return false;
		rows = hwc_scratch_array(&stage->scratch, HwcRowNumber, RETRIED_ROWS);
		if ((n = hwc_select_true((int64 *) truth->values, truth->nulls, eval.rows, n, rows)) > 0)
			eval = hwc_eval_select(&eval, rows, n);
	}
	removed = RETRIED_ROWS - n;
	if (stage->key_filters && !stage->filtered && n > 0)
	{
		rows = hwc_scratch_array(&stage->scratch, HwcRowNumber, RETRIED_ROWS);
		n = hwc_key_filters_after(stage->key_filters, stage->source, eval.rows, n, rows);
		if (n > 0 && n < eval.n)
			eval = hwc_eval_select(&eval, rows, n);
	}
	if (n > 0)
	{
		HwcBatch *projected = project(stage, &eval);

		if (projected == NULL || projected->nrows < n)
			return false;
		*result = projected;
	}
	stage->removed += removed;
	consume_pending(stage, RETRIED_ROWS);
	return true;
}

static bool
prepare_row_checks(HwcStage *stage)
{
	for (int c = 0; c < stage->nconditions; c++)
		if (!stage->conditions[c].applied &&
			!hwc_row_check_prepare(stage->conditions[c].exprs[0], stage->program, stage->source,
								   stage->pending, stage->npending))
			return false;
	return true;
}

static inline bool
passes_row_checks(const HwcStage *stage, int row)
{
	for (int c = 0; c < stage->nconditions; c++)
		if (!stage->conditions[c].applied &&
			!hwc_row_check_passes(stage->conditions[c].exprs[0], stage->program, stage->source,
								  row))
			return false;
	return true;
}

static bool
passes_conditions(const HwcStage *stage, const HwcEval *eval)
{
	for (int c = 0; c < stage->nconditions; c++)
	{
		const HwcStep *step = &stage->conditions[c];
		const HwcColumn *truth = step->applied ? NULL : hwc_expr_eval(step->exprs[0], eval);

		if (truth && (hwc_is_null(truth, 0) || !truth->values[0]))
			return false;
	}
	return true;
}

/* Consumes one row.  NULL if it does not pass. */
static inline HwcBatch *
take_row(HwcStage *stage, bool has_row_checks)
{
	int row = *stage->pending;
	HwcRowNumber kept;
	HwcEval eval;

	consume_pending(stage, 1);
	if (has_row_checks && !passes_row_checks(stage, row))
	{
		stage->removed++;
		return NULL;
	}
	eval = hwc_eval_begin(stage->program, stage->source, hwc_all_rows + row, 1, false,
						  &stage->scratch);
	if (stage->filtered)
		return project(stage, &eval);
	if (!has_row_checks && !passes_conditions(stage, &eval))
	{
		stage->removed++;
		return NULL;
	}
	if (stage->key_filters &&
		hwc_key_filters_after(stage->key_filters, stage->source, eval.rows, 1, &kept) == 0)
		return NULL;
	return project(stage, &eval);
}

/*
 * Takes the rows one by one, as core does, apart from the stretches that speculation is enough for.
 * May stop without a result, to speculate on all of them again.
 */
static HwcBatch *
next_few_rows(HwcStage *stage)
{
	uint64 constants = stage->program->constants_found;
	HwcBatch *result = NULL;
	bool has_row_checks = false;

	if (!stage->filtered)
	{
		for (int c = 0; c < stage->nconditions; c++)
			load_pending(stage, &stage->conditions[c]);
		load_pending(stage, &stage->outputs);
		has_row_checks = prepare_row_checks(stage);
	}
	while (result == NULL && stage->npending > 0 && stage->program->constants_found == constants)
	{
		CHECK_FOR_INTERRUPTS();
		if (stage->npending % RETRIED_ROWS != 0 || !may_retry(stage) ||
			!retry_speculation(stage, &result))
			result = take_row(stage, has_row_checks);
	}

	/* Speculation may have failed only for want of a constant that no row had needed yet. */
	stage->stalled = stage->program->constants_found == constants;
	end_pass(stage);
	return result;
}

/*
 * Each turn of the loop takes the pending rows one step further.  First all conditions are tried
 * speculatively.  If that stalls and the consumer is eager, the rest of them are evaluated for
 * real.  Once the rows are filtered, a slice of them is projected, again speculatively unless the
 * consumer is eager.  What is left is a lazy consumer whose speculation has stalled: it gets a
 * few rows that need no more, or a single one, for which we do just the work that core would.
 */
HwcBatch *
hwc_stage_next(HwcStage *stage, bool eager)
{
	HwcBatch *result = NULL;

	end_pass(stage);
	if (stage->npending > 0 && !stage->started)
		start_source(stage);
	while (result == NULL && stage->npending > 0)
	{
		if (!stage->filtered && !stage->stalled)
			speculate_on_conditions(stage);
		else if (!stage->filtered && eager)
			apply_remaining_conditions(stage);
		else if (eager || (!stage->stalled && stage->outputs.can_speculate))
			result = project_slice(stage, !eager);
		else
			result = next_few_rows(stage);
	}
	return result;
}

int
hwc_stage_select(HwcStage *stage, HwcBatch *source, bool speculative, HwcRowNumber *passed)
{
	int64 removed = stage->removed;
	int n;

	hwc_stage_feed(stage, source);
	end_pass(stage);
	start_source(stage);
	speculate_on_conditions(stage);
	if (!stage->filtered && !speculative)
		apply_remaining_conditions(stage);

	n = stage->filtered ? stage->npending : -1;
	if (n > 0)
		memcpy(passed, stage->pending, sizeof(HwcRowNumber) * n);
	else if (n < 0)
		stage->removed = removed;
	stage->npending = 0;
	return n;
}
