/*
 * like.c
 *	  The kernel for LIKE with a constant pattern.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/fmgroids.h"

#include "expr/functions/like.h"
#include "expr/functions/literal_filter.h"

#define MAX_PATTERN_BYTES 1024

/* Matching a shorter string is as fast as searching it for a literal. */
#define MIN_FILTERED_BYTES 64

/* What a "_" becomes */
#define BLANK '\0'

bool
hwc_pattern_parse(HwcText source, HwcPattern *pattern, HwcScratch *scratch)
{
	char *next;
	HwcText *part;

	if (source.size > MAX_PATTERN_BYTES)
		return false;
	next = hwc_scratch_alloc(scratch, source.size);
	part = hwc_scratch_array(scratch, HwcText, source.size + 1);
	*pattern = (HwcPattern){.parts = part};
	*part = (HwcText){next, 0};
	for (Size i = 0; i < source.size; i++)
	{
		bool is_blank = source.data[i] == '_';

		if (source.data[i] == '%')
		{
			*++part = (HwcText){next, 0};
			continue;
		}
		if (source.data[i] == '\\' && ++i == source.size)
			return false;
		*next++ = (char) (is_blank ? BLANK : source.data[i]);
		part->size++;
		pattern->has_blanks |= is_blank;
	}
	pattern->nparts = (int) (part - pattern->parts + 1);
	return !pattern->has_blanks || (GetDatabaseEncoding() == PG_UTF8 && hwc_is_sound_utf8(source));
}

/* Where the part ends if it matches from "at" on, or else NULL.  Blanks step as core's do. */
static inline const char *
match_part(HwcText part, const char *at, const char *end)
{
	for (Size p = 0; p < part.size; p++)
	{
		if (at == end || (part.data[p] != BLANK && part.data[p] != *at))
			return NULL;
		for (at++; part.data[p] == BLANK && at < end && (*at & 0xC0) == 0x80;)
			at++;
	}
	return at;
}

/* Where the earliest match of the part ends, or NULL.  The last part has to reach the end. */
static const char *
find_part(HwcText part, bool is_last, const char *at, const char *end)
{
	Size blanks = 0;
	Size head;

	/* Blanks behind a percent sign match whatever comes first. */
	while (blanks < part.size && part.data[blanks] == BLANK)
		blanks++;
	at = match_part((HwcText){part.data, blanks}, at, end);
	part = hwc_text_from(part, blanks);
	if (at == NULL || part.size == 0)
		return at;

	for (head = strnlen(part.data, part.size); (at = hwc_find_bytes(at, end - at, part.data, head));
		 at++)
	{
		const char *after = match_part(hwc_text_from(part, head), at + head, end);

		if (is_last ? after == end : after != NULL)
			return after;
		CHECK_FOR_INTERRUPTS();
	}
	return NULL;
}

bool
hwc_pattern_with_blanks_matches(const HwcPattern *pattern, HwcText text)
{
	const char *end = text.data + text.size;
	const char *at = match_part(pattern->parts[0], text.data, end);

	if (pattern->nparts == 1)
		return at == end;
	for (int p = 1; p < pattern->nparts && at != NULL; p++)
		at = find_part(pattern->parts[p], p == pattern->nparts - 1, at, end);
	return at != NULL;
}

/*
 * The longest run without a wildcard between the pattern's first and last part.  It may be empty.
 */
static HwcText
longest_inner_literal(const HwcPattern *pattern)
{
	HwcText longest = {0};

	for (int p = 1; p < pattern->nparts - 1; p++)
		for (Size at = 0; at < pattern->parts[p].size; at++)
		{
			HwcText run = hwc_text_from(pattern->parts[p], at);

			run.size = strnlen(run.data, run.size);
			longest = run.size > longest.size ? run : longest;
			at += run.size;
		}
	return longest;
}

/* The variant is true for NOT LIKE. */
static bool
like(HwcCall *call)
{
	HwcLiteralFilter filter;
	HwcPattern pattern;
	HwcText text;

	if (!hwc_bytes_match_characters() || !hwc_constant_text(call, 1, &text) ||
		!hwc_pattern_parse(text, &pattern, call->scratch))
		return false;

	filter = (HwcLiteralFilter){.literal = longest_inner_literal(&pattern),
								.least_size = MIN_FILTERED_BYTES};
	for (int i = 0; i < call->n; i++)
	{
		if (hwc_is_null(call->result, i))
			continue;
		if (hwc_scanned_text(call, i, &text))
			call->result->values[i] = (hwc_may_contain_literal(&filter, call, i, text) &&
									   hwc_pattern_matches(&pattern, text)) ^
									  call->variant;
		else
			hwc_leave_to_core(call, i);
	}
	return true;
}

const HwcFunction hwc_like_functions[] = {
	{F_TEXTLIKE, like, false, HWC_BYTEWISE},
	{F_TEXTNLIKE, like, true, HWC_BYTEWISE},
	{F_BPCHARLIKE, like, false, HWC_BYTEWISE},
	{F_BPCHARNLIKE, like, true, HWC_BYTEWISE},
	{InvalidOid},
};
