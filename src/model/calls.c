/*
 * calls.c
 *	  What a report adds to the price of a function, from samples and statistics of its inputs.
 *
 * Nothing here changes a prediction that is made for the planner.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "expr/functions/functions.h"
#include "expr/shape.h"
#include "model/sources.h"
#include "model/walk.h"

/* Fewer calls of a built-in function are not worth a sample. */
#define CALLS_WORTH_TIMING 1000

/* hwc remembers a built-in function's results for about so many inputs, and a user's for more. */
#define REMEMBERED_INPUTS 4096
#define REMEMBERED_DEAR_INPUTS 262144

static HwcCallTimer *
timer_of(const HwcWork *work)
{
	return hwc_is_for_report(work) ? work->predictor->prediction->timer : NULL;
}

void
hwc_predict_detoasting(HwcWork *work, List *values, double rows)
{
	HwcCallTimer *timer = timer_of(work);
	ListCell *cell;

	if (timer == NULL || !(rows > 0))
		return;
	foreach(cell, values)
	{
		Node *value = lfirst(cell);

		if (IsA(value, TargetEntry))
			value = (Node *) ((TargetEntry *) value)->expr;
		value = (Node *) hwc_strip_relabel((Expr *) value);
		if (IsA(value, Var) && ((Var *) value)->vartype != NUMERICOID)
			hwc_formula_add(work->formula, rows, "values detoasted",
							timer->time_detoasting(timer, work->plan, value, work->actual != NULL),
							HWC_CAUSE_EXECUTING);
	}
}

/* The price of a built-in function on plain numbers is known without a sample. */
static bool
is_simple(Oid function, List *args, Oid result)
{
	ListCell *cell;

	if (function >= FirstGenbkiObjectId || !get_typbyval(result))
		return false;
	foreach(cell, args)
	{
		Oid type = exprType(lfirst(cell));

		if (!get_typbyval(type) ||
			(result != BOOLOID && (type == TIMESTAMPOID || type == TIMESTAMPTZOID)))
			return false;
	}
	return true;
}

bool
hwc_predict_timed_calls(HwcWork *work, Node *call, Oid function, List *args, double calls)
{
	HwcCallTimer *timer = timer_of(work);
	bool is_built_in = function < FirstGenbkiObjectId;
	double ns;

	if (timer == NULL || !(calls > 0) || is_simple(function, args, exprType(call)))
		return false;
	ns = timer->time_call(timer, work->plan, call, args,
						  work->actual && (!is_built_in || calls >= CALLS_WORTH_TIMING));
	hwc_formula_add(work->formula, calls, "timed calls", ns, HWC_CAUSE_EXECUTING);
	return ns >= 0;
}

/* The combinations of values that the expression's columns have; 0 if that is not known. */
static double
distinct_inputs(const HwcWork *work, Node *expr)
{
	const PlannedStmt *statement = work->predictor->statement;
	Node *source = hwc_in_terms_of_tables(statement, work->plan, expr);
	double inputs = source != NULL;
	ListCell *cell;

	foreach(cell, list_union(NIL, pull_var_clause(source, 0)))
	{
		const Var *column = lfirst(cell);
		HwcRelationSize table = hwc_table_size(work->predictor, column->varno);
		double distinct = hwc_stated_distinct(table.id, column->varattno);

		inputs *= distinct < 0 ? -distinct * table.tuples : distinct;
	}
	return inputs;
}

/* See expr/memo.c and expr/per_entry.c.  A kernel is spared only by the cache's dictionaries. */
double
hwc_count_evaluations(const HwcWork *work, Node *expr, double rows)
{
	Oid function = IsA(expr, FuncExpr) ? ((FuncExpr *) expr)->funcid
				   : IsA(expr, OpExpr) ? ((OpExpr *) expr)->opfuncid
									   : InvalidOid;
	List *args = IsA(expr, FuncExpr) ? ((FuncExpr *) expr)->args
				 : IsA(expr, OpExpr) ? ((OpExpr *) expr)->args
									 : NIL;
	bool is_spared = work->formula->has_encoded_values;
	double inputs;

	if (!OidIsValid(function) && !IsA(expr, CoerceViaIO) && !IsA(expr, ScalarArrayOpExpr))
		return rows;
	if (OidIsValid(function) && !hwc_function_has_kernel(function, C_COLLATION_OID, args))
		is_spared = true;
	if (!is_spared || (inputs = distinct_inputs(work, expr)) == 0 ||
		inputs > (function >= FirstGenbkiObjectId ? REMEMBERED_DEAR_INPUTS : REMEMBERED_INPUTS))
		return rows;
	return Min(rows, inputs * work->request.processes);
}

/* A cached string with few values is its code.  A uuid is no word, and is hashed like a string. */
HwcOperation
hwc_operation_on_key(const HwcWork *work, Node *key)
{
	HwcOperation operation = hwc_operation_on(exprType(key));
	double values;

	if (!hwc_is_for_report(work))
		return operation;
	if (operation == HWC_OPERATION_SIMPLE)
		return get_typbyval(exprType(key)) ? operation : HWC_OPERATION_STRING;
	values = work->formula->has_encoded_values ? distinct_inputs(work, key) : 0;
	return values > 0 && values <= REMEMBERED_INPUTS ? HWC_OPERATION_SIMPLE : operation;
}
