/*
 * decoder.c
 *	  Decodes a column, and checks that it holds values of its type.
 *
 * The bytes are not trusted, so no Datum is taken as it comes.  Integers are checked against their
 * type's range and text against its encoding.  Everything else is built here, or by the type's own
 * input or receive function.
 *
 * A column keeps its form: numerics stay scaled integers, and a dictionary of strings stays one.
 * Other strings are built only for the selected rows.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "codec/decoder.h"
#include "codec/pinning.h"
#include "kernel/bytes.h"
#include "types/decimal.h"

/* The values to build: those at the listed positions that are not NULL */
typedef struct Selection
{
	const HwcRowNumber *rows;
	int n;
	const bool *nulls;
} Selection;

#define foreach_value(row, selection)                                                              \
	for (int i_ = 0, row; i_ < (selection).n && ((row) = (selection).rows[i_], true); i_++)        \
		if ((selection).nulls == NULL || !(selection).nulls[row])

/* A frame has the lengths of its strings but no offsets, so they are found by walking forward. */
typedef struct StringWalk
{
	const char *string;
	const int64 *length; /* of that string */
} StringWalk;

static inline StringWalk
begin_walk(const HwcFrameColumn *from)
{
	return (StringWalk){.string = from->bytes, .length = from->integers};
}

/* Returns the string with this entry among the lengths, and steps over it. */
static inline const char *
walk_to(StringWalk *walk, const int64 *length)
{
	const char *string;

	while (walk->length < length)
		walk->string += *walk->length++;
	string = walk->string;
	walk->string += *walk->length++;
	return string;
}

static void
init(HwcDecoder *decoder, Oid written, HwcColumnType type, const HwcByteSource *source)
{
	Oid function;

	*decoder = (HwcDecoder){.source = source,
							.written = hwc_type(written),
							.length = get_typlen(written),
							.layout = hwc_layout_of(written),
							.type = type,
							.storage = hwc_storage_of(type.type)};
	getTypeInputInfo(type.type, &function, &decoder->io_parameter);
	fmgr_info(function, &decoder->input);
}

void
hwc_decoder_init(HwcDecoder *decoder, HwcColumnType type, const HwcByteSource *source)
{
	Oid function;

	init(decoder, type.type, type, source);
	if (hwc_decoder_takes(decoder, HWC_LAYOUT_BINARY))
	{
		getTypeBinaryInputInfo(type.type, &function, &decoder->io_parameter);
		fmgr_info(function, &decoder->receive);
	}
}

void
hwc_decoder_init_converting(HwcDecoder *decoder, Oid written, HwcColumnType type,
							const HwcByteSource *source)
{
	Oid function;
	bool is_varlena;

	init(decoder, hwc_native_type(written)->oid, type, source);
	decoder->converts = true;
	if (decoder->layout != HWC_LAYOUT_TEXT)
	{
		getTypeOutputInfo(written, &function, &is_varlena);
		fmgr_info(function, &decoder->output);
	}
}

bool
hwc_decoder_takes(const HwcDecoder *decoder, HwcFrameLayout layout)
{
	if (layout == HWC_LAYOUT_BINARY && decoder->layout == HWC_LAYOUT_DECIMAL)
		return !decoder->converts;
	return layout == decoder->layout || layout == HWC_LAYOUT_TEXT;
}

static bool
integers_are_valid(const HwcDecoder *decoder, const int64 *values, int n)
{
	HwcValidRange range = decoder->written->valid;
	uint64 span;

	if (range.min == range.max)
	{
		range.max = PG_INT64_MAX >> (64 - 8 * decoder->length);
		range.min = ~range.max;
	}
	span = (uint64) range.max - (uint64) range.min;
	for (int i = 0; i < n && span < PG_UINT64_MAX; i++)
		if (unlikely((uint64) values[i] - (uint64) range.min > span) &&
			(range.infinity == 0 || (values[i] != range.infinity && values[i] != ~range.infinity)))
			return false;
	return true;
}

static HwcColumn
decode_integers(const HwcDecoder *decoder, const HwcFrameColumn *from, int n, HwcScratch *scratch)
{
	HwcDecimals *decimals;

	if (from->layout == HWC_LAYOUT_INTEGER)
	{
		if (!integers_are_valid(decoder, from->integers, n))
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

/* Are the selected strings valid text in this database as they are? */
static pg_noinline bool
need_no_conversion(const HwcDecoder *decoder, const HwcFrameColumn *from, Selection selection)
{
	mbstr_verifier verify = pg_wchar_table[GetDatabaseEncoding()].mbverifystr;
	const int64 *lengths = from->integers;
	StringWalk walk = begin_walk(from);

	if (hwc_is_plain_ascii(from->bytes, from->string_bytes))
		return true;
	if (decoder->source->encoding != GetDatabaseEncoding())
		return false;
	foreach_value(row, selection)
		if (verify((const unsigned char *) walk_to(&walk, &lengths[row]), (int) lengths[row]) !=
			lengths[row])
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
copy_varlenas(const HwcFrameColumn *from, int nvalues, Selection selection, Datum *values,
			  HwcScratch *scratch)
{
	char *to =
		hwc_scratch_alloc(scratch, from->string_bytes + (Size) selection.n * VARLENA_OVERHEAD);
	const int64 *lengths = from->integers;
	StringWalk walk = begin_walk(from);

	/* If all are selected, making empty strings of the NULLs is faster than skipping them. */
	if (selection.n == nvalues)
		for (int row = 0; row < nvalues; row++)
		{
			Size length = lengths[row];

			values[row] = put_varlena(&to, walk.string, length);
			walk.string += length;
		}
	else
		foreach_value(row, selection)
			values[row] = put_varlena(&to, walk_to(&walk, &lengths[row]), lengths[row]);
}

static pg_noinline void
copy_fixed_lengths(const HwcDecoder *decoder, const HwcFrameColumn *from, Selection selection,
				   Datum *values, HwcScratch *scratch)
{
	Size length = decoder->length;
	const int64 *lengths = from->integers;
	StringWalk walk = begin_walk(from);

	foreach_value(row, selection)
	{
		char *to = hwc_scratch_alloc(scratch, length);

		if ((Size) lengths[row] != length)
			decoder->source->refuse(
				psprintf("a %s has the wrong length", format_type_be(decoder->written->oid)));
		hwc_copy_bytes(to, walk_to(&walk, &lengths[row]), length);
		values[row] = PointerGetDatum(to);
	}
}

static inline Datum
as_batch_value(const HwcDecoder *decoder, Datum value)
{
	return decoder->storage.by_value ? hwc_sign_extend(value, decoder->storage.length) : value;
}

static void
receive_values(HwcDecoder *decoder, const HwcFrameColumn *from, Selection selection, Datum *values)
{
	StringWalk walk = begin_walk(from);

	foreach_value(row, selection)
	{
		int length = (int) from->integers[row];
		StringInfoData binary = {.data = palloc0(length + 1), .len = length, .maxlen = length + 1};

		CHECK_FOR_INTERRUPTS();
		memcpy(binary.data, walk_to(&walk, &from->integers[row]), length);
		values[row] = as_batch_value(decoder, ReceiveFunctionCall(&decoder->receive, &binary,
																  decoder->io_parameter,
																  decoder->type.typmod));
		if (binary.cursor != length)
			decoder->source->refuse("bytes follow a binary value");
	}
}

/* Values of the written type, or C strings if the layout is text. */
static Datum *
decode_strings(HwcDecoder *decoder, const HwcFrameColumn *from, int nvalues, Selection selection,
			   HwcScratch *scratch)
{
	Datum *values = hwc_scratch_array(scratch, Datum, nvalues);
	bool is_text = from->layout == HWC_LAYOUT_TEXT ||
				   (from->layout == HWC_LAYOUT_BYTES && decoder->written->is_text);
	bool to_localize = is_text && !need_no_conversion(decoder, from, selection);
	StringWalk walk = begin_walk(from);

	if (from->layout == HWC_LAYOUT_BINARY)
		receive_values(decoder, from, selection, values);
	else if (from->layout == HWC_LAYOUT_BYTES && decoder->length > 0)
		copy_fixed_lengths(decoder, from, selection, values, scratch);
	else if (from->layout == HWC_LAYOUT_BYTES && !to_localize)
		copy_varlenas(from, nvalues, selection, values, scratch);
	else
		foreach_value(row, selection)
		{
			const char *string = walk_to(&walk, &from->integers[row]);
			int length = (int) from->integers[row];

			/* This raises core's error for a string that is invalid, or cannot be converted. */
			const char *local =
				to_localize ? pg_any_to_server(string, length, decoder->source->encoding) : string;

			CHECK_FOR_INTERRUPTS();
			if (local != string)
				length = (int) strlen(local);
			values[row] = from->layout == HWC_LAYOUT_TEXT
							  ? CStringGetDatum(pnstrdup(local, length))
							  : PointerGetDatum(cstring_to_text_with_len(local, length));
		}
	return values;
}

/* Replaces values of the written type with C strings. */
static void
print_values(HwcDecoder *decoder, Datum *values, Selection selection)
{
	int level = hwc_pin_output_settings();

	foreach_value(row, selection)
		values[row] = CStringGetDatum(OutputFunctionCall(&decoder->output, values[row]));
	AtEOXact_GUC(true, level);
}

/* Replaces C strings with values of the batch's type. */
static void
parse_values(HwcDecoder *decoder, Datum *values, Selection selection)
{
	/* An array's text says NULL for a null element, whatever array_nulls is here. */
	int level = Array_nulls ? 0 : NewGUCNestLevel();

	if (level > 0)
		hwc_pin_setting("array_nulls", "on");
	foreach_value(row, selection)
	{
		CHECK_FOR_INTERRUPTS();
		values[row] =
			as_batch_value(decoder, InputFunctionCall(&decoder->input, DatumGetCString(values[row]),
													  decoder->io_parameter, decoder->type.typmod));
	}
	if (level > 0)
		AtEOXact_GUC(true, level);
}

/* A domain may forbid NULL, which its input function checks. */
static void
check_nulls(HwcDecoder *decoder, const bool *nulls, const HwcRowNumber *rows, int n)
{
	for (int i = 0; i < n; i++)
		if (nulls[rows[i]])
			InputFunctionCall(&decoder->input, NULL, decoder->io_parameter, decoder->type.typmod);
}

static HwcColumn
make_dictionary(const Datum *entries, const HwcBlockColumn *from, int nrows, HwcScratch *scratch)
{
	HwcDictionary *dictionary = hwc_scratch_array(scratch, HwcDictionary, 1);
	HwcCode *codes = hwc_scratch_array(scratch, HwcCode, nrows);
	const int64 *wide_codes = from->codes;

	*dictionary =
		(HwcDictionary){.id = hwc_dictionary_id(), .count = from->nvalues, .entries = entries};
	for (int i = 0; i < nrows; i++)
		codes[i] = (HwcCode) wide_codes[i];
	return (HwcColumn){.nulls = from->values.nulls, .dictionary = dictionary, .codes = codes};
}

/*
 * The first step makes values of the written type, unless the layout is text.  If the batch has
 * another type, the second prints them.  The third parses whatever is text by then.  With a
 * dictionary, all three work on its entries and not on the rows.
 */
HwcColumn
hwc_decode(HwcDecoder *decoder, const HwcBlockColumn *from, int nrows, const HwcRowNumber *rows,
		   int n, HwcScratch *scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch->context);
	const HwcFrameColumn *values = &from->values;
	Selection selection = from->codes ? (Selection){.rows = hwc_all_rows, .n = from->nvalues}
									  : (Selection){.rows = rows, .n = n, .nulls = values->nulls};
	HwcColumn result = {.nulls = values->nulls};

	Assert(hwc_decoder_takes(decoder, values->layout));
	if (HWC_LAYOUT_HAS_STRINGS(values->layout))
		result.values = decode_strings(decoder, values, from->nvalues, selection, scratch);
	else
		result = decode_integers(decoder, values, nrows, scratch);

	if (decoder->converts && values->layout != HWC_LAYOUT_TEXT)
	{
		hwc_column_flatten(&result, nrows, scratch);
		result.decimals = NULL;
		print_values(decoder, result.values, selection);
	}
	if (decoder->converts || values->layout == HWC_LAYOUT_TEXT)
		parse_values(decoder, result.values, selection);

	if (from->codes)
		result = make_dictionary(result.values, from, nrows, scratch);
	if (result.nulls && !decoder->input.fn_strict)
		check_nulls(decoder, result.nulls, rows, n);
	MemoryContextSwitchTo(caller);
	return result;
}
