/*
 * expr_compile.c
 *	  Turns a planner expression into a tree for evaluation over batches.
 *
 * The tree lives in the current memory context.  Vars keep their numbers, so that
 * subplans, and EXPLAIN's account of them, see the expression that was planned.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "pgstat.h"
#include "utils/lsyscache.h"

#include "batch/expr_tree.h"

/* How an expression is evaluated, apart from its arguments. */
typedef struct Shape
{
	HwcExprKind kind;
	List *args;
	Oid function; /* HWC_EXPR_CALL; for HWC_EXPR_IN, the equality operator */
	Oid collation;
	bool negated;
} Shape;

static bool
contains_var(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return IsA(node, Var) || expression_tree_walker(node, contains_var, context);
}

/* May one evaluation stand for several? */
static bool
is_repeatable(Node *node)
{
	return !contain_volatile_functions(node) && !contain_subplans(node);
}

static bool
is_constant(Expr *expr, bool hoist_stable)
{
	if (IsA(expr, Const) || IsA(expr, Param))
		return true;
	return !contains_var((Node *) expr, NULL) && is_repeatable((Node *) expr) &&
		   (hoist_stable || !contain_mutable_functions((Node *) expr));
}

static Expr *
strip_relabel(Expr *expr)
{
	while (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	return expr;
}

static Shape
in_list_shape(ScalarArrayOpExpr *in, bool hoist_stable)
{
	Oid equality = in->useOr ? in->opno : get_negator(in->opno);

	/* The check on the operator's own function keeps out user-defined negators. */
	if (!OidIsValid(equality) || !is_constant(strip_relabel(lsecond(in->args)), hoist_stable) ||
		hwc_key_kind(get_opcode(equality), in->inputcollid) == HWC_KEY_OTHER ||
		!hwc_function_is_harmless(in->opfuncid, in->inputcollid, in->args))
		return (Shape){HWC_EXPR_CORE};
	return (Shape){HWC_EXPR_IN, in->args, equality, in->inputcollid, !in->useOr};
}

/* "CASE x WHEN c" becomes "CASE WHEN x = c".  NULL if it has any other form. */
static Expr *
searched_condition(CaseExpr *expr, CaseWhen *when)
{
	OpExpr *test;

	if (expr->arg == NULL)
		return when->expr;
	if (!IsA(when->expr, OpExpr) || !is_repeatable((Node *) expr->arg))
		return NULL;
	test = (OpExpr *) copyObject(when->expr);
	if (list_length(test->args) != 2 || !IsA(strip_relabel(linitial(test->args)), CaseTestExpr) ||
		!IsA(lsecond(test->args), Const))
		return NULL;
	linitial(test->args) =
		makeRelabelType(expr->arg, exprType(linitial(test->args)), -1,
						exprCollation(linitial(test->args)), COERCE_IMPLICIT_CAST);
	return (Expr *) test;
}

static Shape
case_shape(CaseExpr *expr)
{
	List *args = NIL;
	ListCell *cell;

	foreach(cell, expr->args)
	{
		CaseWhen *when = lfirst(cell);
		Expr *condition = searched_condition(expr, when);

		if (condition == NULL)
			return (Shape){HWC_EXPR_CORE};
		args = lappend(lappend(args, condition), when->result);
	}
	return (Shape){HWC_EXPR_CASE, lappend(args, expr->defresult)};
}

static Shape
nullif_shape(NullIfExpr *expr)
{
	OpExpr *test;

	/* The first argument is named twice.  The epoch's results make that one evaluation. */
	if (!is_repeatable((Node *) expr) || !func_strict(expr->opfuncid))
		return (Shape){HWC_EXPR_CORE};
	test = copyObject(expr);
	NodeSetTag(test, T_OpExpr);
	test->opresulttype = BOOLOID;
	test->opcollid = InvalidOid;
	return (Shape){HWC_EXPR_NULLIF, list_make2(linitial(expr->args), test)};
}

static Shape
shape_of(Expr *expr, bool hoist_stable)
{
	if (is_constant(expr, hoist_stable))
		return (Shape){HWC_EXPR_CONSTANT};

	switch (nodeTag(expr))
	{
		case T_Var:
			return (Shape){HWC_EXPR_COLUMN};
		case T_OpExpr:
		{
			OpExpr *op = (OpExpr *) expr;

			return (Shape){HWC_EXPR_CALL, op->args, op->opfuncid, op->inputcollid};
		}
		case T_FuncExpr:
		{
			FuncExpr *call = (FuncExpr *) expr;

			return (Shape){HWC_EXPR_CALL, call->args, call->funcid, call->inputcollid};
		}
		case T_BoolExpr:
		{
			BoolExprType op = ((BoolExpr *) expr)->boolop;

			return (Shape){op == AND_EXPR ? HWC_EXPR_AND
										  : (op == OR_EXPR ? HWC_EXPR_OR : HWC_EXPR_NOT),
						   ((BoolExpr *) expr)->args};
		}
		case T_NullTest:
		{
			NullTest *test = (NullTest *) expr;

			if (test->argisrow)
				return (Shape){HWC_EXPR_CORE};
			return (Shape){HWC_EXPR_IS_NULL, list_make1(test->arg),
						   .negated = test->nulltesttype == IS_NOT_NULL};
		}
		case T_ScalarArrayOpExpr:
			return in_list_shape((ScalarArrayOpExpr *) expr, hoist_stable);
		case T_CaseExpr:
			return case_shape((CaseExpr *) expr);
		case T_CoalesceExpr:
			return (Shape){HWC_EXPR_COALESCE, ((CoalesceExpr *) expr)->args};
		case T_NullIfExpr:
			return nullif_shape((NullIfExpr *) expr);
		case T_CoerceViaIO:
			return (Shape){HWC_EXPR_CONVERT, list_make1(((CoerceViaIO *) expr)->arg)};
		default:
			return (Shape){HWC_EXPR_CORE};
	}
}

static bool
shape_can_speculate(const Shape *shape)
{
	const HwcFunction *known;

	if (shape->kind != HWC_EXPR_CALL)
		return shape->kind != HWC_EXPR_CORE && shape->kind != HWC_EXPR_CONVERT;
	known = hwc_function_lookup(shape->function, shape->collation);
	return (known && known->kernel) ||
		   hwc_function_is_harmless(shape->function, shape->collation, shape->args);
}

bool
hwc_runs_in_batches(Node *node)
{
	ListCell *cell;
	Shape shape;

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
	shape = shape_of(strip_relabel((Expr *) node), true);
	return shape_can_speculate(&shape) && hwc_runs_in_batches((Node *) shape.args);
}

HwcProgram *
hwc_program_create(PlanState *parent, TupleDesc first, TupleDesc inner, bool hoist_stable)
{
	HwcProgram *program = palloc0(sizeof(HwcProgram));

	program->parent = parent;
	program->first = first;
	program->inner = inner;
	program->first_columns = first ? first->natts : 0;
	program->hoist_stable = hoist_stable;
	return program;
}

void
hwc_program_rescan(HwcProgram *program)
{
	ListCell *cell;

	foreach(cell, program->expressions)
	{
		HwcExpr *expr = lfirst(cell);

		if (!IsA(expr->source, Const) &&
			!(expr->kind == HWC_EXPR_IN && IsA(expr->args[1]->source, Const)))
			expr->known = false;
		if (expr->memo)
			hwc_memo_reset(expr->memo);
	}
}

static int
column_of(const HwcProgram *program, const Var *var)
{
	Assert(var->varattno > 0);
	return (var->varno == INNER_VAR ? program->first_columns : 0) + var->varattno - 1;
}

typedef struct ColumnSearch
{
	const HwcProgram *program;
	Bitmapset *columns;
	List *vars; /* one for each */
} ColumnSearch;

static bool
collect_columns(Node *node, ColumnSearch *search)
{
	int column;

	if (node == NULL)
		return false;
	if (!IsA(node, Var))
		return expression_tree_walker(node, collect_columns, search);
	column = column_of(search->program, (Var *) node);
	if (!bms_is_member(column, search->columns))
		search->vars = lappend(search->vars, node);
	search->columns = bms_add_member(search->columns, column);
	return false;
}

static ColumnSearch
search_columns(const HwcProgram *program, Node *node)
{
	ColumnSearch search = {program};

	collect_columns(node, &search);
	return search;
}

Bitmapset *
hwc_program_columns(const HwcProgram *program, Node *node)
{
	return search_columns(program, node).columns;
}

static TupleTableSlot *
null_slot(HwcProgram *program, TupleDesc desc)
{
	if (desc == NULL)
		return NULL;
	return ExecStoreAllNullTuple(
		ExecInitExtraTupleSlot(program->parent->state, desc, &TTSOpsVirtual));
}

static void
prepare_for_core(HwcProgram *program, HwcExpr *expr)
{
	if (program->econtext == NULL)
	{
		ExprContext *econtext = program->econtext = CreateExprContext(program->parent->state);

		econtext->ecxt_scantuple = econtext->ecxt_outertuple = null_slot(program, program->first);
		econtext->ecxt_innertuple = null_slot(program, program->inner);
	}
	expr->state = ExecInitExpr(expr->source, program->parent);
}

static HwcScratch *
create_memory(void)
{
	HwcScratch *memory = palloc(sizeof(HwcScratch));

	hwc_scratch_init(memory);
	return memory;
}

static void
prepare_constant(HwcProgram *program, HwcExpr *expr)
{
	if (IsA(expr->source, Const))
	{
		/* The planner has detoasted it. */
		Const *constant = (Const *) expr->source;

		expr->known = true;
		expr->constant.isnull = constant->constisnull;
		expr->constant.value = constant->constbyval
								   ? hwc_sign_extend(constant->constvalue, constant->constlen)
								   : constant->constvalue;
		return;
	}
	prepare_for_core(program, expr);
	expr->memory = create_memory();
}

static void
prepare_call(HwcExpr *expr, const Shape *shape)
{
	FmgrInfo *function = palloc(sizeof(FmgrInfo));

	hwc_function_check_rights(shape->function, GetUserId());
	fmgr_info(shape->function, function);
	fmgr_info_set_expr((Node *) expr->source, function);
	expr->fcinfo = palloc0(SizeForFunctionCallInfo(expr->nargs));
	InitFunctionCallInfoData(*expr->fcinfo, function, expr->nargs, shape->collation, NULL, NULL);
	expr->kernel = hwc_function_lookup(shape->function, shape->collation);
	expr->harmless = hwc_function_is_harmless(shape->function, shape->collation, shape->args);
}

static void
prepare_conversion(HwcExpr *expr, const Shape *shape)
{
	Oid function;
	bool is_varlena;

	getTypeOutputInfo(exprType(linitial(shape->args)), &function, &is_varlena);
	fmgr_info(function, &expr->output);
	fmgr_info_set_expr((Node *) expr->source, &expr->output);
	getTypeInputInfo(exprType((Node *) expr->source), &function, &expr->input_parameter);
	fmgr_info(function, &expr->input);
	fmgr_info_set_expr((Node *) expr->source, &expr->input);
}

/* A look-up takes about as long as a function that allocates or compares a short value. */
static bool
is_cheaper_than_memo(const HwcExpr *expr)
{
	if (expr->kind == HWC_EXPR_CONVERT)
		return false;
	if (expr->kind == HWC_EXPR_CORE)
		return IsA(expr->source, MinMaxExpr) || IsA(expr->source, BooleanTest) ||
			   IsA(expr->source, DistinctExpr) || IsA(expr->source, RowCompareExpr);
	if (expr->fcinfo->flinfo->fn_oid >= FirstGenbkiObjectId)
		return false;
	for (int a = 0; a < expr->nargs; a++)
		if (!expr->args[a]->type.by_value)
			return false;
	return expr->type.by_value && !contain_mutable_functions((Node *) expr->source);
}

static void
prepare_memo(const HwcProgram *program, HwcExpr *expr)
{
	Node *source = (Node *) expr->source;
	const FmgrInfo *function = expr->fcinfo ? expr->fcinfo->flinfo : NULL;
	bool is_dear = function ? function->fn_oid >= FirstGenbkiObjectId : contain_subplans(source);
	HwcType *inputs;

	/* Most kernels decline only rare values.  Counted calls must all be made. */
	if ((expr->kernel && expr->kernel->kernel && !(expr->kernel->flags & HWC_OFTEN_DECLINES)) ||
		(function && pgstat_track_functions > function->fn_stats) || is_cheaper_than_memo(expr))
		return;
	if (contain_volatile_functions(source) ||
		(!program->hoist_stable && (contain_mutable_functions(source) || contain_subplans(source))))
		return;

	inputs = palloc0(sizeof(HwcType) * expr->nargs);
	for (int a = 0; a < expr->nargs; a++)
		if (expr->args[a]->kind != HWC_EXPR_CONSTANT)
			inputs[a] = expr->args[a]->type;
	expr->memo = hwc_memo_create(inputs, expr->nargs, expr->type, is_dear ? 32 : 3);
}

static void
prepare_in_list(HwcExpr *expr, const Shape *shape)
{
	Oid element_type = get_base_element_type(exprType(lsecond(shape->args)));

	hwc_function_check_rights(((ScalarArrayOpExpr *) expr->source)->opfuncid, GetUserId());
	expr->keys = palloc(sizeof(HwcKey) * 2);
	hwc_key_init(&expr->keys[0], shape->function, shape->collation, exprType(linitial(shape->args)),
				 false);
	hwc_key_init(&expr->keys[1], shape->function, shape->collation, element_type, true);
	expr->memory = create_memory();
}

/* Beyond this, searching for equal subexpressions would take quadratic time. */
#define MAX_SHARED_EXPRESSIONS 256

static HwcExpr *
find_equal(const HwcProgram *program, Expr *source)
{
	int n = Min(list_length(program->expressions), MAX_SHARED_EXPRESSIONS);

	for (int i = 0; i < n; i++)
	{
		HwcExpr *expr = list_nth(program->expressions, i);

		if (equal(expr->source, source))
			return is_repeatable((Node *) source) &&
						   (program->hoist_stable || !contain_mutable_functions((Node *) source))
					   ? expr
					   : NULL;
	}
	return NULL;
}

HwcExpr *
hwc_expr_compile(HwcProgram *program, Expr *source)
{
	HwcExpr *expr;
	Shape shape;
	ListCell *cell;

	check_stack_depth();
	source = strip_relabel(source);
	if ((expr = find_equal(program, source)) != NULL)
		return expr;

	shape = shape_of(source, program->hoist_stable);
	if (shape.kind == HWC_EXPR_CORE)
		shape.args = search_columns(program, (Node *) source).vars;
	expr = palloc0(sizeof(HwcExpr));
	expr->kind = shape.kind;
	expr->source = source;
	expr->type = hwc_type(exprType((Node *) source));
	expr->is_numeric = exprType((Node *) source) == NUMERICOID;
	expr->negated = shape.negated;
	expr->can_speculate = shape_can_speculate(&shape);
	expr->args = palloc(sizeof(HwcExpr *) * list_length(shape.args));
	foreach(cell, shape.args)
	{
		HwcExpr *arg = expr->args[expr->nargs++] = hwc_expr_compile(program, lfirst(cell));

		expr->can_speculate &= arg->can_speculate;
	}

	if (shape.kind == HWC_EXPR_COLUMN)
		expr->column = column_of(program, (Var *) source);
	else if (shape.kind == HWC_EXPR_CONSTANT)
		prepare_constant(program, expr);
	else if (shape.kind == HWC_EXPR_CALL)
		prepare_call(expr, &shape);
	else if (shape.kind == HWC_EXPR_IN)
		prepare_in_list(expr, &shape);
	else if (shape.kind == HWC_EXPR_CORE)
		prepare_for_core(program, expr);
	else if (shape.kind == HWC_EXPR_CONVERT)
		prepare_conversion(expr, &shape);
	if (shape.kind == HWC_EXPR_CALL || shape.kind == HWC_EXPR_CORE ||
		shape.kind == HWC_EXPR_CONVERT)
		prepare_memo(program, expr);

	program->expressions = lappend(program->expressions, expr);
	return expr;
}

bool
hwc_expr_can_speculate(const HwcExpr *expr)
{
	return expr->can_speculate;
}
