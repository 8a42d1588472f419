/*
 * in.c
 *	  Evaluates "x IN (constants)" and "x IN (subquery)" by a search in a list of values.
 *
 * A subquery qualifies if core has hashed its result.  Core's evaluator gets the first rows, and so
 * decides when the subquery runs and builds its table.  If that is small, and enough rows have come
 * to repay the work, its values are put into a list.  They still belong to the table, so the list
 * is given up before core rebuilds that.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "expr/tree.h"
#include "kernel/arith.h"

/* In a longer list, a search is no faster than core's look-up. */
#define MAX_LISTED 8192

/* Listing a value takes about as long as this many of core's look-ups. */
#define ROWS_PER_VALUE 8

/* Up to this many integers, a pass over the rows for each is faster than a search. */
#define MAX_COMPARED 8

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

bool
hwc_list_is_at_hand(HwcExpr *expr, HwcProgram *program)
{
	HwcExpr *array = expr->args[1];

	if (!hwc_constant_is_at_hand(array, program))
		return false;
	if (!expr->known && !array->constant.isnull)
		load_in_list(expr, array->constant.value);
	return true;
}

static bool
is_short_integer_list(const HwcValueList *list)
{
	return list->sought.kind == HWC_KIND_SIGNED && !list->has_null && list->nentries > 0 &&
		   list->nentries <= MAX_COMPARED;
}

static HwcColumn
compare_with_each(const HwcExpr *expr, const HwcColumn *sought, const HwcEval *eval)
{
	HwcColumn result = hwc_column_repeat(expr->negated, false, eval->n, eval->scratch);

	for (int e = 0; e < expr->list->nentries; e++)
		hwc_mark_equal((const int64 *) sought->values, eval->n,
					   (int64) expr->list->entries[e].value, !expr->negated,
					   (int64 *) result.values);
	result.nulls = sought->nulls;
	return result;
}

static bool
search_list(HwcExpr *expr, HwcExpr *sought, const HwcEval *eval, HwcColumn *result)
{
	HwcColumn *values = hwc_expr_eval_datums(sought, eval);
	int n = eval->n;
	int *positions;

	if (values == NULL)
		return false;
	if (is_short_integer_list(expr->list))
	{
		*result = compare_with_each(expr, values, eval);
		return true;
	}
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

bool
hwc_expr_in_list(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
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

static void
list_values(HwcExpr *expr, int count)
{
	TupleHashTable table = expr->subplan->hashtable;
	Form_pg_attribute column = TupleDescAttr(table->tableslot->tts_tupleDescriptor, 0);
	TupleHashIterator iterator;
	TupleHashEntry entry;
	Datum *values;
	bool *nulls;
	int n = 0;

	hwc_scratch_reset(expr->memory);
	values = hwc_scratch_array(expr->memory, Datum, count + 1);
	nulls = hwc_scratch_array(expr->memory, bool, count + 1);
	InitTupleHashIterator(table, &iterator);
	while ((entry = ScanTupleHashTable(table, &iterator)) != NULL)
	{
		Datum value = slot_getattr(
			ExecStoreMinimalTuple(entry->firstTuple, table->tableslot, false), 1, &nulls[n]);

		values[n++] = column->attbyval ? hwc_sign_extend(value, column->attlen) : value;
	}
	if (expr->subplan->havenullrows)
	{
		values[n] = (Datum) 0;
		nulls[n++] = true;
	}
	hwc_value_list_fill(expr->list, values, nulls, n, expr->memory);
	expr->known = true;
}

/* Can the next rows be looked up in the list? */
static bool
subplan_is_listed(HwcExpr *expr, int nrows)
{
	TupleHashTable table = expr->subplan->hashtable;

	/* If the subquery has no rows, core does not even evaluate what is sought. */
	if (table == NULL || !expr->subplan->havehashrows || expr->subplan->planstate->chgParam != NULL)
	{
		expr->known = false;
		expr->rows_seen = 0;
		return false;
	}
	expr->rows_seen += nrows;
	if (!expr->known && table->hashtab->members <= MAX_LISTED &&
		expr->rows_seen >= (int64) ROWS_PER_VALUE * table->hashtab->members)
		list_values(expr, (int) table->hashtab->members);
	return expr->known;
}

bool
hwc_expr_in_subplan(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	if (!subplan_is_listed(expr, eval->n))
		return hwc_expr_call(expr, eval, result);
	if (!search_list(expr, expr->sought, eval, result))
		return false;

	/* An EXISTS that core has turned into an IN is false for a NULL key, and never unknown. */
	if (result->nulls != NULL && expr->subplan->subplan->unknownEqFalse)
	{
		for (int i = 0; i < eval->n; i++)
			result->values[i] &= !result->nulls[i];
		result->nulls = NULL;
	}
	return true;
}
