/*
 * simple.c
 *	  Evaluates columns, constants, NOT, IS NULL and NULLIF.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "expr/tree.h"
#include "types/decimal.h"

bool
hwc_expr_read_column(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	*result =
		hwc_column_gather(&eval->batch->columns[expr->column], eval->rows, eval->n, eval->scratch);
	hwc_column_expand_codes(result, eval->n, eval->scratch);
	return true;
}

/* Is this a parameter whose value is there to be read? */
static bool
is_ready_parameter(const HwcExpr *expr, const HwcProgram *program)
{
	const Param *param = (const Param *) expr->source;

	return IsA(param, Param) &&
		   (param->paramkind == PARAM_EXTERN ||
			program->econtext->ecxt_param_exec_vals[param->paramid].execPlan == NULL);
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

bool
hwc_constant_is_at_hand(HwcExpr *expr, HwcProgram *program)
{
	if (!expr->known && is_ready_parameter(expr, program))
		find_constant(expr, program);
	return expr->known;
}

bool
hwc_expr_constant(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	NullableDatum *constant = &expr->constant;
	int128 value;
	int scale;

	/* A stable function or an initplan runs when the first row needs it, not before. */
	if (!expr->known)
	{
		if (eval->rows[0] >= eval->program->pass.cut)
			*constant = (NullableDatum){.isnull = true};
		else if (eval->speculative && !is_ready_parameter(expr, eval->program))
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

/* These kinds evaluate all their arguments, and then need no function. */
bool
hwc_expr_simple(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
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
