/*
 * expr_eval.c
 *	  Evaluates a compiled expression on the selected rows of a batch.
 *
 * Results are dense: position i belongs to the i'th selected row.  Only a column
 * reference looks at the selection, so kernels are plain loops.  AND, OR, CASE and
 * COALESCE evaluate each later argument on just the rows that are still open, as
 * core does.  Results live in the evaluation's scratch memory.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "batch/decimal.h"
#include "batch/expr_tree.h"
#include "kernel/arith.h"

/* The rows of an evaluation that a conditional expression has not yet decided. */
typedef struct OpenRows
{
	HwcEval eval;
	HwcRowNumber *rows;		 /* in the batch */
	HwcRowNumber *positions; /* in the enclosing result */
} OpenRows;

static HwcColumn
empty_result(const HwcEval *eval)
{
	return (HwcColumn){hwc_scratch_array(eval->scratch, Datum, eval->n)};
}

static void
set_null(HwcColumn *column, int position, const HwcEval *eval)
{
	if (column->nulls == NULL)
		column->nulls = memset(hwc_scratch_alloc(eval->scratch, eval->n), 0, eval->n);
	column->nulls[position] = true;
	column->values[position] = (Datum) 0;
}

static HwcColumn *
eval_datums(HwcExpr *expr, const HwcEval *eval)
{
	HwcColumn *column = hwc_expr_eval(expr, eval);

	if (column)
		hwc_column_materialize(column, eval->n, eval->scratch);
	return column;
}

/* Is this a parameter whose value is there to be read? */
static bool
is_ready_parameter(const HwcExpr *expr, const HwcEval *eval)
{
	const Param *param = (const Param *) expr->source;

	return IsA(param, Param) &&
		   (param->paramkind == PARAM_EXTERN ||
			eval->program->econtext->ecxt_param_exec_vals[param->paramid].execPlan == NULL);
}

static bool
eval_constant(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	NullableDatum *constant = &expr->constant;
	int128 value;
	int scale;

	if (!expr->known)
	{
		/* A stable function or an initplan runs when the first row needs it, not before. */
		if (eval->speculative && !is_ready_parameter(expr, eval))
			return false;
		hwc_scratch_reset(expr->memory);
		constant->value = hwc_expr_run_core(expr, eval, &constant->isnull);
		if (!constant->isnull)
			constant->value = hwc_value_import(constant->value, expr->type, expr->memory);
		expr->known = true;
	}
	*result = hwc_column_repeat(constant->isnull ? 0 : constant->value, constant->isnull, eval->n,
								eval->scratch);

	if (expr->is_numeric && !constant->isnull &&
		hwc_decimal_from_numeric(constant->value, &value, &scale) && value == (int64) value)
	{
		HwcColumn narrow = hwc_column_repeat((Datum) value, false, eval->n, eval->scratch);

		result->decimals = hwc_scratch_array(eval->scratch, HwcDecimals, 1);
		*result->decimals = (HwcDecimals){.narrow = (int64 *) narrow.values, .scale = scale};
	}
	return true;
}

static OpenRows
open_all_rows(const HwcEval *eval)
{
	OpenRows open = {*eval, hwc_scratch_array(eval->scratch, HwcRowNumber, eval->n),
					 hwc_scratch_array(eval->scratch, HwcRowNumber, eval->n)};

	memcpy(open.positions, hwc_all_rows, sizeof(HwcRowNumber) * eval->n);
	return open;
}

/* Makes "to" the rows of "from" whose flag equals "wanted".  They may be the same. */
static void
keep_rows(OpenRows *to, const OpenRows *from, const bool *flags, bool wanted)
{
	HwcEval eval = from->eval;
	int n = 0;

	for (int i = 0; i < eval.n; i++)
	{
		to->rows[n] = eval.rows[i];
		to->positions[n] = from->positions[i];
		n += flags[i] == wanted;
	}
	to->eval = n == eval.n ? eval
						   : hwc_eval(eval.program, eval.batch, to->rows, n, eval.speculative,
									  eval.scratch);
}

/* flags[i] becomes whether the boolean is not NULL and equals "wanted". */
static void
test_boolean(const HwcColumn *column, int n, bool wanted, bool *flags)
{
	const Datum *values = column->values;

	for (int i = 0; i < n; i++)
		flags[i] = values[i] == wanted;
	if (column->nulls)
		for (int i = 0; i < n; i++)
			flags[i] &= !column->nulls[i];
}

static bool
eval_and_or(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	bool decisive = expr->kind == HWC_EXPR_OR;
	bool *decided = hwc_scratch_array(eval->scratch, bool, eval->n);
	OpenRows open = open_all_rows(eval);
	bool *saw_null = NULL;

	for (int a = 0; a < expr->nargs && open.eval.n > 0; a++)
	{
		HwcColumn *arg = hwc_expr_eval(expr->args[a], &open.eval);

		if (arg == NULL)
			return false;
		if (arg->nulls && saw_null == NULL)
			saw_null = memset(hwc_scratch_alloc(eval->scratch, eval->n), 0, eval->n);
		for (int i = 0; arg->nulls && i < open.eval.n; i++)
			saw_null[open.positions[i]] |= arg->nulls[i];
		test_boolean(arg, open.eval.n, decisive, decided);
		keep_rows(&open, &open, decided, false);
	}

	*result = hwc_column_repeat(decisive, false, eval->n, eval->scratch);
	for (int i = 0; i < open.eval.n; i++)
	{
		result->values[open.positions[i]] = !decisive;
		if (saw_null && saw_null[open.positions[i]])
			set_null(result, open.positions[i], eval);
	}
	return true;
}

/* Evaluates a branch on some rows, into their positions in the result. */
static HwcColumn *
eval_branch(HwcExpr *branch, const OpenRows *rows, HwcColumn *result)
{
	HwcColumn *column = eval_datums(branch, &rows->eval);

	for (int i = 0; column && i < rows->eval.n; i++)
		result->values[rows->positions[i]] = column->values[i];
	return column;
}

static void
copy_nulls(const HwcColumn *column, const OpenRows *rows, HwcColumn *result, const HwcEval *eval)
{
	for (int i = 0; column->nulls && i < rows->eval.n; i++)
		if (column->nulls[i])
			set_null(result, rows->positions[i], eval);
}

static bool
eval_case(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	bool *holds = hwc_scratch_array(eval->scratch, bool, eval->n);
	OpenRows open = open_all_rows(eval);
	OpenRows taken = open_all_rows(eval);

	*result = empty_result(eval);
	for (int a = 0; open.eval.n > 0; a++)
	{
		HwcColumn *column;

		if (a == expr->nargs - 1)
			memset(holds, true, open.eval.n);
		else if ((column = hwc_expr_eval(expr->args[a++], &open.eval)) != NULL)
			test_boolean(column, open.eval.n, true, holds);
		else
			return false;

		keep_rows(&taken, &open, holds, true);
		if (taken.eval.n > 0)
		{
			if ((column = eval_branch(expr->args[a], &taken, result)) == NULL)
				return false;
			copy_nulls(column, &taken, result, eval);
		}
		keep_rows(&open, &open, holds, false);
	}
	return true;
}

static bool
eval_coalesce(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	OpenRows open = open_all_rows(eval);

	*result = empty_result(eval);
	for (int a = 0; a < expr->nargs && open.eval.n > 0; a++)
	{
		HwcColumn *column = eval_branch(expr->args[a], &open, result);

		if (column == NULL || column->nulls == NULL)
			return column != NULL;
		keep_rows(&open, &open, column->nulls, true);
	}
	for (int i = 0; i < open.eval.n; i++)
		set_null(result, open.positions[i], eval);
	return true;
}

/* Expressions that evaluate all their arguments and then need no function. */
static bool
eval_simple(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	HwcColumn *arg = hwc_expr_eval(expr->args[0], eval);
	HwcColumn *second = arg && expr->nargs > 1 ? hwc_expr_eval(expr->args[1], eval) : arg;
	int n = eval->n;

	if (second == NULL)
		return false;

	if (expr->kind == HWC_EXPR_IS_NULL)
	{
		*result = hwc_column_repeat(expr->negated, false, n, eval->scratch);
		for (int i = 0; arg->nulls && i < n; i++)
			result->values[i] ^= arg->nulls[i];
		return true;
	}

	hwc_column_materialize(arg, n, eval->scratch);
	if (expr->kind == HWC_EXPR_IN)
		*result = hwc_expr_in_list(expr, arg, n, eval->scratch);
	else if (expr->kind == HWC_EXPR_NOT)
	{
		*result = (HwcColumn){empty_result(eval).values, arg->nulls};
		for (int i = 0; i < n; i++)
			result->values[i] = !arg->values[i];
	}
	else
	{
		*result = (HwcColumn){arg->values, hwc_scratch_array(eval->scratch, bool, n)};
		test_boolean(second, n, true, result->nulls);
		for (int i = 0; arg->nulls && i < n; i++)
			result->nulls[i] |= arg->nulls[i];
	}
	return true;
}

static bool
eval_node(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	switch (expr->kind)
	{
		case HWC_EXPR_COLUMN:
			*result = hwc_column_gather(&eval->batch->columns[expr->column], eval->rows, eval->n,
										eval->scratch);
			return true;
		case HWC_EXPR_CONSTANT:
			return eval_constant(expr, eval, result);
		case HWC_EXPR_CALL:
		case HWC_EXPR_CONVERT:
		case HWC_EXPR_CORE:
			return hwc_expr_call(expr, eval, result);
		case HWC_EXPR_AND:
		case HWC_EXPR_OR:
			return eval_and_or(expr, eval, result);
		case HWC_EXPR_CASE:
			return eval_case(expr, eval, result);
		case HWC_EXPR_COALESCE:
			return eval_coalesce(expr, eval, result);
		case HWC_EXPR_IN:
		case HWC_EXPR_NOT:
		case HWC_EXPR_IS_NULL:
		case HWC_EXPR_NULLIF:
			return eval_simple(expr, eval, result);
	}
	pg_unreachable();
}

HwcColumn *
hwc_expr_eval(HwcExpr *expr, const HwcEval *eval)
{
	HwcColumn *result;

	if (expr->epoch == eval->epoch)
		return expr->result;
	if (expr->nargs > 0)
		check_stack_depth();
	result = hwc_scratch_array(eval->scratch, HwcColumn, 1);
	if (!eval_node(expr, eval, result))
		return NULL;
	expr->epoch = eval->epoch;
	return expr->result = result;
}

int
hwc_expr_filter(HwcExpr *condition, const HwcEval *eval, HwcRowNumber *passed)
{
	HwcColumn *truth = hwc_expr_eval(condition, eval);

	if (truth == NULL)
		return -1;
	return hwc_select_true((int64 *) truth->values, truth->nulls, eval->rows, eval->n, passed);
}
