/*
 * decoder.c
 *	  Decodes a column, and checks that it holds values of its type.
 *
 * The bytes are not trusted, so no Datum is taken as it comes.  Integers are checked against their
 * type's range and text against its encoding.  Everything else is built here, or by the type's own
 * input or receive function.  Numerics stay scaled integers.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "codec/decoder.h"
#include "codec/validity.h"
#include "kernel/bytes.h"
#include "types/decimal.h"

/* A frame has the lengths of its strings but no offsets, so they are found by walking forward. */
typedef struct FrameString
{
	int row;
	const char *data;
	int length;
} FrameString;

/* Visits the rows that are not NULL. */
#define foreach_string(string, from, n)                                                            \
	for (FrameString string = {.data = (from)->bytes};                                             \
		 (string).row < (n) && ((string).length = (int) (from)->integers[(string).row], true);     \
		 (string).data += (string).length, (string).row++)                                         \
		if ((from)->nulls == NULL || !(from)->nulls[(string).row])

static bool
takes(const HwcDecoder *decoder, HwcFrameLayout layout)
{
	return layout == decoder->layout || layout == HWC_LAYOUT_TEXT ||
		   (layout == HWC_LAYOUT_BINARY && decoder->layout == HWC_LAYOUT_DECIMAL);
}

void
hwc_decoder_init(HwcDecoder *decoder, HwcColumnType type, const HwcByteSource *source)
{
	Oid function;

	*decoder = (HwcDecoder){
		.source = source, .type = hwc_type(type.type), .layout = hwc_layout_of(type.type)};
	hwc_parser_init(&decoder->parser, type);
	if (takes(decoder, HWC_LAYOUT_BINARY))
	{
		getTypeBinaryInputInfo(type.type, &function, &decoder->parser.io_parameter);
		fmgr_info(function, &decoder->receive);
	}
}

static HwcColumn
decode_integers(const HwcDecoder *decoder, const HwcFrameColumn *from, int n, HwcScratch *scratch)
{
	HwcDecimals *decimals;

	if (from->layout == HWC_LAYOUT_INTEGER)
	{
		if (!hwc_integers_are_valid(hwc_valid_range(decoder->type, decoder->parser.storage.length),
									from->integers, n))
			decoder->source->refuse("a value is out of range");
		return (HwcColumn){.values = (Datum *) from->integers, .nulls = from->nulls};
	}
	if (from->scale > HWC_MAX_SCALE)
		decoder->source->refuse("a scale is out of range");
	for (int i = 0; from->nulls && i < n; i++)
		from->integers[i] = from->nulls[i] ? 0 : from->integers[i];
	decimals = hwc_scratch_array(scratch, HwcDecimals, 1);
	*decimals = (HwcDecimals){.narrow = from->integers, .scale = from->scale};
	return (HwcColumn){.nulls = from->nulls, .decimals = decimals};
}

/* Are the strings valid text in this database as they are? */
static pg_noinline bool
need_no_conversion(const HwcDecoder *decoder, const HwcFrameColumn *from, int n)
{
	mbstr_verifier verify = pg_wchar_table[GetDatabaseEncoding()].mbverifystr;

	if (hwc_is_plain_ascii(from->bytes, from->string_bytes))
		return true;
	if (decoder->source->encoding != GetDatabaseEncoding())
		return false;
	foreach_string(string, from, n)
		if (verify((const unsigned char *) string.data, string.length) != string.length)
			return false;
	return true;
}

/* The most that a varlena's header and its alignment add to a string */
#define VARLENA_OVERHEAD (VARHDRSZ + ALIGNOF_INT)

/* Makes a varlena at *to, or as soon after as its alignment allows, and steps over it. */
static pg_attribute_always_inline Datum
put_varlena(char **to, const char *string, Size length)
{
	char *varlena = *to;
	char *data;

	if (likely(length + VARHDRSZ_SHORT <= VARATT_SHORT_MAX))
	{
		SET_VARSIZE_SHORT(varlena, length + VARHDRSZ_SHORT);
		data = varlena + VARHDRSZ_SHORT;
	}
	else
	{
		varlena += -(uintptr_t) varlena % ALIGNOF_INT;
		SET_VARSIZE(varlena, length + VARHDRSZ);
		data = varlena + VARHDRSZ;
	}
	hwc_copy_bytes(data, string, length);
	*to = data + length;
	return PointerGetDatum(varlena);
}

/* The usual case: strings that only lack their headers.  They all go into one allocation. */
static pg_noinline void
copy_varlenas(const HwcFrameColumn *from, int n, Datum *values, HwcScratch *scratch)
{
	char *to = hwc_scratch_alloc(scratch, from->string_bytes + (Size) n * VARLENA_OVERHEAD);
	const int64 *lengths = from->integers;
	const char *string = from->bytes;

	/* Making empty strings of the NULLs is faster than skipping them. */
	for (int row = 0; row < n; row++)
	{
		Size length = lengths[row];

		values[row] = put_varlena(&to, string, length);
		string += length;
	}
}

static pg_noinline void
copy_fixed_lengths(const HwcDecoder *decoder, const HwcFrameColumn *from, int n, Datum *values,
				   HwcScratch *scratch)
{
	int length = decoder->parser.storage.length;

	foreach_string(string, from, n)
	{
		char *to = hwc_scratch_alloc(scratch, length);

		if (string.length != length)
			decoder->source->refuse(
				psprintf("a %s has the wrong length", format_type_be(decoder->type->oid)));
		hwc_copy_bytes(to, string.data, length);
		values[string.row] = PointerGetDatum(to);
	}
}

static void
receive_values(HwcDecoder *decoder, const HwcFrameColumn *from, int n, Datum *values)
{
	const HwcParser *parser = &decoder->parser;

	foreach_string(string, from, n)
	{
		StringInfoData binary = {
			.data = palloc0(string.length + 1), .len = string.length, .maxlen = string.length + 1};

		CHECK_FOR_INTERRUPTS();
		memcpy(binary.data, string.data, string.length);
		values[string.row] = hwc_parsed_value(
			parser, ReceiveFunctionCall(&decoder->receive, &binary, parser->io_parameter,
										parser->type.typmod));
		if (binary.cursor != string.length)
			decoder->source->refuse("bytes follow a binary value");
	}
}

/* Values of the type, or C strings if the layout is text. */
static Datum *
decode_strings(HwcDecoder *decoder, const HwcFrameColumn *from, int n, HwcScratch *scratch)
{
	Datum *values = hwc_scratch_array(scratch, Datum, n);
	bool is_text = from->layout == HWC_LAYOUT_TEXT ||
				   (from->layout == HWC_LAYOUT_BYTES && decoder->type->is_text);
	bool to_localize = is_text && !need_no_conversion(decoder, from, n);

	if (from->layout == HWC_LAYOUT_BINARY)
		receive_values(decoder, from, n, values);
	else if (from->layout == HWC_LAYOUT_BYTES && decoder->parser.storage.length > 0)
		copy_fixed_lengths(decoder, from, n, values, scratch);
	else if (from->layout == HWC_LAYOUT_BYTES && !to_localize)
		copy_varlenas(from, n, values, scratch);
	else
		foreach_string(string, from, n)
		{
			char *text = to_localize ? hwc_local_string(string.data, string.length,
														decoder->source->encoding)
									 : pnstrdup(string.data, string.length);

			CHECK_FOR_INTERRUPTS();
			values[string.row] =
				from->layout == HWC_LAYOUT_TEXT ? CStringGetDatum(text) : CStringGetTextDatum(text);
		}
	return values;
}

HwcColumn
hwc_decode(HwcDecoder *decoder, const HwcFrameColumn *from, int n, HwcScratch *scratch)
{
	HwcColumn result = {.nulls = from->nulls};
	MemoryContext caller;

	if (!takes(decoder, from->layout))
		decoder->source->refuse("a column's form does not suit its type");
	if (!HWC_LAYOUT_HAS_STRINGS(from->layout))
		return decode_integers(decoder, from, n, scratch);

	caller = MemoryContextSwitchTo(scratch->context);
	result.values = decode_strings(decoder, from, n, scratch);
	if (from->layout == HWC_LAYOUT_TEXT)
		hwc_parse(&decoder->parser, &result, hwc_all_rows, n);
	MemoryContextSwitchTo(caller);
	return result;
}
