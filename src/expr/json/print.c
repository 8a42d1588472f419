/*
 * print.c
 *	  The text of a jsonb, as jsonb_out() gives it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "expr/json/json.h"
#include "types/decimal.h"

/* No part's text takes more than this many times its stored bytes, with those of its entry. */
#define MAX_GROWTH 8

#define MAX_STORED_BYTES ((Size) 1 << 20)
#define MAX_NUMBER_BYTES 32
#define MAX_DEPTH 32

static char *print_container(char *to, const char *bytes, int depth);

static inline char *
print_number(char *to, HwcText stored)
{
	uint64 aligned[MAX_NUMBER_BYTES / sizeof(uint64)];
	int128 value;
	int scale;

	if (stored.size > sizeof(aligned))
		return NULL;
	memcpy((char *) aligned, stored.data, stored.size);
	if (!hwc_decimal_from_numeric(PointerGetDatum(aligned), &value, &scale) ||
		value != (int64) value)
		return NULL;
	return hwc_json_write_decimal(to, (int64) value, scale);
}

/* Prints the child that begins at *offset, and moves that past it.  NULL if it is declined. */
static inline char *
print_child(char *to, const HwcJsonbContainer *container, int index, uint32 *offset, int depth)
{
	JEntry entry = hwc_jsonb_entry(container, index);
	uint32 start = JBE_ISNUMERIC(entry) || JBE_ISCONTAINER(entry) ? INTALIGN(*offset) : *offset;
	HwcText stored;

	*offset = hwc_jsonb_end(entry, *offset);
	stored = (HwcText){.data = container->data + start, .size = *offset - start};
	switch (entry & JENTRY_TYPEMASK)
	{
		case JENTRY_ISSTRING:
			*to = '"';
			return hwc_json_write_token(hwc_json_write_escaped(to + 1, stored), "\"");
		case JENTRY_ISNUMERIC:
			return print_number(to, stored);
		case JENTRY_ISCONTAINER:
			return depth < MAX_DEPTH ? print_container(to, stored.data, depth + 1) : NULL;
		case JENTRY_ISBOOL_TRUE:
			return hwc_json_write_token(to, "true");
		case JENTRY_ISBOOL_FALSE:
			return hwc_json_write_token(to, "false");
		default:
			return hwc_json_write_token(to, "null");
	}
}

static char *
print_container(char *to, const char *bytes, int depth)
{
	HwcJsonbContainer container = hwc_jsonb_open(bytes);
	bool is_object = (container.header & JB_FOBJECT) != 0;
	int first_value = is_object ? container.count : 0;
	uint32 key_offset = 0;
	uint32 offset = 0;

	if (container.header & JB_FSCALAR)
		return print_child(to, &container, 0, &offset, depth);
	for (int k = 0; k < first_value; k++)
		offset = hwc_jsonb_end(hwc_jsonb_entry(&container, k), offset);

	*to++ = is_object ? '{' : '[';
	for (int m = 0; m < container.count; m++)
	{
		if (m > 0)
			to = hwc_json_write_token(to, ", ");
		if (is_object && (to = print_child(to, &container, m, &key_offset, depth)) == NULL)
			return NULL;
		if (is_object)
			to = hwc_json_write_token(to, ": ");
		if ((to = print_child(to, &container, first_value + m, &offset, depth)) == NULL)
			return NULL;
	}
	*to++ = is_object ? '}' : ']';
	return to;
}

text *
hwc_jsonb_print(HwcText contents, const HwcJsonRoom *room)
{
	text *printed = NULL;
	char *draft;
	char *end;

	if (contents.size > MAX_STORED_BYTES || room->scratch->used >= room->limit)
		return NULL;
	CHECK_FOR_INTERRUPTS();
	draft = MemoryContextAlloc(room->scratch->context, MAX_GROWTH * contents.size);
	end = print_container(draft, contents.data, 0);
	if (end != NULL && (printed = hwc_json_alloc(room, VARHDRSZ + (end - draft))) != NULL)
	{
		SET_VARSIZE(printed, VARHDRSZ + (end - draft));
		memcpy(VARDATA(printed), draft, end - draft);
	}
	pfree(draft);
	return printed;
}
