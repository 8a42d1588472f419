/*
 * text.h
 *	  What the kernels on strings share.
 */
#ifndef HWC_EXPR_FUNCTIONS_TEXT_H
#define HWC_EXPR_FUNCTIONS_TEXT_H

#include "mb/pg_wchar.h"

#include "expr/functions/functions.h"
#include "kernel/bytes.h"

/*
 * A kernel makes no longer string than this.  Longer ones are left to core's function, whose
 * results count towards the limit on a batch's memory; see expr/expr.h.
 */
#define HWC_MAX_COPIED_BYTES 1024

/* The contents of a varlena. */
typedef struct HwcText
{
	const char *data;
	Size size;
} HwcText;

/* Gets a varlena's contents.  Returns false if it is toasted. */
static inline bool
hwc_get_text(Datum datum, HwcText *text)
{
	const char *value = DatumGetPointer(datum);

	if (unlikely(hwc_is_toasted(datum)))
		return false;
	*text = (HwcText){VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value)};
	return true;
}

/* The same for an argument of one row. */
static inline bool
hwc_arg_text(const HwcCall *call, int arg, int row, HwcText *text)
{
	return hwc_get_text(call->args[arg]->values[row], text);
}

#define HWC_TEXT_LOOKAHEAD 16

/*
 * Gets the first argument, for a kernel that reads all of it.  A scan has touched only the start of
 * each value, so this also prefetches where a later row's will end if it is about as long.
 */
static inline bool
hwc_scanned_text(const HwcCall *call, int row, HwcText *text)
{
	if (!hwc_arg_text(call, 0, row, text))
		return false;
	if (row + HWC_TEXT_LOOKAHEAD < call->n)
	{
		Datum later = call->args[0]->values[row + HWC_TEXT_LOOKAHEAD];

		__builtin_prefetch(DatumGetPointer(later + text->size / 2));
		__builtin_prefetch(DatumGetPointer(later + text->size));
	}
	return true;
}

/* Gets the string of a constant argument.  Returns false if it varies, is NULL or is toasted. */
static inline bool
hwc_constant_text(const HwcCall *call, int arg, HwcText *text)
{
	return call->constant[arg] && !hwc_is_null(call->args[arg], 0) &&
		   hwc_arg_text(call, arg, 0, text);
}

static inline Datum
hwc_make_text(const HwcCall *call, HwcText text)
{
	char *result = hwc_scratch_alloc(call->scratch, VARHDRSZ + text.size);

	SET_VARSIZE(result, VARHDRSZ + text.size);
	hwc_copy_bytes(VARDATA(result), text.data, text.size);
	return PointerGetDatum(result);
}

/* Makes a copy of the text the row's result, or leaves the row to core if it is too long. */
static inline void
hwc_set_text(HwcCall *call, int row, HwcText text)
{
	if (likely(text.size <= HWC_MAX_COPIED_BYTES))
		call->result->values[row] = hwc_make_text(call, text);
	else
		hwc_leave_to_core(call, row);
}

static inline HwcText
hwc_text_from(HwcText text, Size offset)
{
	return (HwcText){text.data + offset, text.size - offset};
}

static pg_attribute_always_inline bool
hwc_same_text(HwcText a, HwcText b)
{
	return a.size == b.size && hwc_bytes_equal(a.data, b.data, a.size);
}

/* What counts of a char(n). */
static inline HwcText
hwc_without_padding(HwcText text)
{
	while (text.size >= 8 && memcmp(text.data + text.size - 8, "        ", 8) == 0)
		text.size -= 8;
	while (text.size > 0 && text.data[text.size - 1] == ' ')
		text.size--;
	return text;
}

/* Only in these encodings is a match of bytes always a match of characters. */
static inline bool
hwc_bytes_match_characters(void)
{
	return GetDatabaseEncoding() == PG_UTF8 || pg_database_encoding_max_length() == 1;
}

#define HWC_EACH_BYTE UINT64CONST(0x0101010101010101)

/* Are all bytes between 1 and 127?  Subtracting one sets the high bit of a zero byte too. */
static inline bool
hwc_is_ascii(HwcText text)
{
	uint64 bits = 0;
	uint64 word;

	if (text.size < sizeof(word))
	{
		for (Size at = 0; at < text.size; at++)
			bits |= (uint8) text.data[at] | (uint8) (text.data[at] - 1);
		return bits < 0x80;
	}
	for (Size at = 0; at < text.size; at += sizeof(word))
	{
		word = HWC_LOAD_AS(uint64, text.data + Min(at, text.size - sizeof(word)));
		bits |= word | (word - HWC_EACH_BYTE);
	}
	return (bits & 0x80 * HWC_EACH_BYTE) == 0;
}

/* A table can hold invalid UTF8 or zero bytes.  Such strings are left to core. */
static inline bool
hwc_is_sound_utf8(HwcText text)
{
	return hwc_is_ascii(text) ||
		   pg_encoding_verifymbstr(PG_UTF8, text.data, (int) text.size) == (int) text.size;
}

/* Returns false unless the text is sound UTF8. */
static inline bool
hwc_count_characters(HwcText text, int64 *count)
{
	int64 continuations = 0;

	if (!hwc_is_ascii(text))
	{
		if (!hwc_is_sound_utf8(text))
			return false;
		for (Size at = 0; at < text.size; at++)
			continuations += (text.data[at] & 0xC0) == 0x80;
	}
	*count = (int64) text.size - continuations;
	return true;
}

#endif
