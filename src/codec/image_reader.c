/*
 * image_reader.c
 *	  Decodes chunks into the columns of a batch.
 *
 * No Datum is taken as it comes: each is built here or by its type's input function.  Strings
 * are built once for each entry of a dictionary, and otherwise only for the rows that are loaded.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

#include "codec/image_reader.h"
#include "codec/image_types.h"
#include "kernel/bytes.h"
#include "kernel/chunk.h"
#include "vector/decimal.h"

typedef struct Column
{
	int source; /* among the image's columns */
	const HwcStoredType *stored;
	Form_pg_attribute attribute;
	HwcStorage type;
	bool same_type;
	FmgrInfo output; /* of the stored type */
	FmgrInfo input;	 /* of the attribute's */
	Oid io_parameter;
} Column;

struct HwcImageReader
{
	HwcBatch batch;
	const HwcImage *image;
	HwcIntegerCheck check;
	int nattributes;
	Column *columns; /* by their place in the batch */
	uint32 block;
	const HwcChunkBytes *chunks;
	HwcScratch scratch;
};

/* Some of a chunk's values */
typedef struct Selection
{
	const HwcRowNumber *rows;
	int n;
	const bool *nulls;
} Selection;

#define foreach_value(row, selection)                                                              \
	for (int i_ = 0, row; i_ < (selection).n && ((row) = (selection).rows[i_], true); i_++)        \
		if ((selection).nulls == NULL || !(selection).nulls[row])

void
hwc_image_refuse_if(const char *problem)
{
	if (problem)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("invalid image: %s", problem));
}

static Datum
make_varlena(const char *bytes, Size length, HwcScratch *scratch)
{
	char *varlena = hwc_scratch_alloc(scratch, VARHDRSZ + length);

	if (likely(VARHDRSZ_SHORT + length <= VARATT_SHORT_MAX))
		SET_VARSIZE_SHORT(varlena, VARHDRSZ_SHORT + length);
	else
		SET_VARSIZE(varlena, VARHDRSZ + length);
	hwc_copy_bytes(VARDATA_ANY(varlena), bytes, length);
	return PointerGetDatum(varlena);
}

/* Values of the stored type, or C strings if the form is text. */
static Datum *
decode_strings(HwcImageReader *reader, const Column *column, const HwcChunk *chunk,
			   Selection selection)
{
	const HwcFrameColumn *from = &chunk->values;
	HwcScratch *scratch = &reader->scratch;
	Datum *values = hwc_scratch_array(scratch, Datum, chunk->nvalues);
	bool to_localize = (from->form == HWC_FORM_TEXT || column->stored->has_encoding) &&
					   !hwc_is_plain_ascii(from->bytes, from->string_bytes);
	const char *next = from->bytes;
	int passed = 0;

	foreach_value(row, selection)
	{
		int length = (int) from->integers[row];
		const char *string;

		while (passed < row)
			next += from->integers[passed++];
		string = to_localize ? pg_any_to_server(next, length, reader->image->encoding) : next;
		if (string != next)
			length = (int) strlen(string);

		if (from->form == HWC_FORM_TEXT)
			values[row] = CStringGetDatum(pnstrdup(string, length));
		else if (column->stored->type != UUIDOID)
			values[row] = make_varlena(string, length, scratch);
		else if (length == UUID_LEN)
			values[row] =
				PointerGetDatum(memcpy(hwc_scratch_alloc(scratch, UUID_LEN), string, UUID_LEN));
		else
			hwc_image_refuse_if("a uuid has the wrong length");
	}
	return values;
}

static HwcColumn
decode_integers(HwcImageReader *reader, const Column *column, const HwcFrameColumn *from)
{
	int n = reader->batch.nrows;
	HwcDecimals *decimals;

	if (from->form == HWC_FORM_INTEGER)
	{
		if (reader->check && !reader->check(column->stored->type, from->integers, n))
			hwc_image_refuse_if("a value is out of range");
		return (HwcColumn){(Datum *) from->integers, from->nulls};
	}
	if (from->scale > HWC_MAX_SCALE)
		hwc_image_refuse_if("a scale is out of range");
	for (int i = 0; from->nulls && i < n; i++)
		from->integers[i] = from->nulls[i] ? 0 : from->integers[i];
	decimals = hwc_scratch_array(&reader->scratch, HwcDecimals, 1);
	*decimals = (HwcDecimals){.narrow = from->integers, .scale = from->scale};
	return (HwcColumn){NULL, from->nulls, decimals};
}

static void
print_values(Column *column, Datum *values, Selection selection)
{
	int level = hwc_pin_output_settings();

	foreach_value(row, selection)
		values[row] = CStringGetDatum(OutputFunctionCall(&column->output, values[row]));
	AtEOXact_GUC(true, level);
}

static void
parse_values(Column *column, Datum *values, Selection selection)
{
	int level = Array_nulls ? 0 : NewGUCNestLevel();

	if (level > 0)
		hwc_pin_setting("array_nulls", "on");
	foreach_value(row, selection)
	{
		CHECK_FOR_INTERRUPTS();
		values[row] = InputFunctionCall(&column->input, DatumGetCString(values[row]),
										column->io_parameter, column->attribute->atttypmod);
		if (column->type.by_value)
			values[row] = hwc_sign_extend(values[row], column->type.length);
	}
	if (level > 0)
		AtEOXact_GUC(true, level);
}

static Datum *
look_up(const Datum *entries, const int64 *codes, int n, HwcScratch *scratch)
{
	Datum *values = hwc_scratch_array(scratch, Datum, n);

#pragma GCC unroll 4
	for (int i = 0; i < n; i++)
		values[i] = entries[codes[i]];
	return values;
}

static HwcColumn
decode(HwcImageReader *reader, Column *column, const HwcRowNumber *rows, int n)
{
	HwcChunkBytes bytes = reader->chunks[column->source];
	HwcScratch *scratch = &reader->scratch;
	int nrows = reader->batch.nrows;
	HwcChunk chunk = {.values = {.nulls = hwc_scratch_array(scratch, bool, nrows),
								 .integers = hwc_scratch_array(scratch, int64, nrows)},
					  .codes = hwc_scratch_array(scratch, int64, nrows)};
	const HwcFrameColumn *from = &chunk.values;
	Selection selection;
	HwcColumn result;

	hwc_image_refuse_if(hwc_chunk_read(&chunk, bytes.data, bytes.size, reader->block, nrows));
	if (from->form != column->stored->form && from->form != HWC_FORM_TEXT)
		hwc_image_refuse_if("a chunk's form does not suit its type");
	selection =
		chunk.codes ? (Selection){hwc_all_rows, chunk.nvalues} : (Selection){rows, n, from->nulls};
	result = HWC_FORM_HAS_STRINGS(from->form)
				 ? (HwcColumn){decode_strings(reader, column, &chunk, selection), from->nulls}
				 : decode_integers(reader, column, from);

	if (from->form != HWC_FORM_TEXT && !column->same_type)
	{
		hwc_column_materialize(&result, nrows, scratch);
		result.decimals = NULL;
		print_values(column, result.values, selection);
	}
	if (from->form == HWC_FORM_TEXT || !column->same_type)
		parse_values(column, result.values, selection);
	if (chunk.codes)
		result.values = look_up(result.values, chunk.codes, nrows, scratch);

	/* A domain may forbid NULL. */
	for (int i = 0; !column->input.fn_strict && result.nulls && i < n; i++)
		if (result.nulls[rows[i]])
			InputFunctionCall(&column->input, NULL, column->io_parameter, -1);
	return result;
}

static void
name_column(void *column)
{
	errcontext("column \"%s\" of an image", NameStr(((Column *) column)->attribute->attname));
}

static void
load(HwcBatch *batch, int position, const HwcRowNumber *rows, int n)
{
	HwcImageReader *reader = (HwcImageReader *) batch;
	HwcColumn *column = &batch->columns[position];
	ErrorContextCallback context = {error_context_stack, name_column, &reader->columns[position]};
	MemoryContext caller;

	if (column->values || column->decimals)
		return;
	caller = MemoryContextSwitchTo(reader->scratch.context);
	error_context_stack = &context;
	*column = decode(reader, &reader->columns[position], rows, n);
	error_context_stack = context.previous;
	MemoryContextSwitchTo(caller);
}

static bool
has_same_type(const HwcImageColumn *stored, Form_pg_attribute attribute)
{
	if (attribute->atttypmod >= 0 && attribute->atttypmod != stored->typmod)
		return false;
	return attribute->atttypid == stored->type ||
		   (attribute->atttypid == TEXTOID && stored->type == VARCHAROID);
}

HwcImageReader *
hwc_image_reader_create(const HwcImage *image, TupleDesc desc, List *attributes,
						HwcIntegerCheck check)
{
	HwcImageReader *reader = palloc(sizeof(HwcImageReader));
	ListCell *cell;

	*reader = (HwcImageReader){{0, palloc0(sizeof(HwcColumn) * desc->natts), load},
							   image,
							   check,
							   desc->natts,
							   palloc0(sizeof(Column) * desc->natts)};
	hwc_scratch_init(&reader->scratch);
	foreach(cell, attributes)
	{
		Column *column = &reader->columns[lfirst_int(cell) - 1];
		const HwcImageColumn *source = &image->columns[foreach_current_index(cell)];
		Oid function;
		bool is_varlena;

		column->source = foreach_current_index(cell);
		column->stored = hwc_stored_type(source->type);
		column->attribute = TupleDescAttr(desc, lfirst_int(cell) - 1);
		column->type = hwc_storage_of(column->attribute->atttypid);
		column->same_type = has_same_type(source, column->attribute);
		getTypeInputInfo(column->attribute->atttypid, &function, &column->io_parameter);
		fmgr_info(function, &column->input);
		if (column->stored->form != HWC_FORM_TEXT)
		{
			getTypeOutputInfo(column->stored->type, &function, &is_varlena);
			fmgr_info(function, &column->output);
		}
	}
	return reader;
}

bool
hwc_image_reader_keeps_order(const HwcImageReader *reader, AttrNumber attribute)
{
	const Column *column = &reader->columns[attribute - 1];

	return column->same_type &&
		   (!column->stored->has_encoding || reader->image->encoding == GetDatabaseEncoding());
}

HwcBatch *
hwc_image_read_block(HwcImageReader *reader, uint32 block, const HwcChunkBytes *chunks)
{
	hwc_scratch_reset(&reader->scratch);
	memset(reader->batch.columns, 0, sizeof(HwcColumn) * reader->nattributes);
	reader->batch.nrows = hwc_image_block_rows(reader->image)[block];
	reader->block = block;
	reader->chunks = chunks;
	return &reader->batch;
}
