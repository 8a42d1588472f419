/*
 * inspect.c
 *	  Questions about a finished plan.  An unknown kind of node gets the cautious answer.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "inspect/inspect.h"
#include "inspect/refusal.h"
#include "node/input.h"

List *
hwc_plan_children(Plan *plan)
{
	List *children = NIL;
	List *members = NIL;
	ListCell *cell;

	if (plan->lefttree)
		children = lappend(children, &plan->lefttree);
	if (plan->righttree)
		children = lappend(children, &plan->righttree);

	if (IsA(plan, SubqueryScan))
		children = lappend(children, &((SubqueryScan *) plan)->subplan);
	else if (IsA(plan, Append))
		members = ((Append *) plan)->appendplans;
	else if (IsA(plan, MergeAppend))
		members = ((MergeAppend *) plan)->mergeplans;
	else if (IsA(plan, BitmapAnd))
		members = ((BitmapAnd *) plan)->bitmapplans;
	else if (IsA(plan, BitmapOr))
		members = ((BitmapOr *) plan)->bitmapplans;
	else if (IsA(plan, CustomScan))
		members = ((CustomScan *) plan)->custom_plans;
	foreach(cell, members)
		children = lappend(children, &lfirst(cell));
	return children;
}

static void
count_ids(Plan *plan, int *count)
{
	ListCell *cell;

	check_stack_depth();
	*count = Max(*count, plan->plan_node_id + 1);
	foreach(cell, hwc_plan_children(plan))
		count_ids(*(Plan **) lfirst(cell), count);
}

int
hwc_count_planned_ids(const PlannedStmt *statement)
{
	int count = 0;
	ListCell *cell;

	count_ids(statement->planTree, &count);
	foreach(cell, statement->subplans)
		if (lfirst(cell))
			count_ids(lfirst(cell), &count);
	return count;
}

bool
hwc_keeps_columns(const Plan *plan)
{
	ListCell *cell;

	foreach(cell, plan->targetlist)
	{
		const TargetEntry *entry = lfirst(cell);

		if (!IsA(entry->expr, Var) || ((const Var *) entry->expr)->varattno != entry->resno)
			return false;
	}
	return true;
}

bool
hwc_may_give_batches(const Plan *plan)
{
	return IsA(plan, Append) || (IsA(plan, ForeignScan) && hwc_plan_is_source(plan)) ||
		   hwc_has_trait(plan, HWC_MAY_GIVE_BATCHES);
}

/* SPI, SQL functions and the protocol's Bind all set an error context while they plan. */
bool
hwc_reader_may_stop(void)
{
	return error_context_stack != NULL && !hwc_refusals_are_heard();
}

static List *
own_expressions(Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Result:
			return list_make1(((Result *) plan)->resconstantqual);
		case T_IndexScan:
			return list_make2(((IndexScan *) plan)->indexqualorig,
							  ((IndexScan *) plan)->indexorderbyorig);
		case T_IndexOnlyScan:
			return list_make2(((IndexOnlyScan *) plan)->indexqual,
							  ((IndexOnlyScan *) plan)->indexorderby);
		case T_BitmapHeapScan:
			return ((BitmapHeapScan *) plan)->bitmapqualorig;
		case T_SampleScan:
			return list_make1(((SampleScan *) plan)->tablesample);
		case T_TidScan:
			return ((TidScan *) plan)->tidquals;
		case T_TidRangeScan:
			return ((TidRangeScan *) plan)->tidrangequals;
		case T_WindowAgg:
			return list_make2(((WindowAgg *) plan)->startOffset, ((WindowAgg *) plan)->endOffset);
		case T_FunctionScan:
			return ((FunctionScan *) plan)->functions;
		case T_TableFuncScan:
			return list_make1(((TableFuncScan *) plan)->tablefunc);
		case T_ValuesScan:
			return ((ValuesScan *) plan)->values_lists;
		case T_ForeignScan:
			return ((ForeignScan *) plan)->fdw_exprs;
		case T_CustomScan:
			return ((CustomScan *) plan)->custom_exprs;
		case T_NestLoop:
			return ((Join *) plan)->joinqual;
		case T_MergeJoin:
			return list_make2(((Join *) plan)->joinqual, ((MergeJoin *) plan)->mergeclauses);
		case T_HashJoin:
			return list_make2(((Join *) plan)->joinqual, ((HashJoin *) plan)->hashclauses);
		case T_Limit:
			return list_make2(((Limit *) plan)->limitOffset, ((Limit *) plan)->limitCount);
		default:
			return NIL;
	}
}

List *
hwc_plan_expressions(Plan *plan)
{
	return list_make3(plan->targetlist, plan->qual, own_expressions(plan));
}

bool
hwc_plan_reads_foreign_table(Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, hwc_plan_children(plan))
		if (hwc_plan_reads_foreign_table(*(Plan **) lfirst(cell)))
			return true;
	return IsA(plan, ForeignScan);
}

/* Goes by the text of a user's function, so it may be wrong in both directions. */
static bool
body_mentions(Oid caller, Oid function)
{
	HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(caller));
	bool isnull;
	Datum body;
	bool mentions;

	if (!HeapTupleIsValid(row))
		return false;
	body = SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosqlbody, &isnull);
	if (isnull)
	{
		char *source =
			TextDatumGetCString(SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosrc, &isnull));

		mentions = strcasestr(source, get_func_name(function)) != NULL;
	}
	else
		mentions = strstr(TextDatumGetCString(body), psprintf(":funcid %u ", function)) != NULL;
	ReleaseSysCache(row);
	return mentions;
}

static bool
is_or_calls(Oid caller, void *function)
{
	return caller == *(Oid *) function ||
		   (caller >= FirstNormalObjectId && body_mentions(caller, *(Oid *) function));
}

static bool
find_call(Node *node, Oid *function)
{
	if (node == NULL)
		return false;
	return check_functions_in_node(node, is_or_calls, function) ||
		   expression_tree_walker(node, find_call, function);
}

static bool
plan_calls(Plan *plan, Oid function)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, hwc_plan_children(plan))
		if (plan_calls(*(Plan **) lfirst(cell), function))
			return true;
	return find_call((Node *) hwc_plan_expressions(plan), &function) ||
		   (IsA(plan, CustomScan) &&
			find_call((Node *) ((CustomScan *) plan)->custom_scan_tlist, &function));
}

bool
hwc_statement_calls(const PlannedStmt *statement, Oid function)
{
	ListCell *cell;

	foreach(cell, statement->subplans)
		if (lfirst(cell) && plan_calls(lfirst(cell), function))
			return true;
	return plan_calls(statement->planTree, function);
}

static bool
find_special_column(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varattno <= 0;
	return expression_tree_walker(node, find_special_column, context);
}

bool
hwc_uses_special_columns(Node *node)
{
	return find_special_column(node, NULL);
}

static bool
find_transaction_column(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varattno < SelfItemPointerAttributeNumber &&
			   ((Var *) node)->varattno != TableOidAttributeNumber;
	return expression_tree_walker(node, find_transaction_column, context);
}

bool
hwc_uses_transaction_columns(Node *node)
{
	return find_transaction_column(node, NULL);
}

static bool
find_record(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->vartype == RECORDOID;
	return expression_tree_walker(node, find_record, context);
}

bool
hwc_uses_record(Node *node)
{
	return find_record(node, NULL);
}

typedef struct AttributeSearch
{
	int varno;
	Bitmapset *attributes;
} AttributeSearch;

static bool
collect_attributes(Node *node, AttributeSearch *search)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) && ((Var *) node)->varno == search->varno)
		search->attributes = bms_add_member(search->attributes, Max(((Var *) node)->varattno, 0));
	return expression_tree_walker(node, collect_attributes, search);
}

Bitmapset *
hwc_attributes_of(Node *node, int varno)
{
	AttributeSearch search = {varno};

	collect_attributes(node, &search);
	return search.attributes;
}
