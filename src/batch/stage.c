/*
 * stage.c
 *	  Filters and projects batches.
 *
 * A source batch first goes through as many leading conditions as speculation
 * can do, and through the outputs if it did them all.  That is the usual case.
 * Otherwise the surviving rows are finished in slices: one row at a time for a
 * lazy consumer, and as many as memory allows for an eager one.  Conditions keep
 * their order throughout, since row security depends on it.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "batch/decimal.h"
#include "batch/key_filter.h"
#include "batch/stage.h"

/* A slice should expand to about this much, counting detoasted inputs and results. */
#define SLICE_BYTES ((Size) 512 << 10)

/* A key filter is judged against the conditions after so many rows have reached it. */
#define OBSERVED_ROWS 2048

static void
init_step(HwcStep *step, HwcProgram *program, List *exprs)
{
	ListCell *cell;

	*step = (HwcStep){.can_speculate = true};
	step->exprs = palloc(sizeof(HwcExpr *) * list_length(exprs));
	step->columns = hwc_program_columns(program, (Node *) exprs);
	foreach(cell, exprs)
	{
		HwcExpr *expr = lfirst(cell) ? hwc_expr_compile(program, lfirst(cell)) : NULL;

		step->exprs[step->nexprs++] = expr;
		step->can_speculate &= expr == NULL || hwc_expr_can_speculate(expr);
	}
}

static bool
is_varlena(const HwcProgram *program, int column)
{
	int nfirst = program->first_columns;

	if (column < nfirst)
		return TupleDescAttr(program->first, column)->attlen == -1;
	return TupleDescAttr(program->inner, column - nfirst)->attlen == -1;
}

void
hwc_stage_init(HwcStage *stage, HwcProgram *program, List *conditions, List *outputs)
{
	List *computed = list_copy(conditions);
	Bitmapset *columns;
	ListCell *cell;

	*stage = (HwcStage){.program = program, .slice_rows = 1};
	stage->conditions = palloc(sizeof(HwcStep) * list_length(conditions));
	foreach(cell, conditions)
		init_step(&stage->conditions[stage->nconditions++], program, list_make1(lfirst(cell)));
	init_step(&stage->outputs, program, outputs);

	foreach(cell, outputs)
		if (lfirst(cell) && !IsA(lfirst(cell), Var))
			computed = lappend(computed, lfirst(cell));
	columns = hwc_program_columns(program, (Node *) computed);
	for (int c = -1; (c = bms_next_member(columns, c)) >= 0;)
		if (is_varlena(program, c))
			stage->varlena_columns = bms_add_member(stage->varlena_columns, c);

	stage->result.columns = palloc0(sizeof(HwcColumn) * list_length(outputs));
	hwc_scratch_init(&stage->source_scratch);
	hwc_scratch_init(&stage->scratch);
}

void
hwc_stage_add_key_filter(HwcStage *stage, HwcKeyFilter *filter, List *exprs, bool harmless)
{
	stage->key_filter = filter;
	stage->key_filter_may_lead = harmless && stage->nconditions > 0;
	init_step(&stage->key_filter_inputs, stage->program, exprs);
}

void
hwc_stage_feed(HwcStage *stage, HwcBatch *source)
{
	stage->source = source;
	stage->pending = hwc_all_rows;
	stage->npending = source->nrows;
	stage->next_condition = 0;
	stage->speculated = false;
}

void
hwc_stage_reset(HwcStage *stage)
{
	stage->npending = 0;
	hwc_scratch_release(&stage->source_scratch);
	hwc_scratch_release(&stage->scratch);
	hwc_program_rescan(stage->program);
}

static void
load_pending(HwcStage *stage, const Bitmapset *columns)
{
	if (stage->source->load)
		for (int c = -1; (c = bms_next_member(columns, c)) >= 0;)
			stage->source->load(stage->source, c, stage->pending, stage->npending);
}

/* Keeps a range a range where nothing was dropped, which spares later gathers. */
static void
narrow(HwcEval *eval, const HwcRowNumber *kept, int n)
{
	if (n < eval->n)
		*eval = hwc_eval(eval->program, eval->batch, kept, n, eval->speculative, eval->scratch);
}

/* Returns false if speculation failed. */
static bool
apply_condition(HwcStage *stage, const HwcStep *step, HwcEval *eval, HwcRowNumber *kept)
{
	int n = hwc_expr_filter(step->exprs[0], eval, kept);

	if (n < 0)
		return false;
	stage->removed += eval->n - n;
	narrow(eval, kept, n);
	return true;
}

static void
apply_key_filter(HwcStage *stage, HwcEval *eval, HwcRowNumber *kept)
{
	const HwcStep *step = &stage->key_filter_inputs;
	HwcColumn *keys = hwc_scratch_array(eval->scratch, HwcColumn, step->nexprs);

	for (int k = 0; k < step->nexprs; k++)
	{
		keys[k] = *hwc_expr_eval(step->exprs[k], eval);
		hwc_column_materialize(&keys[k], eval->n, eval->scratch);
	}
	narrow(eval, kept,
		   hwc_key_filter_apply(stage->key_filter, keys, eval->rows, eval->n, kept, eval->scratch));
}

static HwcBatch *
project(HwcStage *stage, const HwcEval *eval)
{
	const HwcStep *step = &stage->outputs;
	HwcColumn **columns = hwc_scratch_array(eval->scratch, HwcColumn *, step->nexprs);
	HwcColumn nulls = {0};

	for (int i = 0; i < step->nexprs; i++)
	{
		if (step->exprs[i])
			columns[i] = hwc_expr_eval(step->exprs[i], eval);
		else
		{
			if (nulls.values == NULL)
				nulls = hwc_column_repeat((Datum) 0, true, eval->n, eval->scratch);
			columns[i] = &nulls;
		}
		if (columns[i] == NULL)
			return NULL;
		if (!stage->keep_decimals)
			hwc_column_materialize(columns[i], eval->n, eval->scratch);
	}

	/* Copied last, since a later output may have decoded an earlier one's decimals. */
	for (int i = 0; i < step->nexprs; i++)
		stage->result.columns[i] = *columns[i];
	stage->result.nrows = eval->n;
	stage->result_rows = eval->rows;
	return &stage->result;
}

/* Returns false if no row is left. */
static bool
filter_pending_keys(HwcStage *stage, HwcEval *eval, HwcRowNumber *kept)
{
	load_pending(stage, stage->key_filter_inputs.columns);
	apply_key_filter(stage, eval, kept);
	stage->pending = eval->rows;
	return (stage->npending = eval->n) > 0;
}

/* Whichever drops more rows should go first. */
static void
judge_key_filter(HwcStage *stage, int passed, int kept)
{
	stage->seen.rows += stage->source->nrows;
	stage->seen.passed += passed;
	stage->seen.kept += kept;
	stage->key_filter_leads =
		stage->key_filter_may_lead && stage->seen.passed >= OBSERVED_ROWS &&
		stage->seen.kept / stage->seen.passed < stage->seen.passed / stage->seen.rows;
}

static HwcBatch *
speculate(HwcStage *stage)
{
	bool has_filter = stage->key_filter && stage->key_filter->active;
	bool filter_leads = has_filter && stage->key_filter_leads;
	HwcRowNumber *kept;
	HwcEval eval;

	hwc_scratch_reset(&stage->source_scratch);
	kept = hwc_scratch_array(&stage->source_scratch, HwcRowNumber, stage->npending);
	eval = hwc_eval(stage->program, stage->source, stage->pending, stage->npending, true,
					&stage->source_scratch);

	if (filter_leads && !filter_pending_keys(stage, &eval, kept))
		return NULL;
	for (; stage->next_condition < stage->nconditions; stage->next_condition++)
	{
		const HwcStep *step = &stage->conditions[stage->next_condition];

		load_pending(stage, step->columns);
		if (!step->can_speculate || !apply_condition(stage, step, &eval, kept))
			return NULL;
		stage->pending = eval.rows;
		if ((stage->npending = eval.n) == 0)
		{
			stage->seen.rows += has_filter ? stage->source->nrows : 0;
			return NULL;
		}
	}

	if (has_filter && !filter_leads)
	{
		int passed = eval.n;

		filter_pending_keys(stage, &eval, kept);
		judge_key_filter(stage, passed, eval.n);
		if (eval.n == 0)
			return NULL;
	}

	load_pending(stage, stage->outputs.columns);
	if (!stage->outputs.can_speculate || project(stage, &eval) == NULL)
		return NULL;
	stage->npending = 0;
	return &stage->result;
}

/* How many of the next n pending rows can be detoasted together. */
static int
limit_by_toast(const HwcStage *stage, int n)
{
	for (int c = -1; (c = bms_next_member(stage->varlena_columns, c)) >= 0;)
	{
		const HwcColumn *column = &stage->source->columns[c];
		Size bytes = 0;

		for (int i = 0; column->values && i < n; i++)
		{
			int row = stage->pending[i];

			if (!hwc_is_null(column, row) && hwc_is_toasted(column->values[row]) &&
				(bytes += toast_raw_datum_size(column->values[row])) > SLICE_BYTES)
				n = i + 1;
		}
	}
	return n;
}

static HwcBatch *
next_slice(HwcStage *stage, bool eager)
{
	int n = eager ? limit_by_toast(stage, Min(stage->slice_rows, stage->npending)) : 1;
	HwcBatch *result = NULL;
	HwcRowNumber *kept;
	HwcEval eval;

	hwc_scratch_reset(&stage->scratch);
	kept = hwc_scratch_array(&stage->scratch, HwcRowNumber, n);
	eval = hwc_eval(stage->program, stage->source, stage->pending, n, false, &stage->scratch);
	stage->npending -= n;
	if (stage->npending > 0)
		stage->pending += n;

	for (int i = stage->next_condition; i < stage->nconditions && eval.n > 0; i++)
		apply_condition(stage, &stage->conditions[i], &eval, kept);
	if (eval.n > 0 && stage->next_condition < stage->nconditions && stage->key_filter &&
		stage->key_filter->active)
		apply_key_filter(stage, &eval, kept);
	if (eval.n > 0)
		result = project(stage, &eval);

	/* Only running a function shows how much it allocates, so slices start small. */
	if (eager)
	{
		Size used = stage->scratch.used + MemoryContextMemAllocated(stage->scratch.context, true);
		Size affordable = Max(1, SLICE_BYTES / (used / Max(n, 1) + 1));

		stage->slice_rows = Min(Min(affordable, HWC_BATCH_ROWS), (Size) 4 * stage->slice_rows);
	}
	return result;
}

static HwcBatch *
start_source(HwcStage *stage)
{
	HwcBatch *result = speculate(stage);

	stage->speculated = true;
	if (stage->npending > 0)
	{
		for (int i = stage->next_condition; i < stage->nconditions; i++)
			load_pending(stage, stage->conditions[i].columns);
		load_pending(stage, stage->outputs.columns);
	}
	return result;
}

HwcBatch *
hwc_stage_next(HwcStage *stage, bool eager)
{
	HwcBatch *result = stage->npending > 0 && !stage->speculated ? start_source(stage) : NULL;

	while (result == NULL && stage->npending > 0)
	{
		CHECK_FOR_INTERRUPTS();
		result = next_slice(stage, eager);
	}
	return result;
}

int
hwc_stage_select(HwcStage *stage, HwcBatch *source, bool speculative, HwcRowNumber *passed)
{
	int64 removed = stage->removed;
	HwcBatch *result;
	int n = 0;

	hwc_stage_feed(stage, source);
	result = start_source(stage);
	if (speculative && stage->npending > 0)
	{
		stage->removed = removed;
		stage->npending = 0;
		return -1;
	}
	for (result = result ? result : hwc_stage_next(stage, true); result;
		 result = hwc_stage_next(stage, true))
	{
		memcpy(passed + n, stage->result_rows, sizeof(HwcRowNumber) * result->nrows);
		n += result->nrows;
	}
	return n;
}
