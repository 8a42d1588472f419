/*
 * shape.c
 *	  Decides how each kind of planner expression is evaluated over batches.
 *
 * The planner asks this too, to learn whether an expression would gain from batches.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "expr/expr.h"
#include "expr/functions/functions.h"
#include "expr/functions/jsonb.h"
#include "expr/shape.h"
#include "expr/subquery.h"
#include "vector/keys.h"

/* With fewer branches, comparing with each constant is as fast as searching for it. */
#define MIN_SWITCH_BRANCHES 3

/*
 * A CASE, AND or OR with more conditions stays with core.  If few rows reach it, setting each
 * condition up for them takes longer than the rest of the node can make up for.
 */
#define MAX_BRANCHES 200

static const HwcExprShape by_core = {.kind = HWC_EXPR_CORE};

static bool
is_binary_operator(const Expr *expr)
{
	return IsA(expr, OpExpr) && list_length(((const OpExpr *) expr)->args) == 2;
}

static bool
contains_node(Node *node, NodeTag *tag)
{
	if (node == NULL || nodeTag(node) == *tag)
		return node != NULL;

	/* a + b + c nests to the left, so starting there would take quadratic time over the chain. */
	check_stack_depth();
	if (is_binary_operator((Expr *) node))
		return contains_node(lsecond(((OpExpr *) node)->args), tag) ||
			   contains_node(linitial(((OpExpr *) node)->args), tag);
	return expression_tree_walker(node, contains_node, tag);
}

static bool
contains(void *node, NodeTag tag)
{
	return contains_node(node, &tag);
}

static Expr *
left_operand(const Expr *comparison)
{
	return hwc_strip_relabel(linitial(((const OpExpr *) comparison)->args));
}

bool
hwc_compares_tested_value(const Expr *expr)
{
	return is_binary_operator(expr) && IsA(left_operand(expr), CaseTestExpr);
}

static bool
is_constant(Expr *expr, bool hoist_stable)
{
	Node *node = (Node *) expr;

	if (IsA(expr, Const) || IsA(expr, Param))
		return true;
	return !hwc_compares_tested_value(expr) && !contains(node, T_Var) && !contain_subplans(node) &&
		   !(hoist_stable ? contain_volatile_functions(node) : contain_mutable_functions(node));
}

static bool
can_look_up(Oid equality, Oid function, Oid collation, List *args)
{
	/* The check on the operator's own function keeps out user-defined negators. */
	return OidIsValid(equality) &&
		   hwc_equality_kind(get_opcode(equality), collation) != HWC_KIND_OPAQUE &&
		   hwc_function_is_harmless(function, collation, args);
}

static HwcExprShape
construct_shape(const HwcFunction *kernel, List *operands)
{
	return kernel ? (HwcExprShape){.kind = HWC_EXPR_CONSTRUCT, .args = operands, .kernel = kernel}
				  : by_core;
}

static HwcExprShape
in_list_shape(ScalarArrayOpExpr *in, bool hoist_stable)
{
	Oid equality = in->useOr ? in->opno : get_negator(in->opno);

	if (!is_constant(hwc_strip_relabel(lsecond(in->args)), hoist_stable))
		return construct_shape(hwc_array_search_kernel(in), in->args);
	if (!can_look_up(equality, in->opfuncid, in->inputcollid, in->args))
		return by_core;
	return (HwcExprShape){.kind = HWC_EXPR_IN,
						  .args = in->args,
						  .function = equality,
						  .collation = in->inputcollid,
						  .negated = !in->useOr};
}

/* Is each WHEN the same equality between one value and a constant?  If so, fills in the shape. */
static bool
is_switch(CaseExpr *expr, HwcExprShape *shape)
{
	OpExpr *first = (OpExpr *) linitial_node(CaseWhen, expr->args)->expr;
	Expr *value;
	ListCell *cell;

	if (list_length(expr->args) < MIN_SWITCH_BRANCHES || !is_binary_operator((Expr *) first))
		return false;
	value = left_operand((Expr *) first);
	if (!(expr->arg ? IsA(value, CaseTestExpr) : IsA(value, Var)) ||
		!can_look_up(first->opno, first->opfuncid, first->inputcollid, first->args))
		return false;

	*shape = (HwcExprShape){.kind = HWC_EXPR_SWITCH,
							.args = list_make1(expr->arg ? expr->arg : value),
							.function = first->opno,
							.collation = first->inputcollid};
	foreach(cell, expr->args)
	{
		CaseWhen *when = lfirst(cell);
		OpExpr *test = (OpExpr *) when->expr;

		if (!IsA(test, OpExpr) || test->opno != first->opno ||
			test->inputcollid != first->inputcollid || !IsA(lsecond(test->args), Const) ||
			!equal(left_operand(when->expr), value))
			return false;
		shape->labels = lappend(shape->labels, lsecond(test->args));
		shape->args = lappend(shape->args, when->result);
	}
	shape->args = lappend(shape->args, expr->defresult);
	return true;
}

static HwcExprShape
case_shape(CaseExpr *expr)
{
	HwcExprShape shape;
	ListCell *cell;

	if (is_switch(expr, &shape))
		return shape;
	if (list_length(expr->args) > MAX_BRANCHES)
		return by_core;

	shape = (HwcExprShape){.kind = HWC_EXPR_CASE, .tested = expr->arg};
	foreach(cell, expr->args)
	{
		CaseWhen *when = lfirst(cell);

		/* The tested value must not end up inside something that core evaluates. */
		if (expr->arg && (!hwc_compares_tested_value(when->expr) ||
						  contains(lsecond(((OpExpr *) when->expr)->args), T_CaseTestExpr)))
			return by_core;
		shape.args = lappend(lappend(shape.args, when->expr), when->result);
	}
	shape.args = lappend(shape.args, expr->defresult);
	return shape;
}

static HwcExprShape
nullif_shape(NullIfExpr *expr)
{
	CaseTestExpr *value = makeNode(CaseTestExpr);
	OpExpr *test = makeNode(OpExpr);

	if (!func_strict(expr->opfuncid))
		return by_core;
	value->typeId = exprType(linitial(expr->args));
	value->typeMod = -1;
	value->collation = exprCollation(linitial(expr->args));
	*test = *expr;
	NodeSetTag(test, T_OpExpr);
	test->opresulttype = BOOLOID;
	test->opcollid = InvalidOid;
	test->args = list_make2(value, lsecond(expr->args));
	return (HwcExprShape){
		.kind = HWC_EXPR_NULLIF, .args = list_make2(value, test), .tested = linitial(expr->args)};
}

static HwcExprShape
call_shape(Oid function, Oid collation, List *args)
{
	return (HwcExprShape){
		.kind = HWC_EXPR_CALL, .args = args, .function = function, .collation = collation};
}

static HwcExprShape
boolean_shape(BoolExpr *expr)
{
	static const HwcExprKind kinds[] = {
		[AND_EXPR] = HWC_EXPR_AND, [OR_EXPR] = HWC_EXPR_OR, [NOT_EXPR] = HWC_EXPR_NOT};

	if (list_length(expr->args) > MAX_BRANCHES)
		return by_core;
	return (HwcExprShape){.kind = kinds[expr->boolop], .args = expr->args};
}

static HwcExprShape
own_shape(Expr *expr, bool hoist_stable)
{
	if (IsA(expr, Var) && ((Var *) expr)->varattno == InvalidAttrNumber)
		return by_core;
	if (IsA(expr, Var))
		return (HwcExprShape){.kind = HWC_EXPR_COLUMN};
	if (is_constant(expr, hoist_stable))
		return (HwcExprShape){.kind = HWC_EXPR_CONSTANT};

	switch (nodeTag(expr))
	{
		case T_OpExpr:
		{
			OpExpr *op = (OpExpr *) expr;
			const HwcFunction *kernel = hwc_array_operator_kernel(op);

			return kernel ? construct_shape(kernel, op->args)
						  : call_shape(op->opfuncid, op->inputcollid, op->args);
		}
		case T_FuncExpr:
		{
			FuncExpr *call = (FuncExpr *) expr;
			List *operands;
			const HwcFunction *kernel = hwc_rounded_quotient_kernel(call, &operands);

			return kernel ? construct_shape(kernel, operands)
						  : call_shape(call->funcid, call->inputcollid, call->args);
		}
		case T_MinMaxExpr:
			return construct_shape(hwc_greatest_kernel((MinMaxExpr *) expr),
								   ((MinMaxExpr *) expr)->args);
		case T_SubscriptingRef:
		{
			SubscriptingRef *reference = (SubscriptingRef *) expr;
			List *path_args = hwc_jsonb_subscripts_as_path(expr);

			if (path_args != NIL)
				return call_shape(F_JSONB_EXTRACT_PATH, InvalidOid, path_args);
			return construct_shape(
				hwc_array_subscript_kernel(reference),
				lcons(reference->refexpr, list_copy(reference->refupperindexpr)));
		}
		case T_BoolExpr:
			return boolean_shape((BoolExpr *) expr);
		case T_NullTest:
		{
			NullTest *test = (NullTest *) expr;

			if (test->argisrow)
				return by_core;
			return (HwcExprShape){.kind = HWC_EXPR_IS_NULL,
								  .args = list_make1(test->arg),
								  .negated = test->nulltesttype == IS_NOT_NULL};
		}
		case T_ScalarArrayOpExpr:
			return in_list_shape((ScalarArrayOpExpr *) expr, hoist_stable);
		case T_CaseExpr:
			return case_shape((CaseExpr *) expr);
		case T_CoalesceExpr:
			return (HwcExprShape){.kind = HWC_EXPR_COALESCE, .args = ((CoalesceExpr *) expr)->args};
		case T_NullIfExpr:
			return nullif_shape((NullIfExpr *) expr);
		case T_CoerceViaIO:
			return (HwcExprShape){.kind = HWC_EXPR_CONVERT,
								  .args = list_make1(((CoerceViaIO *) expr)->arg),
								  .kernel = hwc_cast_kernel((CoerceViaIO *) expr)};
		default:
			return by_core;
	}
}

bool
hwc_shape_can_speculate(const HwcExprShape *shape)
{
	if (shape->kind == HWC_EXPR_CONVERT)
		return shape->kernel != NULL;
	if (shape->kind != HWC_EXPR_CALL)
		return shape->kind != HWC_EXPR_CORE;
	return hwc_function_has_kernel(shape->function, shape->collation, shape->args) ||
		   hwc_function_is_harmless(shape->function, shape->collation, shape->args);
}

/* Is it one of core's functions or casts that hwc can only call a row at a time? */
static bool
is_plain_call(const HwcExprShape *shape)
{
	return (shape->kind == HWC_EXPR_CONVERT && shape->kernel == NULL) ||
		   (shape->kind == HWC_EXPR_CALL && shape->function < FirstGenbkiObjectId &&
			hwc_function_lookup(shape->function, shape->collation) == NULL &&
			!hwc_shape_can_speculate(shape));
}

/* How many such calls the expression has, or -1 if it has anything else but their inputs. */
static int
count_plain_calls(const HwcExprShape *shape, bool hoist_stable)
{
	int count = 1;
	ListCell *cell;

	check_stack_depth();
	if (!is_plain_call(shape))
		return -1;
	foreach(cell, shape->args)
	{
		Expr *arg = hwc_strip_relabel(lfirst(cell));
		HwcExprShape below;
		int calls;

		if (IsA(arg, Var) || IsA(arg, Const) || IsA(arg, Param))
			continue;
		below = own_shape(arg, hoist_stable);
		if ((calls = count_plain_calls(&below, hoist_stable)) < 0)
			return -1;
		count += calls;
	}
	return count;
}

/* Where no kernel takes part, core's evaluator passes values from call to call more cheaply. */
HwcExprShape
hwc_expr_shape(Expr *expr, bool hoist_stable)
{
	HwcExprShape shape = own_shape(expr, hoist_stable);

	return count_plain_calls(&shape, hoist_stable) > 1 ? by_core : shape;
}

bool
hwc_runs_in_batches(Node *node)
{
	ListCell *cell;
	HwcExprShape shape;

	check_stack_depth();
	if (node == NULL)
		return true;
	if (IsA(node, List))
	{
		foreach(cell, (List *) node)
			if (!hwc_runs_in_batches(lfirst(cell)))
				return false;
		return true;
	}
	if (IsA(node, TargetEntry))
		return hwc_runs_in_batches((Node *) ((TargetEntry *) node)->expr);

	/* If its plan turns out not to answer for batches, a call dwarfs what a row costs us. */
	if (IsA(node, SubPlan) && hwc_subquery_suits_batches((SubPlan *) node))
		return hwc_runs_in_batches((Node *) hwc_subquery_inputs((SubPlan *) node));
	shape = hwc_expr_shape(hwc_strip_relabel((Expr *) node), true);
	return IsA(hwc_strip_relabel((Expr *) node), CaseTestExpr) ||
		   (hwc_shape_can_speculate(&shape) && hwc_runs_in_batches((Node *) shape.tested) &&
			hwc_runs_in_batches((Node *) shape.args));
}
