/*
 * expr_call.c
 *	  Evaluates calls: by a kernel where there is one, and otherwise a row at a time.
 *
 * A row goes to a function, to a pair of I/O functions or to core's evaluator, unless
 * the expression's memo has seen its inputs before.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "pgstat.h"

#include "batch/decimal.h"
#include "batch/expr_tree.h"

Datum
hwc_expr_run_core(HwcExpr *expr, const HwcEval *eval, bool *isnull)
{
	ExprContext *econtext = eval->program->econtext;

	ResetExprContext(econtext);
	return ExecEvalExprSwitchContext(expr->state, econtext, isnull);
}

static NullableDatum
row_by_core(HwcExpr *expr, const HwcEval *eval, HwcColumn **args, int i)
{
	const HwcProgram *program = eval->program;
	NullableDatum result;

	for (int a = 0; a < expr->nargs; a++)
	{
		int c = expr->args[a]->column;
		bool inner = c >= program->first_columns;
		TupleTableSlot *slot =
			inner ? program->econtext->ecxt_innertuple : program->econtext->ecxt_outertuple;
		int attribute = inner ? c - program->first_columns : c;

		slot->tts_values[attribute] = args[a]->values[i];
		slot->tts_isnull[attribute] = hwc_is_null(args[a], i);
	}
	result.value = hwc_expr_run_core(expr, eval, &result.isnull);
	return result;
}

static NullableDatum
row_by_conversion(HwcExpr *expr, const HwcColumn *arg, int i)
{
	bool isnull = hwc_is_null(arg, i);
	char *text = isnull ? NULL : OutputFunctionCall(&expr->output, arg->values[i]);

	return (NullableDatum){InputFunctionCall(&expr->input, text, expr->input_parameter, -1),
						   isnull};
}

static inline NullableDatum
row_by_function(HwcExpr *expr, HwcColumn **args, int i)
{
	FunctionCallInfo fcinfo = expr->fcinfo;
	bool tracked = pgstat_track_functions > fcinfo->flinfo->fn_stats;
	PgStat_FunctionCallUsage usage;
	bool any_null = false;
	Datum value;

	for (int a = 0; a < expr->nargs; a++)
	{
		fcinfo->args[a] = (NullableDatum){args[a]->values[i], hwc_is_null(args[a], i)};
		any_null |= fcinfo->args[a].isnull;
	}
	if (any_null && fcinfo->flinfo->fn_strict)
		return (NullableDatum){.isnull = true};

	fcinfo->isnull = false;
	if (tracked)
		pgstat_init_function_usage(fcinfo, &usage);
	value = FunctionCallInvoke(fcinfo);
	if (tracked)
		pgstat_end_function_usage(&usage, true);
	return (NullableDatum){value, fcinfo->isnull};
}

static bool
any_toasted(const HwcExpr *expr, HwcColumn **args, const HwcRowNumber *positions, int n)
{
	for (int a = 0; a < expr->nargs; a++)
		for (int p = 0; expr->args[a]->type.length == -1 && p < n; p++)
			if (!hwc_is_null(args[a], positions[p]) &&
				hwc_is_toasted(args[a]->values[positions[p]]))
				return true;
	return false;
}

/* What tells the rows apart for the memo, or NULL if it cannot be used on them. */
static HwcColumn **
memo_keys(const HwcExpr *expr, HwcCall *call, HwcColumn **args)
{
	HwcColumn **keys;

	if (expr->memo == NULL || expr->kernel == NULL || expr->kernel->coarsen == NULL)
		return expr->memo ? args : NULL;
	keys = memcpy(hwc_scratch_alloc(call->scratch, sizeof(call->args)), call->args,
				  sizeof(call->args));
	return (keys[0] = expr->kernel->coarsen(call)) != NULL ? keys : NULL;
}

static void
eval_rows(HwcExpr *expr, const HwcEval *eval, HwcCall *call, HwcColumn **args,
		  const HwcRowNumber *positions, int n)
{
	HwcColumn **keys = memo_keys(expr, call, args);
	MemoryContext caller = MemoryContextSwitchTo(eval->scratch->context);

	for (int p = 0; p < n; p++)
	{
		int i = positions[p];
		NullableDatum result;
		bool known = keys && hwc_memo_find(expr->memo, keys, i, &result);

		CHECK_FOR_INTERRUPTS();
		if (!known)
			result = expr->kind == HWC_EXPR_CALL   ? row_by_function(expr, args, i)
					 : expr->kind == HWC_EXPR_CORE ? row_by_core(expr, eval, args, i)
												   : row_by_conversion(expr, args[0], i);

		/* Copied, since a function may reuse the memory of its previous result. */
		if (result.isnull)
			hwc_result_set_null(call, i);
		else
			call->result->values[i] = result.value =
				hwc_value_import(result.value, expr->type, eval->scratch);
		if (keys && !known)
			hwc_memo_add(expr->memo, result);
	}
	MemoryContextSwitchTo(caller);
}

static bool *
union_of_nulls(HwcColumn *const *args, int nargs, const HwcEval *eval)
{
	bool *nulls = NULL;

	for (int a = 0; a < nargs; a++)
	{
		const bool *previous = nulls;
		const bool *next = args[a]->nulls;

		if (previous == NULL || next == NULL)
		{
			nulls = previous ? nulls : args[a]->nulls;
			continue;
		}
		nulls = hwc_scratch_array(eval->scratch, bool, eval->n);
		for (int i = 0, n = eval->n; i < n; i++)
			nulls[i] = previous[i] | next[i];
	}
	return nulls;
}

static void
clear_result(HwcCall *call, bool *nulls)
{
	*call->result = (HwcColumn){hwc_scratch_array(call->scratch, Datum, call->n), nulls};
	call->owns_nulls = false;
}

static bool
run_kernel(HwcExpr *expr, const HwcEval *eval, HwcCall *call, HwcColumn **args)
{
	call->variant = expr->kernel->variant;
	call->result_length = expr->type.length;
	call->function = expr->fcinfo;
	for (int a = 0; a < expr->nargs; a++)
	{
		call->args[a] = args[a];
		call->constant[a] = expr->args[a]->kind == HWC_EXPR_CONSTANT;
		call->arg_lengths[a] = expr->args[a]->type.length;
	}
	call->state = &expr->kernel_state;
	clear_result(call, union_of_nulls(args, expr->nargs, eval));
	return expr->kernel->kernel != NULL && expr->kernel->kernel(call);
}

bool
hwc_expr_call(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	HwcColumn **args = hwc_scratch_array(eval->scratch, HwcColumn *, expr->nargs);
	HwcCall call = {.n = eval->n, .scratch = eval->scratch, .result = result};
	const HwcRowNumber *left = hwc_all_rows;
	int nleft = eval->n;

	for (int a = 0; a < expr->nargs; a++)
		if ((args[a] = hwc_expr_eval(expr->args[a], eval)) == NULL)
			return false;

	if (expr->kernel && run_kernel(expr, eval, &call, args))
	{
		if (likely(call.nleft == 0))
			return true;
		left = call.left;
		nleft = call.nleft;
	}
	else
		clear_result(&call, NULL);

	if (eval->speculative && !expr->harmless)
		return false;
	for (int a = 0; a < expr->nargs; a++)
		hwc_column_materialize(args[a], eval->n, eval->scratch);
	if (eval->speculative && any_toasted(expr, args, left, nleft))
		return false;
	eval_rows(expr, eval, &call, args, left, nleft);
	return true;
}
