/*
 * call.c
 *	  Evaluates calls: by a kernel where there is one, and otherwise a row at a time.
 *
 * A row goes to a function, to a pair of I/O functions or to core's evaluator, unless
 * the expression's memo has seen its inputs before.  As in core, whatever a call allocates
 * is soon freed, so a batch of toasted values takes the memory of one.
 */
#include "postgres.h"

#include "access/transam.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "pgstat.h"

#include "expr/document.h"
#include "expr/tree.h"
#include "kernel/bytes.h"

/* However many calls share a pass, each may hold this much. */
#define MIN_CALL_BYTES ((Size) 8 << 10)

/* For a result of this size, taking over the memory that it lies in is faster than copying it. */
#define MIN_ADOPTED_BYTES ((Size) 64 << 10)

/* Computed arguments of this size are better used at once, as core does, than kept in a column. */
#define FUSED_BYTES 1024

/* A kernel is judged on at least so many rows.  If it pauses, then for this many times as long. */
#define JUDGED_ROWS 64
#define PAUSE_FACTOR 32

static void
store_system_column(const ExprContext *econtext, const Var *var, Datum value)
{
	TupleTableSlot *slot =
		var->varno == INNER_VAR ? econtext->ecxt_innertuple : econtext->ecxt_outertuple;

	if (var->varattno == TableOidAttributeNumber)
		slot->tts_tableOid = DatumGetObjectId(value);
	else
		slot->tts_tid = *(ItemPointer) DatumGetPointer(value);
}

static NullableDatum
row_by_core(HwcExpr *expr, const HwcEval *eval, HwcColumn **args, int i)
{
	const HwcProgram *program = eval->program;
	const HwcSlotField *fields = expr->fields;
	NullableDatum result;

	for (int a = 0, nargs = expr->nargs; a < nargs; a++)
	{
		HwcSlotField field = fields[a];
		Datum value = args[a]->values[i];

		if (unlikely(field.value == NULL))
		{
			store_system_column(program->econtext, (const Var *) expr->args[a]->source, value);
			continue;
		}
		*field.isnull = hwc_is_null(args[a], i);
		*field.value = value;
	}
	result.value = ExecEvalExpr(expr->state, program->econtext, &result.isnull);
	return result;
}

static NullableDatum
row_by_construct(HwcExpr *expr, ExprContext *econtext, HwcColumn **args, int i)
{
	TupleTableSlot *columns = econtext->ecxt_outertuple;
	NullableDatum result;

	for (int a = 0; a < expr->nargs; a++)
	{
		expr->operands->tts_values[a] = args[a]->values[i];
		expr->operands->tts_isnull[a] = hwc_is_null(args[a], i);
	}
	econtext->ecxt_outertuple = expr->operands;
	result.value = ExecEvalExpr(expr->state, econtext, &result.isnull);
	econtext->ecxt_outertuple = columns;
	return result;
}

static NullableDatum
row_by_conversion(HwcExpr *expr, const HwcColumn *arg, int i)
{
	bool isnull = hwc_is_null(arg, i);
	char *text = isnull ? NULL : OutputFunctionCall(expr->output, arg->values[i]);

	return (NullableDatum){InputFunctionCall(expr->input, text, expr->input_parameter, -1), isnull};
}

static inline NullableDatum
row_by_function(HwcExpr *expr, HwcColumn **args, int i)
{
	FunctionCallInfo fcinfo = expr->fcinfo;
	bool tracked = pgstat_track_functions > fcinfo->flinfo->fn_stats;
	PgStat_FunctionCallUsage usage;
	bool any_null = false;
	Datum value;

	for (int a = 0; a < expr->nargs; a++)
	{
		fcinfo->args[a] = (NullableDatum){args[a]->values[i], hwc_is_null(args[a], i)};
		any_null |= fcinfo->args[a].isnull;
	}
	if (any_null && fcinfo->flinfo->fn_strict)
		return (NullableDatum){.isnull = true};

	fcinfo->isnull = false;
	if (tracked)
		pgstat_init_function_usage(fcinfo, &usage);
	value = FunctionCallInvoke(fcinfo);
	if (tracked)
		pgstat_end_function_usage(&usage, true);
	return (NullableDatum){value, fcinfo->isnull};
}

static inline NullableDatum
compute_row(HwcExpr *expr, const HwcEval *eval, HwcColumn **args, int i)
{
	if (expr->kind == HWC_EXPR_CALL)
		return row_by_function(expr, args, i);
	if (expr->kind == HWC_EXPR_CORE)
		return row_by_core(expr, eval, args, i);
	if (expr->kind == HWC_EXPR_CONSTRUCT)
		return row_by_construct(expr, eval->program->econtext, args, i);
	if (expr->kind == HWC_EXPR_DOCUMENT)
		return (NullableDatum){.value = hwc_document_unpack(expr, args[0]->values[i])};
	return row_by_conversion(expr, args[0], i);
}

static bool
any_toasted(const HwcExpr *expr, HwcColumn **args, const HwcRowNumber *positions, int n)
{
	for (int a = 0; a < expr->nargs; a++)
		for (int p = 0; expr->args[a]->type.length == -1 && p < n; p++)
			if (!hwc_is_null(args[a], positions[p]) &&
				hwc_is_toasted(args[a]->values[positions[p]]))
				return true;
	return false;
}

/* The columns to look up in the memo, or NULL if it is not to be used for these rows. */
static HwcColumn **
memo_keys(const HwcExpr *expr, HwcCall *call, HwcColumn **args, int n)
{
	HwcColumn **keys;

	if (expr->memo == NULL || hwc_memo_sits_out(expr->memo, n))
		return NULL;
	if (expr->kernel == NULL || expr->kernel->coarsen == NULL)
		return args;
	keys = memcpy(hwc_scratch_alloc(call->scratch, sizeof(call->args)), call->args,
				  sizeof(call->args));
	return (keys[0] = expr->kernel->coarsen(call)) != NULL ? keys : NULL;
}

/*
 * How many bytes the results of a call may take.  Once the pass is full, each call still gets a
 * share, or the later ones would cut it down to a single row.
 */
static Size
room_for_results(const HwcEval *eval)
{
	const HwcProgram *program = eval->program;
	Size share = Max(HWC_PASS_BYTES / Max(program->nvariable, 1), MIN_CALL_BYTES);
	Size used = Max(eval->scratch->used, program->pass.result_bytes);

	if (!program->pass.may_cut)
		return SIZE_MAX;
	return Max(share, 2 * HWC_PASS_BYTES - Min(used, 2 * HWC_PASS_BYTES));
}

static void
cut_after(const HwcEval *eval, int position)
{
	HwcPass *pass = &eval->program->pass;

	pass->cut = Min(pass->cut, eval->rows[position] + 1);
}

/* Lets the pass keep the memory of the current row, and gives the next row new memory. */
static pg_noinline void
adopt_row_memory(const HwcEval *eval)
{
	ExprContext *econtext = eval->program->econtext;

	MemoryContextSetParent(econtext->ecxt_per_tuple_memory, eval->scratch->context);
	econtext->ecxt_per_tuple_memory = AllocSetContextCreate(econtext->ecxt_per_query_memory,
															"ExprContext", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
}

/* Makes a by-reference result outlast its row's memory, and returns its size. */
static inline Size
preserve(const HwcExpr *expr, const HwcEval *eval, Datum *value)
{
	Size size;
	char *copy;

	if (hwc_points_into_memory(*value, expr->type))
		return hwc_value_size(*value = hwc_value_import(*value, expr->type, eval->scratch),
							  expr->type);
	size = hwc_value_size(*value, expr->type);
	if (eval->program->pass.single_row)
		return size;

	/* Other people's functions may overwrite a result when they are next called. */
	if (unlikely(size >= MIN_ADOPTED_BYTES) && expr->fcinfo != NULL &&
		expr->fcinfo->flinfo->fn_oid < FirstGenbkiObjectId)
	{
		adopt_row_memory(eval);
		return size;
	}
	copy = hwc_scratch_alloc(eval->scratch, size);
	hwc_copy_bytes(copy, DatumGetPointer(*value), size);
	*value = PointerGetDatum(copy);
	return size;
}

/* A reset takes as long as a cheap function, so it waits until the first block has overflowed. */
static inline bool
holds_garbage(MemoryContext context)
{
	return context->mem_allocated > ALLOCSET_DEFAULT_INITSIZE || context->firstchild != NULL;
}

/*
 * Computes the given positions of the result a row at a time.  The memo may know a row's result.
 * Otherwise core's code is called, in memory that is soon reset, and its result is copied out.  If
 * the results outgrow their room the pass is cut, and the rows past the cut are left NULL.
 */
static void
eval_rows(HwcExpr *expr, const HwcEval *eval, HwcCall *call, HwcColumn **args,
		  const HwcRowNumber *positions, int n)
{
	HwcPass *pass = &eval->program->pass;
	HwcColumn **keys = memo_keys(expr, call, args, n);
	ExprContext *econtext = hwc_program_econtext(eval->program);
	MemoryContext caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	Size room = expr->type.length < 0 ? room_for_results(eval) : SIZE_MAX;
	Size bytes = 0;

	for (int p = 0; p < n; p++)
	{
		int i = positions[p];
		NullableDatum result;
		bool known;

		if (unlikely(eval->rows[i] >= pass->cut))
		{
			hwc_result_set_null(call, i);
			continue;
		}

		CHECK_FOR_INTERRUPTS();
		known = keys && hwc_memo_find(expr->memo, keys, i, &result);
		if (!known)
			result = compute_row(expr, eval, args, i);

		if (result.isnull)
			hwc_result_set_null(call, i);
		else if (expr->type.by_value)
			call->result->values[i] = result.value =
				hwc_sign_extend(result.value, expr->type.length);
		else
		{
			bytes += preserve(expr, eval, &result.value);
			call->result->values[i] = result.value;
			if (unlikely(bytes > room))
				cut_after(eval, i);
		}
		if (keys && !known)
			hwc_memo_add(expr->memo, result);
		if (unlikely(holds_garbage(econtext->ecxt_per_tuple_memory)) && !pass->single_row)
			ResetExprContext(econtext);
	}
	MemoryContextSwitchTo(caller);
	pass->result_bytes += bytes;
	pass->may_cut &= !expr->has_effects;
}

void
hwc_expr_correct_by_core(HwcExpr *expr, const HwcEval *eval, const HwcRowNumber *positions, int n,
						 HwcColumn *result)
{
	HwcCall call = {.n = eval->n,
					.scratch = eval->scratch,
					.result = result,
					.owns_nulls = result->nulls != NULL};
	HwcColumn **args = hwc_scratch_array(eval->scratch, HwcColumn *, expr->nargs);

	for (int a = 0; a < expr->nargs; a++)
		args[a] = hwc_expr_eval_datums(expr->args[a], eval);
	result->decimals = NULL;
	eval_rows(expr, eval, &call, args, positions, n);
}

static bool *
union_of_nulls(HwcColumn *const *args, int nargs, const HwcEval *eval)
{
	bool *nulls = NULL;

	for (int a = 0; a < nargs; a++)
	{
		const bool *previous = nulls;
		const bool *next = args[a]->nulls;

		if (previous == NULL || next == NULL)
		{
			nulls = previous ? nulls : args[a]->nulls;
			continue;
		}
		nulls = hwc_scratch_array(eval->scratch, bool, eval->n);
		for (int i = 0, n = eval->n; i < n; i++)
			nulls[i] = previous[i] | next[i];
	}
	return nulls;
}

static void
clear_result(HwcCall *call, bool *nulls)
{
	*call->result = (HwcColumn){hwc_scratch_array(call->scratch, Datum, call->n), nulls};
	call->owns_nulls = false;
}

/*
 * A kernel's strings are short enough for one batch of them, but not for those of many calls.
 * If they exceed their room, the pass is cut in proportion so that later calls make fewer.
 */
static bool
run_copying_kernel(HwcExpr *expr, const HwcEval *eval, HwcCall *call)
{
	int wanted = hwc_eval_rows_done(eval);
	Size room = room_for_results(eval);
	Size before = eval->scratch->used;
	Size bytes;

	for (int i = wanted; i < eval->n; i++)
		hwc_result_set_null(call, i);
	if (!expr->kernel->kernel(call))
		return false;
	bytes = eval->scratch->used - before;
	if (bytes > room)
		cut_after(eval, (int) (wanted * room / bytes));
	return true;
}

/* Returns false if the function's entry has no kernel, but only serves the memo. */
static bool
prepare_call(HwcExpr *expr, const HwcEval *eval, HwcCall *call, HwcColumn **args)
{
	bool is_strict = expr->fcinfo == NULL || expr->fcinfo->flinfo->fn_strict;

	call->nargs = expr->nargs;
	call->variant = expr->kernel->variant;
	call->result_length = expr->type.length;
	call->function = expr->fcinfo;
	call->all_args = args;
	for (int a = 0; a < Min(expr->nargs, HWC_MAX_KERNEL_ARGS); a++)
	{
		call->args[a] = args[a];
		call->constant[a] = expr->args[a]->kind == HWC_EXPR_CONSTANT;
		call->arg_lengths[a] = expr->args[a]->type.length;
	}
	call->state = &expr->kernel_state;
	clear_result(call, is_strict ? union_of_nulls(args, expr->nargs, eval) : NULL);
	return expr->kernel->kernel != NULL;
}

/*
 * A kernel may work through a row before it leaves it to core, and one such row also wastes the
 * work of a speculation.  So where that has just happened, the kernel is not tried.
 */
static inline bool
is_worth_trying(HwcExpr *expr, const HwcEval *eval)
{
	HwcKernelRecord *record = &expr->record;

	if (unlikely(record->pause > 0))
	{
		record->pause -= eval->n;
		return false;
	}
	if (unlikely(record->is_incomplete) && eval->speculative && !expr->harmless)
	{
		record->is_incomplete = false;
		return false;
	}
	return true;
}

static inline void
record_outcome(HwcKernelRecord *record, const HwcEval *eval, int nleft)
{
	record->is_incomplete = nleft > 0 && !eval->speculative && eval->n >= JUDGED_ROWS;
	record->left += nleft;
	if ((record->tried += eval->n) < JUDGED_ROWS)
		return;
	if (record->left > record->tried - record->tried / 8)
		record->pause = PAUSE_FACTOR * record->tried;
	record->tried = record->left = 0;
}

/* False if all rows go to core.  One value can have a batch declined, so that is not recorded. */
static inline bool
try_kernel(HwcExpr *expr, const HwcEval *eval, HwcCall *call)
{
	bool is_done;

	if (!is_worth_trying(expr, eval))
		return false;
	is_done = expr->type.length < 0 && !expr->is_numeric ? run_copying_kernel(expr, eval, call)
														 : expr->kernel->kernel(call);
	if (is_done || eval->n == 1)
		record_outcome(&expr->record, eval, is_done ? call->nleft : 1);
	return is_done;
}

/*
 * Gives the rows to the kernel, and those that it declines to core.  False if speculation failed.
 */
static bool
apply(HwcExpr *expr, const HwcEval *eval, HwcColumn **args, HwcColumn *result)
{
	HwcCall call = {.n = eval->n, .scratch = eval->scratch, .result = result};
	const HwcRowNumber *left = hwc_all_rows;
	int nleft = eval->n;

	if (expr->kernel && prepare_call(expr, eval, &call, args) && try_kernel(expr, eval, &call))
	{
		if (likely(call.nleft == 0))
			return true;
		left = call.left;
		nleft = call.nleft;
	}
	else
		clear_result(&call, NULL);

	if (eval->speculative && !expr->harmless)
		return false;
	for (int a = 0; a < expr->nargs; a++)
		hwc_column_flatten(args[a], eval->n, eval->scratch);
	if (eval->speculative && any_toasted(expr, args, left, nleft))
		return false;
	eval_rows(expr, eval, &call, args, left, nleft);
	return true;
}

bool
hwc_expr_call(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	HwcColumn **args = hwc_scratch_array(eval->scratch, HwcColumn *, expr->nargs);
	Size before = eval->program->pass.result_bytes;
	Size argument_bytes;

	for (int a = 0; a < expr->nargs; a++)
		if ((args[a] = hwc_expr_eval(expr->args[a], eval)) == NULL)
			return false;
	argument_bytes = eval->program->pass.result_bytes - before;
	if (!apply(expr, eval, args, result))
		return false;

	if (expr->fuse && argument_bytes > (Size) FUSED_BYTES * hwc_eval_rows_done(eval))
		expr->fuse(eval->program, expr);
	return true;
}
