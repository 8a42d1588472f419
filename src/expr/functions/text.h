/*
 * text.h
 *	  What the kernels on strings share.
 */
#ifndef HWC_EXPR_FUNCTIONS_TEXT_H
#define HWC_EXPR_FUNCTIONS_TEXT_H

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

/* Gets one row's string.  Returns false if it is toasted. */
static inline bool
hwc_arg_text(const HwcCall *call, int arg, int row, HwcText *text)
{
	const char *value = DatumGetPointer(call->args[arg]->values[row]);

	if (unlikely(hwc_is_toasted(PointerGetDatum(value))))
		return false;
	*text = (HwcText){VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value)};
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

/* A LIKE pattern: the literals between its percent signs. */
typedef struct HwcPattern
{
	int nliterals;
	HwcText *literals;
} HwcPattern;

/* Returns false for a pattern that has a wildcard "_", or ends in its escape character. */
extern bool hwc_pattern_parse(HwcText source, HwcPattern *pattern, HwcScratch *scratch);

/*
 * The first literal must start the text and the last must end it.  The others must occur in order
 * between them, and taking the earliest match of each never rules out a later one.
 */
static inline bool
hwc_pattern_matches(const HwcPattern *pattern, HwcText text)
{
	HwcText first = pattern->literals[0];
	HwcText last = pattern->literals[pattern->nliterals - 1];
	const char *at = text.data + first.size;
	const char *end;

	if (pattern->nliterals == 1)
		return text.size == first.size && hwc_bytes_equal(text.data, first.data, first.size);
	if (text.size < first.size + last.size)
		return false;
	end = text.data + text.size - last.size;
	if (!hwc_bytes_equal(text.data, first.data, first.size) ||
		!hwc_bytes_equal(end, last.data, last.size))
		return false;

	for (int l = 1; l < pattern->nliterals - 1; l++)
	{
		HwcText literal = pattern->literals[l];

		at = hwc_find_bytes(at, end - at, literal.data, literal.size);
		if (at == NULL)
			return false;
		at += literal.size;
	}
	return true;
}

#endif
