/*
 * jsonb.c
 *	  Kernels for jsonb's ->, ->> and @>, with a constant on the right.
 *
 * They read the stored format, which utils/jsonb.h describes, in place and with unaligned loads.
 * That saves the copy that core makes of every value with a short header in order to align it.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/jsonb.h"

#include "expr/functions/text.h"
#include "types/decimal.h"

/* Keys and elements are searched in order, so larger containers are left to core. */
#define MAX_CHILDREN 64
#define MAX_DEPTH 16
#define MAX_NUMBER_BYTES 64

typedef struct Container
{
	uint32 header;
	int count; /* of elements or pairs */
	const char *entries;
	const char *data;
} Container;

typedef struct Child
{
	uint32 type; /* JENTRY_ISSTRING and so on */
	HwcText bytes;
} Child;

typedef enum Answer
{
	NO,
	YES,
	ASK_CORE
} Answer;

static inline Container
open_container(const char *bytes)
{
	uint32 header = HWC_LOAD_AS(uint32, bytes);
	int count = (int) (header & JB_CMASK);
	const char *entries = bytes + sizeof(uint32);

	return (Container){header, count, entries,
					   entries + sizeof(JEntry) * count * (header & JB_FOBJECT ? 2 : 1)};
}

static inline JEntry
entry_of(const Container *container, int index)
{
	return HWC_LOAD_AS(JEntry, container->entries + sizeof(JEntry) * index);
}

/* Where a child that begins at "start" ends.  An entry holds either that offset or a length. */
static inline uint32
end_of(JEntry entry, uint32 start)
{
	return JBE_OFFLENFLD(entry) + (JBE_HAS_OFF(entry) ? 0 : start);
}

/* An object's children are all its keys, followed by all its values in the same order. */
static inline Child
child_of(const Container *container, int index)
{
	JEntry entry = entry_of(container, index);
	uint32 start = 0;
	uint32 end;

	for (int i = 0; i < index; i++)
		start = end_of(entry_of(container, i), start);
	end = end_of(entry, start);
	if (JBE_ISNUMERIC(entry) || JBE_ISCONTAINER(entry))
		start = INTALIGN(start);
	return (Child){entry & JENTRY_TYPEMASK, {container->data + start, end - start}};
}

static inline bool
same_bytes(HwcText a, HwcText b)
{
	return a.size == b.size && hwc_bytes_equal(a.data, b.data, a.size);
}

static inline Answer
find_value(const Container *object, HwcText key, Child *value)
{
	uint32 start = 0;

	if (!(object->header & JB_FOBJECT))
		return NO;
	if (object->count > MAX_CHILDREN)
		return ASK_CORE;
	for (int i = 0; i < object->count; i++)
	{
		uint32 end = end_of(entry_of(object, i), start);

		if (same_bytes((HwcText){object->data + start, end - start}, key))
		{
			*value = child_of(object, object->count + i);
			return YES;
		}
		start = end;
	}
	return NO;
}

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
as_jsonb(const HwcCall *call, Child value)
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

static Answer
as_text(const HwcCall *call, Child value, Datum *result)
{
	char digits[MAXINT8LEN + 1];
	int128 number;
	int scale;

	if (value.type == JENTRY_ISNULL)
		return NO;
	if (value.type == JENTRY_ISBOOL_TRUE)
		value.bytes = (HwcText){"true", strlen("true")};
	else if (value.type == JENTRY_ISBOOL_FALSE)
		value.bytes = (HwcText){"false", strlen("false")};
	else if (value.type == JENTRY_ISNUMERIC && read_number(value.bytes, &number, &scale) &&
			 scale == 0 && number == (int64) number)
		value.bytes = (HwcText){digits, pg_lltoa((int64) number, digits)};
	else if (value.type != JENTRY_ISSTRING)
		return ASK_CORE;
	*result = hwc_make_text(call, value.bytes);
	return YES;
}

/* The variant is true for ->>. */
static bool
field(HwcCall *call)
{
	HwcText key;

	if (!hwc_constant_text(call, 1, &key))
		return false;
	for (int i = 0; i < call->n; i++)
	{
		Answer found = ASK_CORE;
		HwcText document;
		Child value;

		if (hwc_is_null(call->result, i))
			continue;
		if (hwc_arg_text(call, 0, i, &document))
		{
			Container root = open_container(document.data);

			found = find_value(&root, key, &value);
		}
		if (found == YES && value.bytes.size > HWC_MAX_COPIED_BYTES)
			found = ASK_CORE;
		else if (found == YES && call->variant)
			found = as_text(call, value, &call->result->values[i]);
		else if (found == YES)
			call->result->values[i] = as_jsonb(call, value);

		if (found == NO)
			hwc_result_set_null(call, i);
		else if (found == ASK_CORE)
			hwc_leave_to_core(call, i);
	}
	return true;
}

static Answer container_holds(const char *whole, const char *part, int depth);

static inline Answer
child_holds(Child whole, Child part, int depth)
{
	int128 numbers[2];
	int scales[2];

	if (whole.type != part.type)
		return NO;
	if (part.type == JENTRY_ISCONTAINER)
		return container_holds(whole.bytes.data, part.bytes.data, depth + 1);
	if (same_bytes(whole.bytes, part.bytes))
		return YES;
	if (part.type != JENTRY_ISNUMERIC)
		return NO;
	if (!read_number(whole.bytes, &numbers[0], &scales[0]) ||
		!read_number(part.bytes, &numbers[1], &scales[1]) || scales[0] != scales[1])
		return ASK_CORE;
	return numbers[0] == numbers[1] ? YES : NO;
}

static Answer
array_holds(const Container *array, Child element, int depth)
{
	Answer answer = NO;

	for (int i = 0; i < array->count && answer == NO; i++)
		answer = child_holds(child_of(array, i), element, depth);
	return answer;
}

/* The test of @>: is every element or pair of "part" contained in one of "whole"? */
static Answer
container_holds(const char *whole_bytes, const char *part_bytes, int depth)
{
	Container whole = open_container(whole_bytes);
	Container part = open_container(part_bytes);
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
		Child value;

		if (part.header & JB_FARRAY)
			answer = array_holds(&whole, child_of(&part, i), depth);
		else if ((answer = find_value(&whole, child_of(&part, i).bytes, &value)) == YES)
			answer = child_holds(value, child_of(&part, part.count + i), depth);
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
		if (hwc_arg_text(call, 0, i, &whole))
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
	{F_JSONB_CONTAINS, contains, 0, HWC_NEVER_RAISES},
	{InvalidOid},
};
