/*
 * expressions.c
 *	  What expressions cost, row by row and in batches.
 *
 * A function is priced by the type that it works on, or by its declared cost if
 * it is not built in.  After a run, a report times it on a sample where it can.
 * A subplan is not priced here: its calls are counted, and predict.c takes it up later.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "expr/functions/functions.h"
#include "inspect/operands.h"
#include "model/walk.h"

typedef struct Evaluation
{
	HwcWork *work;
	double rows;
} Evaluation;

HwcOperation
hwc_operation_on(Oid type)
{
	switch (type)
	{
		case NUMERICOID:
			return HWC_OPERATION_NUMERIC;
		case BPCHAROID:
		case BYTEAOID:
		case JSONBOID:
		case NAMEOID:
		case TEXTOID:
		case VARCHAROID:
			return HWC_OPERATION_STRING;
		default:
			return HWC_OPERATION_SIMPLE;
	}
}

static double
declared_cost(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	double cost = 1;

	if (tuple != NULL)
	{
		cost = ((Form_pg_proc) GETSTRUCT(tuple))->procost;
		ReleaseSysCache(tuple);
	}
	return cost;
}

/* Comparisons need no calendar. */
static bool
uses_calendar(List *args, Oid result)
{
	ListCell *cell;

	foreach(cell, args)
		if (exprType(lfirst(cell)) == TIMESTAMPOID || exprType(lfirst(cell)) == TIMESTAMPTZOID)
			return result != BOOLOID && result != INTERVALOID;
	return false;
}

/* "times" is how often each call evaluates the function: more than once in a search of a list. */
static void
add_calls(const Evaluation *evaluation, Node *call, Oid function, List *args, double times)
{
	HwcWork *work = evaluation->work;
	double calls = evaluation->rows * times;
	Oid result = exprType(call);
	HwcOperation kind = hwc_operation_on(args ? exprType(linitial(args)) : result);
	bool has_kernel = work->batched && hwc_function_has_kernel(function, C_COLLATION_OID, args);

	if (!has_kernel && hwc_predict_timed_calls(work, call, function, args, evaluation->rows))
		return;
	hwc_predict_detoasting(work, args, evaluation->rows);
	switch (function)
	{
		case F_BPCHARLIKE:
		case F_BPCHARNLIKE:
		case F_TEXTLIKE:
		case F_TEXTNLIKE:
			kind = HWC_OPERATION_PATTERN;
			break;
		case F_JSONB_CONTAINS:
		case F_JSONB_EXISTS:
		case F_JSONB_EXTRACT_PATH:
		case F_JSONB_EXTRACT_PATH_TEXT:
		case F_JSONB_OBJECT_FIELD:
		case F_JSONB_OBJECT_FIELD_TEXT:
			/* A search among the keys, and in core a copy or two. */
			kind = HWC_OPERATION_PATTERN;
			calls *= has_kernel ? 1 : 2;
			break;
		case F_JSON_BUILD_ARRAY_ANY:
		case F_JSON_BUILD_OBJECT_ANY:
		case F_JSONB_BUILD_ARRAY_ANY:
		case F_JSONB_BUILD_OBJECT_ANY:
			/* Core looks up the type of each argument, and prints it. */
			kind = has_kernel ? HWC_OPERATION_STRING : HWC_OPERATION_NUMERIC;
			calls *= list_length(args) * (has_kernel ? 1 : 2);
			break;
		case F_LOWER_TEXT:
		case F_UPPER_TEXT:
		case F_TEXTICLIKE:
		case F_TEXTICNLIKE:
			/* These convert the string before they match it. */
			kind = HWC_OPERATION_PATTERN;
			calls *= has_kernel ? 2 : 4;
			break;
		case F_TEXTICREGEXEQ:
		case F_TEXTICREGEXNE:
		case F_TEXTREGEXEQ:
		case F_TEXTREGEXNE:
			/* Core builds its automaton again for each string. */
			kind = HWC_OPERATION_PATTERN;
			calls *= has_kernel ? 2 : 8;
			break;
		default:
			/* Making a value takes an allocation; comparing two numerics takes none. */
			if (uses_calendar(args, result))
				kind = HWC_OPERATION_CALENDAR;
			else if (hwc_operation_on(result) != HWC_OPERATION_SIMPLE)
				kind = has_kernel ? Max(kind, hwc_operation_on(result)) : HWC_OPERATION_NUMERIC;
			else if (kind == HWC_OPERATION_NUMERIC && !has_kernel)
				calls /= 2;
			if (function >= FirstGenbkiObjectId)
				calls *= declared_cost(function);
	}
	hwc_cost_operations(work->formula, kind, calls, has_kernel);
}

/* A search of a list ends half way on average, and a long one is hashed. */
static double
comparisons_per_search(const ScalarArrayOpExpr *search, bool batched)
{
	const Const *array = lsecond(search->args);

	if (OidIsValid(search->hashfuncid))
		return batched ? 1 : 3;
	if (IsA(array, Const) && !array->constisnull &&
		!VARATT_IS_EXTENDED(DatumGetPointer(array->constvalue)))
	{
		ArrayType *values = (ArrayType *) DatumGetPointer(array->constvalue);

		return ARR_NDIM(values) == 1 ? (ARR_DIMS(values)[0] + 1) / 2.0 : 1;
	}
	return 5;
}

static void
call_subplan(HwcWork *work, const SubPlan *subplan, double calls)
{
	HwcPredictor *predictor = work->predictor;
	const Plan *plan = list_nth(predictor->statement->subplans, subplan->plan_id - 1);
	HwcRequest *request = &predictor->subplans[subplan->plan_id - 1];
	const double *most_calls = predictor->prediction->most_calls;
	double loops;
	double fraction = 1;
	ListCell *cell;

	if (plan == NULL)
		return;
	if (most_calls)
		calls = Min(calls, most_calls[subplan->plan_id - 1]);
	loops = Max(request->loops, calls); /* a plan may mention one call twice */
	if (subplan->useHashTable)
	{
		bool in_batches = work->batched && hwc_is_for_report(work);

		loops = hwc_predict_rebuilds(work, plan);
		hwc_formula_execute(work->formula, calls + loops * plan->plan_rows, "subplan lookups",
							in_batches ? HWC_FIG_BATCH_PROBE_ROW : HWC_FIG_GROUP_ROW);
		hwc_formula_random(work->formula, 2 * (calls + loops * plan->plan_rows),
						   plan->plan_rows * (plan->plan_width + HWC_TUPLE_OVERHEAD),
						   in_batches ? HWC_ACCESS_PREFETCHED : HWC_ACCESS_DEPENDENT);
	}
	else
	{
		if (subplan->subLinkType == EXISTS_SUBLINK)
			fraction = hwc_share(1, plan->plan_rows);
		else if (subplan->testexpr != NULL)
			fraction = 0.5;
		hwc_formula_execute(work->formula, calls, "subplan calls", HWC_FIG_STORE_ROW);
		hwc_predict_expression(work, subplan->testexpr, calls * fraction * plan->plan_rows);
	}

	*request = hwc_request(work, loops, fraction);
	request->keys_in_order =
		subplan->args ? hwc_column_order(predictor, work->plan, linitial(subplan->args)) : 0;
	foreach(cell, subplan->parParam)
		predictor->changes[lfirst_int(cell)] = loops;
}

/* hwc evaluates a comparison's stable operand once. */
static void
evaluate_operands(const Evaluation *evaluation, List *operands)
{
	ListCell *cell;

	foreach(cell, operands)
		if (!evaluation->work->batched || !hwc_operand_is_stable(lfirst(cell)))
			hwc_predict_expression(evaluation->work, lfirst(cell), evaluation->rows);
}

static bool
evaluate(Node *node, Evaluation *evaluation)
{
	HwcWork *work = evaluation->work;
	double rows = evaluation->rows;
	ListCell *cell;

	if (node == NULL)
		return false;
	if (unlikely(hwc_is_for_report(work)) && work->batched)
	{
		double distinct = hwc_count_evaluations(work, node, rows);

		if (distinct < rows)
		{
			hwc_formula_execute(work->formula, rows, "results looked up",
								work->formula->has_encoded_values ? HWC_FIG_BATCH_COLUMN
																  : HWC_FIG_BATCH_GROUP_ROW);
			hwc_predict_expression(work, node, distinct);
			return false;
		}
	}
	switch (nodeTag(node))
	{
		case T_Aggref:
		case T_WindowFunc:
			return false;
		case T_DistinctExpr:
		case T_NullIfExpr:
		case T_OpExpr:
			if (hwc_array_operator_kernel((OpExpr *) node) != NULL)
				hwc_cost_operations(work->formula, HWC_OPERATION_PATTERN, rows, work->batched);
			else
				add_calls(evaluation, node, ((OpExpr *) node)->opfuncid, ((OpExpr *) node)->args,
						  1);
			if (((OpExpr *) node)->opresulttype != BOOLOID)
				break;
			evaluate_operands(evaluation, ((OpExpr *) node)->args);
			return false;
		case T_FuncExpr:
			add_calls(evaluation, node, ((FuncExpr *) node)->funcid, ((FuncExpr *) node)->args, 1);
			break;
		case T_ScalarArrayOpExpr:
		{
			ScalarArrayOpExpr *search = (ScalarArrayOpExpr *) node;

			add_calls(evaluation, node, search->opfuncid, search->args,
					  comparisons_per_search(search, work->batched));
			evaluate_operands(evaluation, search->args);
			return false;
		}
		case T_CoerceViaIO:
		{
			bool has_kernel = work->batched && hwc_cast_kernel((CoerceViaIO *) node);

			if (has_kernel ||
				!hwc_predict_timed_calls(work, node, InvalidOid,
										 list_make1(((CoerceViaIO *) node)->arg), rows))
				hwc_cost_operations(work->formula, HWC_OPERATION_NUMERIC, 2 * rows, has_kernel);
			break;
		}
		case T_BoolExpr:
			/* An AND stops early about half of the time, and an OR seldom. */
			foreach(cell, ((BoolExpr *) node)->args)
			{
				hwc_predict_expression(work, lfirst(cell), rows);
				rows /= is_andclause(node) ? 2 : 1;
			}
			return false;
		case T_CaseWhen:
			hwc_predict_expression(work, (Node *) ((CaseWhen *) node)->expr, rows);
			hwc_predict_expression(work, (Node *) ((CaseWhen *) node)->result, rows / 2);
			return false;
		case T_SubPlan:
			call_subplan(work, (SubPlan *) node, rows);
			hwc_predict_expression(work, (Node *) ((SubPlan *) node)->args, rows);
			return false;
		default:
			break;
	}
	return expression_tree_walker(node, evaluate, evaluation);
}

void
hwc_predict_expression(HwcWork *work, Node *expr, double rows)
{
	evaluate(expr, &(Evaluation){work, rows});
}

void
hwc_predict_conditions(HwcWork *work, List *conditions, double rows, double passed)
{
	double each;
	ListCell *cell;

	if (conditions == NIL)
		return;

	/* We know only what all of them let through, so each gets an equal part. */
	each = pow(hwc_share(Max(passed, rows / 1000), rows), 1.0 / list_length(conditions));
	foreach(cell, conditions)
	{
		hwc_predict_expression(work, lfirst(cell), rows);
		if (!work->batched)
			hwc_formula_mispredict(work->formula, rows * Min(each, 1 - each));
		rows *= each;
	}
}

void
hwc_count_key(HwcKeyCounts *keys, const Node *key)
{
	keys->all++;
	keys->of[hwc_operation_on(exprType(key))]++;
}

void
hwc_predict_output(HwcWork *work, double examined)
{
	hwc_predict_conditions(work, hwc_work_filter(work), examined,
						   work->actual ? work->rows : work->rows / work->request.kept);
	hwc_predict_expression(work, (Node *) hwc_work_outputs(work), work->rows);
}
