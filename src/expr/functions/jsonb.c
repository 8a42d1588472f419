/*
 * jsonb.c
 *	  Kernels that look into a jsonb: ->, #>, ?, @> and their variants.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "common/string.h"
#include "nodes/makefuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "expr/functions/jsonb.h"
#include "expr/functions/jsonb_format.h"
#include "types/decimal.h"

/* A search for each element of one container in another is left to core beyond these sizes. */
#define MAX_CHILDREN 64
#define MAX_DEPTH 16
#define MAX_NUMBER_BYTES 64

/* A number that fits an int64, with its sign, its point and a zero before that */
#define MAX_NUMBER_CHARACTERS (HWC_MAX_SCALE + 3)

typedef enum Answer
{
	NO,
	YES,
	ASK_CORE
} Answer;

static bool
read_number(HwcText bytes, int128 *value, int *scale)
{
	uint64 aligned[MAX_NUMBER_BYTES / sizeof(uint64)];

	return bytes.size <= sizeof(aligned) &&
		   hwc_decimal_from_numeric(PointerGetDatum(memcpy(aligned, bytes.data, bytes.size)), value,
									scale);
}

/* Makes a jsonb value of a child.  The format wraps a scalar in an array of one element. */
static Datum
as_jsonb(const HwcCall *call, HwcJsonbValue value)
{
	uint32 head[] = {JB_FSCALAR | JB_FARRAY | 1,
					 value.type | JENTRY_HAS_OFF | (uint32) value.bytes.size};
	Size size = VARHDRSZ + sizeof(head) + value.bytes.size;
	char *result;

	if (value.type == JENTRY_ISCONTAINER)
		return hwc_make_text(call, value.bytes);
	result = hwc_scratch_alloc(call->scratch, size);
	SET_VARSIZE(result, size);
	memcpy(VARDATA(result), head, sizeof(head));
	hwc_copy_bytes(VARDATA(result) + sizeof(head), value.bytes.data, value.bytes.size);
	return PointerGetDatum(result);
}

/* Writes a number as core prints it, so that it ends at "end". */
static HwcText
print_number(int64 number, int scale, char *end)
{
	uint64 rest = number < 0 ? -(uint64) number : (uint64) number;
	char *start = end;

	for (int digits = 0; rest > 0 || digits <= scale; digits++, rest /= 10)
	{
		if (digits == scale && scale > 0)
			*--start = '.';
		*--start = (char) ('0' + rest % 10);
	}
	if (number < 0)
		*--start = '-';
	return (HwcText){start, end - start};
}

static Answer
as_text(const HwcCall *call, HwcJsonbValue value, Datum *result)
{
	char digits[MAX_NUMBER_CHARACTERS];
	int128 number;
	int scale;

	if (value.type == JENTRY_ISNULL)
		return NO;
	if (value.type == JENTRY_ISBOOL_TRUE)
		value.bytes = (HwcText){"true", strlen("true")};
	else if (value.type == JENTRY_ISBOOL_FALSE)
		value.bytes = (HwcText){"false", strlen("false")};
	else if (value.type == JENTRY_ISNUMERIC && read_number(value.bytes, &number, &scale) &&
			 number == (int64) number)
		value.bytes = print_number((int64) number, scale, digits + sizeof(digits));
	else if (value.type != JENTRY_ISSTRING)
		return ASK_CORE;
	*result = hwc_make_text(call, value.bytes);
	return YES;
}

/* Sets a row's result from a search for a value.  The variant is true if the result is text. */
static inline void
deliver(HwcCall *call, int row, Answer found, const HwcJsonbValue *value)
{
	if (found == YES && value->bytes.size > HWC_MAX_COPIED_BYTES)
		found = ASK_CORE;
	else if (found == YES && call->variant)
		found = as_text(call, *value, &call->result->values[row]);
	else if (found == YES)
		call->result->values[row] = as_jsonb(call, *value);

	if (found == NO)
		hwc_result_set_null(call, row);
	else if (found == ASK_CORE)
		hwc_leave_to_core(call, row);
}

/* Opens a row's first argument.  Returns false if it is toasted. */
static inline bool
open_document(const HwcCall *call, int row, HwcJsonbContainer *root)
{
	HwcText document;

	if (!hwc_scanned_text(call, row, &document))
		return false;
	*root = hwc_jsonb_open(document.data);
	return true;
}

/* -> and ->> with a key */
static bool
field(HwcCall *call)
{
	for (int i = 0; i < call->n; i++)
	{
		Answer found = ASK_CORE;
		HwcJsonbContainer root;
		HwcText key;
		HwcJsonbValue value;

		if (hwc_is_null(call->result, i))
			continue;
		if (open_document(call, i, &root) && hwc_arg_text(call, 1, i, &key))
			found = hwc_jsonb_find_value(&root, key, &value) ? YES : NO;
		deliver(call, i, found, &value);
	}
	return true;
}

/* A negative index counts from the end. */
static inline bool
find_element(const HwcJsonbContainer *container, int64 index, HwcJsonbValue *value)
{
	index += index < 0 ? container->count : 0;
	if (!(container->header & JB_FARRAY) || index < 0 || index >= container->count)
		return false;
	*value = hwc_jsonb_child(container, (int) index);
	return true;
}

/* -> and ->> with an index.  To them, a scalar is an array of one element. */
static bool
element(HwcCall *call)
{
	for (int i = 0; i < call->n; i++)
	{
		Answer found = ASK_CORE;
		HwcJsonbContainer root;
		HwcJsonbValue value;

		if (hwc_is_null(call->result, i))
			continue;
		if (open_document(call, i, &root))
			found = find_element(&root, hwc_arg_ints(call, 1)[i], &value) ? YES : NO;
		deliver(call, i, found, &value);
	}
	return true;
}

/* An element of a text[] that names children */
typedef struct Key
{
	HwcText text;
	int64 index; /* for arrays; out of any one's range unless the text is an integer */
} Key;

/* The elements of the second argument, if that is a short constant without NULLs; or NULL. */
static Key *
constant_keys(const HwcCall *call, int *nkeys)
{
	MemoryContext caller;
	HwcText bytes;
	Datum *elements;
	bool *nulls;
	Key *keys;

	if (!hwc_constant_text(call, 1, &bytes) || bytes.size > HWC_MAX_COPIED_BYTES)
		return NULL;
	caller = MemoryContextSwitchTo(call->scratch->context);
	deconstruct_array(DatumGetArrayTypeP(call->args[1]->values[0]), TEXTOID, -1, false,
					  TYPALIGN_INT, &elements, &nulls, nkeys);
	keys = memchr(nulls, true, *nkeys) ? NULL : palloc(sizeof(Key) * *nkeys);
	for (int k = 0; keys && k < *nkeys; k++)
	{
		char *string = TextDatumGetCString(elements[k]);
		char *end;

		errno = 0;
		keys[k] = (Key){.text = {string, VARSIZE_ANY_EXHDR(DatumGetPointer(elements[k]))},
						.index = strtoint(string, &end, 10)};
		if (end == string || *end != '\0' || errno != 0)
			keys[k].index = PG_INT32_MAX;
	}
	MemoryContextSwitchTo(caller);
	return keys;
}

static inline bool
follow_path(HwcJsonbContainer container, const Key *keys, int nkeys, HwcJsonbValue *value)
{
	if (container.header & JB_FSCALAR)
		return false;
	for (int k = 0;; container = hwc_jsonb_open(value->bytes.data))
	{
		if (!hwc_jsonb_find_value(&container, keys[k].text, value) &&
			!find_element(&container, keys[k].index, value))
			return false;
		if (++k == nkeys || value->type != JENTRY_ISCONTAINER)
			return k == nkeys;
	}
}

/* #> and #>> */
static bool
path(HwcCall *call)
{
	int nkeys;
	const Key *keys = constant_keys(call, &nkeys);

	if (keys == NULL || nkeys == 0)
		return false;
	for (int i = 0; i < call->n; i++)
	{
		Answer found = ASK_CORE;
		HwcJsonbContainer root;
		HwcJsonbValue value;

		if (hwc_is_null(call->result, i))
			continue;
		if (open_document(call, i, &root))
			found = follow_path(root, keys, nkeys, &value) ? YES : NO;
		deliver(call, i, found, &value);
	}
	return true;
}

List *
hwc_jsonb_subscripts_as_path(const Expr *expr)
{
	const SubscriptingRef *reference = (const SubscriptingRef *) expr;
	Datum *keys;
	int nkeys = 0;
	ListCell *cell;

	if (!IsA(expr, SubscriptingRef) || reference->refcontainertype != JSONBOID ||
		reference->refassgnexpr != NULL)
		return NIL;
	keys = palloc(sizeof(Datum) * list_length(reference->refupperindexpr));
	foreach(cell, reference->refupperindexpr)
	{
		const Const *key = lfirst(cell);

		if (!IsA(key, Const) || key->constisnull)
			return NIL;
		keys[nkeys++] = key->consttype == INT4OID
							? CStringGetTextDatum(psprintf("%d", DatumGetInt32(key->constvalue)))
							: key->constvalue;
	}
	return list_make2(
		reference->refexpr,
		makeConst(TEXTARRAYOID, -1, DEFAULT_COLLATION_OID, -1,
				  PointerGetDatum(construct_array(keys, nkeys, TEXTOID, -1, false, TYPALIGN_INT)),
				  false, false));
}

/* The test of ?: is the string a key of the object, or an element of the array? */
static inline bool
has_key(const HwcJsonbContainer *container, HwcText key)
{
	uint32 start = 0;

	if (container->header & JB_FOBJECT)
		return hwc_jsonb_key_position(container, key) >= 0;
	for (int i = 0; i < container->count; i++)
	{
		JEntry entry = hwc_jsonb_entry(container, i);
		uint32 end = hwc_jsonb_end(entry, start);

		if (JBE_ISSTRING(entry) &&
			hwc_same_text((HwcText){container->data + start, end - start}, key))
			return true;
		start = end;
	}
	return false;
}

static bool
exists(HwcCall *call)
{
	for (int i = 0; i < call->n; i++)
	{
		HwcJsonbContainer root;
		HwcText key;

		if (hwc_is_null(call->result, i))
			continue;
		if (open_document(call, i, &root) && hwc_arg_text(call, 1, i, &key))
			call->result->values[i] = has_key(&root, key);
		else
			hwc_leave_to_core(call, i);
	}
	return true;
}

/* The variant is true for ?&, which the first missing key decides, and false for ?|. */
static bool
exists_among(HwcCall *call)
{
	bool needs_all = call->variant;
	int nkeys;
	const Key *keys = constant_keys(call, &nkeys);

	if (keys == NULL)
		return false;
	for (int i = 0; i < call->n; i++)
	{
		bool result = needs_all;
		HwcJsonbContainer root;

		if (hwc_is_null(call->result, i))
			continue;
		if (!open_document(call, i, &root))
		{
			hwc_leave_to_core(call, i);
			continue;
		}
		for (int k = 0; k < nkeys && result == needs_all; k++)
			result = has_key(&root, keys[k].text);
		call->result->values[i] = result;
	}
	return true;
}

static Answer container_holds(const char *whole, const char *part, int depth);

static inline Answer
child_holds(HwcJsonbValue whole, HwcJsonbValue part, int depth)
{
	int128 numbers[2];
	int scales[2];

	if (whole.type != part.type)
		return NO;
	if (part.type == JENTRY_ISCONTAINER)
		return container_holds(whole.bytes.data, part.bytes.data, depth + 1);
	if (hwc_same_text(whole.bytes, part.bytes))
		return YES;
	if (part.type != JENTRY_ISNUMERIC)
		return NO;
	if (!read_number(whole.bytes, &numbers[0], &scales[0]) ||
		!read_number(part.bytes, &numbers[1], &scales[1]) || scales[0] != scales[1])
		return ASK_CORE;
	return numbers[0] == numbers[1] ? YES : NO;
}

static Answer
array_holds(const HwcJsonbContainer *array, HwcJsonbValue element, int depth)
{
	Answer answer = NO;

	for (int i = 0; i < array->count && answer == NO; i++)
		answer = child_holds(hwc_jsonb_child(array, i), element, depth);
	return answer;
}

/* The test of @>: is every element or pair of "part" contained in one of "whole"? */
static Answer
container_holds(const char *whole_bytes, const char *part_bytes, int depth)
{
	HwcJsonbContainer whole = hwc_jsonb_open(whole_bytes);
	HwcJsonbContainer part = hwc_jsonb_open(part_bytes);
	Answer answer = YES;

	/*
	 * Objects and arrays never contain each other.  An array can contain a scalar, but a scalar
	 * cannot contain an array.
	 */
	if (((whole.header ^ part.header) & JB_FOBJECT) || (whole.header & ~part.header & JB_FSCALAR))
		return NO;
	if (depth > MAX_DEPTH || whole.count > MAX_CHILDREN || part.count > MAX_CHILDREN)
		return ASK_CORE;

	for (int i = 0; i < part.count && answer == YES; i++)
	{
		HwcJsonbValue value;

		if (part.header & JB_FARRAY)
			answer = array_holds(&whole, hwc_jsonb_child(&part, i), depth);
		else if (hwc_jsonb_find_value(&whole, hwc_jsonb_child(&part, i).bytes, &value))
			answer = child_holds(value, hwc_jsonb_child(&part, part.count + i), depth);
		else
			answer = NO;
	}
	return answer;
}

static bool
contains(HwcCall *call)
{
	HwcText part;

	if (!hwc_constant_text(call, 1, &part))
		return false;
	for (int i = 0; i < call->n; i++)
	{
		Answer answer = ASK_CORE;
		HwcText whole;

		if (hwc_is_null(call->result, i))
			continue;
		if (hwc_scanned_text(call, i, &whole))
			answer = container_holds(whole.data, part.data, 0);
		call->result->values[i] = answer == YES;
		if (answer == ASK_CORE)
			hwc_leave_to_core(call, i);
	}
	return true;
}

const HwcFunction hwc_jsonb_functions[] = {
	{F_JSONB_OBJECT_FIELD, field, false, HWC_NEVER_RAISES},
	{F_JSONB_OBJECT_FIELD_TEXT, field, true, HWC_NEVER_RAISES},
	{F_JSONB_ARRAY_ELEMENT, element, false, HWC_NEVER_RAISES},
	{F_JSONB_ARRAY_ELEMENT_TEXT, element, true, HWC_NEVER_RAISES},
	{F_JSONB_EXTRACT_PATH, path, false, HWC_NEVER_RAISES},
	{F_JSONB_EXTRACT_PATH_TEXT, path, true, HWC_NEVER_RAISES},
	{F_JSONB_EXISTS, exists, 0, HWC_NEVER_RAISES},
	{F_JSONB_EXISTS_ANY, exists_among, false, HWC_NEVER_RAISES},
	{F_JSONB_EXISTS_ALL, exists_among, true, HWC_NEVER_RAISES},
	{F_JSONB_CONTAINS, contains, 0, HWC_NEVER_RAISES},
	{InvalidOid},
};
