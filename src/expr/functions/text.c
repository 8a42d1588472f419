/*
 * text.c
 *	  Kernels that compare, join, cut and measure strings.  They leave toasted values to core.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "utils/fmgroids.h"

#include "expr/functions/text.h"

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
			b = hwc_without_padding(b);
		need_right = !call->constant[1];

		/* Most rows differ early, before their padding matters. */
		same = (padded ? a.size >= b.size : a.size == b.size) &&
			   hwc_bytes_equal(a.data, b.data, b.size) &&
			   (!padded || hwc_without_padding(a).size == b.size);
		call->result->values[i] = same ^ (call->variant & NEGATED);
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
			call->result->values[i] = hwc_make_text(call, hwc_without_padding(text));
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
	if (utf8 && !hwc_is_sound_utf8(*text))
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

	if (!hwc_bytes_match_characters())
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
		if (hwc_is_null(call->result, i))
			continue;
		if (!hwc_arg_text(call, 0, i, &text) ||
			!hwc_count_characters(text, &hwc_result_ints(call)[i]))
			hwc_leave_to_core(call, i);
	}
	return true;
}

#define AT_START 0x01
#define AT_END 0x02

/*
 * Narrows the text to what left() or right() gives, or returns false to leave the row to core.  A
 * negative count says how many characters to leave off at the other end.
 */
static inline bool
take_from_end(HwcText *text, int64 count, int end)
{
	int64 length;
	Size before;

	if (end == AT_START && count >= 0)
		return take_characters(text, 1, count, true);
	if (count == PG_INT32_MIN || !hwc_count_characters(*text, &length))
		return false;
	count = count < 0 ? Max(length + count, 0) : Min(count, length);
	before = skip_characters(*text, end == AT_START ? count : length - count,
							 (Size) length < text->size);
	*text = end == AT_START ? (HwcText){text->data, before} : hwc_text_from(*text, before);
	return true;
}

static bool
left_or_right(HwcCall *call)
{
	HwcText text;

	for (int i = 0; i < call->n; i++)
	{
		if (hwc_is_null(call->result, i))
			continue;
		if (hwc_arg_text(call, 0, i, &text) &&
			take_from_end(&text, hwc_arg_ints(call, 1)[i], call->variant))
			hwc_set_text(call, i, text);
		else
			hwc_leave_to_core(call, i);
	}
	return true;
}

/* Core first takes as many characters as the prefix has bytes with its header.  Those must be
 * sound. */
static bool
starts_with(HwcCall *call)
{
	HwcText text;
	HwcText prefix;

	for (int i = 0; i < call->n; i++)
	{
		if (hwc_is_null(call->result, i))
			continue;
		if (hwc_arg_text(call, 0, i, &text) && hwc_arg_text(call, 1, i, &prefix) &&
			take_characters(&text, 1, (int64) prefix.size + VARHDRSZ, true))
			call->result->values[i] =
				text.size >= prefix.size && hwc_bytes_equal(text.data, prefix.data, prefix.size);
		else
			hwc_leave_to_core(call, i);
	}
	return true;
}

/* Takes only ASCII characters off, since those are never a part of another. */
static bool
trim(HwcCall *call)
{
	HwcText set = {" ", 1};
	bool is_trimmed[PG_UINT8_MAX + 1] = {0};
	HwcText text;

	if (call->function->nargs > 1 && !(hwc_constant_text(call, 1, &set) && hwc_is_ascii(set)))
		return false;
	for (Size at = 0; at < set.size; at++)
		is_trimmed[(uint8) set.data[at]] = true;

	for (int i = 0; i < call->n; i++)
	{
		if (hwc_is_null(call->result, i))
			continue;
		if (!hwc_arg_text(call, 0, i, &text) || !hwc_is_sound_utf8(text))
		{
			hwc_leave_to_core(call, i);
			continue;
		}
		while ((call->variant & AT_START) && text.size > 0 && is_trimmed[(uint8) text.data[0]])
			text = hwc_text_from(text, 1);
		while ((call->variant & AT_END) && text.size > 0 &&
			   is_trimmed[(uint8) text.data[text.size - 1]])
			text.size--;
		hwc_set_text(call, i, text);
	}
	return true;
}

const HwcFunction hwc_text_functions[] = {
	{F_TEXTEQ, strings_equal, 0, HWC_BYTEWISE},
	{F_TEXTNE, strings_equal, NEGATED, HWC_BYTEWISE},
	{F_BPCHAREQ, strings_equal, PADDED, HWC_BYTEWISE},
	{F_BPCHARNE, strings_equal, PADDED | NEGATED, HWC_BYTEWISE},
	{F_TEXT_BPCHAR, char_to_text, 0, HWC_NEVER_RAISES},
	{F_TEXTCAT, concatenate},
	{F_LENGTH_TEXT, count_characters},
	{F_CHAR_LENGTH_TEXT, count_characters},
	{F_CHARACTER_LENGTH_TEXT, count_characters},
	{F_LEFT, left_or_right, AT_START, HWC_NEEDS_UTF8},
	{F_RIGHT, left_or_right, AT_END, HWC_NEEDS_UTF8},
	{F_STARTS_WITH, starts_with, 0, HWC_BYTEWISE | HWC_NEEDS_UTF8},
	{F_BTRIM_TEXT, trim, AT_START | AT_END, HWC_NEEDS_UTF8},
	{F_BTRIM_TEXT_TEXT, trim, AT_START | AT_END, HWC_NEEDS_UTF8},
	{F_LTRIM_TEXT, trim, AT_START, HWC_NEEDS_UTF8},
	{F_LTRIM_TEXT_TEXT, trim, AT_START, HWC_NEEDS_UTF8},
	{F_RTRIM_TEXT, trim, AT_END, HWC_NEEDS_UTF8},
	{F_RTRIM_TEXT_TEXT, trim, AT_END, HWC_NEEDS_UTF8},
	{F_SUBSTRING_TEXT_INT4_INT4, substring, true},
	{F_SUBSTRING_TEXT_INT4, substring, false},
	{F_SUBSTR_TEXT_INT4_INT4, substring, true},
	{F_SUBSTR_TEXT_INT4, substring, false},
	{InvalidOid},
};
