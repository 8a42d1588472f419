/*
 * compile.c
 *	  Turns a planner expression into a tree for evaluation over batches.
 *
 * The tree lives in the current memory context.  Vars keep their numbers, so that
 * subplans, and EXPLAIN's account of them, see the expression that was planned.
 * Equal subexpressions become one node, which is evaluated once.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "pgstat.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "expr/tree.h"

typedef struct SetEntry
{
	HwcExpr *expr;
	char status;
} SetEntry;

/* The arguments are compared too, since a CaseTestExpr does not say what it stands for. */
static bool
same_expression(const HwcExpr *a, const HwcExpr *b)
{
	return a->hash == b->hash && a->nargs == b->nargs &&
		   memcmp(a->args, b->args, sizeof(HwcExpr *) * a->nargs) == 0 &&
		   equal(a->source, b->source);
}

#define SH_PREFIX expr_set
#define SH_ELEMENT_TYPE SetEntry
#define SH_KEY_TYPE HwcExpr *
#define SH_KEY expr
#define SH_HASH_KEY(table, key) ((key)->hash)
#define SH_EQUAL(table, a, b) same_expression(a, b)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

HwcProgram *
hwc_program_create(PlanState *parent, TupleDesc first, TupleDesc inner, bool hoist_stable)
{
	HwcProgram *program = palloc0(sizeof(HwcProgram));

	program->parent = parent;
	program->role = GetUserId();
	program->first = first;
	program->inner = inner;
	program->first_columns = first ? first->natts : 0;
	program->hoist_stable = hoist_stable;
	program->shareable = expr_set_create(CurrentMemoryContext, 8, NULL);
	return program;
}

/* After an error, the transaction's abort restores the role. */
void
hwc_compile_as(Oid role, void (*compile)(void *argument), void *argument)
{
	Oid current;
	int flags;

	GetUserIdAndSecContext(&current, &flags);
	SetUserIdAndSecContext(role, flags | SECURITY_LOCAL_USERID_CHANGE);
	compile(argument);
	SetUserIdAndSecContext(current, flags);
}

void
hwc_program_rescan(HwcProgram *program)
{
	ListCell *cell;

	foreach(cell, program->stateful)
	{
		HwcExpr *expr = lfirst(cell);

		expr->known = false;
		if (expr->memo)
			hwc_memo_reset(expr->memo);
	}
	if (program->econtext)
		ResetExprContext(program->econtext);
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

ExprContext *
hwc_program_econtext(HwcProgram *program)
{
	if (program->econtext == NULL)
		program->econtext = CreateExprContext(program->parent->state);
	return program->econtext;
}

static void
prepare_slots(HwcProgram *program, const HwcExpr *expr)
{
	ExprContext *econtext = hwc_program_econtext(program);

	if (expr->nargs > 0 && econtext->ecxt_outertuple == NULL && econtext->ecxt_innertuple == NULL)
	{
		econtext->ecxt_scantuple = econtext->ecxt_outertuple = null_slot(program, program->first);
		econtext->ecxt_innertuple = null_slot(program, program->inner);
	}
}

static void
prepare_for_core(HwcProgram *program, HwcExpr *expr)
{
	prepare_slots(program, expr);
	expr->state = ExecInitExpr(expr->source, program->parent);
}

static HwcScratch *
create_memory(void)
{
	HwcScratch *memory = palloc(sizeof(HwcScratch));

	hwc_scratch_init(memory);
	return memory;
}

static NullableDatum
value_of(const Const *constant)
{
	/* The planner has detoasted it. */
	return (NullableDatum){.value = constant->constbyval
										? hwc_sign_extend(constant->constvalue, constant->constlen)
										: constant->constvalue,
						   .isnull = constant->constisnull};
}

static void
prepare_constant(HwcProgram *program, HwcExpr *expr)
{
	if (IsA(expr->source, Const))
	{
		expr->known = true;
		expr->constant = value_of((Const *) expr->source);
		return;
	}
	prepare_for_core(program, expr);
	if (!expr->type.by_value)
		expr->memory = create_memory();
	program->stateful = lappend(program->stateful, expr);
}

static FmgrInfo *
look_up_function(Oid function, Expr *call)
{
	FmgrInfo *info = palloc(sizeof(FmgrInfo));

	fmgr_info(function, info);
	fmgr_info_set_expr((Node *) call, info);
	return info;
}

static void
prepare_call(HwcExpr *expr, const HwcExprShape *shape)
{
	FmgrInfo *function = look_up_function(shape->function, expr->source);

	hwc_function_check_rights(shape->function, GetUserId());
	expr->fcinfo = palloc0(SizeForFunctionCallInfo(expr->nargs));
	InitFunctionCallInfoData(*expr->fcinfo, function, expr->nargs, shape->collation, NULL, NULL);
	expr->kernel = hwc_function_lookup(shape->function, shape->collation);
	expr->harmless = hwc_function_is_harmless(shape->function, shape->collation, shape->args);
	expr->fusible = expr->repeatable && !hwc_compares_tested_value(expr->source);
}

static void
prepare_conversion(HwcExpr *expr, const HwcExprShape *shape)
{
	Oid function;
	bool is_varlena;

	getTypeOutputInfo(exprType(linitial(shape->args)), &function, &is_varlena);
	expr->output = look_up_function(function, expr->source);
	getTypeInputInfo(exprType((Node *) expr->source), &function, &expr->input_parameter);
	expr->input = look_up_function(function, expr->source);
}

/* A subquery that is run again for each row, as opposed to one whose result core has hashed. */
static bool
reruns_subplan(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return (IsA(node, SubPlan) && !((SubPlan *) node)->useHashTable) ||
		   expression_tree_walker(node, reruns_subplan, context);
}

/* A look-up takes about as long as a function that allocates or compares a short value. */
static bool
is_cheaper_than_memo(const HwcExpr *expr)
{
	if (expr->kind == HWC_EXPR_CONVERT)
		return false;
	if (expr->kind == HWC_EXPR_CORE)
		return expr->subplan != NULL || IsA(expr->source, MinMaxExpr) ||
			   IsA(expr->source, BooleanTest) || IsA(expr->source, DistinctExpr) ||
			   IsA(expr->source, RowCompareExpr);
	if (expr->fcinfo->flinfo->fn_oid >= FirstGenbkiObjectId)
		return false;
	for (int a = 0; a < expr->nargs; a++)
		if (!expr->args[a]->type.by_value)
			return false;
	return expr->type.by_value && !contain_mutable_functions((Node *) expr->source);
}

static void
prepare_memo(HwcProgram *program, HwcExpr *expr)
{
	Node *source = (Node *) expr->source;
	const FmgrInfo *function = expr->fcinfo ? expr->fcinfo->flinfo : NULL;
	bool is_dear;
	HwcStorage *inputs;

	/* Most kernels decline only rare values.  Counted calls must all be made. */
	if ((expr->kernel && expr->kernel->kernel && !(expr->kernel->flags & HWC_OFTEN_DECLINES)) ||
		(function && pgstat_track_functions > function->fn_stats) || is_cheaper_than_memo(expr))
		return;
	if (expr->has_effects || (!program->hoist_stable && contain_mutable_functions(source)))
		return;

	is_dear = function ? function->fn_oid >= FirstGenbkiObjectId : reruns_subplan(source, NULL);
	inputs = palloc0(sizeof(HwcStorage) * expr->nargs);
	for (int a = 0; a < expr->nargs; a++)
		if (expr->args[a]->kind != HWC_EXPR_CONSTANT)
			inputs[a] = expr->args[a]->type;
	expr->memo =
		hwc_memo_create(inputs, expr->nargs, expr->type, is_dear ? HWC_MEMO_DEAR : HWC_MEMO_CHEAP);
	program->stateful = lappend(program->stateful, expr);
}

static void
prepare_in_list(HwcProgram *program, HwcExpr *expr, const HwcExprShape *shape)
{
	hwc_function_check_rights(((ScalarArrayOpExpr *) expr->source)->opfuncid, GetUserId());
	expr->list =
		hwc_value_list_create(shape->function, shape->collation, exprType(linitial(shape->args)),
							  get_base_element_type(exprType(lsecond(shape->args))));
	expr->memory = create_memory();
	if (!IsA(expr->args[1]->source, Const))
		program->stateful = lappend(program->stateful, expr);
}

static void
prepare_switch(HwcExpr *expr, const HwcExprShape *shape)
{
	int n = list_length(shape->labels);
	Datum *values = palloc(sizeof(Datum) * n);
	bool *nulls = palloc(sizeof(bool) * n);

	for (int i = 0; i < n; i++)
	{
		NullableDatum label = value_of(list_nth_node(Const, shape->labels, i));

		values[i] = label.value;
		nulls[i] = label.isnull;
	}
	hwc_function_check_rights(get_opcode(shape->function), GetUserId());
	expr->list =
		hwc_value_list_create(shape->function, shape->collation, exprType(linitial(shape->args)),
							  exprType(linitial(shape->labels)));
	hwc_value_list_fill(expr->list, values, nulls, n, create_memory());
}

static void
prepare(HwcProgram *program, HwcExpr *expr, const HwcExprShape *shape)
{
	expr->type = hwc_storage_of(exprType((Node *) expr->source));
	expr->is_numeric = exprType((Node *) expr->source) == NUMERICOID;
	expr->negated = shape->negated;
	expr->can_speculate = hwc_shape_can_speculate(shape);
	for (int a = 0; a < expr->nargs; a++)
		expr->can_speculate &= expr->args[a]->can_speculate;

	if (shape->kind == HWC_EXPR_COLUMN)
		expr->column = column_of(program, (Var *) expr->source);
	else if (shape->kind == HWC_EXPR_CONSTANT)
		prepare_constant(program, expr);
	else if (shape->kind == HWC_EXPR_CALL)
		prepare_call(expr, shape);
	else if (shape->kind == HWC_EXPR_IN)
		prepare_in_list(program, expr, shape);
	else if (shape->kind == HWC_EXPR_SWITCH)
		prepare_switch(expr, shape);
	else if (shape->kind == HWC_EXPR_CORE)
		prepare_for_core(program, expr);
	else if (shape->kind == HWC_EXPR_CONVERT)
		prepare_conversion(expr, shape);
	if (IsA(expr->source, SubPlan))
		hwc_subplan_prepare(program, expr);

	program->ncomputed += expr->nargs > 0;
	if (shape->kind == HWC_EXPR_CALL || shape->kind == HWC_EXPR_CORE ||
		shape->kind == HWC_EXPR_CONVERT)
	{
		prepare_memo(program, expr);
		program->nvariable += expr->type.length < 0;
	}
}

/* Mixes in what most often tells two expressions apart. */
static bool
hash_source(Node *node, uint32 *hash)
{
	uint32 detail = 0;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		detail = ((Var *) node)->varattno;
	else if (IsA(node, Param))
		detail = ((Param *) node)->paramid;
	else if (IsA(node, FuncExpr))
		detail = ((FuncExpr *) node)->funcid;
	else if (IsA(node, Const) && !((Const *) node)->constisnull)
		detail = datum_image_hash(((Const *) node)->constvalue, ((Const *) node)->constbyval,
								  ((Const *) node)->constlen);
	*hash = murmurhash32(hash_combine(*hash, detail + nodeTag(node)));
	return expression_tree_walker(node, hash_source, hash);
}

static uint32
hash_expression(const HwcExpr *expr, const HwcExprShape *shape)
{
	uint32 hash = hash_combine(expr->kind, shape->function);

	if (expr->nargs == 0 || expr->kind == HWC_EXPR_CORE)
		hash_source((Node *) expr->source, &hash);
	for (int a = 0; a < expr->nargs; a++)
		hash = hash_combine(hash, expr->args[a]->hash);
	return murmurhash32(hash);
}

/* Volatile functions need no check here: see hwc_expr_compile(). */
static bool
is_repeatable(const HwcProgram *program, const HwcExpr *expr)
{
	if (expr->has_effects ||
		(expr->kind == HWC_EXPR_CORE && contain_subplans((Node *) expr->source)))
		return false;
	for (int a = 0; a < expr->nargs; a++)
		if (!expr->args[a]->repeatable)
			return false;
	return program->hoist_stable || !contain_mutable_functions((Node *) expr->source);
}

/* "tested" is what a CaseTestExpr stands for. */
static HwcExpr *
compile(HwcProgram *program, Expr *source, HwcExpr *tested, bool has_effects)
{
	HwcExpr *expr;
	HwcExprShape shape;
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	source = hwc_strip_relabel(source);
	if (IsA(source, CaseTestExpr))
		return tested;

	shape = has_effects ? (HwcExprShape){.kind = HWC_EXPR_CORE}
						: hwc_expr_shape(source, program->hoist_stable);
	if (shape.kind == HWC_EXPR_CORE)
		shape.args = search_columns(program, (Node *) source).vars;
	if (shape.tested)
	{
		tested = compile(program, shape.tested, NULL, false);
		tested->shared = true;
	}

	expr = palloc0(sizeof(HwcExpr) + sizeof(HwcExpr *) * list_length(shape.args));
	expr->kind = shape.kind;
	expr->source = source;
	expr->has_effects = has_effects;
	expr->args = (HwcExpr **) (expr + 1);
	foreach(cell, shape.args)
		expr->args[expr->nargs++] = compile(program, lfirst(cell), tested, false);

	expr->hash = hash_expression(expr, &shape);
	expr->repeatable = is_repeatable(program, expr);
	if (expr->repeatable)
	{
		bool found;
		HwcExpr *earlier = expr_set_insert(program->shareable, expr, &found)->expr;

		if (found)
		{
			pfree(expr);
			earlier->shared = true;
			return earlier;
		}
	}
	prepare(program, expr, &shape);
	return expr;
}

/*
 * An expression with a volatile call goes to core's evaluator as a whole.  Each row is then
 * finished before the next begins, so a cut never abandons a row whose call has been made.
 * Where the statement has volatile calls, any subplan may be one of them.
 */
HwcExpr *
hwc_expr_compile(HwcProgram *program, Expr *source)
{
	bool has_effects = contain_volatile_functions((Node *) source) ||
					   (!program->hoist_stable && contain_subplans((Node *) source));

	return compile(program, source, NULL, has_effects);
}

/* It has no subplans, and without a parent node it is spared the JIT. */
static void
compile_fused(void *argument)
{
	HwcExpr *expr = argument;

	expr->state = ExecInitExpr(expr->source, NULL);
}

void
hwc_expr_fuse(HwcProgram *program, HwcExpr *expr)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(expr));
	List *vars = search_columns(program, (Node *) expr->source).vars;
	ListCell *cell;

	expr->kind = HWC_EXPR_CORE;
	expr->fusible = false;
	expr->kernel = NULL;
	expr->fcinfo = NULL;
	expr->memo = NULL;
	expr->harmless = false;
	expr->can_speculate = false;
	expr->args = palloc(sizeof(HwcExpr *) * list_length(vars));
	expr->nargs = 0;
	foreach(cell, vars)
		expr->args[expr->nargs++] = compile(program, lfirst(cell), NULL, false);
	prepare_slots(program, expr);
	hwc_compile_as(program->role, compile_fused, expr);
	MemoryContextSwitchTo(caller);
}

bool
hwc_expr_can_speculate(const HwcExpr *expr)
{
	return expr->can_speculate;
}

bool
hwc_expr_has_effects(const HwcExpr *expr)
{
	return expr->has_effects;
}
