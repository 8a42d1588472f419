/*
 * set_call.c
 *	  Finds the kernel, the arguments and the columns of a call, and starts its sets.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "nodes/nodeFuncs.h"

#include "expr/sets/set_call.h"
#include "expr/shape.h"

static FuncExpr *
function_of(Node *source)
{
	return castNode(
		FuncExpr, IsA(source, RangeTblFunction) ? ((RangeTblFunction *) source)->funcexpr : source);
}

const HwcSetKernel *
hwc_set_kernel(Node *source)
{
	const HwcSetKernel *tables[] = {hwc_series_kernels, hwc_array_set_kernels,
									hwc_jsonb_set_kernels};
	int ncolumns = IsA(source, RangeTblFunction) ? ((RangeTblFunction *) source)->funccolcount : 1;

	if (IsA(source, List))
		return &hwc_values_kernel;

	/* In FROM, core takes rows apart.  A kernel either returns their columns, or whole values. */
	if (IsA(source, RangeTblFunction) && ((RangeTblFunction *) source)->funccolnames != NIL)
		return NULL;
	for (Size t = 0; t < lengthof(tables); t++)
		for (const HwcSetKernel *kernel = tables[t]; OidIsValid(kernel->oid); kernel++)
			if (kernel->oid == function_of(source)->funcid && kernel->ncolumns == ncolumns)
				return kernel;
	return NULL;
}

static List *
arguments_of(Node *source)
{
	List *items = NIL;
	ListCell *row;

	if (!IsA(source, List))
		return function_of(source)->args;
	foreach(row, (List *) source)
		items = list_concat(items, lfirst(row));
	return items;
}

static const Const *
as_constant(Expr *argument)
{
	argument = hwc_strip_relabel(argument);
	return IsA(argument, Const) ? (const Const *) argument : NULL;
}

List *
hwc_set_inputs(Node *source)
{
	List *inputs = NIL;
	ListCell *cell;

	foreach(cell, arguments_of(source))
		if (as_constant(lfirst(cell)) == NULL)
			inputs = lappend(inputs, lfirst(cell));
	return inputs;
}

TupleDesc
hwc_set_columns(Node *source)
{
	RangeTblFunction *entry = (RangeTblFunction *) source;
	TypeFuncClass class;
	TupleDesc desc;
	Oid type;

	if (!IsA(source, RangeTblFunction))
		return ExecTypeFromExprList(IsA(source, List) ? linitial((List *) source)
													  : list_make1(source));
	if (entry->funccolnames != NIL)
		return BlessTupleDesc(BuildDescFromLists(entry->funccolnames, entry->funccoltypes,
												 entry->funccoltypmods, entry->funccolcollations));
	class = get_expr_result_type(entry->funcexpr, &type, &desc);
	if (class == TYPEFUNC_SCALAR)
		return ExecTypeFromExprList(list_make1(entry->funcexpr));
	return class == TYPEFUNC_COMPOSITE && type == RECORDOID ? desc : NULL;
}

static void
init_arguments(HwcSetCall *call, List *arguments)
{
	ListCell *cell;

	call->nargs = list_length(arguments);
	call->args = palloc0(sizeof(NullableDatum) * call->nargs);
	call->input_positions = palloc(sizeof(int) * call->nargs);
	foreach(cell, arguments)
	{
		const Const *constant = as_constant(lfirst(cell));
		int a = foreach_current_index(cell);

		if (constant == NULL)
		{
			call->input_positions[list_length(call->inputs)] = a;
			call->inputs = lappend(call->inputs, lfirst(cell));
		}
		else
			call->args[a] = (NullableDatum){
				.value = constant->constbyval
							 ? hwc_sign_extend(constant->constvalue, constant->constlen)
							 : constant->constvalue,
				.isnull = constant->constisnull};
	}
}

HwcSetCall *
hwc_set_call_create(Node *source, EState *estate)
{
	HwcSetCall *call = palloc0(sizeof(HwcSetCall));

	call->kernel = hwc_set_kernel(source);
	call->state = call->kernel ? palloc0(call->kernel->state_size) : NULL;
	init_arguments(call, arguments_of(source));
	call->desc = hwc_set_columns(source);
	call->types = palloc(sizeof(HwcStorage) * call->desc->natts);
	for (int c = 0; c < call->desc->natts; c++)
		call->types[c] = hwc_storage_of(TupleDescAttr(call->desc, c)->atttypid);
	if (!IsA(source, List))
		hwc_core_set_init(call, function_of(source), IsA(source, RangeTblFunction), estate);
	return call;
}

/* The functions that have kernels are all strict. */
static bool
has_null_argument(const HwcSetCall *call)
{
	for (int a = 0; call->core != NULL && a < call->nargs; a++)
		if (call->args[a].isnull)
			return true;
	return false;
}

/* Of the functions that have kernels, just those with one argument take a varlena. */
static bool
would_detoast(const HwcSetCall *call)
{
	return call->core != NULL && call->nargs == 1 && hwc_is_toasted(call->args[0].value);
}

bool
hwc_set_call_start(HwcSetCall *call, bool speculative)
{
	call->reader = NULL;
	if (call->kernel != NULL)
	{
		if (has_null_argument(call))
			return true;
		if (!(speculative && would_detoast(call)) && call->kernel->start(call))
		{
			call->reader = call->kernel;
			return true;
		}
	}
	if (!speculative)
		hwc_core_set_start(call);
	return !speculative;
}

void
hwc_set_call_stop(HwcSetCall *call)
{
	if (call->reader != NULL && call->reader != call->kernel)
		hwc_core_set_stop(call);
	call->reader = NULL;
}

void *
hwc_set_call_varlena(HwcSetCall *call)
{
	char *value = DatumGetPointer(call->args[0].value);
	MemoryContext caller;

	if (hwc_is_short(value))
	{
		Size size = VARSIZE_SHORT(value) - VARHDRSZ_SHORT;
		char *copy = hwc_scratch_alloc(call->held, VARHDRSZ + size);

		SET_VARSIZE(copy, VARHDRSZ + size);
		memcpy(VARDATA(copy), VARDATA_SHORT(value), size);
		return copy;
	}
	if (!VARATT_IS_EXTENDED(value))
		return value;
	caller = MemoryContextSwitchTo(call->held->context);
	value = (char *) pg_detoast_datum((struct varlena *) value);
	MemoryContextSwitchTo(caller);
	call->held->used += TYPEALIGN(HWC_SCRATCH_ALIGN, VARSIZE(value));
	return value;
}
