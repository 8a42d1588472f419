/*
 * partial.c
 *	  Builds core's transition states from a shard's counts, sums and sums of squares.
 *
 * Aggregates with one transition function share a state, and core may take it from any of them.  So
 * what is sent depends on that function: sum(x) sends the count that avg(x) needs.
 * For the serialised forms, see expr/aggregates/decimal.c.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/syscache.h"

#include "compat.h"
#include "remote/fdw/partial.h"
#include "types/decimal.h"

#define USUAL_STATE_BYTES 128

/* One entry of a query's "states" */
typedef struct State
{
	Oid transition; /* core's function, whose state this is */
	int sum;		/* the positions of outputs */
	int count;
	int squares; /* their sum, or for floats the variance; -1 if the state has none */
} State;

static const HwcPlanField state_fields[] = {
	HWC_SCALAR_FIELD(State, transition),
	HWC_SCALAR_FIELD(State, sum),
	HWC_SCALAR_FIELD(State, count),
	HWC_SCALAR_FIELD(State, squares),
	HWC_END_OF_FIELDS,
};

/* How a state looks */
typedef enum Form
{
	FORM_INTEGERS, /* an array of the count and the sum */
	FORM_FLOATS,   /* an array of the count, the sum and the squared deviations */
	FORM_WHOLE,	   /* serialised: the count and the sums */
	FORM_DECIMAL   /* the same, followed by the scale and counts of special values */
} Form;

/* How SQL can ask for the parts of a transition function's state */
typedef struct Recipe
{
	Oid transition;
	Form form;
	Oid cast; /* widens the argument, if that is needed */
	Oid sum;
	bool has_squares;
} Recipe;

static const Recipe recipes[] = {
	{F_INT2_AVG_ACCUM, FORM_INTEGERS, .sum = F_SUM_INT2},
	{F_INT4_AVG_ACCUM, FORM_INTEGERS, .sum = F_SUM_INT4},
	{F_INT8_AVG_ACCUM, FORM_WHOLE, .sum = F_SUM_INT8},
	{F_NUMERIC_AVG_ACCUM, FORM_DECIMAL, .sum = F_SUM_NUMERIC},
	{F_INT2_ACCUM, FORM_WHOLE, F_INT8_INT2, F_SUM_INT8, .has_squares = true},
	{F_INT4_ACCUM, FORM_WHOLE, F_INT8_INT4, F_SUM_INT8, .has_squares = true},
	{F_INT8_ACCUM, FORM_DECIMAL, F_NUMERIC_INT8, F_SUM_NUMERIC, .has_squares = true},
	{F_NUMERIC_ACCUM, FORM_DECIMAL, .sum = F_SUM_NUMERIC, .has_squares = true},
	{F_FLOAT4_ACCUM, FORM_FLOATS, F_FLOAT8_FLOAT4, F_SUM_FLOAT8, .has_squares = true},
	{F_FLOAT8_ACCUM, FORM_FLOATS, .sum = F_SUM_FLOAT8, .has_squares = true},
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

static const Recipe *
recipe_for(Oid transition)
{
	for (int r = 0; r < (int) lengthof(recipes); r++)
		if (recipes[r].transition == transition)
			return &recipes[r];
	return NULL;
}

/* An ordinary aggregate of the same rows */
static Aggref *
aggregate_like(const Aggref *partial, Oid function, Expr *argument)
{
	Aggref *aggregate = copyObject((Aggref *) partial);

	aggregate->aggfnoid = function;
	aggregate->aggtype = get_func_rettype(function);
	aggregate->aggsplit = AGGSPLIT_SIMPLE;
	aggregate->aggargtypes = list_make1_oid(exprType((Node *) argument));
	linitial_node(TargetEntry, aggregate->args)->expr = copyObject(argument);
	return aggregate;
}

/* The argument is wide enough for its square. */
static Aggref *
squares_of(const Aggref *partial, const Recipe *recipe, Expr *argument)
{
	Oid type = exprType((Node *) argument);
	Expr *square;

	if (recipe->form == FORM_FLOATS)
		return aggregate_like(partial, F_VAR_POP_FLOAT8, argument);
	square = make_opclause(OpernameGetOprid(SystemFuncName("*"), type, type), type, false, argument,
						   copyObject(argument), InvalidOid, InvalidOid);
	set_opfuncid((OpExpr *) square);
	return aggregate_like(partial, recipe->sum, square);
}

/* Puts the sum in the place of the partial aggregate, and appends the rest of its state. */
static void
ask_for_state(HwcRemoteQuery *query, int position, const Recipe *recipe)
{
	const Aggref *partial = list_nth_node(Aggref, query->outputs, position);
	Expr *argument = linitial_node(TargetEntry, partial->args)->expr;
	State state = {.transition = recipe->transition,
				   .sum = position,
				   .count = list_length(query->outputs),
				   .squares = recipe->has_squares ? list_length(query->outputs) + 1 : -1};

	query->outputs = lappend(query->outputs, aggregate_like(partial, F_COUNT_ANY, argument));
	if (OidIsValid(recipe->cast))
		argument = (Expr *) makeFuncExpr(recipe->cast, get_func_rettype(recipe->cast),
										 list_make1(argument), InvalidOid, InvalidOid,
										 COERCE_EXPLICIT_CAST);
	if (recipe->has_squares)
		query->outputs = lappend(query->outputs, squares_of(partial, recipe, argument));
	lfirst(list_nth_cell(query->outputs, position)) =
		aggregate_like(partial, recipe->sum, argument);
	query->states = lappend(query->states, hwc_pack_fields(state_fields, &state, NULL));
}

bool
hwc_partial_plan(HwcRemoteQuery *query)
{
	int noutputs = list_length(query->outputs);

	query->outputs = list_copy(query->outputs);
	for (int o = query->ngroup_keys; o < noutputs; o++)
	{
		Aggref *aggregate = copyObject(list_nth_node(Aggref, query->outputs, o));
		Oid transition = transition_to_imitate(aggregate->aggfnoid);

		aggregate->aggsplit = AGGSPLIT_SIMPLE;
		lfirst(list_nth_cell(query->outputs, o)) = aggregate;
		if (!OidIsValid(transition))
			continue;
		if (recipe_for(transition) == NULL)
			return false;
		ask_for_state(query, o, recipe_for(transition));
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

/* What a state needs to know of a sum, apart from its digits */
typedef struct Header
{
	unsigned int sign;
	int scale;
	bool is_finite;
} Header;

/* A sum goes as in numeric's binary form, but with 32-bit fields, and as zero if it is special. */
static Header
append_sum(StringInfo out, Datum sum)
{
	bytea *binary = DatumGetByteaP(DirectFunctionCall1(numeric_send, sum));
	StringInfoData in = {.data = VARDATA(binary), .len = (int) VARSIZE_ANY_EXHDR(binary)};
	Header header;

	pq_sendint32(out, pq_getmsgint(&in, sizeof(int16)));		 /* the number of digits */
	pq_sendint32(out, (int16) pq_getmsgint(&in, sizeof(int16))); /* the weight */
	header.sign = pq_getmsgint(&in, sizeof(int16));
	header.is_finite = header.sign < special_signs[0];
	header.scale = (int) pq_getmsgint(&in, sizeof(int16)) * header.is_finite;
	pq_sendint32(out, header.is_finite ? header.sign : 0);
	pq_sendint32(out, header.scale);
	pq_sendbytes(out, in.data + in.cursor, in.len - in.cursor);
	return header;
}

static void
append_integer(StringInfo out, Datum sum)
{
	int128 value;
	int scale;

	if (!hwc_decimal_from_numeric(sum, &value, &scale) || scale != 0)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("a remote sum of integers is not an integer in range"));
	pq_sendint64(out, (uint64) (value >> 64));
	pq_sendint64(out, (uint64) value);
}

/* If the sum is special, all rows count as that special value, which gives the same result. */
static Datum
serialized_state(const Recipe *recipe, int64 count, Datum sum, Datum squares)
{
	StringInfoData out = {.len = VARHDRSZ, .maxlen = USUAL_STATE_BYTES};
	bool is_finite = !numeric_is_nan(DatumGetNumeric(sum)) && !numeric_is_inf(DatumGetNumeric(sum));
	Header header;

	out.data = palloc(out.maxlen);
	pq_sendint64(&out, is_finite ? count : 0);
	if (HWC_SERIALIZES_INT128 && recipe->form == FORM_WHOLE)
	{
		append_integer(&out, sum);
		if (recipe->has_squares)
			append_integer(&out, squares);
		return PointerGetDatum(pq_endtypsend(&out));
	}
	header = append_sum(&out, sum);
	if (recipe->has_squares)
		append_sum(&out, squares);
	if (recipe->form == FORM_DECIMAL)
	{
		pq_sendint32(&out, header.scale);
		pq_sendint64(&out, is_finite);
		for (int s = 0; s < (int) lengthof(special_signs); s++)
			pq_sendint64(&out, header.sign == special_signs[s] ? count : 0);
	}
	return PointerGetDatum(pq_endtypsend(&out));
}

static void
build_state(const State *state, HwcBatch *batch, HwcScratch *scratch)
{
	const Recipe *recipe = recipe_for(state->transition);
	bool serialized = recipe->form == FORM_WHOLE || recipe->form == FORM_DECIMAL;
	HwcColumn *sums = &batch->columns[state->sum];
	HwcColumn *counts = &batch->columns[state->count];
	HwcColumn *squares = recipe->has_squares ? &batch->columns[state->squares] : sums;
	Datum *values = hwc_scratch_array(scratch, Datum, batch->nrows);

	hwc_column_flatten(sums, batch->nrows, scratch);
	hwc_column_flatten(counts, batch->nrows, scratch);
	hwc_column_flatten(squares, batch->nrows, scratch);
	for (int row = 0; row < batch->nrows; row++)
	{
		bool is_empty = hwc_is_null(sums, row);
		int64 count = is_empty ? 0 : DatumGetInt64(counts->values[row]);
		Datum sum = sums->values[row];

		if (hwc_is_null(squares, row) != is_empty)
			ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
					errmsg("the parts of a remote aggregate do not agree"));
		if (serialized)
			values[row] =
				is_empty ? (Datum) 0 : serialized_state(recipe, count, sum, squares->values[row]);
		else if (recipe->form == FORM_FLOATS)
			values[row] = float_state(count, sum, squares->values[row]);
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
