/*
 * eval.c
 *	  Evaluates a compiled expression on the selected rows of a batch.
 *
 * Results are dense: position i belongs to the i'th selected row.  Only a column
 * reference looks at the selection, so kernels are plain loops.  Results live in the
 * evaluation's scratch memory until the next pass begins.
 *
 * Each node of the tree has a function for its kind, which comes back here for its arguments.
 * This file sees to it that no node is evaluated twice for the same rows.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "expr/tree.h"

HwcEval
hwc_eval_begin(HwcProgram *program, const HwcBatch *batch, const HwcRowNumber *rows, int n,
			   bool speculative, HwcScratch *scratch)
{
	hwc_scratch_reset(scratch);
	if (program->econtext)
		ResetExprContext(program->econtext);
	program->pass = (HwcPass){
		.number = ++program->epoch, .single_row = n == 1, .cut = HWC_BATCH_ROWS, .may_cut = true};
	return (HwcEval){.program = program,
					 .batch = batch,
					 .rows = rows,
					 .n = n,
					 .speculative = speculative,
					 .scratch = scratch,
					 .epoch = program->epoch};
}

HwcColumn *
hwc_expr_eval_datums(HwcExpr *expr, const HwcEval *eval)
{
	HwcColumn *column = hwc_expr_eval(expr, eval);

	if (column)
		hwc_column_flatten(column, eval->n, eval->scratch);
	return column;
}

/* Takes the rows from an earlier result of this pass, if that has them all. */
static bool
reuse_result(const HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	HwcRowNumber positions[HWC_BATCH_ROWS];
	int n = 0;

	if (expr->pass != eval->program->pass.number || expr->nrows < eval->n)
		return false;
	for (int i = 0; i < expr->nrows && n < eval->n && expr->rows[i] <= eval->rows[n]; i++)
	{
		positions[n] = i;
		n += expr->rows[i] == eval->rows[n];
	}
	if (n < eval->n)
		return false;
	*result = hwc_column_gather(expr->result, positions, n, eval->scratch);
	return true;
}

static void
remember_rows(HwcExpr *expr, const HwcEval *eval)
{
	expr->pass = eval->program->pass.number;
	expr->nrows = eval->n;
	expr->rows = memcpy(hwc_scratch_array(eval->scratch, HwcRowNumber, eval->n), eval->rows,
						sizeof(HwcRowNumber) * eval->n);
}

/* The result is a dictionary only if "may_be_coded".  Such a one is not remembered. */
static inline HwcColumn *
evaluate(HwcExpr *expr, const HwcEval *eval, bool may_be_coded)
{
	bool is_leaf = expr->kind == HWC_EXPR_COLUMN || expr->kind == HWC_EXPR_CONSTANT;
	HwcEntryOutcome by_entries = HWC_ENTRIES_UNUSED;
	HwcColumn *result;

	if (expr->epoch == eval->epoch)
		return expr->result;
	result = hwc_scratch_array(eval->scratch, HwcColumn, 1);
	if (!is_leaf)
	{
		check_stack_depth();
		CHECK_FOR_INTERRUPTS();
		if (expr->shared && reuse_result(expr, eval, result))
			return result;
		if (expr->subject && expr->subject != expr)
			by_entries = hwc_expr_per_entry(expr, eval, result);
	}

	if (by_entries == HWC_ENTRIES_FAILED ||
		(by_entries == HWC_ENTRIES_UNUSED && !expr->evaluate(expr, eval, result)))
		return NULL;
	if (result->dictionary && may_be_coded)
		return result;
	hwc_column_expand_codes(result, eval->n, eval->scratch);
	if (expr->shared && !is_leaf)
		remember_rows(expr, eval);
	expr->epoch = eval->epoch;
	return expr->result = result;
}

HwcColumn *
hwc_expr_eval(HwcExpr *expr, const HwcEval *eval)
{
	return evaluate(expr, eval, false);
}

int
hwc_expr_column(const HwcExpr *expr)
{
	return expr->kind == HWC_EXPR_COLUMN ? expr->column : -1;
}

HwcColumn *
hwc_expr_eval_in_form(HwcExpr *expr, const HwcEval *eval)
{
	const HwcColumn *column = hwc_expr_column_in(expr, eval->batch);
	bool is_coded = column && column->dictionary;
	HwcColumn *result;

	if (!is_coded && !(expr->kind == HWC_EXPR_CONSTANT && expr->known))
		return evaluate(expr, eval, !expr->type.by_value && !expr->is_numeric);
	result = hwc_scratch_array(eval->scratch, HwcColumn, 1);
	if (is_coded)
		*result = hwc_column_gather(column, eval->rows, eval->n, eval->scratch);
	else if (expr->constant.isnull)
		*result = hwc_null_column;
	else
		*result = hwc_column_constant(expr->constant.value, eval->scratch);
	return result;
}
