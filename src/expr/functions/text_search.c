/*
 * text_search.c
 *	  Kernels that look for one string in another: strpos(), split_part() and replace().
 *
 * Like core, they find occurrences from the left, and those never overlap.
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "expr/functions/text.h"
#include "kernel/search.h"

/* A search takes up to the product of both sizes, and a batch of them cannot be cancelled. */
#define MAX_WANTED_BYTES 256

/* From this size on, the search with wider registers repays its call. */
#define LONG_TEXT_BYTES 64

/* Gets a row's first two arguments.  Returns false to leave it to core. */
static inline bool
get_arguments(const HwcCall *call, int row, HwcText *text, HwcText *wanted)
{
	return hwc_scanned_text(call, row, text) && hwc_arg_text(call, 1, row, wanted) &&
		   wanted->size <= MAX_WANTED_BYTES;
}

/*
 * Takes what precedes the first occurrence of "wanted" off the text, together with that occurrence.
 * If there is none, returns false and all of the text as "before".  An empty string never occurs.
 */
static pg_attribute_always_inline bool
split_off(HwcText *text, HwcText wanted, HwcText *before)
{
	const char *found;

	*before = *text;
	if (wanted.size == 0)
		return false;
	if (wanted.size == 1)
		found = memchr(text->data, wanted.data[0], text->size);
	else if (text->size < LONG_TEXT_BYTES)
		found = hwc_find_bytes(text->data, text->size, wanted.data, wanted.size);
	else
		found = hwc_search(text->data, text->size, wanted.data, wanted.size);
	if (found == NULL)
		return false;
	before->size = found - text->data;
	*text = hwc_text_from(*text, before->size + wanted.size);
	return true;
}

static bool
position(HwcCall *call)
{
	HwcText text;
	HwcText wanted;
	HwcText before;
	int64 count;

	for (int i = 0; i < call->n; i++)
	{
		bool is_known;

		if (hwc_is_null(call->result, i))
			continue;
		is_known = get_arguments(call, i, &text, &wanted);
		if (is_known && !split_off(&text, wanted, &before))
			hwc_result_ints(call)[i] = wanted.size == 0;
		else if (is_known && hwc_count_characters(before, &count))
			hwc_result_ints(call)[i] = count + 1;
		else
			hwc_leave_to_core(call, i);
	}
	return true;
}

/* Occurrences of one byte cannot overlap, so they are the same from either end. */
static inline HwcText
field_from_end(HwcText text, char separator, int64 number)
{
	for (Size start = text.size;; text.size = --start)
	{
		while (start > 0 && text.data[start - 1] != separator)
			start--;
		if (++number == 0)
			return hwc_text_from(text, start);
		if (start == 0)
			return (HwcText){text.data, 0};
	}
}

/* Fields count from 1, or from -1 at the end.  One that does not exist is empty. */
static inline HwcText
field_of(HwcText text, HwcText separator, int64 number)
{
	HwcText field;

	if (number < 0 && separator.size == 1)
		return field_from_end(text, separator.data[0], number);
	if (number < 0)
	{
		int64 count = 1;

		for (HwcText rest = text; split_off(&rest, separator, &field);)
			count++;
		if (number == -1)
			return field;
		number += count + 1;
	}
	while (number > 1 && split_off(&text, separator, &field))
		number--;
	if (number != 1)
		return (HwcText){text.data, 0};
	split_off(&text, separator, &field);
	return field;
}

static bool
split_part(HwcCall *call)
{
	HwcText text;
	HwcText separator;

	if (!hwc_bytes_match_characters())
		return false;
	for (int i = 0; i < call->n; i++)
	{
		int64 number = hwc_arg_ints(call, 2)[i];

		if (hwc_is_null(call->result, i))
			continue;
		if (number != 0 && get_arguments(call, i, &text, &separator))
			hwc_set_text(call, i, field_of(text, separator, number));
		else
			hwc_leave_to_core(call, i);
	}
	return true;
}

/* Writes the result into the buffer, and points the text there.  False if it does not fit. */
static inline bool
replace_all(HwcText *text, HwcText wanted, HwcText replacement, char *buffer)
{
	Size size = 0;

	for (bool found = true; found;)
	{
		HwcText before;

		found = split_off(text, wanted, &before);
		replacement.size = found ? replacement.size : 0;
		if (size + before.size + replacement.size > HWC_MAX_COPIED_BYTES)
			return false;
		hwc_copy_bytes(buffer + size, before.data, before.size);
		hwc_copy_bytes(buffer + size + before.size, replacement.data, replacement.size);
		size += before.size + replacement.size;
	}
	*text = (HwcText){buffer, size};
	return true;
}

static bool
replace(HwcCall *call)
{
	char buffer[HWC_MAX_COPIED_BYTES];
	HwcText text;
	HwcText wanted;
	HwcText replacement;

	if (!hwc_bytes_match_characters())
		return false;
	for (int i = 0; i < call->n; i++)
	{
		if (hwc_is_null(call->result, i))
			continue;
		if (get_arguments(call, i, &text, &wanted) && text.size <= sizeof(buffer) &&
			hwc_arg_text(call, 2, i, &replacement) &&
			replace_all(&text, wanted, replacement, buffer))
			hwc_set_text(call, i, text);
		else
			hwc_leave_to_core(call, i);
	}
	return true;
}

const HwcFunction hwc_text_search_functions[] = {
	{F_STRPOS, position, 0, HWC_BYTEWISE | HWC_NEEDS_UTF8},
	{F_POSITION_TEXT_TEXT, position, 0, HWC_BYTEWISE | HWC_NEEDS_UTF8},
	{F_SPLIT_PART, split_part, 0, HWC_BYTEWISE},
	{F_REPLACE, replace, 0, HWC_BYTEWISE},
	{InvalidOid},
};
