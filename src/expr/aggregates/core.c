/*
 * core.c
 *	  Runs an aggregate through its own functions, under core's rules for them.
 *
 * Such functions ask their caller for the context in which states live, and insist
 * that it is an Agg node.  They get an AggState with just the fields that core's
 * support functions for aggregates read.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/nodeAgg.h"
#include "miscadmin.h"
#include "parser/parse_agg.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "expr/aggregates/aggregates.h"
#include "expr/functions/functions.h"
#include "kernel/bytes.h"
#include "types/decimal.h"

AggState *
hwc_agg_context_create(EState *estate)
{
	AggState *context = makeNode(AggState);

	context->ss.ps.state = estate;
	context->curaggcontext = CreateWorkExprContext(estate);
	context->tmpcontext = CreateExprContext(estate);
	return context;
}

static HeapTuple
look_up(int cache, Oid aggregate)
{
	HeapTuple tuple = SearchSysCache1(cache, ObjectIdGetDatum(aggregate));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate);
	return tuple;
}

/*
 * Sets up calls of one of an aggregate's functions.  As in core, it is the aggregate's owner who
 * needs the right to execute it.  "expr" tells a polymorphic function its actual types.
 */
static FunctionCallInfo
prepare(HwcTransition *transition, Oid aggregate, Oid function, Expr *expr, int nargs)
{
	FunctionCallInfo call = palloc0(SizeForFunctionCallInfo(nargs));
	FmgrInfo *info = palloc(sizeof(FmgrInfo));
	HeapTuple tuple = look_up(PROCOID, aggregate);
	Oid owner = ((Form_pg_proc) GETSTRUCT(tuple))->proowner;

	ReleaseSysCache(tuple);
	hwc_function_check_rights(function, owner);
	fmgr_info(function, info);
	fmgr_info_set_expr((Node *) expr, info);
	InitFunctionCallInfoData(*call, info, nargs, transition->aggref->inputcollid,
							 (Node *) transition->context, NULL);
	return call;
}

static FunctionCallInfo
prepare_advance(HwcTransition *transition, Oid function, Oid state_type, bool combining)
{
	Aggref *aggref = transition->aggref;
	Oid types[FUNC_MAX_ARGS] = {state_type};
	int nargs = combining ? 1 : get_aggregate_argtypes(aggref, types);
	Expr *expr;

	build_aggregate_transfn_expr(types, nargs, 0, aggref->aggvariadic, state_type,
								 aggref->inputcollid, function, InvalidOid, &expr, NULL);
	return prepare(transition, aggref->aggfnoid, function, expr, nargs + 1);
}

static NullableDatum
initial_value(HeapTuple aggregate, AttrNumber attribute, Oid type)
{
	NullableDatum initial;
	Oid input;
	Oid parameter;

	initial.value = SysCacheGetAttr(AGGFNOID, aggregate, attribute, &initial.isnull);
	if (initial.isnull)
		return initial;
	getTypeInputInfo(type, &input, &parameter);
	initial.value = OidInputFunctionCall(input, TextDatumGetCString(initial.value), parameter, -1);
	return initial;
}

void
hwc_transition_init(HwcTransition *transition, Aggref *aggref, AggState *context)
{
	HeapTuple tuple = look_up(AGGFNOID, aggref->aggfnoid);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	bool has_kernel;
	Expr *expr;

	*transition = (HwcTransition){.aggref = aggref, .filter = -1, .context = context};
	transition->kernel = hwc_agg_kernel_for(aggref, &transition->variant);
	has_kernel = transition->kernel != &hwc_core_kernel;
	transition->combining = DO_AGGSPLIT_COMBINE(aggref->aggsplit);
	transition->serial_function = form->aggserialfn;
	transition->type = hwc_storage_of(aggref->aggtranstype);
	transition->initial = initial_value(tuple, Anum_pg_aggregate_agginitval, aggref->aggtranstype);
	transition->description = palloc0(sizeof(AggStatePerTransData));
	transition->description->aggref = aggref;
	transition->advance =
		prepare_advance(transition, transition->combining ? form->aggcombinefn : form->aggtransfn,
						aggref->aggtranstype, transition->combining);

	/* A kernel hands its state to core in serialised form. */
	if (OidIsValid(form->aggdeserialfn) &&
		(has_kernel || DO_AGGSPLIT_DESERIALIZE(aggref->aggsplit)))
	{
		build_aggregate_deserialfn_expr(form->aggdeserialfn, &expr);
		transition->deserialize =
			prepare(transition, aggref->aggfnoid, form->aggdeserialfn, expr, 2);
		if (has_kernel)
			transition->combine =
				prepare_advance(transition, form->aggcombinefn, aggref->aggtranstype, true);
	}
	ReleaseSysCache(tuple);
}

static FunctionCallInfo
prepare_final(HwcTransition *transition, Aggref *aggref, Oid function, Oid state_type, bool extra)
{
	Oid types[FUNC_MAX_ARGS];
	int ninputs = get_aggregate_argtypes(aggref, types);
	int nargs = extra ? ninputs + 1 : 1;
	FunctionCallInfo call;
	Expr *expr;

	build_aggregate_finalfn_expr(types, nargs, state_type, aggref->aggtype, aggref->inputcollid,
								 function, &expr);
	call = prepare(transition, aggref->aggfnoid, function, expr, nargs);
	for (int a = 1; a < nargs; a++)
		call->args[a].isnull = true;
	return call;
}

void
hwc_agg_result_init(HwcAggResult *result, Aggref *aggref, HwcTransition *transition)
{
	HeapTuple tuple = look_up(AGGFNOID, aggref->aggfnoid);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	Expr *expr;

	hwc_function_check_rights(aggref->aggfnoid, GetUserId());
	*result = (HwcAggResult){.transition = transition, .type = hwc_storage_of(aggref->aggtype)};
	transition->description->aggshared |= aggref != transition->aggref;

	if (!DO_AGGSPLIT_SKIPFINAL(aggref->aggsplit) && OidIsValid(form->aggfinalfn))
		result->function = prepare_final(transition, aggref, form->aggfinalfn, aggref->aggtranstype,
										 form->aggfinalextra);
	else if (DO_AGGSPLIT_SERIALIZE(aggref->aggsplit) && aggref->aggtranstype == INTERNALOID)
	{
		build_aggregate_serialfn_expr(form->aggserialfn, &expr);
		result->function = prepare(transition, aggref->aggfnoid, form->aggserialfn, expr, 1);
	}
	ReleaseSysCache(tuple);
}

void
hwc_agg_use_moving_functions(HwcAggResult *result, HwcTransition *inverse)
{
	HwcTransition *transition = result->transition;
	HeapTuple tuple = look_up(AGGFNOID, transition->aggref->aggfnoid);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	Oid type = form->aggmtranstype;

	if (OidIsValid(form->aggminvtransfn))
	{
		transition->kernel = &hwc_core_kernel;
		transition->type = hwc_storage_of(type);
		transition->initial = initial_value(tuple, Anum_pg_aggregate_aggminitval, type);
		transition->advance = prepare_advance(transition, form->aggmtransfn, type, false);
		transition->deserialize = NULL;
		*inverse = *transition;
		inverse->advance = prepare_advance(transition, form->aggminvtransfn, type, false);
		result->function = OidIsValid(form->aggmfinalfn)
							   ? prepare_final(transition, transition->aggref, form->aggmfinalfn,
											   type, form->aggmfinalextra)
							   : NULL;
	}
	ReleaseSysCache(tuple);
}

static bool
has_null_argument(FunctionCallInfo call, int first)
{
	for (int a = first; a < call->nargs; a++)
		if (call->args[a].isnull)
			return true;
	return false;
}

NullableDatum
hwc_core_call(HwcTransition *transition, FunctionCallInfo function, NullableDatum argument)
{
	Datum value;

	function->args[0] = argument;
	if (function->flinfo->fn_strict && has_null_argument(function, 0))
		return (NullableDatum){.isnull = true};
	transition->context->curpertrans = transition->description;
	function->isnull = false;
	value = FunctionCallInvoke(function);
	return (NullableDatum){value, function->isnull};
}

static Datum
copy_to_state_memory(const HwcTransition *transition, Datum value)
{
	MemoryContext home = transition->context->curaggcontext->ecxt_per_tuple_memory;
	MemoryContext caller;

	if (transition->type.by_value ||
		(DatumIsReadWriteExpandedObject(value, false, transition->type.length) &&
		 MemoryContextGetParent(DatumGetEOHP(value)->eoh_context) == home))
		return value;
	caller = MemoryContextSwitchTo(home);
	value = datumCopy(value, false, transition->type.length);
	MemoryContextSwitchTo(caller);
	return value;
}

static inline void
start(const HwcTransition *transition, HwcCoreState *state)
{
	if (likely(state->started))
		return;
	state->started = true;
	state->isnull = transition->initial.isnull;
	state->has_value = !state->isnull;
	if (state->has_value)
		state->value = copy_to_state_memory(transition, transition->initial.value);
}

/*
 * Follows the rules of core's nodeAgg.c.  A strict function skips rows with a NULL argument, and
 * takes its first input as the state if there is no initial value.  A new state that is passed by
 * reference is copied to the states' memory, and the old one is freed.
 */
void
hwc_core_advance(HwcTransition *transition, HwcCoreState *state)
{
	FunctionCallInfo call = transition->advance;
	NullableDatum next;

	start(transition, state);
	if (call->flinfo->fn_strict)
	{
		if (has_null_argument(call, 1))
			return;
		if (!state->has_value)
		{
			*state = (HwcCoreState){copy_to_state_memory(transition, call->args[1].value), false,
									true, true};
			return;
		}
	}

	next = hwc_core_call(transition, call, (NullableDatum){state->value, state->isnull});
	if (next.isnull)
		next.value = (Datum) 0;

	/* A function that updates its state in place returns the same pointer. */
	if (!transition->type.by_value && next.value != state->value)
	{
		if (!next.isnull)
			next.value = copy_to_state_memory(transition, next.value);
		if (DatumIsReadWriteExpandedObject(state->value, state->isnull, transition->type.length))
			DeleteExpandedObject(state->value);
		else if (!state->isnull)
			pfree(DatumGetPointer(state->value));
	}
	state->value = next.value;
	state->isnull = next.isnull;
}

static void
update(HwcTransition *transition, HwcAggRows *rows)
{
	MemoryContext per_row = transition->context->tmpcontext->ecxt_per_tuple_memory;
	bool filtered = transition->filter >= 0;
	HwcColumn filter = filtered ? rows->columns[transition->filter] : (HwcColumn){0};
	NullableDatum *args = transition->advance->args + 1;
	MemoryContext caller;

	for (int a = 0; a < transition->nargs; a++)
		hwc_column_flatten(&rows->columns[transition->args[a]], rows->n, rows->scratch);

	caller = MemoryContextSwitchTo(per_row);
	for (int i = 0; i < rows->n; i++)
	{
		if (filtered && (hwc_is_null(&filter, i) || !DatumGetBool(filter.values[i])))
			continue;
		CHECK_FOR_INTERRUPTS();
		for (int a = 0; a < transition->nargs; a++)
		{
			const HwcColumn *column = &rows->columns[transition->args[a]];

			args[a] = (NullableDatum){column->values[i], hwc_is_null(column, i)};
		}
		if (transition->deserialize)
			args[0] = hwc_core_call(transition, transition->deserialize, args[0]);
		hwc_core_advance(transition, hwc_agg_row_state(transition, rows, i));
		if (!per_row->isReset || per_row->firstchild)
			MemoryContextReset(per_row);
	}
	MemoryContextSwitchTo(caller);
}

static NullableDatum export(HwcTransition *transition, void *memory, HwcScratch *scratch)
{
	HwcCoreState *state = memory;

	start(transition, state);
	return (NullableDatum){
		MakeExpandedObjectReadOnly(state->value, state->isnull, transition->type.length),
		state->isnull};
}

const HwcAggKernel hwc_core_kernel = {sizeof(HwcCoreState), true, update, export};

/*
 * Can a result be used without a copy?  Built-in final functions return new memory or the state.
 * Others may return memory that their next call overwrites, and an expanded object has to be
 * flattened.
 */
static bool
can_stay_in_place(const HwcAggResult *result, Datum value)
{
	return result->states_outlast && !result->type.by_value &&
		   (result->function == NULL || result->function->flinfo->fn_oid < FirstGenbkiObjectId) &&
		   !(result->type.length == -1 && VARATT_IS_EXTERNAL(DatumGetPointer(value)));
}

/* The scratch's context must be current. */
HWC_INLINE NullableDatum
result_of(const HwcAggResult *result, char *states, HwcScratch *scratch)
{
	HwcTransition *transition = result->transition;
	const HwcAggKernel *kernel = transition->kernel;
	void *state = states + transition->offset;
	NullableDatum value;
	int128 decimal;
	int scale;

	if (result->function && kernel->finish_scaled &&
		kernel->finish_scaled(state, result->function->flinfo->fn_oid, &decimal, &scale))
		return (NullableDatum){.value = hwc_decimal_to_numeric(decimal, scale, scratch)};
	if (result->function && kernel->finish &&
		kernel->finish(transition, state, result->function->flinfo->fn_oid, scratch, &value))
		return value;

	value = kernel->export(transition, state, scratch);
	if (result->function)
	{
		CHECK_FOR_INTERRUPTS();
		value = hwc_core_call(transition, result->function, value);
	}
	if (value.isnull)
		value.value = (Datum) 0;
	else if (!can_stay_in_place(result, value.value))
		value.value = hwc_value_import(value.value, result->type, scratch);
	return value;
}

NullableDatum
hwc_agg_result(const HwcAggResult *result, char *states, HwcScratch *scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch->context);
	NullableDatum value = result_of(result, states, scratch);

	MemoryContextSwitchTo(caller);
	return value;
}

static HwcColumn
flat_results(const HwcAggResult *result, char *states, Size stride, int n, HwcScratch *scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch->context);
	Datum *values = hwc_scratch_array(scratch, Datum, n);
	bool *nulls = hwc_scratch_array(scratch, bool, n);
	bool any_null = false;

	for (int i = 0; i < n; i++)
	{
		NullableDatum value = result_of(result, states + i * stride, scratch);

		values[i] = value.value;
		any_null |= nulls[i] = value.isnull;
	}
	MemoryContextSwitchTo(caller);
	return (HwcColumn){values, any_null ? nulls : NULL};
}

HwcColumn
hwc_agg_results(const HwcAggResult *result, char *states, Size stride, int n, HwcScratch *scratch)
{
	const HwcTransition *transition = result->transition;
	int128 *wide;
	uint8 *scales;

	if (result->function == NULL || transition->kernel->finish_scaled == NULL)
		return flat_results(result, states, stride, n, scratch);

	wide = hwc_scratch_array(scratch, int128, n);
	scales = hwc_scratch_array(scratch, uint8, n);
	for (int i = 0; i < n; i++)
	{
		int scale;

		if (!transition->kernel->finish_scaled(states + i * stride + transition->offset,
											   result->function->flinfo->fn_oid, &wide[i], &scale))
			return flat_results(result, states, stride, n, scratch);
		scales[i] = scale;
	}
	return hwc_column_scaled(wide, scales, NULL, n, scratch);
}
