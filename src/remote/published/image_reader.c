/*
 * image_reader.c
 *	  Checks and reads a segment of a block when its batch first asks for that column.
 *
 * A segment is copied before it is checked.  That aligns it, and takes it out of the reach of a
 * server that can write to our buffers.  The copy and the batch live in the reader's scratch
 * memory, until the next batch replaces them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"

#include "codec/segment_check.h"
#include "kernel/bytes.h"
#include "remote/published/conversion.h"
#include "remote/published/image_reader.h"

typedef struct Column
{
	int position; /* among the image's columns */
	const char *name;
	bool has_other_type;
	HwcConversion conversion;
	HwcSegmentCheck check;
	HwcSegmentReader segment;

	uint64 batch_number; /* of the batch that "stored" belongs to */
	HwcStoredColumn stored;
} Column;

struct HwcImageReader
{
	HwcBatch batch;
	const HwcImage *image;
	int nattributes;
	Column *columns; /* by their place in the batch */
	uint64 batch_number;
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

static ErrorContextCallback
context_of(Column *column)
{
	return (ErrorContextCallback){
		.previous = error_context_stack, .callback = name_column, .arg = column};
}

static void
read_segment(HwcImageReader *reader, Column *column)
{
	ErrorContextCallback context = context_of(column);
	HwcColumnBytes bytes = reader->bytes[column->position];
	Size size = bytes.size - sizeof(HwcBlockTag);
	HwcSegment *segment;

	error_context_stack = &context;
	if (bytes.size < sizeof(HwcBlockTag) || HWC_LOAD_AS(HwcBlockTag, bytes.data) != reader->block)
		hwc_image_refuse_if("a segment is not the one that the directory names");
	segment =
		memcpy(hwc_scratch_alloc(&reader->scratch, size), bytes.data + sizeof(HwcBlockTag), size);
	column->check.nrows = reader->batch.nrows;
	hwc_image_refuse_if(hwc_segment_check(segment, size, &column->check));
	error_context_stack = context.previous;

	hwc_segment_reader_open(&column->segment, segment);
	column->stored = hwc_segment_read(&column->segment, 0, reader->batch.nrows, &reader->scratch);
	column->batch_number = reader->batch_number;
}

static const HwcStoredColumn *
stored_column(HwcImageReader *reader, Column *column)
{
	if (column->batch_number != reader->batch_number)
		read_segment(reader, column);
	return &column->stored;
}

static const HwcStoredColumn *
peek(HwcBatch *batch, int c)
{
	HwcImageReader *reader = (HwcImageReader *) batch;
	Column *column = &reader->columns[c];
	const HwcStoredColumn *stored;

	if (column->has_other_type)
		return NULL;
	stored = stored_column(reader, column);
	return column->check.has_foreign_text ? NULL : stored;
}

static void
load(HwcBatch *batch, int c, const HwcRowNumber *rows, int n)
{
	HwcImageReader *reader = (HwcImageReader *) batch;
	Column *column = &reader->columns[c];
	HwcColumn *values = &batch->columns[c];

	if (hwc_column_is_set(values))
		return;
	*values =
		hwc_stored_load(stored_column(reader, column), batch->nrows, rows, n, &reader->scratch);
	if (column->has_other_type || column->check.has_foreign_text)
	{
		ErrorContextCallback context = context_of(column);

		error_context_stack = &context;
		*values =
			hwc_convert(&column->conversion, *values, batch->nrows, rows, n, &reader->scratch);
		error_context_stack = context.previous;
	}
}

/* Are the stored values already values of this type?  A varchar passes for text. */
static bool
has_same_type(const HwcImageColumn *column, HwcColumnType type)
{
	HwcColumnType stored = {.type = hwc_native_type(column->type)->oid, .typmod = column->typmod};

	return hwc_type_fits_in(stored, type) && (type.type == stored.type || type.type == TEXTOID);
}

static void
init_column(Column *column, const HwcImage *image, int position, Form_pg_attribute attribute)
{
	HwcColumnType type = {.type = attribute->atttypid, .typmod = attribute->atttypmod};
	const HwcType *stored = hwc_image_segment_type(image->columns[position].type);

	*column = (Column){.position = position,
					   .name = NameStr(attribute->attname),
					   .has_other_type = !has_same_type(&image->columns[position], type),
					   .check = {.type = stored, .storage = hwc_storage_of(stored->oid)}};
	if (image->encoding == GetDatabaseEncoding())
		column->check.verify_text = pg_wchar_table[image->encoding].mbverifystr;
	hwc_conversion_init(&column->conversion, stored, image->encoding, type);
	hwc_segment_reader_init(&column->segment);
}

HwcImageReader *
hwc_image_reader_create(const HwcImage *image, TupleDesc desc, List *attributes)
{
	HwcImageReader *reader = palloc(sizeof(HwcImageReader));
	ListCell *cell;

	*reader = (HwcImageReader){
		.batch = {.columns = palloc0(sizeof(HwcColumn) * desc->natts), .load = load, .peek = peek},
		.image = image,
		.nattributes = desc->natts,
		.columns = palloc0(sizeof(Column) * desc->natts)};
	hwc_scratch_init(&reader->scratch);
	foreach(cell, attributes)
		init_column(&reader->columns[lfirst_int(cell) - 1], image, foreach_current_index(cell),
					TupleDescAttr(desc, lfirst_int(cell) - 1));
	return reader;
}

bool
hwc_image_reader_keeps_order(const HwcImageReader *reader, AttrNumber attribute)
{
	const Column *column = &reader->columns[attribute - 1];

	return !column->has_other_type &&
		   (!column->check.type->is_text || reader->image->encoding == GetDatabaseEncoding());
}

HwcBatch *
hwc_image_read_block(HwcImageReader *reader, uint32 block, const HwcColumnBytes *bytes)
{
	hwc_scratch_reset(&reader->scratch);
	memset(reader->batch.columns, 0, sizeof(HwcColumn) * reader->nattributes);
	reader->batch.nrows = hwc_image_block_rows(reader->image)[block];
	reader->batch_number++;
	reader->block = block;
	reader->bytes = bytes;
	return &reader->batch;
}
