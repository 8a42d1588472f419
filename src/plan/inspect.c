/*
 * inspect.c
 *	  Questions about a finished plan.  An unknown kind of node gets the cautious answer.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "batch/decimal.h"
#include "batch/functions.h"
#include "exec/agg_state.h"
#include "plan/inspect.h"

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

typedef struct VolatileCount
{
	int calls;
	int per_subplan;
} VolatileCount;

static bool
is_volatile(Oid function, void *context)
{
	return func_volatile(function) == PROVOLATILE_VOLATILE;
}

static bool
count_volatile(Node *node, VolatileCount *count)
{
	if (node == NULL)
		return false;
	if (IsA(node, NextValueExpr) || check_functions_in_node(node, is_volatile, NULL))
		count->calls++;
	else if (IsA(node, SubPlan))
		count->calls += count->per_subplan;
	return expression_tree_walker(node, count_volatile, count);
}

int
hwc_plan_volatile_calls(Plan *plan, int per_subplan)
{
	VolatileCount count = {0, per_subplan};
	ListCell *cell;

	check_stack_depth();
	count_volatile((Node *) hwc_plan_expressions(plan), &count);
	if (IsA(plan, CteScan))
		count.calls += per_subplan;
	foreach(cell, hwc_plan_children(plan))
		count.calls += hwc_plan_volatile_calls(*(Plan **) lfirst(cell), per_subplan);
	return count.calls;
}

/* LIKE raises an error only for a pattern that ends in its escape character. */
static bool
is_harmless_like(const OpExpr *op)
{
	const Const *pattern = llast(op->args);
	const char *text;

	if ((op->opfuncid != F_TEXTLIKE && op->opfuncid != F_TEXTNLIKE &&
		 op->opfuncid != F_BPCHARLIKE && op->opfuncid != F_BPCHARNLIKE) ||
		!IsA(pattern, Const) || pattern->constisnull ||
		hwc_function_lookup(op->opfuncid, op->inputcollid) == NULL)
		return false;
	text = DatumGetPointer(pattern->constvalue);
	return memchr(VARDATA_ANY(text), '\\', VARSIZE_ANY_EXHDR(text)) == NULL;
}

/* Is this a sum or product of numerics that are far too short to overflow? */
static bool
is_bounded_numeric(const Node *node, int depth)
{
	const OpExpr *op = (const OpExpr *) node;
	int128 value;
	int scale;

	if (IsA(node, Var))
		return ((const Var *) node)->vartypmod >= 0;
	if (IsA(node, Const))
		return ((const Const *) node)->constisnull ||
			   hwc_decimal_from_numeric(((const Const *) node)->constvalue, &value, &scale);
	if (IsA(node, FuncExpr))
		return ((const FuncExpr *) node)->funcid == F_NUMERIC_INT4 ||
			   ((const FuncExpr *) node)->funcid == F_NUMERIC_INT8;

	/* A declared column has at most 2000 digits before the point, and numeric holds 131072. */
	return IsA(node, OpExpr) && depth < 5 &&
		   (op->opfuncid == F_NUMERIC_ADD || op->opfuncid == F_NUMERIC_SUB ||
			op->opfuncid == F_NUMERIC_MUL) &&
		   is_bounded_numeric(linitial(op->args), depth + 1) &&
		   is_bounded_numeric(lsecond(op->args), depth + 1);
}

static bool
may_do_harm(Node *node, void *context)
{
	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
		{
			OpExpr *op = (OpExpr *) node;

			if (!hwc_function_is_harmless(op->opfuncid, op->inputcollid, op->args) &&
				!is_harmless_like(op) && !is_bounded_numeric(node, 0))
				return true;
			break;
		}
		case T_FuncExpr:
		{
			FuncExpr *call = (FuncExpr *) node;

			if (!hwc_function_is_harmless(call->funcid, call->inputcollid, call->args))
				return true;
			break;
		}
		case T_ScalarArrayOpExpr:
		{
			ScalarArrayOpExpr *op = (ScalarArrayOpExpr *) node;

			if (!hwc_function_is_harmless(op->opfuncid, op->inputcollid, op->args))
				return true;
			break;
		}
		case T_Aggref:
			/* Counts, extremes and exact sums.  A float sum can overflow. */
			if (hwc_agg_order_matters((Aggref *) node))
				return true;
			break;
		case T_Param:
			/* It may be an initplan that has not run yet. */
			return ((Param *) node)->paramkind != PARAM_EXTERN &&
				   !bms_is_member(((Param *) node)->paramid, context);
		case T_List:
		case T_TargetEntry:
		case T_SortGroupClause:
		case T_Var:
		case T_Const:
		case T_RelabelType:
		case T_BoolExpr:
		case T_NullTest:
		case T_BooleanTest:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
			break;
		default:
			return true;
	}
	return expression_tree_walker(node, may_do_harm, context);
}

bool
hwc_expr_is_harmless(Node *node)
{
	return !may_do_harm(node, NULL);
}

/*
 * "started" says that the node has returned a row and will not be rescanned, so
 * whatever it reads in advance has been read.  "ready" are the parameters that
 * nested loops set.
 */
static bool
is_harmless(Plan *plan, bool started, Bitmapset *ready)
{
	ListCell *cell;

	check_stack_depth();
	if (started && IsA(plan, Sort))
		return true;
	if (may_do_harm((Node *) hwc_plan_expressions(plan), ready))
		return false;

	switch (nodeTag(plan))
	{
		case T_SeqScan:
		case T_IndexScan:
		case T_IndexOnlyScan:
		case T_BitmapHeapScan:
			return true;
		case T_HashJoin:
			return is_harmless(plan->lefttree, started, ready) &&
				   (started || is_harmless(plan->righttree, false, ready));
		case T_NestLoop:
			foreach(cell, ((NestLoop *) plan)->nestParams)
				ready = bms_add_member(bms_copy(ready), ((NestLoopParam *) lfirst(cell))->paramno);
			return is_harmless(plan->lefttree, started, ready) &&
				   is_harmless(plan->righttree, false, ready);
		case T_Append:
		case T_Hash:
		case T_Material:
		case T_Memoize:
		case T_MergeJoin:
		case T_Result:
		case T_SubqueryScan:
		case T_Gather:
			foreach(cell, hwc_plan_children(plan))
				if (!is_harmless(*(Plan **) lfirst(cell), started && IsA(plan, SubqueryScan),
								 ready))
					return false;
			return true;
		default:
			return false;
	}
}

bool
hwc_plan_is_harmless(Plan *plan)
{
	return is_harmless(plan, true, NULL);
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
