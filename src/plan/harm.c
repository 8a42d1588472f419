/*
 * harm.c
 *	  Finds what could raise an error or have an effect.  What is not known here could.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "batch/decimal.h"
#include "batch/functions.h"
#include "exec/agg_ordered.h"
#include "exec/window.h"
#include "plan/harm.h"
#include "plan/inspect.h"

typedef struct Trust
{
	const Bitmapset *ready;		  /* parameters that are known to have a value */
	const PlannedStmt *statement; /* if set, its subplans are being checked separately */
	bool limits;				  /* do LIMITs in subqueries pick the same rows? */
} Trust;

/* LIKE raises an error only for a pattern that ends in its escape character. */
static bool
is_harmless_like(const OpExpr *op)
{
	const Const *pattern = llast(op->args);
	const char *text;

	if ((op->opfuncid != F_TEXTLIKE && op->opfuncid != F_TEXTNLIKE &&
		 op->opfuncid != F_BPCHARLIKE && op->opfuncid != F_BPCHARNLIKE &&
		 op->opfuncid != F_TEXTICLIKE && op->opfuncid != F_TEXTICNLIKE) ||
		!IsA(pattern, Const) || pattern->constisnull ||
		hwc_function_lookup(op->opfuncid, op->inputcollid) == NULL)
		return false;
	text = DatumGetPointer(pattern->constvalue);
	return memchr(VARDATA_ANY(text), '\\', VARSIZE_ANY_EXHDR(text)) == NULL;
}

#define MAX_NUMERIC_DEPTH 5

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
	if (depth == MAX_NUMERIC_DEPTH)
		return false;
	if (IsA(node, Aggref))
	{
		const Aggref *total = (const Aggref *) node;

		if (total->aggfnoid == F_SUM_NUMERIC || total->aggfnoid == F_AVG_NUMERIC)
			return is_bounded_numeric((Node *) linitial_node(TargetEntry, total->args)->expr,
									  depth + 1);
		return total->aggfnoid == F_SUM_INT8 || total->aggfnoid == F_AVG_INT2 ||
			   total->aggfnoid == F_AVG_INT4 || total->aggfnoid == F_AVG_INT8;
	}
	if (IsA(node, FuncExpr))
	{
		const FuncExpr *call = (const FuncExpr *) node;

		if (call->funcid == F_ROUND_NUMERIC_INT4)
			return is_bounded_numeric(linitial(call->args), depth + 1);
		return call->funcid == F_NUMERIC_INT4 || call->funcid == F_NUMERIC_INT8;
	}

	/* A declared column has at most 2000 digits before the point, and numeric holds 131072. */
	return IsA(node, OpExpr) &&
		   (op->opfuncid == F_NUMERIC_ADD || op->opfuncid == F_NUMERIC_SUB ||
			op->opfuncid == F_NUMERIC_MUL) &&
		   is_bounded_numeric(linitial(op->args), depth + 1) &&
		   is_bounded_numeric(lsecond(op->args), depth + 1);
}

static bool
returns_one_row(const Plan *plan)
{
	if (plan && IsA(plan, Limit))
	{
		const Const *count = (const Const *) ((const Limit *) plan)->limitCount;

		return count && IsA(count, Const) && !count->constisnull && count->constvalue == 1 &&
			   ((const Limit *) plan)->limitOption != LIMIT_OPTION_WITH_TIES;
	}
	return plan && IsA(plan, Agg) && ((const Agg *) plan)->aggstrategy == AGG_PLAIN &&
		   ((const Agg *) plan)->groupingSets == NIL;
}

/* A scalar subquery raises an error if it finds a second row. */
static bool
is_harmless_link(const SubPlan *link, const PlannedStmt *statement)
{
	if (link->subLinkType == EXPR_SUBLINK)
		return returns_one_row(list_nth(statement->subplans, link->plan_id - 1));
	return link->subLinkType == EXISTS_SUBLINK || link->subLinkType == ANY_SUBLINK ||
		   link->subLinkType == ALL_SUBLINK || link->subLinkType == CTE_SUBLINK;
}

static bool
is_users_or_volatile(Oid function, void *context)
{
	return function >= FirstGenbkiObjectId || func_volatile(function) == PROVOLATILE_VOLATILE;
}

static bool
varies(Node *node, void *context)
{
	if (node == NULL || IsA(node, Const) || IsA(node, SQLValueFunction))
		return false;
	return !(IsA(node, OpExpr) || IsA(node, FuncExpr) || IsA(node, List)) ||
		   check_functions_in_node(node, is_users_or_volatile, NULL) ||
		   expression_tree_walker(node, varies, context);
}

/* Such as now() - interval '1 day'.  The planner has worked it out already, for its estimates. */
static bool
is_fixed_moment(Node *node)
{
	Oid type;

	if (!IsA(node, OpExpr) && !IsA(node, FuncExpr) && !IsA(node, SQLValueFunction))
		return false;
	type = exprType(node);
	return (type == TIMESTAMPTZOID || type == TIMESTAMPOID || type == DATEOID) &&
		   !varies(node, NULL);
}

static bool
may_do_harm(Node *node, Trust *trust)
{
	if (node == NULL || (trust->statement && is_fixed_moment(node)))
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

			if (!hwc_function_is_harmless(call->funcid, call->inputcollid, call->args) &&
				!is_bounded_numeric(node, 0))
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
			/* Counts, extremes, percentiles and exact sums.  A float sum can overflow. */
			if (hwc_agg_order_matters((Aggref *) node) &&
				!hwc_percentile_is_supported((Aggref *) node))
				return true;
			break;
		case T_WindowFunc:
		{
			WindowFunc *call = (WindowFunc *) node;

			if (call->winagg ? hwc_agg_order_matters(&(Aggref){.aggfnoid = call->winfnoid})
							 : !hwc_window_function_is_supported(call->winfnoid, call->args))
				return true;
			return may_do_harm((Node *) list_make2(call->args, call->aggfilter), trust);
		}
		case T_Param:
			/* It may be an initplan that has not run yet. */
			return ((Param *) node)->paramkind != PARAM_EXTERN && trust->statement == NULL &&
				   !bms_is_member(((Param *) node)->paramid, trust->ready);
		case T_SubPlan:
			if (trust->statement == NULL || !is_harmless_link((SubPlan *) node, trust->statement))
				return true;
			break;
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
	return expression_tree_walker(node, may_do_harm, trust);
}

bool
hwc_expr_is_harmless(Node *node)
{
	return hwc_expr_is_harmless_given(node, NULL);
}

bool
hwc_expr_is_harmless_given(Node *node, const Bitmapset *ready)
{
	return !may_do_harm(node, &(Trust){ready});
}

static bool
has_harmful_call(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, WindowFunc))
		return !hwc_expr_is_harmless(node);
	return expression_tree_walker(node, has_harmful_call, context);
}

/* Adding an offset to a value can overflow. */
bool
hwc_window_is_harmless(const WindowAgg *window)
{
	return !OidIsValid(window->startInRangeFunc) && !OidIsValid(window->endInRangeFunc) &&
		   !has_harmful_call((Node *) list_make2(window->plan.targetlist, window->plan.qual), NULL);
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
	if (!hwc_expr_is_harmless_given((Node *) hwc_plan_expressions(plan), ready))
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
		case T_WindowAgg:
			return hwc_window_is_harmless((WindowAgg *) plan) &&
				   is_harmless(plan->lefttree, started, ready);
		case T_IncrementalSort:
			return is_harmless(plan->lefttree, started, ready);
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
reads_all_input(const Plan *plan)
{
	return IsA(plan, Sort) || (IsA(plan, Agg) && (((const Agg *) plan)->aggstrategy == AGG_PLAIN ||
												  ((const Agg *) plan)->aggstrategy == AGG_HASHED));
}

/*
 * The trunk runs from the top to the first join or scan.  Its rows are the query's own, and the
 * same in every plan, so where all of them are read its nodes may compute what they like.
 */
static bool
is_movable(Plan *plan, Trust *trust, bool on_trunk, bool all_read)
{
	bool joins = IsA(plan, NestLoop) || IsA(plan, MergeJoin) || IsA(plan, HashJoin);
	List *expressions = hwc_plan_expressions(plan);
	ListCell *cell;

	check_stack_depth();

	/* Even one of hwc_fdw's tables may be a view that raises errors, or answers differently. */
	if (IsA(plan, ForeignScan) || IsA(plan, CustomScan) || IsA(plan, SampleScan) ||
		IsA(plan, RecursiveUnion) || (IsA(plan, Limit) && !on_trunk && !trust->limits))
		return false;

	/* How soon such a plan finds enough rows is more than estimates can tell. */
	if (on_trunk && joins && !all_read)
		return false;
	if (on_trunk && all_read)
		expressions = list_delete_first(expressions);
	if (may_do_harm((Node *) list_make2(expressions, plan->initPlan), trust))
		return false;

	all_read = reads_all_input(plan) ||
			   (all_read && !IsA(plan, Limit) && !IsA(plan, SetOp) && !hwc_window_may_stop(plan));
	foreach(cell, hwc_plan_children(plan))
		if (!is_movable(*(Plan **) lfirst(cell), trust, on_trunk && !joins, all_read))
			return false;
	return true;
}

bool
hwc_statement_is_movable(const PlannedStmt *statement, bool same_costs)
{
	Trust trust = {NULL, statement, same_costs};
	ListCell *cell;

	foreach(cell, statement->subplans)
		if (lfirst(cell) && !is_movable(lfirst(cell), &trust, false, false))
			return false;
	return is_movable(statement->planTree, &trust, true, true);
}
