/*
 * simple.c
 *	  Evaluates columns, constants, NOT, IS NULL and NULLIF.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/memutils.h"

#include "expr/tree.h"
#include "types/decimal.h"

/* A constant keeps its column once it has been repeated for this many rows. */
#define ROWS_BEFORE_KEEPING (4 * HWC_BATCH_ROWS)

typedef struct HwcRepeatedValue
{
	HwcColumn column; /* not set while the constant is unknown */
	HwcDecimals decimals;
	Datum arrays[FLEXIBLE_ARRAY_MEMBER]; /* the values, and for a numeric the scaled integers */
} HwcRepeatedValue;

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
	expr->rows_repeated = 0;
	if (expr->repeated)
		expr->repeated->column = (HwcColumn){0};
	program->constants_found++;
}

bool
hwc_constant_is_at_hand(HwcExpr *expr, HwcProgram *program)
{
	if (!expr->known && is_ready_parameter(expr, program))
		find_constant(expr, program);
	return expr->known;
}

static HwcColumn
repeat_constant(const HwcExpr *expr, int n, HwcScratch *scratch)
{
	NullableDatum constant = expr->constant;
	HwcColumn column =
		hwc_column_repeat(constant.isnull ? 0 : constant.value, constant.isnull, n, scratch);
	int128 value;
	int scale;

	if (expr->is_numeric && !constant.isnull &&
		hwc_decimal_from_numeric(constant.value, &value, &scale) && value == (int64) value)
	{
		HwcColumn narrow = hwc_column_repeat((Datum) value, false, n, scratch);

		column.decimals = hwc_scratch_array(scratch, HwcDecimals, 1);
		*column.decimals = (HwcDecimals){.narrow = (int64 *) narrow.values, .scale = scale};
	}
	return column;
}

static void
keep_repeated(HwcExpr *expr, const HwcEval *eval)
{
	const Size array_size = sizeof(Datum) * HWC_BATCH_ROWS;
	Size size = offsetof(HwcRepeatedValue, arrays) + array_size * (1 + expr->is_numeric);
	HwcRepeatedValue *kept = expr->repeated;
	HwcColumn column;

	if (kept == NULL)
	{
		if (!hwc_program_may_keep(eval->program, size))
			return;
		kept = expr->repeated = MemoryContextAlloc(GetMemoryChunkContext(expr), size);
		eval->program->kept_bytes += size;
	}
	column = repeat_constant(expr, HWC_BATCH_ROWS, eval->scratch);
	kept->column = (HwcColumn){.values = memcpy(kept->arrays, column.values, array_size)};
	if (column.decimals == NULL)
		return;
	kept->decimals = (HwcDecimals){
		.narrow = memcpy(kept->arrays + HWC_BATCH_ROWS, column.decimals->narrow, array_size),
		.scale = column.decimals->scale};
	kept->column.decimals = &kept->decimals;
}

static bool
has_kept_column(const HwcExpr *expr)
{
	return expr->known && expr->repeated && hwc_column_is_set(&expr->repeated->column);
}

bool
hwc_expr_constant(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	/* A stable function or an initplan runs when the first row needs it, not before. */
	if (!expr->known)
	{
		if (eval->rows[0] >= eval->program->pass.cut)
			expr->constant = (NullableDatum){.isnull = true};
		else if (eval->speculative && !is_ready_parameter(expr, eval->program))
			return false;
		else
			find_constant(expr, eval->program);
	}

	expr->rows_repeated += eval->n;
	if (!has_kept_column(expr) && expr->rows_repeated > ROWS_BEFORE_KEEPING &&
		!expr->constant.isnull)
		keep_repeated(expr, eval);
	*result = has_kept_column(expr) ? expr->repeated->column
									: repeat_constant(expr, eval->n, eval->scratch);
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
