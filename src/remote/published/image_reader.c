/*
 * image_reader.c
 *	  Decodes a column of a block when its batch first loads it.
 *
 * A batch lives in the reader's scratch memory, until the next one replaces it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"

#include "codec/decoder.h"
#include "remote/published/image_reader.h"

typedef struct Column
{
	int position; /* among the image's columns */
	const char *name;
	HwcDecoder decoder;
} Column;

struct HwcImageReader
{
	HwcBatch batch;
	const HwcImage *image;
	HwcByteSource source;
	int nattributes;
	Column *columns; /* by their place in the batch */
	uint32 block;
	const HwcColumnBytes *bytes; /* of that block, by the image's columns */
	HwcScratch scratch;
};

void
hwc_image_refuse_if(const char *problem)
{
	if (problem)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("invalid image: %s", problem));
}

static void
name_column(void *column)
{
	errcontext("column \"%s\" of an image", ((Column *) column)->name);
}

static HwcColumn
read_column(HwcImageReader *reader, Column *column, const HwcRowNumber *rows, int n)
{
	ErrorContextCallback context = {
		.previous = error_context_stack, .callback = name_column, .arg = column};
	HwcColumnBytes bytes = reader->bytes[column->position];
	HwcScratch *scratch = &reader->scratch;
	int nrows = reader->batch.nrows;
	HwcBlockColumn from = {.values = {.nulls = hwc_scratch_array(scratch, bool, nrows),
									  .integers = hwc_scratch_array(scratch, int64, nrows)},
						   .codes = hwc_scratch_array(scratch, int64, nrows)};
	HwcColumn result;

	error_context_stack = &context;
	hwc_image_refuse_if(hwc_block_column_read(&from, bytes.data, bytes.size, reader->block, nrows));
	if (from.values.layout == HWC_LAYOUT_BINARY ||
		!hwc_decoder_takes(&column->decoder, from.values.layout))
		hwc_image_refuse_if("a chunk's form does not suit its type");
	result = hwc_decode(&column->decoder, &from, nrows, rows, n, scratch);
	error_context_stack = context.previous;
	return result;
}

static void
load(HwcBatch *batch, int c, const HwcRowNumber *rows, int n)
{
	HwcImageReader *reader = (HwcImageReader *) batch;
	HwcColumn *column = &batch->columns[c];

	if (!hwc_column_is_set(column))
		*column = read_column(reader, &reader->columns[c], rows, n);
}

/* Are the stored values already values of this type?  A varchar passes for text. */
static bool
has_same_type(const HwcImageColumn *column, HwcColumnType type)
{
	HwcColumnType stored = {.type = hwc_native_type(column->type)->oid, .typmod = column->typmod};

	return hwc_type_fits_in(stored, type) && (type.type == stored.type || type.type == TEXTOID);
}

HwcImageReader *
hwc_image_reader_create(const HwcImage *image, TupleDesc desc, List *attributes)
{
	HwcImageReader *reader = palloc(sizeof(HwcImageReader));
	ListCell *cell;

	*reader = (HwcImageReader){
		.batch = {.columns = palloc0(sizeof(HwcColumn) * desc->natts), .load = load},
		.image = image,
		.source = {.encoding = image->encoding, .refuse = hwc_image_refuse_if},
		.nattributes = desc->natts,
		.columns = palloc0(sizeof(Column) * desc->natts)};
	hwc_scratch_init(&reader->scratch);
	foreach(cell, attributes)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, lfirst_int(cell) - 1);
		HwcColumnType type = {.type = attribute->atttypid, .typmod = attribute->atttypmod};
		Column *column = &reader->columns[lfirst_int(cell) - 1];
		const HwcImageColumn *stored = &image->columns[foreach_current_index(cell)];

		column->position = foreach_current_index(cell);
		column->name = NameStr(attribute->attname);
		if (has_same_type(stored, type))
			hwc_decoder_init(&column->decoder, type, &reader->source);
		else
			hwc_decoder_init_converting(&column->decoder, stored->type, type, &reader->source);
	}
	return reader;
}

bool
hwc_image_reader_keeps_order(const HwcImageReader *reader, AttrNumber attribute)
{
	const HwcDecoder *decoder = &reader->columns[attribute - 1].decoder;

	return !decoder->converts &&
		   (!decoder->written->is_text || reader->image->encoding == GetDatabaseEncoding());
}

HwcBatch *
hwc_image_read_block(HwcImageReader *reader, uint32 block, const HwcColumnBytes *bytes)
{
	hwc_scratch_reset(&reader->scratch);
	memset(reader->batch.columns, 0, sizeof(HwcColumn) * reader->nattributes);
	reader->batch.nrows = hwc_image_block_rows(reader->image)[block];
	reader->block = block;
	reader->bytes = bytes;
	return &reader->batch;
}
