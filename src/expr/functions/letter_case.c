/*
 * letter_case.c
 *	  Kernels for lower(), upper() and ILIKE in UTF8 databases.
 *
 * The kernels have no case rules of their own.  They ask core to convert each character when they
 * first meet it, and keep the answer for the query.  That is exact only if a character's mapping
 * does not depend on its neighbours, which fails around combining marks and in Greek.  So only
 * strings of Latin and Cyrillic characters are converted here, and core gets the others.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "expr/functions/like.h"

#define END_OF_LATIN 0x300
#define START_OF_CYRILLIC 0x400
#define END_OF_CYRILLIC 0x480

/* Flags in a variant */
#define UPPER 0x01
#define NEGATED 0x02

/* One character after conversion.  The size is 0 until core has been asked, and may be TOO_LONG. */
typedef struct Mapping
{
	char bytes[3];
	uint8 size;
} Mapping;

#define TOO_LONG PG_UINT8_MAX

/* convert() copies a whole Mapping for each character, so the last copy needs room to overrun. */
#define BUFFER_BYTES (3 * HWC_MAX_COPIED_BYTES + sizeof(Mapping))

typedef struct Mappings
{
	bool has_plain_ascii; /* not so in Turkish, whose I and i are no pair */
	Mapping of[END_OF_CYRILLIC];
} Mappings;

static HwcText
convert_by_core(const HwcCall *call, HwcText source)
{
	MemoryContext caller = MemoryContextSwitchTo(call->scratch->context);
	text *result = DatumGetTextPP(DirectFunctionCall1Coll(call->variant & UPPER ? upper : lower,
														  call->function->fncollation,
														  hwc_make_text(call, source)));

	MemoryContextSwitchTo(caller);
	return (HwcText){VARDATA_ANY(result), VARSIZE_ANY_EXHDR(result)};
}

static pg_noinline Mapping
ask_core(const HwcCall *call, const char *character, int size)
{
	HwcText result = convert_by_core(call, (HwcText){character, size});
	Mapping mapping = {.size = TOO_LONG};

	if (result.size - 1 < sizeof(mapping.bytes))
		memcpy(mapping.bytes, result.data, mapping.size = result.size);
	return mapping;
}

/*
 * Converts ASCII text of at least eight bytes, a word at a time.  Each sum sets the high bit of the
 * bytes from some code on, and the two cases differ in the bit that is two below it.
 */
static inline void
convert_ascii(HwcText text, bool to_upper, char *buffer)
{
	uint64 from_first = (0x80 - (to_upper ? 'a' : 'A')) * HWC_EACH_BYTE;
	uint64 past_last = (0x7F - (to_upper ? 'z' : 'Z')) * HWC_EACH_BYTE;

	for (Size at = 0; at < text.size; at += sizeof(uint64))
	{
		Size start = Min(at, text.size - sizeof(uint64));
		uint64 word = HWC_LOAD_AS(uint64, text.data + start);
		uint64 letters = (word + from_first) & ~(word + past_last) & 0x80 * HWC_EACH_BYTE;

		HWC_STORE_AS(uint64, buffer + start, word ^ letters >> 2);
	}
}

static bool
has_plain_ascii(const HwcCall *call)
{
	char all[0x7F];
	char converted[sizeof(all)];

	for (Size c = 0; c < sizeof(all); c++)
		all[c] = (char) (c + 1);
	convert_ascii((HwcText){all, sizeof(all)}, call->variant & UPPER, converted);
	return hwc_same_text(convert_by_core(call, (HwcText){all, sizeof(all)}),
						 (HwcText){converted, sizeof(converted)});
}

/* The call's mappings, indexed by code point.  NULL unless the database is in UTF8. */
static Mappings *
mappings_of(const HwcCall *call)
{
	if (*call->state == NULL && GetDatabaseEncoding() == PG_UTF8)
	{
		Mappings *mappings =
			MemoryContextAllocZero(call->function->flinfo->fn_mcxt, sizeof(Mappings));

		mappings->has_plain_ascii = has_plain_ascii(call);
		*call->state = mappings;
	}
	return *call->state;
}

/* Converts the text into the buffer, and points it there.  Returns false to leave it to core. */
static inline bool
convert(const HwcCall *call, Mappings *mappings, HwcText *text, char *buffer)
{
	const uint8 *next = (const uint8 *) text->data;
	const uint8 *end = next + text->size;
	Size size = 0;

	if (text->size > HWC_MAX_COPIED_BYTES)
		return false;
	if (text->size >= sizeof(uint64) && mappings->has_plain_ascii && hwc_is_ascii(*text))
	{
		convert_ascii(*text, call->variant & UPPER, buffer);
		text->data = buffer;
		return true;
	}
	while (next < end)
	{
		unsigned code = *next;
		int length = 1;
		Mapping mapping;

		if (code == 0 || code >= 0x80)
		{
			if (code < 0xC2 || code >= 0xE0 || next + 1 == end || (next[1] & 0xC0) != 0x80)
				return false;
			code = (code & 0x1F) << 6 | (next[length++] & 0x3F);
			if (code >= END_OF_CYRILLIC || (code >= END_OF_LATIN && code < START_OF_CYRILLIC))
				return false;
		}
		if (unlikely((mapping = mappings->of[code]).size == 0))
			mapping = mappings->of[code] = ask_core(call, (const char *) next, length);
		if (unlikely(mapping.size == TOO_LONG))
			return false;
		memcpy(buffer + size, &mapping, sizeof(Mapping));
		size += mapping.size;
		next += length;
	}
	*text = (HwcText){buffer, size};
	return true;
}

static bool
change_case(HwcCall *call)
{
	Mappings *mappings = mappings_of(call);
	char buffer[BUFFER_BYTES];
	HwcText text;

	if (mappings == NULL)
		return false;
	for (int i = 0; i < call->n; i++)
	{
		if (hwc_is_null(call->result, i))
			continue;
		if (hwc_scanned_text(call, i, &text) && convert(call, mappings, &text, buffer))
			call->result->values[i] = hwc_make_text(call, text);
		else
			hwc_leave_to_core(call, i);
	}
	return true;
}

/* In UTF8, core's ILIKE is LIKE on the lower case of both sides. */
static bool
like_in_any_case(HwcCall *call)
{
	Mappings *mappings = mappings_of(call);
	char buffer[BUFFER_BYTES];
	HwcPattern pattern;
	HwcText text;

	if (mappings == NULL || !hwc_constant_text(call, 1, &text) ||
		!convert(call, mappings, &text, buffer) ||
		!hwc_pattern_parse(text, &pattern, call->scratch))
		return false;
	for (int i = 0; i < call->n; i++)
	{
		if (hwc_is_null(call->result, i))
			continue;
		if (hwc_scanned_text(call, i, &text) && convert(call, mappings, &text, buffer))
			call->result->values[i] =
				hwc_pattern_matches(&pattern, text) != ((call->variant & NEGATED) != 0);
		else
			hwc_leave_to_core(call, i);
	}
	return true;
}

#define FLAGS (HWC_BYTEWISE | HWC_OFTEN_DECLINES)

const HwcFunction hwc_case_functions[] = {
	{F_LOWER_TEXT, change_case, 0, FLAGS | HWC_NEVER_RAISES},
	{F_UPPER_TEXT, change_case, UPPER, FLAGS | HWC_NEVER_RAISES},
	{F_TEXTICLIKE, like_in_any_case, 0, FLAGS},
	{F_TEXTICNLIKE, like_in_any_case, NEGATED, FLAGS},
	{F_BPCHARICLIKE, like_in_any_case, 0, FLAGS},
	{F_BPCHARICNLIKE, like_in_any_case, NEGATED, FLAGS},
	{InvalidOid},
};
