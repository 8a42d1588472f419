/*
 * harm.c
 *	  Lists the expressions, aggregates and plan nodes that are known to
 *	  raise no error and to have no effect.  Anything that is not listed counts as harmful.
 *
 * Operators add to the lists, with HWC_WORKS_HARMLESSLY and vouches_for() in their descriptors.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "expr/functions/functions.h"
#include "expr/functions/jsonb.h"
#include "expr/functions/regex.h"
#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "inspect/operands.h"
#include "inspect/overflow.h"
#include "node/operator.h"

typedef struct Trust
{
	const Bitmapset *ready;		  /* parameters that are known to have a value */
	List *evaluated;			  /* operands that are known to raise no error */
	const PlannedStmt *statement; /* if set, its subplans are being checked separately */
	Plan *plan;					  /* the node that the expression belongs to, if known */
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

/* An integer division fails only for a divisor of 0, or of -1 if the result overflows. */
static bool
is_harmless_division(const OpExpr *op)
{
	const Const *divisor = llast(op->args);

	switch (op->opfuncid)
	{
		case F_INT2DIV:
		case F_INT24DIV:
		case F_INT4DIV:
		case F_INT84DIV:
		case F_INT8DIV:
		case F_INT2MOD:
		case F_INT4MOD:
		case F_INT8MOD:
			return IsA(divisor, Const) && DatumGetInt64(divisor->constvalue) > 0;
		default:
			return false;
	}
}

/* Can values of "key" be sorted, grouped or hashed by this operator without an error? */
static bool
is_harmless_comparison(Oid operator, Oid collation, Expr *key)
{
	Oid function = get_opcode(operator);

	switch (function)
	{
		case F_ENUM_LT:
		case F_ENUM_GT:
		case F_JSONB_EQ:
			return true;
		default:
			return hwc_function_is_harmless(function, collation, list_make1(key));
	}
}

/*
 * Float, money and interval sums can overflow, and a collected array or string can grow too long.
 */
static bool
is_harmless_aggregate(Oid function, Oid collation, Expr *argument, const Trust *trust)
{
	HeapTuple tuple;
	Oid transition;
	Oid order;

	if (function >= FirstGenbkiObjectId)
		return false;
	tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", function);
	transition = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggtransfn;
	order = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggsortop;
	ReleaseSysCache(tuple);

	switch (transition)
	{
		case F_INT8INC:
		case F_INT8INC_ANY:
		case F_INT2_SUM:
		case F_INT4_SUM:
		case F_INT2_AVG_ACCUM:
		case F_INT4_AVG_ACCUM:
		case F_INT8_AVG_ACCUM:
		case F_INT2_ACCUM:
		case F_INT4_ACCUM:
		case F_INT8_ACCUM:
			return true;
		case F_NUMERIC_AVG_ACCUM:
		case F_NUMERIC_ACCUM:
			return hwc_numeric_is_short((Node *) argument, trust->plan, trust->statement);
		default:
			/* An aggregate with a sort operator is a minimum or a maximum. */
			return OidIsValid(order) && is_harmless_comparison(order, collation, argument);
	}
}

static bool
is_vouched_for(const Node *call)
{
	ListCell *cell;

	foreach(cell, hwc_operators)
	{
		const HwcOperator *op = lfirst(cell);

		if (op->vouches_for != NULL && op->vouches_for(call))
			return true;
	}
	return false;
}

static bool
is_harmless_aggref(Aggref *aggref, const Trust *trust)
{
	Expr *argument = aggref->args ? linitial_node(TargetEntry, aggref->args)->expr : NULL;
	ListCell *cell;

	foreach(cell, list_concat_copy(aggref->aggorder, aggref->aggdistinct))
	{
		SortGroupClause *clause = lfirst(cell);
		Node *key = get_sortgroupclause_expr(clause, aggref->args);

		if (!is_harmless_comparison(clause->sortop, exprCollation(key), (Expr *) key))
			return false;
	}
	if (is_vouched_for((Node *) aggref))
		return true;
	return aggref->aggkind == AGGKIND_NORMAL &&
		   is_harmless_aggregate(aggref->aggfnoid, aggref->inputcollid, argument, trust);
}

static bool
is_harmless_window_call(const WindowFunc *call, const Trust *trust)
{
	if (!call->winagg)
		return is_vouched_for((const Node *) call);
	return is_harmless_aggregate(call->winfnoid, call->inputcollid,
								 call->args ? linitial(call->args) : NULL, trust);
}

bool
hwc_plan_returns_one_row(const Plan *plan)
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
		return hwc_plan_returns_one_row(list_nth(statement->subplans, link->plan_id - 1));
	return link->subLinkType == EXISTS_SUBLINK || link->subLinkType == ANY_SUBLINK ||
		   link->subLinkType == ALL_SUBLINK || link->subLinkType == CTE_SUBLINK;
}

static bool
never_raises(const HwcFunction *construct)
{
	return construct != NULL && (construct->flags & HWC_NEVER_RAISES);
}

/* Judges the top of an expression, without its arguments. */
static bool
is_harmless_step(Node *node, const Trust *trust)
{
	switch (nodeTag(node))
	{
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
		{
			OpExpr *op = (OpExpr *) node;

			return hwc_function_is_harmless(op->opfuncid, op->inputcollid, op->args) ||
				   is_harmless_like(op) || hwc_regex_is_harmless(op) || is_harmless_division(op) ||
				   never_raises(hwc_array_operator_kernel(op)) ||
				   hwc_numeric_is_short(node, trust->plan, trust->statement);
		}
		case T_FuncExpr:
		{
			FuncExpr *call = (FuncExpr *) node;

			return call->funcid == F_LOWER_ANYRANGE || call->funcid == F_UPPER_ANYRANGE ||
				   hwc_function_is_harmless(call->funcid, call->inputcollid, call->args) ||
				   hwc_numeric_is_short(node, trust->plan, trust->statement);
		}
		case T_ScalarArrayOpExpr:
		{
			ScalarArrayOpExpr *op = (ScalarArrayOpExpr *) node;

			return hwc_function_is_harmless(op->opfuncid, op->inputcollid, op->args);
		}
		case T_CoerceViaIO:
			return never_raises(hwc_cast_kernel((CoerceViaIO *) node));
		case T_MinMaxExpr:
			return never_raises(hwc_greatest_kernel((MinMaxExpr *) node));
		case T_SubscriptingRef:
			return never_raises(hwc_array_subscript_kernel((SubscriptingRef *) node)) ||
				   hwc_jsonb_subscripts_as_path((Expr *) node) != NIL;
		case T_Aggref:
			return is_harmless_aggref((Aggref *) node, trust);
		case T_WindowFunc:
			return is_harmless_window_call((WindowFunc *) node, trust);
		case T_Param:
			/* It may be an initplan that has not run yet. */
			return ((Param *) node)->paramkind == PARAM_EXTERN || trust->statement != NULL ||
				   bms_is_member(((Param *) node)->paramid, trust->ready);
		case T_SubPlan:
			return trust->statement && is_harmless_link((SubPlan *) node, trust->statement);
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
			return true;
		default:
			return false;
	}
}

static bool
may_do_harm(Node *node, Trust *trust)
{
	if (node == NULL || hwc_moment_is_near(node) || list_member(trust->evaluated, node))
		return false;
	if (!is_harmless_step(node, trust))
		return true;

	/* The copy of a run condition that a WindowFunc may carry is never evaluated. */
	if (IsA(node, WindowFunc))
		node = (Node *) list_make2(((WindowFunc *) node)->args, ((WindowFunc *) node)->aggfilter);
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
	return !may_do_harm(node, &(Trust){.ready = ready});
}

bool
hwc_expr_is_harmless_after(Node *node, const Bitmapset *ready, List *operands)
{
	return !may_do_harm(node, &(Trust){.ready = ready, .evaluated = operands});
}

bool
hwc_expr_is_harmless_in(Node *node, const Plan *plan)
{
	return !may_do_harm(node, &(Trust){.plan = unconstify(Plan *, plan)});
}

bool
hwc_keys_are_harmless(const Plan *input, int count, const AttrNumber *columns, const Oid *operators,
					  const Oid *collations)
{
	for (int k = 0; k < count; k++)
		if (!is_harmless_comparison(
				operators[k], collations[k],
				list_nth_node(TargetEntry, input->targetlist, columns[k] - 1)->expr))
			return false;
	return true;
}

/* A negative LIMIT or OFFSET raises an error. */
static bool
is_valid_count(const Node *count)
{
	const Const *constant = (const Const *) count;

	if (count == NULL || !IsA(count, Const))
		return count == NULL;
	return constant->constisnull || DatumGetInt64(constant->constvalue) >= 0;
}

/* A set operation compares whole rows. */
static bool
has_harmless_columns(const Plan *plan)
{
	ListCell *cell;

	foreach(cell, plan->targetlist)
	{
		Node *column = (Node *) lfirst_node(TargetEntry, cell)->expr;
		Oid order = lookup_type_cache(exprType(column), TYPECACHE_LT_OPR)->lt_opr;

		if (!is_harmless_comparison(order, exprCollation(column), (Expr *) column))
			return false;
	}
	return true;
}

/* Judges what a node does by itself, apart from evaluating its expressions and its children. */
static bool
is_harmless_node(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_MergeAppend:
		{
			const MergeAppend *merge = (const MergeAppend *) plan;

			return hwc_keys_are_harmless(plan, merge->numCols, merge->sortColIdx,
										 merge->sortOperators, merge->collations);
		}
		case T_GatherMerge:
		{
			const GatherMerge *merge = (const GatherMerge *) plan;

			/* It may project, so its keys are numbered as its child's columns. */
			return hwc_keys_are_harmless(outerPlan(plan), merge->numCols, merge->sortColIdx,
										 merge->sortOperators, merge->collations);
		}
		case T_Group:
		{
			const Group *group = (const Group *) plan;

			return hwc_keys_are_harmless(outerPlan(plan), group->numCols, group->grpColIdx,
										 group->grpOperators, group->grpCollations);
		}
		case T_Unique:
		{
			const Unique *unique = (const Unique *) plan;

			return hwc_keys_are_harmless(plan, unique->numCols, unique->uniqColIdx,
										 unique->uniqOperators, unique->uniqCollations);
		}
		case T_Memoize:
		{
			const Memoize *memoize = (const Memoize *) plan;

			for (int k = 0; k < memoize->numKeys; k++)
				if (!is_harmless_comparison(memoize->hashOperators[k], memoize->collations[k],
											list_nth(memoize->param_exprs, k)))
					return false;
			return true;
		}
		case T_SetOp:
			return has_harmless_columns(plan);
		case T_Limit:
		{
			const Limit *limit = (const Limit *) plan;

			return is_valid_count(limit->limitCount) && is_valid_count(limit->limitOffset) &&
				   hwc_keys_are_harmless(plan, limit->uniqNumCols, limit->uniqColIdx,
										 limit->uniqOperators, limit->uniqCollations);
		}
		case T_SeqScan:
		case T_IndexScan:
		case T_IndexOnlyScan:
		case T_BitmapHeapScan:
		case T_BitmapIndexScan:
		case T_BitmapAnd:
		case T_BitmapOr:
		case T_CteScan:
		case T_NamedTuplestoreScan:
		case T_SubqueryScan:
		case T_ValuesScan:
		case T_NestLoop:
		case T_MergeJoin:
		case T_HashJoin:
		case T_Hash:
		case T_Append:
		case T_Gather:
		case T_Material:
		case T_Result:
			return true;
		default:
			return hwc_has_trait(plan, HWC_WORKS_HARMLESSLY);
	}
}

bool
hwc_node_is_harmless(Plan *plan)
{
	return is_harmless_node(plan) &&
		   hwc_expr_is_harmless_in((Node *) hwc_plan_expressions(plan), plan);
}

/*
 * "started" says that the node has returned a row and will not be rescanned, so
 * whatever it reads in advance has been read.  "ready" are the parameters that
 * nested loops set.
 */
static bool
is_harmless(Plan *plan, bool started, Bitmapset *ready)
{
	Trust trust = {.ready = ready, .plan = plan};
	ListCell *cell;

	check_stack_depth();
	if (started && IsA(plan, Sort))
		return true;

	/* Whatever error its functions raise comes before that row. */
	if (started && IsA(plan, FunctionScan))
		return !may_do_harm((Node *) list_make2(plan->targetlist, plan->qual), &trust);

	/* That row has passed each condition. */
	if (started)
		trust.evaluated = list_concat(hwc_key_operands(plan), hwc_stable_operands(plan->qual));
	if (!is_harmless_node(plan) || may_do_harm((Node *) hwc_plan_expressions(plan), &trust))
		return false;

	switch (nodeTag(plan))
	{
		case T_SeqScan:
		case T_IndexScan:
		case T_IndexOnlyScan:
		case T_BitmapHeapScan:
		case T_ValuesScan:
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
		case T_IncrementalSort:
			return is_harmless(plan->lefttree, started, ready);
		case T_Append:
		case T_Hash:
		case T_Material:
		case T_Memoize:
		case T_MergeAppend:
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

bool
hwc_plan_cannot_fail(Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, CteScan) || !is_harmless_node(plan) ||
		may_do_harm((Node *) hwc_plan_expressions(plan), &(Trust){.plan = plan}))
		return false;
	foreach(cell, hwc_plan_children(plan))
		if (!hwc_plan_cannot_fail(*(Plan **) lfirst(cell)))
			return false;
	return true;
}

/* Nodes that may raise an error, but do the same for the same rows in any plan. */
static bool
may_be_on_trunk(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Agg:
		case T_GatherMerge:
		case T_Group:
		case T_IncrementalSort:
		case T_Limit:
		case T_MergeAppend:
		case T_ModifyTable:
		case T_ProjectSet:
		case T_SetOp:
		case T_Sort:
		case T_Unique:
		case T_WindowAgg:
			return true;
		default:
			return false;
	}
}

/*
 * A node is movable if all that it does to rows that another plan might not have is harmless.  The
 * trunk runs from the top to the first join or scan.  Its rows are the query's own, and the same in
 * every plan, so its nodes may compute what they like, unless another plan could stop early.
 */
static bool
is_movable(Plan *plan, Trust *trust, bool on_trunk, bool may_stop)
{
	bool joins = IsA(plan, NestLoop) || IsA(plan, MergeJoin) || IsA(plan, HashJoin);
	bool is_free;
	List *expressions = hwc_plan_expressions(plan);
	ListCell *cell;

	check_stack_depth();
	may_stop = IsA(plan, Limit) || hwc_has_trait(plan, HWC_MAY_STOP_EARLY) ||
			   (may_stop && !hwc_plan_returns_one_row(plan));
	is_free = on_trunk && !may_stop;

	/* A subquery's LIMIT may pick other rows. */
	if ((!(is_free && may_be_on_trunk(plan)) && !is_harmless_node(plan)) ||
		(IsA(plan, Limit) && !on_trunk))
		return false;
	if (is_free)
		expressions = list_delete_first(expressions); /* the target list */
	trust->plan = plan;
	if (may_do_harm((Node *) list_make2(expressions, plan->initPlan), trust))
		return false;

	foreach(cell, hwc_plan_children(plan))
		if (!is_movable(*(Plan **) lfirst(cell), trust, on_trunk && !joins, may_stop))
			return false;
	return true;
}

bool
hwc_statement_is_movable(const PlannedStmt *statement, bool reader_may_stop)
{
	Trust trust = {.statement = statement};
	ListCell *cell;

	foreach(cell, statement->subplans)
		if (lfirst(cell) && !is_movable(lfirst(cell), &trust, false, true))
			return false;
	return is_movable(statement->planTree, &trust, true, reader_may_stop);
}
