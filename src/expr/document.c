/*
 * document.c
 *	  Unpacks a toasted jsonb once for all the fields that a node reads from it.
 *
 * Core detoasts a document again for each operator.  Here the operators with constant keys share a
 * node between them and the column.  It passes plain values on, and turns a toasted one into a
 * document that has only the fields which some of them ask for.  They cannot tell the difference,
 * and a batch of such documents is mostly small enough to last from one condition to the next.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/fmgroids.h"

#include "expr/document.h"
#include "expr/functions/jsonb_format.h"

/* What is wanted of a value.  If that is no object, all of it is kept. */
typedef struct HwcField
{
	HwcText key;
	bool is_whole;
	List *fields; /* those below it, in the order of an object's keys */
} HwcField;

static bool
takes_one_key(Oid function)
{
	return function == F_JSONB_OBJECT_FIELD || function == F_JSONB_OBJECT_FIELD_TEXT ||
		   function == F_JSONB_EXISTS;
}

static bool
takes_path(Oid function)
{
	return function == F_JSONB_EXTRACT_PATH || function == F_JSONB_EXTRACT_PATH_TEXT;
}

static bool
tests_keys(Oid function)
{
	return function == F_JSONB_EXISTS || function == F_JSONB_EXISTS_ANY ||
		   function == F_JSONB_EXISTS_ALL;
}

bool
hwc_reads_fields(const HwcExprShape *shape)
{
	const Const *keys;

	if (shape->kind != HWC_EXPR_CALL ||
		!(takes_one_key(shape->function) || takes_path(shape->function) ||
		  tests_keys(shape->function)))
		return false;
	keys = lsecond(shape->args);
	return IsA(keys, Const) && !keys->constisnull &&
		   (takes_one_key(shape->function) || ARR_NDIM(DatumGetArrayTypeP(keys->constvalue)) > 0);
}

static bool
evaluate_document(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	const HwcColumn *column = hwc_expr_eval(expr->args[0], eval);
	HwcRowNumber toasted[HWC_BATCH_ROWS];
	int n = 0;

	/* A lone reader is better off with core's function. */
	for (int i = 0; expr->shared && i < eval->n; i++)
		if (!hwc_is_null(column, i) && unlikely(hwc_is_toasted(column->values[i])))
			toasted[n++] = (HwcRowNumber) i;
	*result = *column;
	if (n == 0 || eval->speculative)
		return n == 0;

	result->values = memcpy(hwc_scratch_array(eval->scratch, Datum, eval->n), column->values,
							sizeof(Datum) * eval->n);
	if (column->nulls)
		result->nulls =
			memcpy(hwc_scratch_array(eval->scratch, bool, eval->n), column->nulls, eval->n);
	hwc_expr_correct_by_core(expr, eval, toasted, n, result);
	return true;
}

/* Once a node has been evaluated, results may be kept that lack a later reader's fields. */
HwcExpr *
hwc_document_of(HwcProgram *program, HwcExpr *column)
{
	HwcExpr *document = column->document;

	if (document != NULL && document->epoch == 0)
	{
		document->shared = true;
		return document;
	}
	document = palloc(sizeof(HwcExpr) + sizeof(HwcExpr *));
	*document = (HwcExpr){.kind = HWC_EXPR_DOCUMENT,
						  .evaluate = evaluate_document,
						  .source = column->source,
						  .hash = column->hash,
						  .type = column->type,
						  .can_speculate = true,
						  .repeatable = true,
						  .never_raises = true,
						  .is_pure = true,
						  .nargs = 1,
						  .args = (HwcExpr **) (document + 1),
						  .columns = column->columns,
						  .subject = column,
						  .field = palloc0(sizeof(HwcField))};
	document->args[0] = column;
	program->nvariable++;
	return column->document = document;
}

static HwcField *
field_named(HwcField *parent, Datum name)
{
	const text *string = DatumGetTextPP(name);
	HwcText key = {VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string)};
	HwcField *field;
	int position = 0;

	for (; position < list_length(parent->fields); position++)
	{
		int order;

		field = list_nth(parent->fields, position);
		if ((order = hwc_jsonb_compare_keys(field->key, key)) == 0)
			return field;
		if (order > 0)
			break;
	}
	field = palloc(sizeof(HwcField));
	*field = (HwcField){.key = key};
	parent->fields = list_insert_nth(parent->fields, position, field);
	return field;
}

void
hwc_document_add_reader(HwcExpr *call, Oid function)
{
	HwcField *parent = call->args[0]->field;
	HwcField *field = parent;
	Datum *keys = &call->args[1]->constant.value;
	bool *nulls = NULL;
	int nkeys = 1;

	if (parent == NULL)
		return;
	if (!takes_one_key(function))
		deconstruct_array(DatumGetArrayTypeP(*keys), TEXTOID, -1, false, TYPALIGN_INT, &keys,
						  &nulls, &nkeys);
	for (int k = 0; k < nkeys; k++)
		if (nulls == NULL || !nulls[k])
			field = field_named(tests_keys(function) ? parent : field, keys[k]);
	call->field = tests_keys(function) ? NULL : field;
}

void
hwc_document_keep_whole(const HwcExpr *expr)
{
	if (expr->field)
		expr->field->is_whole = true;
}

static void append_value(StringInfo output, HwcJsonbValue value, const HwcField *wanted);

/* Each entry holds a length, which is valid though core writes an offset now and then. */
static void
append_object(StringInfo output, const HwcJsonbContainer *object, const HwcField *wanted)
{
	HwcJsonbValue *values = palloc(sizeof(HwcJsonbValue) * list_length(wanted->fields));
	const HwcField **found = palloc(sizeof(HwcField *) * list_length(wanted->fields));
	int entries = output->len + (int) sizeof(uint32);
	uint32 n = 0;
	ListCell *cell;

	foreach(cell, wanted->fields)
		if (hwc_jsonb_find_value(object, ((HwcField *) lfirst(cell))->key, &values[n]))
			found[n++] = lfirst(cell);
	appendStringInfoSpaces(output, (int) (sizeof(uint32) + 2 * sizeof(JEntry) * n));
	HWC_STORE_AS(uint32, output->data + entries - sizeof(uint32), JB_FOBJECT | n);

	for (uint32 c = 0; c < 2 * n; c++)
	{
		HwcJsonbValue child =
			c < n ? (HwcJsonbValue){JENTRY_ISSTRING, found[c]->key} : values[c - n];
		int start = output->len;

		/* It may matter only that the key exists. */
		if (c >= n && !found[c - n]->is_whole && found[c - n]->fields == NIL)
			child = (HwcJsonbValue){JENTRY_ISNULL, {"", 0}};
		append_value(output, child, found[c % n]);
		HWC_STORE_AS(JEntry, output->data + entries + sizeof(JEntry) * c,
					 child.type | (uint32) (output->len - start));
	}
}

static void
append_value(StringInfo output, HwcJsonbValue value, const HwcField *wanted)
{
	check_stack_depth();
	if (value.type == JENTRY_ISNUMERIC || value.type == JENTRY_ISCONTAINER)
		appendStringInfoSpaces(output, (int) INTALIGN(output->len) - output->len);
	if (value.type == JENTRY_ISCONTAINER && !wanted->is_whole)
	{
		HwcJsonbContainer container = hwc_jsonb_open(value.bytes.data);

		if (container.header & JB_FOBJECT)
		{
			append_object(output, &container, wanted);
			return;
		}
	}
	appendBinaryStringInfo(output, value.bytes.data, (int) value.bytes.size);
}

Datum
hwc_document_unpack(const HwcExpr *document, Datum toasted)
{
	Jsonb *whole = DatumGetJsonbP(toasted);
	HwcJsonbContainer root = hwc_jsonb_open(VARDATA(whole));
	StringInfoData output;

	if (!JB_ROOT_IS_OBJECT(whole) || document->field->is_whole)
		return JsonbPGetDatum(whole);
	initStringInfo(&output);
	appendStringInfoSpaces(&output, VARHDRSZ);
	append_object(&output, &root, document->field);
	SET_VARSIZE(output.data, output.len);
	pfree(whole);
	return PointerGetDatum(output.data);
}
