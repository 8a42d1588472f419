/*
 * functions_text.c
 *	  Kernels for text, varchar and char(n).  They decline toasted values.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/fmgroids.h"

#include "batch/functions.h"
#include "kernel/bytes.h"

typedef struct Text
{
	const char *data;
	Size size;
} Text;

static inline bool
read_text(const HwcCall *call, int arg, int row, Text *text)
{
	const char *value = DatumGetPointer(call->args[arg]->values[row]);

	if (unlikely(hwc_is_toasted(PointerGetDatum(value))))
		return false;
	*text = (Text){VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value)};
	return true;
}

static inline Text
without_padding(Text text)
{
	while (text.size >= 8 && memcmp(text.data + text.size - 8, "        ", 8) == 0)
		text.size -= 8;
	while (text.size > 0 && text.data[text.size - 1] == ' ')
		text.size--;
	return text;
}

static Datum
make_text(const HwcCall *call, Text text)
{
	char *result = hwc_scratch_alloc(call->scratch, VARHDRSZ + text.size);

	SET_VARSIZE(result, VARHDRSZ + text.size);
	hwc_copy_bytes(VARDATA(result), text.data, text.size);
	return PointerGetDatum(result);
}

#define NEGATED 0x01
#define PADDED 0x02

static bool
strings_equal(HwcCall *call)
{
	bool padded = call->variant & PADDED;
	bool need_right = true;
	Text a;
	Text b = {0};

	for (int i = 0; i < call->n; i++)
	{
		bool same;

		if (hwc_is_null(call->result, i))
			continue;
		if (!read_text(call, 0, i, &a) || (need_right && !read_text(call, 1, i, &b)))
			return false;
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

/* A LIKE pattern: the literals between its percent signs. */
typedef struct Pattern
{
	int nliterals;
	Text *literals;
} Pattern;

static bool
parse_pattern(Text source, Pattern *pattern, HwcScratch *scratch)
{
	char *next = hwc_scratch_alloc(scratch, source.size);
	Text *literal = pattern->literals = hwc_scratch_array(scratch, Text, source.size + 1);

	*literal = (Text){next, 0};
	for (Size i = 0; i < source.size; i++)
	{
		if (source.data[i] == '_')
			return false;
		if (source.data[i] == '%')
		{
			*++literal = (Text){next, 0};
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

static inline bool
matches(Text text, const Pattern *pattern)
{
	Text first = pattern->literals[0];
	Text last = pattern->literals[pattern->nliterals - 1];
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
		Text literal = pattern->literals[l];

		at = hwc_find_bytes(at, end - at, literal.data, literal.size);
		if (at == NULL)
			return false;
		at += literal.size;
	}
	return true;
}

/* Only in these encodings is a match of bytes always a match of characters. */
static bool
bytes_match_characters(void)
{
	return GetDatabaseEncoding() == PG_UTF8 || pg_database_encoding_max_length() == 1;
}

#define MAX_PATTERN_BYTES 1024

static bool
like(HwcCall *call)
{
	Pattern pattern;
	Text text;

	if (!call->constant[1] || hwc_is_null(call->args[1], 0) || !bytes_match_characters() ||
		!read_text(call, 1, 0, &text) || text.size > MAX_PATTERN_BYTES ||
		!parse_pattern(text, &pattern, call->scratch))
		return false;

	for (int i = 0; i < call->n; i++)
	{
		if (hwc_is_null(call->result, i))
			continue;
		if (!read_text(call, 0, i, &text))
			return false;
		call->result->values[i] = matches(text, &pattern) ^ (call->variant & NEGATED);
	}
	return true;
}

/* Longer strings are left to core, where the stage keeps count of their memory. */
#define MAX_COPIED_BYTES 1024

static bool
char_to_text(HwcCall *call)
{
	Text text;

	for (int i = 0; i < call->n; i++)
	{
		if (hwc_is_null(call->result, i))
			continue;
		if (!read_text(call, 0, i, &text) || text.size > MAX_COPIED_BYTES)
			return false;
		call->result->values[i] = make_text(call, without_padding(text));
	}
	return true;
}

/* Where the character after the first n starts. */
static inline Size
skip_characters(Text text, int64 n, bool utf8)
{
	Size at = 0;

	if (!utf8)
		return Min((Size) n, text.size);
	for (; n > 0 && at < text.size; n--)
		for (at++; at < text.size && (text.data[at] & 0xC0) == 0x80;)
			at++;
	return at;
}

/* The variant is true if there is a length argument. */
static bool
substring(HwcCall *call)
{
	bool utf8 = GetDatabaseEncoding() == PG_UTF8;
	Text text;

	if (!bytes_match_characters())
		return false;
	for (int i = 0; i < call->n; i++)
	{
		int64 start = hwc_arg_ints(call, 1)[i];
		int64 length = call->variant ? hwc_arg_ints(call, 2)[i] : PG_INT32_MAX;
		Size skipped;

		if (hwc_is_null(call->result, i))
			continue;
		if (!read_text(call, 0, i, &text) || start < 1 || length < 0)
			return false;
		skipped = skip_characters(text, start - 1, utf8);
		text = (Text){text.data + skipped, text.size - skipped};
		text.size = skip_characters(text, length, utf8);
		if (text.size > MAX_COPIED_BYTES)
			return false;
		call->result->values[i] = make_text(call, text);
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
	{F_SUBSTRING_TEXT_INT4_INT4, substring, true},
	{F_SUBSTRING_TEXT_INT4, substring, false},
	{F_SUBSTR_TEXT_INT4_INT4, substring, true},
	{F_SUBSTR_TEXT_INT4, substring, false},
	{InvalidOid},
};
