/*
 * partial.c
 *	  Builds core's transition states from a shard's sums and counts.
 *
 * sum(x) and avg(x) share one state, and core may take it from either, so both send the count too.
 * For the serialised forms, see expr/aggregates/decimal.c.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "nodes/makefuncs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/syscache.h"

#include "remote/fdw/partial.h"

/* One entry of a query's "states" */
typedef struct State
{
	Oid transition; /* core's function, whose state this is */
	int sum;		/* the positions of outputs */
	int count;		/* for a float8, the output after this one is the variance */
} State;

static const HwcPlanField state_fields[] = {
	HWC_SCALAR_FIELD(State, transition),
	HWC_SCALAR_FIELD(State, sum),
	HWC_SCALAR_FIELD(State, count),
	HWC_END_OF_FIELDS,
};

/* The signs in numeric's binary form that stand for NaN, Infinity and -Infinity */
static const unsigned int special_signs[] = {0xC000, 0xD000, 0xF000};

/* The aggregate's transition function, or InvalidOid if its result is its state */
static Oid
transition_to_imitate(Oid aggregate)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate));
	Form_pg_aggregate form;
	Oid transition;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate);
	form = (Form_pg_aggregate) GETSTRUCT(tuple);
	transition = OidIsValid(form->aggfinalfn) ? form->aggtransfn : InvalidOid;
	ReleaseSysCache(tuple);
	return transition;
}

/* An ordinary aggregate of the same rows and argument */
static Aggref *
aggregate_like(const Aggref *partial, Oid function, Oid type)
{
	Aggref *aggregate = copyObject((Aggref *) partial);

	aggregate->aggfnoid = function;
	aggregate->aggtype = type;
	aggregate->aggsplit = AGGSPLIT_SIMPLE;
	return aggregate;
}

/* The sum that is part of the state, or NULL if that needs more than a sum and a count */
static Aggref *
sum_for(const Aggref *partial)
{
	Aggref *sum;
	TargetEntry *argument;

	switch (partial->aggfnoid)
	{
		case F_AVG_INT2:
			return aggregate_like(partial, F_SUM_INT2, INT8OID);
		case F_AVG_INT4:
			return aggregate_like(partial, F_SUM_INT4, INT8OID);
		case F_AVG_INT8:
		case F_SUM_INT8:
			return aggregate_like(partial, F_SUM_INT8, NUMERICOID);
		case F_AVG_NUMERIC:
		case F_SUM_NUMERIC:
			return aggregate_like(partial, F_SUM_NUMERIC, NUMERICOID);
		case F_AVG_FLOAT8:
			return aggregate_like(partial, F_SUM_FLOAT8, FLOAT8OID);
		case F_AVG_FLOAT4:
			sum = aggregate_like(partial, F_SUM_FLOAT8, FLOAT8OID);
			sum->aggargtypes = list_make1_oid(FLOAT8OID);
			argument = linitial(sum->args);
			argument->expr =
				(Expr *) makeFuncExpr(F_FLOAT8_FLOAT4, FLOAT8OID, list_make1(argument->expr),
									  InvalidOid, InvalidOid, COERCE_EXPLICIT_CAST);
			return sum;
		default:
			return NULL;
	}
}

bool
hwc_partial_plan(HwcRemoteQuery *query)
{
	int noutputs = list_length(query->outputs);

	query->outputs = list_copy(query->outputs);
	for (int o = query->ngroup_keys; o < noutputs; o++)
	{
		const Aggref *partial = list_nth_node(Aggref, query->outputs, o);
		Oid transition = transition_to_imitate(partial->aggfnoid);
		Aggref *sent = OidIsValid(transition)
						   ? sum_for(partial)
						   : aggregate_like(partial, partial->aggfnoid, partial->aggtype);
		State state = {.transition = transition, .sum = o, .count = list_length(query->outputs)};

		if (sent == NULL)
			return false;
		lfirst(list_nth_cell(query->outputs, o)) = sent;
		if (!OidIsValid(transition))
			continue;
		query->states = lappend(query->states, hwc_pack_fields(state_fields, &state, NULL));
		query->outputs = lappend(query->outputs, aggregate_like(sent, F_COUNT_ANY, INT8OID));

		/* Core also sums the squared deviations, and fails if they overflow.  A float4's cannot. */
		if (transition == F_FLOAT8_ACCUM)
			query->outputs =
				lappend(query->outputs, aggregate_like(sent, F_VAR_POP_FLOAT8, FLOAT8OID));
	}
	return true;
}

static Datum
integer_state(int64 count, Datum sum)
{
	Datum fields[] = {Int64GetDatum(count), count > 0 ? sum : Int64GetDatum(0)};

	return PointerGetDatum(
		construct_array(fields, 2, INT8OID, sizeof(int64), true, TYPALIGN_DOUBLE));
}

/* Core's sum starts from zero, so it is never -0. */
static Datum
float_state(int64 count, Datum sum, Datum variance)
{
	Datum fields[] = {Float8GetDatum((double) count),
					  Float8GetDatum(count > 0 ? DatumGetFloat8(sum) + 0.0 : 0),
					  Float8GetDatum(count > 0 ? DatumGetFloat8(variance) * (double) count : 0)};

	return PointerGetDatum(
		construct_array(fields, 3, FLOAT8OID, sizeof(float8), true, TYPALIGN_DOUBLE));
}

/* The sum goes as in numeric's binary form, but with a header of 32-bit fields. */
static Datum
decimal_state(int64 count, Datum sum, bool of_numerics)
{
	bytea *binary = DatumGetByteaP(DirectFunctionCall1(numeric_send, sum));
	StringInfoData in = {.data = VARDATA(binary), .len = (int) VARSIZE_ANY_EXHDR(binary)};
	int ndigits = (int) pq_getmsgint(&in, sizeof(int16));
	int weight = (int16) pq_getmsgint(&in, sizeof(int16));
	unsigned int sign = pq_getmsgint(&in, sizeof(int16));
	int scale = (int) pq_getmsgint(&in, sizeof(int16));
	bool finite = sign < special_signs[0];
	StringInfoData out = {.len = VARHDRSZ, .maxlen = in.len + 80};

	out.data = palloc(out.maxlen);
	pq_sendint64(&out, finite ? count : 0);
	pq_sendint32(&out, ndigits);
	pq_sendint32(&out, weight);
	pq_sendint32(&out, finite ? sign : 0);
	pq_sendint32(&out, finite ? scale : 0);
	pq_sendbytes(&out, in.data + in.cursor, in.len - in.cursor);
	if (of_numerics)
	{
		pq_sendint32(&out, finite ? scale : 0);
		pq_sendint64(&out, finite);
		for (int s = 0; s < (int) lengthof(special_signs); s++)
			pq_sendint64(&out, sign == special_signs[s]);
	}
	return PointerGetDatum(pq_endtypsend(&out));
}

static void
build_state(const State *state, HwcBatch *batch, HwcScratch *scratch)
{
	Oid transition = state->transition;
	bool serialized = transition == F_INT8_AVG_ACCUM || transition == F_NUMERIC_AVG_ACCUM;
	HwcColumn *sums = &batch->columns[state->sum];
	const HwcColumn *counts = &batch->columns[state->count];
	Datum *values = hwc_scratch_array(scratch, Datum, batch->nrows);

	hwc_column_flatten(sums, batch->nrows, scratch);
	for (int row = 0; row < batch->nrows; row++)
	{
		int64 count = hwc_is_null(sums, row) ? 0 : DatumGetInt64(counts->values[row]);
		Datum sum = sums->values[row];

		if (serialized)
			values[row] = hwc_is_null(sums, row)
							  ? (Datum) 0
							  : decimal_state(count, sum, transition == F_NUMERIC_AVG_ACCUM);
		else if (transition == F_FLOAT8_ACCUM)
			values[row] = float_state(count, sum, counts[1].values[row]);
		else if (transition == F_FLOAT4_ACCUM)
			values[row] = float_state(count, sum, Float8GetDatum(0));
		else
			values[row] = integer_state(count, sum);
	}
	*sums = (HwcColumn){.values = values, .nulls = serialized ? sums->nulls : NULL};
}

void
hwc_partial_build_states(List *states, HwcBatch *batch, HwcScratch *scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch->context);
	ListCell *cell;

	foreach(cell, states)
	{
		State state;

		hwc_unpack_fields(state_fields, lfirst(cell), NIL, &state);
		build_state(&state, batch, scratch);
	}
	MemoryContextSwitchTo(caller);
}
