/*
 * decoder.c
 *	  Decodes frames, and checks that they hold values of the reader's types.
 *
 * No Datum is taken as it comes.  Integers are checked against their type's range,
 * strings against the encoding, and all else is built here or by the type's own
 * functions.  A batch lives in the decoder's scratch.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

#include "codec/decoder.h"
#include "kernel/bytes.h"
#include "vector/decimal.h"

HwcDecoder *
hwc_decoder_create(TupleDesc desc, List *attributes)
{
	HwcDecoder *decoder = palloc0(sizeof(HwcDecoder));
	ListCell *cell;

	decoder->columns = palloc0(sizeof(HwcDecoderColumn) * list_length(attributes));
	decoder->batch.columns = palloc0(sizeof(HwcColumn) * desc->natts);
	foreach(cell, attributes)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, lfirst_int(cell) - 1);
		HwcDecoderColumn *column = &decoder->columns[decoder->ncolumns++];
		Oid type = attribute->atttypid;
		Oid function;

		*column = (HwcDecoderColumn){lfirst_int(cell) - 1,
									 pstrdup(NameStr(attribute->attname)),
									 {type, attribute->atttypmod},
									 hwc_form_of(type)};
		getTypeInputInfo(type, &function, &column->io_parameter);
		fmgr_info(function, &column->input);
		if (column->form == HWC_FORM_BINARY || column->form == HWC_FORM_DECIMAL)
		{
			getTypeBinaryInputInfo(type, &function, &column->io_parameter);
			fmgr_info(function, &column->receive);
		}
	}
	hwc_scratch_init(&decoder->scratch);
	return decoder;
}

void
hwc_decoder_start(HwcDecoder *decoder, int encoding)
{
	decoder->encoding = encoding;
	decoder->rows = 0;
}

static void
refuse_if(const char *problem)
{
	if (problem)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("invalid frame from the remote server: %s", problem));
}

/* Valid text in the database's encoding.  It may be the argument itself. */
static const char *
localize(const HwcDecoder *decoder, const char *string, int *length)
{
	const char *local = pg_any_to_server(string, *length, decoder->encoding);

	if (local != string)
		*length = (int) strlen(local);
	return local;
}

/* Are they all valid text here as they are? */
static bool
need_no_conversion(const HwcDecoder *decoder, const HwcFrameColumn *from, int n)
{
	const char *string = from->bytes;

	if (hwc_is_plain_ascii(string, from->string_bytes))
		return true;
	if (decoder->encoding != GetDatabaseEncoding())
		return false;
	for (int i = 0; i < n; string += from->integers[i++])
		if (pg_encoding_verifymbstr(decoder->encoding, string, (int) from->integers[i]) !=
			from->integers[i])
			return false;
	return true;
}

static void
copy_varlenas(const HwcFrameColumn *from, int n, Datum *values, HwcScratch *scratch)
{
	char *to = hwc_scratch_alloc(scratch, from->string_bytes + (Size) n * 2 * VARHDRSZ);
	const char *string = from->bytes;

	for (int i = 0; i < n; i++)
	{
		Size length = from->integers[i];

		if (likely(length + VARHDRSZ_SHORT <= VARATT_SHORT_MAX))
		{
			values[i] = PointerGetDatum(to);
			SET_VARSIZE_SHORT(to, length + VARHDRSZ_SHORT);
			to += VARHDRSZ_SHORT;
		}
		else
		{
			to += -(uintptr_t) to % ALIGNOF_INT;
			values[i] = PointerGetDatum(to);
			SET_VARSIZE(to, length + VARHDRSZ);
			to += VARHDRSZ;
		}
		hwc_copy_bytes(to, string, length);
		to += length;
		string += length;
	}
}

/* An array's text says NULL for a null element, whatever array_nulls is here. */
static Datum
parse_text(HwcDecoderColumn *column, char *text)
{
	int level = Array_nulls ? 0 : NewGUCNestLevel();
	Datum value;

	if (level > 0)
		set_config_option("array_nulls", "on", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
						  false);
	value = InputFunctionCall(&column->input, text, column->io_parameter, column->type.typmod);
	if (level > 0)
		AtEOXact_GUC(true, level);
	return value;
}

/* Any form of string, one value at a time.  Allocates in the current context. */
static Datum
value_of(const HwcDecoder *decoder, HwcDecoderColumn *column, HwcForm form, const char *string,
		 int length)
{
	StringInfoData binary = {.len = length, .maxlen = length + 1};
	Datum value;

	if (form == HWC_FORM_BYTES && column->type.type == UUIDOID)
	{
		refuse_if(length != UUID_LEN ? "a uuid has the wrong length" : NULL);
		return PointerGetDatum(memcpy(palloc(UUID_LEN), string, UUID_LEN));
	}
	if (form != HWC_FORM_BINARY)
		string = localize(decoder, string, &length);
	if (form == HWC_FORM_BYTES)
		return PointerGetDatum(cstring_to_text_with_len(string, length));
	if (form == HWC_FORM_TEXT)
		return parse_text(column, pnstrdup(string, length));

	binary.data = memcpy(palloc0(binary.maxlen), string, length);
	value =
		ReceiveFunctionCall(&column->receive, &binary, column->io_parameter, column->type.typmod);
	refuse_if(binary.cursor != length ? "bytes follow a binary value" : NULL);
	return value;
}

static void
convert_strings(HwcDecoder *decoder, HwcDecoderColumn *column, const HwcFrameColumn *from, int n,
				Datum *values)
{
	HwcStorage type = hwc_storage_of(column->type.type);
	const char *string = from->bytes;

	for (int i = 0; i < n; string += from->integers[i++])
	{
		CHECK_FOR_INTERRUPTS();
		if (from->nulls == NULL || !from->nulls[i])
			values[i] = value_of(decoder, column, from->form, string, (int) from->integers[i]);
		else /* a domain may forbid NULL */
			values[i] =
				InputFunctionCall(&column->input, NULL, column->io_parameter, column->type.typmod);
		if (type.by_value)
			values[i] = hwc_sign_extend(values[i], type.length);
	}
}

static HwcColumn
decode_column(HwcDecoder *decoder, HwcDecoderColumn *column, HwcFrameReader *reader)
{
	HwcScratch *scratch = &decoder->scratch;
	int n = (int) reader->header.nrows;
	Oid type = column->type.type;
	HwcFrameColumn from = {.nulls = hwc_scratch_array(scratch, bool, n),
						   .integers = hwc_scratch_array(scratch, int64, n)};
	HwcColumn result;

	refuse_if(hwc_frame_read_column(reader, &from));
	if (from.form != column->form && from.form != HWC_FORM_TEXT &&
		!(from.form == HWC_FORM_BINARY && column->form == HWC_FORM_DECIMAL))
		refuse_if("a column's form does not suit its type");
	result = (HwcColumn){.nulls = from.nulls};

	if (from.form == HWC_FORM_INTEGER)
	{
		refuse_if(hwc_integers_are_valid(type, from.integers, n) ? NULL
																 : "a value is out of range");
		result.values = (Datum *) from.integers;
	}
	else if (from.form == HWC_FORM_DECIMAL)
	{
		refuse_if(from.scale > HWC_MAX_SCALE ? "a scale is out of range" : NULL);
		for (int i = 0; from.nulls && i < n; i++)
			from.integers[i] = from.nulls[i] ? 0 : from.integers[i];
		result.decimals = hwc_scratch_array(scratch, HwcDecimals, 1);
		*result.decimals = (HwcDecimals){.narrow = from.integers, .scale = from.scale};
		hwc_column_materialize(&result, n, scratch);
	}
	else
	{
		result.values = hwc_scratch_array(scratch, Datum, n);
		if (from.form == HWC_FORM_BYTES && type != UUIDOID &&
			(type == BYTEAOID || need_no_conversion(decoder, &from, n)))
			copy_varlenas(&from, n, result.values, scratch);
		else
			convert_strings(decoder, column, &from, n, result.values);
	}
	return result;
}

static void
name_column(void *decoder)
{
	errcontext("column \"%s\" of a remote result", ((HwcDecoder *) decoder)->current->name);
}

HwcBatch *
hwc_decoder_next(HwcDecoder *decoder, const char **data, const char *end)
{
	ErrorContextCallback context = {error_context_stack, name_column, decoder};
	HwcFrameReader reader;
	MemoryContext caller;

	refuse_if(hwc_frame_open(&reader, *data, end - *data));
	refuse_if(reader.header.first_row != decoder->rows ? "rows are missing or repeated" : NULL);
	*data = reader.end;
	if (reader.header.nrows == 0)
		return NULL;
	refuse_if(reader.header.ncolumns != decoder->ncolumns ? "it has other columns" : NULL);

	hwc_scratch_reset(&decoder->scratch);
	caller = MemoryContextSwitchTo(decoder->scratch.context);
	error_context_stack = &context;
	for (int c = 0; c < decoder->ncolumns; c++)
	{
		HwcDecoderColumn *column = &decoder->columns[c];

		decoder->current = column;
		decoder->batch.columns[column->position] = decode_column(decoder, column, &reader);
	}
	error_context_stack = context.previous;
	MemoryContextSwitchTo(caller);

	decoder->batch.nrows = (int) reader.header.nrows;
	decoder->rows += reader.header.nrows;
	return &decoder->batch;
}
