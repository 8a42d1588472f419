/*
 * subplan.c
 *	  Evaluates "x IN (subquery)" by a search, where core has hashed the subquery's result.
 *
 * Core's evaluator gets the first rows, and so decides when the subquery runs and builds its
 * table.  If that is small, and enough rows have come to repay the work, its values are put into
 * a list.  They still belong to the table, so the list is given up before core rebuilds that.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "expr/tree.h"

/* In a longer list, a search is no faster than core's look-up. */
#define MAX_LISTED 8192

/* Listing a value takes about as long as this many of core's look-ups. */
#define ROWS_PER_VALUE 8

void
hwc_subplan_prepare(HwcProgram *program, HwcExpr *expr)
{
	const SubPlan *subplan = (const SubPlan *) expr->source;
	const OpExpr *test = (const OpExpr *) subplan->testexpr;

	if (!subplan->useHashTable || !IsA(test, OpExpr) || contain_subplans((Node *) test) ||
		contain_volatile_functions((Node *) test) ||
		!IsA(hwc_strip_relabel(lsecond(test->args)), Param) ||
		hwc_equality_kind(test->opfuncid, test->inputcollid) == HWC_KIND_OPAQUE)
		return;

	/* Compiling the expression has just added it. */
	expr->subplan = llast_node(SubPlanState, program->parent->subPlan);
	expr->sought = hwc_expr_compile(program, linitial(test->args));
	expr->list =
		hwc_value_list_create(test->opno, test->inputcollid, exprType(linitial(test->args)),
							  exprType(lsecond(test->args)));
	expr->memory = palloc(sizeof(HwcScratch));
	hwc_scratch_init(expr->memory);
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

bool
hwc_subplan_is_listed(HwcExpr *expr, int nrows)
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
