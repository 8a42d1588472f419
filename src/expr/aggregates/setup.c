/*
 * setup.c
 *	  Looks up an aggregate's functions, and prepares their calls in the current memory context.
 *
 * These functions ask their caller for the context in which states live, and insist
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
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "expr/aggregates/aggregates.h"
#include "expr/functions/text_order.h"
#include "expr/functions/functions.h"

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

/* Under another collation, a string could replace an equal one that is spelt differently. */
static bool
ignores_repeats(Oid function, Oid collation)
{
	return (function == F_TEXT_SMALLER || function == F_TEXT_LARGER ||
			function == F_BPCHAR_SMALLER || function == F_BPCHAR_LARGER) &&
		   OidIsValid(collation) && get_collation_isdeterministic(collation);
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
	has_kernel = hwc_agg_has_kernel(aggref) && transition->kernel != &hwc_core_kernel;
	transition->combining = DO_AGGSPLIT_COMBINE(aggref->aggsplit);
	transition->ignores_repeats = aggref->aggfnoid < FirstGenbkiObjectId &&
								  ignores_repeats(form->aggtransfn, aggref->inputcollid);
	if (transition->ignores_repeats)
		transition->text_order = hwc_text_order_of(aggref->inputcollid);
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
	if (transition->kernel->prepare)
		transition->kernel->prepare(transition);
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
