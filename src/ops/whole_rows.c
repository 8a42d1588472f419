/*
 * whole_rows.c
 *	  Spells out a scan's references to its whole row.
 *
 * Core makes a whole-row value from the slot of its own scan node, which hwc's nodes lack.  A ROW()
 * with the same type and names gives the same value, and shows the model and the cache which
 * columns are read.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/typcache.h"

#include "inspect/inspect.h"
#include "ops/whole_rows.h"

typedef struct Expansion
{
	const RangeTblEntry *entry;
	const Plan *query; /* NULL for a table */
} Expansion;

static List *
columns_of_table(const Var *row)
{
	TupleDesc desc = lookup_rowtype_tupdesc(row->vartype, -1);
	List *columns = NIL;

	for (int a = 0; a < desc->natts; a++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, a);

		if (column->attisdropped)
			columns = lappend(columns, makeNullConst(INT4OID, -1, InvalidOid));
		else
			columns = lappend(columns, makeVar(row->varno, column->attnum, column->atttypid,
											   column->atttypmod, column->attcollation, 0));
	}
	ReleaseTupleDesc(desc);
	return columns;
}

static List *
columns_of_query(const Var *row, const Plan *query)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, query->targetlist)
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			columns = lappend(columns, makeVarFromTargetEntry(row->varno, lfirst(cell)));
	return columns;
}

static Node *
expand(Node *node, Expansion *expansion)
{
	const Var *var = (const Var *) node;
	RowExpr *row;

	if (node == NULL)
		return NULL;
	if (!IsA(node, Var) || var->varattno != InvalidAttrNumber)
		return expression_tree_mutator(node, expand, expansion);

	row = makeNode(RowExpr);
	row->args = expansion->query ? columns_of_query(var, expansion->query) : columns_of_table(var);
	row->row_typeid = var->vartype;
	row->row_format = COERCE_IMPLICIT_CAST;
	row->colnames = var->vartype == RECORDOID ? expansion->entry->eref->colnames : NIL;
	row->location = -1;
	return (Node *) row;
}

Plan
hwc_expand_whole_rows(const Scan *scan, const PlannedStmt *statement)
{
	Plan plan = scan->plan;
	Expansion expansion = {.entry = rt_fetch(scan->scanrelid, statement->rtable)};

	if (!hwc_uses_special_columns((Node *) list_make2(plan.targetlist, plan.qual)))
		return plan;
	if (IsA(scan, SubqueryScan))
		expansion.query = ((const SubqueryScan *) scan)->subplan;
	else if (IsA(scan, CteScan))
		expansion.query = list_nth(statement->subplans, ((const CteScan *) scan)->ctePlanId - 1);
	plan.targetlist = (List *) expand((Node *) plan.targetlist, &expansion);
	plan.qual = (List *) expand((Node *) plan.qual, &expansion);
	return plan;
}
