/*
 * text.c
 *	  Kernels for text, varchar and char(n).  They leave toasted values to core.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "mb/pg_wchar.h"
#include "utils/fmgroids.h"

#include "expr/functions/text.h"
#include "kernel/search.h"

static inline HwcText
without_padding(HwcText text)
{
	while (text.size >= 8 && memcmp(text.data + text.size - 8, "        ", 8) == 0)
		text.size -= 8;
	while (text.size > 0 && text.data[text.size - 1] == ' ')
		text.size--;
	return text;
}

#define NEGATED 0x01
#define PADDED 0x02

/* Like core, this tells strings of different lengths apart without detoasting them. */
static pg_noinline void
toasted_strings_equal(HwcCall *call, int row)
{
	if ((call->variant & PADDED) || toast_raw_datum_size(call->args[0]->values[row]) ==
										toast_raw_datum_size(call->args[1]->values[row]))
		hwc_leave_to_core(call, row);
	else
		call->result->values[row] = call->variant & NEGATED;
}

static bool
strings_equal(HwcCall *call)
{
	bool padded = call->variant & PADDED;
	bool need_right = true;
	HwcText a;
	HwcText b = {0};

	for (int i = 0; i < call->n; i++)
	{
		bool same;

		if (hwc_is_null(call->result, i))
			continue;
		if (!hwc_arg_text(call, 0, i, &a) || (need_right && !hwc_arg_text(call, 1, i, &b)))
		{
			toasted_strings_equal(call, i);
			continue;
		}
		if (padded && need_right)
			b = without_padding(b);
		need_right = !call->constant[1];

		/* Most rows differ early, before their padding matters. */
		same = (padded ? a.size >= b.size : a.size == b.size) &&
			   hwc_bytes_equal(a.data, b.data, b.size) &&
			   (!padded || without_padding(a).size == b.size);
		call->result->values[i] = same ^ (call->variant & NEGATED);
	}
	return true;
}

bool
hwc_pattern_parse(HwcText source, HwcPattern *pattern, HwcScratch *scratch)
{
	char *next = hwc_scratch_alloc(scratch, source.size);
	HwcText *literal = pattern->literals = hwc_scratch_array(scratch, HwcText, source.size + 1);

	*literal = (HwcText){next, 0};
	for (Size i = 0; i < source.size; i++)
	{
		if (source.data[i] == '_')
			return false;
		if (source.data[i] == '%')
		{
			*++literal = (HwcText){next, 0};
			continue;
		}
		if (source.data[i] == '\\' && ++i == source.size)
			return false;
		*next++ = source.data[i];
		literal->size++;
	}
	pattern->nliterals = literal - pattern->literals + 1;
	return true;
}

/* Only in these encodings is a match of bytes always a match of characters. */
static bool
bytes_match_characters(void)
{
	return GetDatabaseEncoding() == PG_UTF8 || pg_database_encoding_max_length() == 1;
}

#define MAX_PATTERN_BYTES 1024

/* The longest literal between the pattern's first and last.  It may be empty. */
static HwcText
longest_inner_literal(const HwcPattern *pattern)
{
	HwcText longest = {0};

	for (int l = 1; l < pattern->nliterals - 1; l++)
		if (pattern->literals[l].size > longest.size)
			longest = pattern->literals[l];
	return longest;
}

/* The end of the strings that follow this row's in memory, with nothing but headers between. */
static const char *
end_of_adjacent(const HwcCall *call, int row, const char *end, int *last_row)
{
	HwcText text;

	while (++row < call->n)
	{
		if (hwc_is_null(call->result, row))
			continue;
		if (call->args[0]->values[row] - PointerGetDatum(end) >= ALIGNOF_INT ||
			!hwc_arg_text(call, 0, row, &text))
			break;
		end = text.data + text.size;
	}
	*last_row = row - 1;
	return end;
}

/*
 * Stored strings lie one behind the other.  One search through all of them for a literal is much
 * faster than one in each, and passes over most of those that do not match.
 */
static bool
like(HwcCall *call)
{
	HwcPattern pattern;
	HwcText text;
	HwcText literal;
	int last_adjacent = -1;
	const char *end = NULL;
	const char *found = NULL; /* the next occurrence of the literal, or "end" */

	if (!bytes_match_characters() || !hwc_constant_text(call, 1, &text) ||
		text.size > MAX_PATTERN_BYTES || !hwc_pattern_parse(text, &pattern, call->scratch))
		return false;

	literal = longest_inner_literal(&pattern);
	for (int i = 0; i < call->n; i++)
	{
		bool may_match = true;

		if (hwc_is_null(call->result, i))
			continue;
		if (!hwc_arg_text(call, 0, i, &text))
		{
			hwc_leave_to_core(call, i);
			continue;
		}
		if (literal.size > 0 && i > last_adjacent)
		{
			end = end_of_adjacent(call, i, text.data + text.size, &last_adjacent);
			found = NULL;
		}
		if (literal.size > 0 && (found != NULL || i < last_adjacent))
		{
			if (found == NULL || found < text.data)
				found = hwc_search(text.data, end - text.data, literal.data, literal.size);
			found = found ? found : end;
			may_match = found < text.data + text.size;
		}
		call->result->values[i] =
			(may_match && hwc_pattern_matches(&pattern, text)) ^ (call->variant & NEGATED);
	}
	return true;
}

static bool
char_to_text(HwcCall *call)
{
	HwcText text;

	for (int i = 0; i < call->n; i++)
	{
		if (hwc_is_null(call->result, i))
			continue;
		if (hwc_arg_text(call, 0, i, &text) && text.size <= HWC_MAX_COPIED_BYTES)
			call->result->values[i] = hwc_make_text(call, without_padding(text));
		else
			hwc_leave_to_core(call, i);
	}
	return true;
}

static bool
concatenate(HwcCall *call)
{
	HwcText a;
	HwcText b;

	for (int i = 0; i < call->n; i++)
	{
		char *result;

		if (hwc_is_null(call->result, i))
			continue;
		if (!hwc_arg_text(call, 0, i, &a) || !hwc_arg_text(call, 1, i, &b) ||
			a.size + b.size > HWC_MAX_COPIED_BYTES)
		{
			hwc_leave_to_core(call, i);
			continue;
		}
		result = hwc_scratch_alloc(call->scratch, VARHDRSZ + a.size + b.size);
		SET_VARSIZE(result, VARHDRSZ + a.size + b.size);
		hwc_copy_bytes(VARDATA(result), a.data, a.size);
		hwc_copy_bytes(VARDATA(result) + a.size, b.data, b.size);
		call->result->values[i] = PointerGetDatum(result);
	}
	return true;
}

/* A table can hold invalid UTF8 or zero bytes.  Such strings are left to core. */
static inline bool
is_sound_utf8(HwcText text)
{
	uint8 bits = 0;

	/* Plain ASCII leaves the high bit clear.  Subtracting one sets it for a zero byte too. */
	for (Size at = 0; at < text.size; at++)
		bits |= (uint8) text.data[at] | (uint8) (text.data[at] - 1);
	return bits < 0x80 ||
		   pg_encoding_verifymbstr(PG_UTF8, text.data, (int) text.size) == (int) text.size;
}

/* The number of bytes in the first n characters. */
static inline Size
skip_characters(HwcText text, int64 n, bool utf8)
{
	Size at = 0;

	if (!utf8 || (Size) n >= text.size)
		return Min((Size) n, text.size);
	for (; n > 0 && at < text.size; n--)
		for (at++; at < text.size && (text.data[at] & 0xC0) == 0x80;)
			at++;
	return at;
}

/*
 * Narrows the text to a substring.  Like core, it does not check the bytes after that substring.
 * Returns false to leave the row to core.
 */
static inline bool
take_characters(HwcText *text, int64 start, int64 length, bool utf8)
{
	Size skipped;

	if (start < 1 || length < 0)
		return false;
	text->size = skip_characters(*text, start - 1 + length, utf8);
	if (utf8 && !is_sound_utf8(*text))
		return false;
	skipped = skip_characters(*text, start - 1, utf8);
	*text = (HwcText){text->data + skipped, text->size - skipped};
	return text->size <= HWC_MAX_COPIED_BYTES;
}

/* The variant is true if there is a length argument. */
static bool
substring(HwcCall *call)
{
	bool utf8 = GetDatabaseEncoding() == PG_UTF8;
	HwcText text;

	if (!bytes_match_characters())
		return false;
	for (int i = 0; i < call->n; i++)
	{
		int64 start = hwc_arg_ints(call, 1)[i];
		int64 length = call->variant ? hwc_arg_ints(call, 2)[i] : PG_INT32_MAX;

		if (hwc_is_null(call->result, i))
			continue;
		if (hwc_arg_text(call, 0, i, &text) && take_characters(&text, start, length, utf8))
			call->result->values[i] = hwc_make_text(call, text);
		else
			hwc_leave_to_core(call, i);
	}
	return true;
}

static bool
count_characters(HwcCall *call)
{
	HwcText text;

	if (GetDatabaseEncoding() != PG_UTF8)
		return false;
	for (int i = 0; i < call->n; i++)
	{
		int64 count = 0;

		if (hwc_is_null(call->result, i))
			continue;
		if (!hwc_arg_text(call, 0, i, &text) || !is_sound_utf8(text))
		{
			hwc_leave_to_core(call, i);
			continue;
		}
		for (Size at = 0; at < text.size; at++)
			count += (text.data[at] & 0xC0) != 0x80;
		hwc_result_ints(call)[i] = count;
	}
	return true;
}

const HwcFunction hwc_text_functions[] = {
	{F_TEXTEQ, strings_equal, 0, HWC_BYTEWISE},
	{F_TEXTNE, strings_equal, NEGATED, HWC_BYTEWISE},
	{F_BPCHAREQ, strings_equal, PADDED, HWC_BYTEWISE},
	{F_BPCHARNE, strings_equal, PADDED | NEGATED, HWC_BYTEWISE},
	{F_TEXTLIKE, like, 0, HWC_BYTEWISE},
	{F_TEXTNLIKE, like, NEGATED, HWC_BYTEWISE},
	{F_BPCHARLIKE, like, 0, HWC_BYTEWISE},
	{F_BPCHARNLIKE, like, NEGATED, HWC_BYTEWISE},
	{F_TEXT_BPCHAR, char_to_text, 0, HWC_NEVER_RAISES},
	{F_TEXTCAT, concatenate},
	{F_LENGTH_TEXT, count_characters},
	{F_SUBSTRING_TEXT_INT4_INT4, substring, true},
	{F_SUBSTRING_TEXT_INT4, substring, false},
	{F_SUBSTR_TEXT_INT4_INT4, substring, true},
	{F_SUBSTR_TEXT_INT4, substring, false},
	{InvalidOid},
};
