/*
 * jsonb.c
 *	  Kernels for the elements of a jsonb array, and the pairs and keys of an object.
 *
 * They use core's iterator, but set up no tuplestore and no memory context for each document.
 */
#include "postgres.h"

#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/jsonb.h"

#include "expr/sets/set_call.h"

/* A variant says what a row consists of. */
#define KEY 0x01
#define VALUE 0x02
#define AS_TEXT 0x04

static JsonbIterator **
iterator_of(HwcSetCall *call)
{
	return call->state;
}

static bool
start_children(HwcSetCall *call)
{
	Jsonb *document = hwc_set_call_varlena(call);
	MemoryContext caller;
	JsonbValue container;

	if (JB_ROOT_IS_SCALAR(document) || JB_ROOT_IS_OBJECT(document) != (call->kernel->variant & KEY))
		return false;
	caller = MemoryContextSwitchTo(call->held->context);
	*iterator_of(call) = JsonbIteratorInit(&document->root);
	MemoryContextSwitchTo(caller);
	JsonbIteratorNext(iterator_of(call), &container, false);
	return true;
}

static Datum
make_varlena(HwcScratch *scratch, const void *data, Size size)
{
	char *result = hwc_scratch_alloc(scratch, VARHDRSZ + size);

	SET_VARSIZE(result, VARHDRSZ + size);
	memcpy(VARDATA(result), data, size);
	return PointerGetDatum(result);
}

/* Text gets a short header where it can, as in a tuple, since other kernels are faster on that. */
static Datum
make_text(HwcScratch *scratch, const char *data, Size size)
{
	char *result;

	if (VARHDRSZ_SHORT + size > VARATT_SHORT_MAX)
		return make_varlena(scratch, data, size);
	result = hwc_scratch_alloc(scratch, VARHDRSZ_SHORT + size);
	SET_VARSIZE_SHORT(result, VARHDRSZ_SHORT + size);
	memcpy(VARDATA_SHORT(result), data, size);
	return PointerGetDatum(result);
}

static Datum
as_text(HwcScratch *scratch, const JsonbValue *value)
{
	const char *word;
	char *printed;
	Datum result;

	if (value->type == jbvString)
		return make_text(scratch, value->val.string.val, value->val.string.len);
	if (value->type == jbvBool)
	{
		word = value->val.boolean ? "true" : "false";
		return make_text(scratch, word, strlen(word));
	}
	printed =
		value->type == jbvNumeric
			? DatumGetCString(DirectFunctionCall1(numeric_out, PointerGetDatum(value->val.numeric)))
			: JsonbToCString(NULL, value->val.binary.data, value->val.binary.len);
	result = make_text(scratch, printed, strlen(printed));
	pfree(printed);
	return result;
}

static Datum
as_jsonb(HwcScratch *scratch, JsonbValue *value)
{
	Jsonb *scalar;
	Datum result;

	if (value->type == jbvBinary)
		return make_varlena(scratch, value->val.binary.data, value->val.binary.len);
	scalar = JsonbValueToJsonb(value);
	result = make_varlena(scratch, VARDATA(scalar), VARSIZE(scalar) - VARHDRSZ);
	pfree(scalar);
	return result;
}

static void
put_child(HwcSetCall *call, int c, int at, JsonbValue *child, bool is_text)
{
	HwcColumn *column = &call->columns[c];

	column->nulls[at] = !call->is_wanted[c] || (is_text && child->type == jbvNull);
	if (column->nulls[at])
		column->values[at] = (Datum) 0;
	else
		column->values[at] =
			is_text ? as_text(call->results, child) : as_jsonb(call->results, child);
}

static int
read_children(HwcSetCall *call, int at, int most)
{
	MemoryContext caller = MemoryContextSwitchTo(call->results->context);
	int variant = call->kernel->variant;
	int n;

	for (n = 0; n < most; n++)
	{
		JsonbValue child;
		JsonbIteratorToken token = JsonbIteratorNext(iterator_of(call), &child, true);

		if (token == WJB_KEY)
		{
			put_child(call, 0, at + n, &child, true);
			JsonbIteratorNext(iterator_of(call), &child, true);
		}
		else if (token != WJB_ELEM)
			break;
		if (variant & VALUE)
			put_child(call, call->kernel->ncolumns - 1, at + n, &child, variant & AS_TEXT);
	}
	MemoryContextSwitchTo(caller);
	return n;
}

#define CHILDREN                                                                                   \
	.start = start_children, .read = read_children, .state_size = sizeof(JsonbIterator *),         \
	.cost = HWC_SET_DEAR, .copies = true

const HwcSetKernel hwc_jsonb_set_kernels[] = {
	{F_JSONB_ARRAY_ELEMENTS, CHILDREN, .ncolumns = 1, .variant = VALUE},
	{F_JSONB_ARRAY_ELEMENTS_TEXT, CHILDREN, .ncolumns = 1, .variant = VALUE | AS_TEXT},
	{F_JSONB_EACH, CHILDREN, .ncolumns = 2, .variant = KEY | VALUE},
	{F_JSONB_EACH_TEXT, CHILDREN, .ncolumns = 2, .variant = KEY | VALUE | AS_TEXT},
	{F_JSONB_OBJECT_KEYS, CHILDREN, .ncolumns = 1, .variant = KEY},
	{InvalidOid},
};
