/*
 * like.h
 *	  The patterns of LIKE and ILIKE.
 */
#ifndef HWC_EXPR_FUNCTIONS_LIKE_H
#define HWC_EXPR_FUNCTIONS_LIKE_H

#include "expr/functions/text.h"

/* A pattern as the parts between its percent signs.  A zero byte in them stands for a "_". */
typedef struct HwcPattern
{
	int nparts;
	HwcText *parts;
	bool has_blanks; /* is there a "_"?  Then the database is in UTF8. */
} HwcPattern;

/* Returns false for a pattern that is left to core, such as one that ends in a backslash. */
extern bool hwc_pattern_parse(HwcText source, HwcPattern *pattern, HwcScratch *scratch);

extern bool hwc_pattern_with_blanks_matches(const HwcPattern *pattern, HwcText text);

/*
 * The first part must start the text and the last must end it.  The others must occur in order
 * between them, and taking the earliest match of each never rules out a later one.
 */
static inline bool
hwc_pattern_matches(const HwcPattern *pattern, HwcText text)
{
	HwcText first = pattern->parts[0];
	HwcText last = pattern->parts[pattern->nparts - 1];
	const char *at = text.data + first.size;
	const char *end;

	if (pattern->has_blanks)
		return hwc_pattern_with_blanks_matches(pattern, text);
	if (pattern->nparts == 1)
		return hwc_same_text(text, first);
	if (text.size < first.size + last.size)
		return false;
	end = text.data + text.size - last.size;
	if (!hwc_bytes_equal(text.data, first.data, first.size) ||
		!hwc_bytes_equal(end, last.data, last.size))
		return false;

	for (int p = 1; p < pattern->nparts - 1; p++)
	{
		HwcText part = pattern->parts[p];

		at = hwc_find_bytes(at, end - at, part.data, part.size);
		if (at == NULL)
			return false;
		at += part.size;
	}
	return true;
}

#endif
