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
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "pgstat.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "expr/document.h"
#include "expr/interpreted.h"
#include "expr/tree.h"

static HwcExpr *compile_node(HwcProgram *program, Expr *source, HwcExpr *tested, bool has_effects);
static void fuse(HwcProgram *program, HwcExpr *expr);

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

static void
prepare_for_core(HwcProgram *program, HwcExpr *expr)
{
	hwc_program_prepare_slots(program, expr);
	expr->state = hwc_init_interpreted(expr->source, program->parent);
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

	/* Subscripts only stand for a call, and need no rights. */
	if (!IsA(expr->source, SubscriptingRef))
		hwc_function_check_rights(shape->function, GetUserId());
	if (hwc_reads_fields(shape))
		hwc_document_add_reader(expr, shape->function);
	expr->fcinfo = palloc0(SizeForFunctionCallInfo(expr->nargs));
	InitFunctionCallInfoData(*expr->fcinfo, function, expr->nargs, shape->collation, NULL, NULL);
	expr->kernel = hwc_function_lookup(shape->function, shape->collation);
	expr->harmless = hwc_function_is_harmless(shape->function, shape->collation, shape->args);
	if (expr->repeatable && !hwc_compares_tested_value(expr->source) && !expr->reads_stored_result)
		expr->fuse = fuse;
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

static Node *
refer_to_operands(Node *node, List *operands)
{
	if (node == NULL)
		return NULL;
	for (int o = 0; o < list_length(operands); o++)
		if (list_nth(operands, o) == node)
			return (Node *) makeVar(OUTER_VAR, (AttrNumber) (o + 1), exprType(node),
									exprTypmod(node), exprCollation(node), 0);
	return expression_tree_mutator(node, refer_to_operands, operands);
}

/* For the rows that its kernel declines, core's evaluator gets the values of the operands. */
static void
prepare_construct(HwcProgram *program, HwcExpr *expr, const HwcExprShape *shape)
{
	expr->state =
		ExecInitExpr((Expr *) refer_to_operands((Node *) expr->source, shape->args), NULL);
	expr->operands = ExecStoreAllNullTuple(ExecInitExtraTupleSlot(
		program->parent->state, ExecTypeFromExprList(shape->args), &TTSOpsVirtual));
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

/* A look-up in a memo costs about as much as a call that allocates, so simpler ones get no memo. */
static bool
is_cheaper_than_memo(const HwcExpr *expr)
{
	if (expr->kind == HWC_EXPR_CONVERT)
		return false;
	if (expr->kind == HWC_EXPR_CORE)
		return expr->subplan != NULL || IsA(expr->source, MinMaxExpr) ||
			   IsA(expr->source, BooleanTest) || IsA(expr->source, DistinctExpr) ||
			   IsA(expr->source, RowCompareExpr);
	if (expr->fcinfo == NULL || expr->fcinfo->flinfo->fn_oid >= FirstGenbkiObjectId)
		return false;
	for (int a = 0; a < expr->nargs; a++)
		if (!expr->args[a]->type.by_value)
			return false;
	return expr->type.by_value && !contain_mutable_functions((Node *) expr->source);
}

/* Calls that the statistics count must all be made. */
static bool
is_counted(const HwcExpr *expr)
{
	return expr->fcinfo && pgstat_track_functions > expr->fcinfo->flinfo->fn_stats;
}

static void
prepare_memo(HwcProgram *program, HwcExpr *expr)
{
	Node *source = (Node *) expr->source;
	const FmgrInfo *function = expr->fcinfo ? expr->fcinfo->flinfo : NULL;
	bool is_dear;
	HwcStorage *inputs;

	/* Most kernels decline only rare values. */
	if ((expr->kernel && expr->kernel->kernel && !(expr->kernel->flags & HWC_OFTEN_DECLINES)) ||
		is_counted(expr) || is_cheaper_than_memo(expr))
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

/* For a SubPlan that core has just compiled, whose values may later be listed: see in.c. */
static void
prepare_subplan(HwcProgram *program, HwcExpr *expr)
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
	expr->columns = bms_add_members(expr->columns, expr->sought->columns);
	expr->list =
		hwc_value_list_create(test->opno, test->inputcollid, exprType(linitial(test->args)),
							  exprType(lsecond(test->args)));
	expr->memory = create_memory();
	expr->evaluate = hwc_expr_in_subplan;
}

static const HwcEvaluator evaluators[] = {
	[HWC_EXPR_COLUMN] = hwc_expr_read_column, [HWC_EXPR_CONSTANT] = hwc_expr_constant,
	[HWC_EXPR_CALL] = hwc_expr_call,		  [HWC_EXPR_CONVERT] = hwc_expr_call,
	[HWC_EXPR_CORE] = hwc_expr_call,		  [HWC_EXPR_AND] = hwc_expr_and_or,
	[HWC_EXPR_OR] = hwc_expr_and_or,		  [HWC_EXPR_CASE] = hwc_expr_case,
	[HWC_EXPR_SWITCH] = hwc_expr_switch,	  [HWC_EXPR_COALESCE] = hwc_expr_coalesce,
	[HWC_EXPR_IN] = hwc_expr_in_list,		  [HWC_EXPR_NOT] = hwc_expr_simple,
	[HWC_EXPR_IS_NULL] = hwc_expr_simple,	  [HWC_EXPR_NULLIF] = hwc_expr_simple,
	[HWC_EXPR_CONSTRUCT] = hwc_expr_call,
};

static bool
is_call(HwcExprKind kind)
{
	return evaluators[kind] == hwc_expr_call;
}

static bool
never_raises(const HwcExpr *expr)
{
	const Param *param = (const Param *) expr->source;

	for (int a = 0; a < expr->nargs; a++)
		if (!expr->args[a]->never_raises)
			return false;
	if (expr->kind == HWC_EXPR_CONSTANT)
		return IsA(expr->source, Const) || (IsA(param, Param) && param->paramkind == PARAM_EXTERN);
	return !is_call(expr->kind) || expr->harmless;
}

static void
find_subject(HwcExpr *expr)
{
	expr->is_pure = expr->repeatable && !is_counted(expr);
	expr->is_dear = expr->fcinfo && expr->fcinfo->flinfo->fn_oid >= FirstGenbkiObjectId;
	expr->subject = expr->kind == HWC_EXPR_COLUMN ? expr : NULL;
	for (int a = 0; a < expr->nargs; a++)
	{
		expr->is_dear |= expr->args[a]->is_dear;
		expr->is_pure &= expr->args[a]->is_pure;
		expr->subject = expr->subject ? expr->subject : expr->args[a]->subject;
	}
	if (!expr->is_pure || bms_membership(expr->columns) != BMS_SINGLETON)
		expr->subject = NULL;
}

static void
prepare(HwcProgram *program, HwcExpr *expr, const HwcExprShape *shape)
{
	expr->evaluate = evaluators[shape->kind];
	expr->type = hwc_storage_of(exprType((Node *) expr->source));
	expr->is_numeric = exprType((Node *) expr->source) == NUMERICOID;
	expr->negated = shape->negated;
	expr->kernel = shape->kernel;
	expr->harmless = shape->kernel && (shape->kernel->flags & HWC_NEVER_RAISES);
	expr->can_speculate = hwc_shape_can_speculate(shape);
	for (int a = 0; a < expr->nargs; a++)
	{
		expr->can_speculate &= expr->args[a]->can_speculate;
		expr->prefers_look_up |= expr->args[a]->prefers_look_up;
		expr->reads_stored_result |= expr->args[a]->reads_stored_result;
		expr->columns = bms_add_members(expr->columns, expr->args[a]->columns);
	}

	if (shape->kind == HWC_EXPR_COLUMN)
	{
		expr->column = hwc_program_column_of(program, (Var *) expr->source);
		expr->columns = bms_make_singleton(expr->column);
	}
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
	else if (shape->kind == HWC_EXPR_CONSTRUCT)
		prepare_construct(program, expr, shape);
	if (IsA(expr->source, SubPlan) && !hwc_expr_prepare_subquery(program, expr))
		prepare_subplan(program, expr);

	expr->prefers_look_up |= expr->kernel && (expr->kernel->flags & HWC_PREFERS_LOOK_UP);
	expr->never_raises = never_raises(expr);
	find_subject(expr);
	program->ncomputed += expr->nargs > 0;
	if (is_call(shape->kind))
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

/* A node for an expression whose results the batches may have, or NULL. */
static HwcExpr *
compile_stored(HwcProgram *program, Expr *source)
{
	HwcStoredResults *results = program->stored_results;
	HwcExpr **computation;
	int column = results->find(results, source, &computation);
	HwcExpr *expr;

	if (column < 0)
		return NULL;
	program->stored_results = NULL;
	*computation = hwc_expr_compile(program, source);
	program->stored_results = results;

	expr = palloc(sizeof(HwcExpr));
	*expr = (HwcExpr){.kind = HWC_EXPR_STORED,
					  .evaluate = hwc_expr_stored_result,
					  .source = source,
					  .hash = murmurhash32(column),
					  .type = (*computation)->type,
					  .is_numeric = (*computation)->is_numeric,
					  .can_speculate = true,
					  .repeatable = true,
					  .reads_stored_result = true,
					  .never_raises = (*computation)->never_raises,
					  .is_pure = true,
					  .subject = expr,
					  .columns = bms_make_singleton(column),
					  .column = column,
					  .computation = *computation};
	return expr;
}

/* The argument of a call that reads only some of its fields. */
static HwcExpr *
compile_container(HwcProgram *program, Expr *source, HwcExpr *tested)
{
	HwcExpr *expr = compile_node(program, source, tested, false);

	return expr->kind == HWC_EXPR_COLUMN ? hwc_document_of(program, expr) : expr;
}

/* Any other use of an expression.  "tested" is what a CaseTestExpr stands for. */
static HwcExpr *
compile(HwcProgram *program, Expr *source, HwcExpr *tested, bool has_effects)
{
	HwcExpr *expr = compile_node(program, source, tested, has_effects);

	hwc_document_keep_whole(expr);
	return expr;
}

static HwcExpr *
compile_node(HwcProgram *program, Expr *source, HwcExpr *tested, bool has_effects)
{
	HwcExpr *expr;
	HwcExprShape shape;
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	source = hwc_strip_relabel(source);
	if (IsA(source, CaseTestExpr))
		return tested;
	if (program->stored_results && (expr = compile_stored(program, source)) != NULL)
		return expr;

	shape = has_effects ? (HwcExprShape){.kind = HWC_EXPR_CORE}
						: hwc_expr_shape(source, program->hoist_stable);
	if (shape.kind == HWC_EXPR_CORE)
		shape.args = hwc_program_vars(program, (Node *) source);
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
		expr->args[expr->nargs++] = foreach_current_index(cell) == 0 && hwc_reads_fields(&shape)
										? compile_container(program, lfirst(cell), tested)
										: compile(program, lfirst(cell), tested, false);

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

static void
fuse(HwcProgram *program, HwcExpr *expr)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(expr));
	List *vars = hwc_program_vars(program, (Node *) expr->source);
	ListCell *cell;

	expr->kind = HWC_EXPR_CORE;
	expr->fuse = NULL;
	expr->kernel = NULL;
	expr->fcinfo = NULL;
	expr->memo = NULL;
	expr->harmless = false;
	expr->can_speculate = false;
	expr->args = palloc(sizeof(HwcExpr *) * list_length(vars));
	expr->nargs = 0;
	foreach(cell, vars)
		expr->args[expr->nargs++] = compile(program, lfirst(cell), NULL, false);
	hwc_program_prepare_slots(program, expr);
	hwc_compile_as(program->role, compile_fused, expr);
	MemoryContextSwitchTo(caller);
}

const Bitmapset *
hwc_expr_columns(const HwcExpr *expr)
{
	return expr->columns;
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
