/*
 * eval.c
 *	  Evaluates a compiled expression on the selected rows of a batch.
 *
 * Results are dense: position i belongs to the i'th selected row.  Only a column
 * reference looks at the selection, so kernels are plain loops.  Results live in the
 * evaluation's scratch memory until the next pass begins.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "expr/tree.h"
#include "types/decimal.h"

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

/* Is this a parameter whose value is there to be read? */
static bool
is_ready_parameter(const HwcExpr *expr, const HwcEval *eval)
{
	const Param *param = (const Param *) expr->source;

	return IsA(param, Param) &&
		   (param->paramkind == PARAM_EXTERN ||
			eval->program->econtext->ecxt_param_exec_vals[param->paramid].execPlan == NULL);
}

static void
find_constant(HwcExpr *expr, HwcProgram *program)
{
	NullableDatum *constant = &expr->constant;

	if (expr->memory)
		hwc_scratch_reset(expr->memory);
	constant->value = ExecEvalExprSwitchContext(expr->state, program->econtext, &constant->isnull);
	if (!constant->isnull)
		constant->value = hwc_value_import(constant->value, expr->type, expr->memory);
	expr->known = true;
	program->constants_found++;
}

static bool
eval_constant(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	NullableDatum *constant = &expr->constant;
	int128 value;
	int scale;

	/* A stable function or an initplan runs when the first row needs it, not before. */
	if (!expr->known)
	{
		if (eval->rows[0] >= eval->program->pass.cut)
			*constant = (NullableDatum){.isnull = true};
		else if (eval->speculative && !is_ready_parameter(expr, eval))
			return false;
		else
			find_constant(expr, eval->program);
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

static void
load_in_list(HwcExpr *expr, Datum array_datum)
{
	MemoryContext caller;
	ArrayType *array;
	Datum *values;
	bool *nulls;
	int count;
	int16 length;
	bool by_value;
	char align;

	hwc_scratch_reset(expr->memory);
	caller = MemoryContextSwitchTo(expr->memory->context);
	array = DatumGetArrayTypeP(array_datum);
	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &align);
	deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, align, &values, &nulls, &count);
	MemoryContextSwitchTo(caller);

	for (int i = 0; by_value && i < count; i++)
		values[i] = hwc_sign_extend(values[i], length);
	hwc_value_list_fill(expr->list, values, nulls, count, expr->memory);
	expr->known = true;
}

static bool
search_list(HwcExpr *expr, HwcExpr *sought, const HwcEval *eval, HwcColumn *result)
{
	HwcColumn *values = hwc_expr_eval_datums(sought, eval);
	int n = eval->n;
	int *positions;

	if (values == NULL)
		return false;
	positions = hwc_value_list_find(expr->list, values, n, !eval->speculative, eval->scratch);
	if (positions == NULL)
		return false;
	*result = (HwcColumn){.values = hwc_scratch_array(eval->scratch, Datum, n)};
	for (int i = 0; i < n; i++)
		result->values[i] = (positions[i] != HWC_NOT_LISTED) ^ expr->negated;

	/* A NULL in the list might be any value.  Nothing is in an empty list, not even NULL. */
	if (expr->list->has_null)
	{
		result->nulls = hwc_scratch_array(eval->scratch, bool, n);
		for (int i = 0; i < n; i++)
			result->nulls[i] = positions[i] == HWC_NOT_LISTED;
	}
	else if (expr->list->nentries > 0)
		result->nulls = values->nulls;
	return true;
}

static bool
eval_in_list(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	HwcExpr *array = expr->args[1];

	if (hwc_expr_eval(expr->args[0], eval) == NULL ||
		(!array->known && hwc_expr_eval(array, eval) == NULL))
		return false;
	if (array->constant.isnull)
	{
		*result = hwc_column_repeat((Datum) 0, true, eval->n, eval->scratch);
		return true;
	}
	if (!expr->known)
		load_in_list(expr, array->constant.value);
	return search_list(expr, expr->args[0], eval, result);
}

/* Expressions that evaluate all their arguments and then need no function. */
static bool
eval_simple(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	HwcColumn *arg = hwc_expr_eval(expr->args[0], eval);
	HwcColumn *equal = arg && expr->nargs > 1 ? hwc_expr_eval(expr->args[1], eval) : arg;
	int n = eval->n;

	if (equal == NULL)
		return false;

	if (expr->kind == HWC_EXPR_IS_NULL)
	{
		*result = hwc_column_repeat(expr->negated, false, n, eval->scratch);
		for (int i = 0; arg->nulls && i < n; i++)
			result->values[i] ^= arg->nulls[i];
	}
	else if (expr->kind == HWC_EXPR_NOT)
	{
		*result = (HwcColumn){hwc_scratch_array(eval->scratch, Datum, n), arg->nulls};
		for (int i = 0; i < n; i++)
			result->values[i] = !arg->values[i];
	}
	else
	{
		hwc_column_flatten(arg, n, eval->scratch);
		*result = (HwcColumn){arg->values, hwc_scratch_array(eval->scratch, bool, n)};
		for (int i = 0; i < n; i++)
			result->nulls[i] = hwc_is_null(arg, i) || (!hwc_is_null(equal, i) && equal->values[i]);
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
			hwc_column_expand_codes(result, eval->n, eval->scratch);
			return true;
		case HWC_EXPR_CONSTANT:
			return eval_constant(expr, eval, result);
		case HWC_EXPR_CALL:
		case HWC_EXPR_CONVERT:
			return hwc_expr_call(expr, eval, result);
		case HWC_EXPR_CORE:
			if (expr->subplan && hwc_subplan_is_listed(expr, eval->n))
				return search_list(expr, expr->sought, eval, result);
			return hwc_expr_call(expr, eval, result);
		case HWC_EXPR_AND:
		case HWC_EXPR_OR:
			return hwc_expr_and_or(expr, eval, result);
		case HWC_EXPR_CASE:
			return hwc_expr_case(expr, eval, result);
		case HWC_EXPR_SWITCH:
			return hwc_expr_switch(expr, eval, result);
		case HWC_EXPR_COALESCE:
			return hwc_expr_coalesce(expr, eval, result);
		case HWC_EXPR_IN:
			return eval_in_list(expr, eval, result);
		case HWC_EXPR_NOT:
		case HWC_EXPR_IS_NULL:
		case HWC_EXPR_NULLIF:
			return eval_simple(expr, eval, result);
	}
	pg_unreachable();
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

HwcColumn *
hwc_expr_eval(HwcExpr *expr, const HwcEval *eval)
{
	bool is_leaf = expr->kind == HWC_EXPR_COLUMN || expr->kind == HWC_EXPR_CONSTANT;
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
	}
	if (!eval_node(expr, eval, result))
		return NULL;
	if (expr->shared && !is_leaf)
		remember_rows(expr, eval);
	expr->epoch = eval->epoch;
	return expr->result = result;
}

int
hwc_expr_column(const HwcExpr *expr)
{
	return expr->kind == HWC_EXPR_COLUMN ? expr->column : -1;
}

HwcColumn *
hwc_expr_eval_in_form(HwcExpr *expr, const HwcEval *eval)
{
	bool is_coded = expr->kind == HWC_EXPR_COLUMN && eval->batch->columns[expr->column].dictionary;
	HwcColumn *result;

	if (!is_coded && !(expr->kind == HWC_EXPR_CONSTANT && expr->known))
		return hwc_expr_eval(expr, eval);
	result = hwc_scratch_array(eval->scratch, HwcColumn, 1);
	if (is_coded)
		*result = hwc_column_gather(&eval->batch->columns[expr->column], eval->rows, eval->n,
									eval->scratch);
	else if (expr->constant.isnull)
		*result = hwc_null_column;
	else
		*result = hwc_column_constant(expr->constant.value, eval->scratch);
	return result;
}
