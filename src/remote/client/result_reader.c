/*
 * result_reader.c
 *	  Checks that frames or rows have the expected columns, and decodes those.
 *
 * A batch lives in the reader's scratch memory, until the next one replaces it.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/lsyscache.h"

#include "kernel/copy_rows.h"
#include "remote/client/result_reader.h"

#define MAX_MERGED_FRAMES 32

static void
refuse_if(const char *problem)
{
	if (problem)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("invalid frame from the remote server: %s", problem));
}

static void
refuse_rows_if(const char *problem)
{
	if (problem)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("invalid rows from the remote server: %s", problem));
}

HwcResultReader *
hwc_result_reader_create(TupleDesc desc, List *attributes)
{
	HwcResultReader *reader = palloc0(sizeof(HwcResultReader));
	ListCell *cell;

	reader->columns = palloc0(sizeof(HwcResultColumn) * list_length(attributes));
	reader->batch.columns = palloc0(sizeof(HwcColumn) * desc->natts);
	foreach(cell, attributes)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, lfirst_int(cell) - 1);
		HwcColumnType type = {.type = attribute->atttypid, .typmod = attribute->atttypmod};
		HwcResultColumn *column = &reader->columns[reader->ncolumns++];

		column->position = lfirst_int(cell) - 1;
		column->name = pstrdup(NameStr(attribute->attname));
		hwc_decoder_init(&column->decoder, type, &reader->source);
	}
	hwc_scratch_init(&reader->scratch);
	return reader;
}

void
hwc_result_reader_start(HwcResultReader *reader, int encoding)
{
	reader->source = (HwcByteSource){.encoding = encoding, .refuse = refuse_if};
	reader->rows = 0;
}

static void
name_column(void *column)
{
	errcontext("column \"%s\" of a remote result", ((HwcResultColumn *) column)->name);
}

static HwcColumn
read_column(HwcResultColumn *column, HwcFrameReader *frame, HwcScratch *scratch)
{
	ErrorContextCallback context = {
		.previous = error_context_stack, .callback = name_column, .arg = column};
	int n = (int) frame->header.nrows;
	HwcFrameColumn from = {.nulls = hwc_scratch_array(scratch, bool, n),
						   .integers = hwc_scratch_array(scratch, int64, n)};
	HwcColumn result;

	error_context_stack = &context;
	refuse_if(hwc_frame_read_column(frame, &from));
	result = hwc_decode(&column->decoder, &from, n, scratch);
	error_context_stack = context.previous;
	return result;
}

/* Decodes a frame into the batch, and keeps what is in the scratch memory.  False for the end. */
static bool
read_frame(HwcResultReader *reader, const char **data, const char *end)
{
	HwcFrameReader frame;

	refuse_if(hwc_frame_open(&frame, *data, end - *data));
	refuse_if(frame.header.first_row != reader->rows ? "rows are missing or repeated" : NULL);
	*data = frame.end;
	if (frame.header.nrows == 0)
		return false;
	refuse_if(frame.header.ncolumns != reader->ncolumns ? "it has other columns" : NULL);

	for (int c = 0; c < reader->ncolumns; c++)
		reader->batch.columns[reader->columns[c].position] =
			read_column(&reader->columns[c], &frame, &reader->scratch);
	reader->batch.nrows = (int) frame.header.nrows;
	reader->rows += frame.header.nrows;
	return true;
}

/* 0 if there is no valid frame. */
static int
rows_of_frame(const char *data, const char *end)
{
	HwcFrameReader frame;

	return hwc_frame_open(&frame, data, end - data) == NULL ? (int) frame.header.nrows : 0;
}

HwcBatch *
hwc_result_reader_next(HwcResultReader *reader, const char **data, const char *end)
{
	/* The last batch outlasts the frame that ends the result. */
	if (rows_of_frame(*data, end) > 0)
		hwc_scratch_reset(&reader->scratch);
	return read_frame(reader, data, end) ? &reader->batch : NULL;
}

/* The decoder makes columns that are flat, or else scaled and narrow. */
static HwcColumn
concatenate(HwcColumn *parts, const int *sizes, int nparts, int nrows, HwcScratch *scratch)
{
	int64 *words = hwc_scratch_array(scratch, int64, nrows);
	HwcColumn whole = {.values = (Datum *) words};
	bool is_scaled = true;

	for (int p = 0; p < nparts && is_scaled; p++)
		is_scaled = parts[p].values == NULL && parts[p].decimals->scale == parts->decimals->scale;
	if (is_scaled)
	{
		whole = (HwcColumn){.decimals = hwc_scratch_array(scratch, HwcDecimals, 1)};
		*whole.decimals = (HwcDecimals){.narrow = words, .scale = parts->decimals->scale};
	}
	for (int p = 0, row = 0; p < nparts; row += sizes[p++])
	{
		if (is_scaled)
			memcpy(words + row, parts[p].decimals->narrow, sizeof(int64) * sizes[p]);
		else
		{
			hwc_column_flatten(&parts[p], sizes[p], scratch);
			memcpy(words + row, parts[p].values, sizeof(Datum) * sizes[p]);
		}
		if (parts[p].nulls == NULL)
			continue;
		if (whole.nulls == NULL)
			whole.nulls = memset(hwc_scratch_alloc(scratch, nrows), false, nrows);
		memcpy(whole.nulls + row, parts[p].nulls, sizes[p]);
	}
	return whole;
}

HwcBatch *
hwc_result_reader_next_merged(HwcResultReader *reader, const char **data, const char *end)
{
	HwcBatch *batch = hwc_result_reader_next(reader, data, end);
	HwcColumn(*parts)[MAX_MERGED_FRAMES];
	int sizes[MAX_MERGED_FRAMES];
	int nparts = 0;
	int nrows = 0;
	int more;

	if (batch == NULL || batch->nrows > HWC_BATCH_ROWS / 2)
		return batch;
	parts = hwc_scratch_alloc(&reader->scratch, sizeof(*parts) * reader->ncolumns);
	do
	{
		for (int c = 0; c < reader->ncolumns; c++)
			parts[c][nparts] = batch->columns[reader->columns[c].position];
		nrows += sizes[nparts++] = batch->nrows;
		more = rows_of_frame(*data, end);
	} while (more > 0 && nrows + more <= HWC_BATCH_ROWS && nparts < MAX_MERGED_FRAMES &&
			 read_frame(reader, data, end));

	for (int c = 0; c < reader->ncolumns && nparts > 1; c++)
		batch->columns[reader->columns[c].position] =
			concatenate(parts[c], sizes, nparts, nrows, &reader->scratch);
	batch->nrows = nrows;
	return batch;
}

void
hwc_result_reader_start_rows(HwcResultReader *reader, bool same_major)
{
	/* The server converts strings to the encoding of its client. */
	reader->source = (HwcByteSource){.encoding = GetDatabaseEncoding(), .refuse = refuse_rows_if};
	reader->rows = 0;
	for (int c = 0; c < reader->ncolumns; c++)
	{
		HwcResultColumn *column = &reader->columns[c];

		column->is_sent_as_text |= hwc_result_column_needs_text(column, same_major);
		column->width = column->decoder.parser.storage.length;
	}
}

bool
hwc_result_column_expect(HwcResultColumn *column, HwcColumnType remote)
{
	column->is_sent_as_text = !hwc_type_fits_in(remote, column->decoder.parser.type);
	if (!column->is_sent_as_text && remote.type != column->decoder.parser.type.type)
		column->width = get_typlen(remote.type);
	return !column->is_sent_as_text;
}

/* The batch refers to neither the rows nor "room", which must be as large as they are. */
static HwcColumn
read_fields(HwcResultColumn *column, HwcCopyRows *rows, char *room, HwcScratch *scratch)
{
	ErrorContextCallback context = {
		.previous = error_context_stack, .callback = name_column, .arg = column};
	HwcFrameColumn from = {.layout =
							   column->is_sent_as_text ? HWC_LAYOUT_TEXT : column->decoder.layout,
						   .nulls = hwc_scratch_array(scratch, bool, rows->nrows),
						   .integers = hwc_scratch_array(scratch, int64, rows->nrows)};
	HwcColumn result;

	error_context_stack = &context;
	if (from.layout == HWC_LAYOUT_INTEGER &&
		!hwc_copy_rows_read_integers(rows, column->width, &from))
		refuse_rows_if("a value has the wrong length");
	if (from.layout == HWC_LAYOUT_DECIMAL && !hwc_copy_rows_read_decimals(rows, &from))
		from.layout = HWC_LAYOUT_BINARY;
	if (HWC_LAYOUT_HAS_STRINGS(from.layout))
		hwc_copy_rows_read_strings(rows, room, &from);
	result = hwc_decode(&column->decoder, &from, rows->nrows, scratch);
	error_context_stack = context.previous;
	return result;
}

HwcBatch *
hwc_result_reader_next_rows(HwcResultReader *reader, const char **data, const char *end)
{
	const char *start = *data;
	HwcCopyRows rows;
	char *room;

	refuse_rows_if(hwc_copy_rows_find(&rows, data, end, reader->ncolumns, HWC_FRAME_ROWS));
	if (rows.nrows == 0)
		return NULL;

	hwc_scratch_reset(&reader->scratch);
	room = hwc_scratch_alloc(&reader->scratch, *data - start);
	for (int c = 0; c < reader->ncolumns; c++)
		reader->batch.columns[reader->columns[c].position] =
			read_fields(&reader->columns[c], &rows, room, &reader->scratch);
	reader->batch.nrows = rows.nrows;
	reader->rows += rows.nrows;
	return &reader->batch;
}

void
hwc_result_reader_flatten(HwcResultReader *reader)
{
	for (int c = 0; c < reader->ncolumns; c++)
		hwc_column_flatten(&reader->batch.columns[reader->columns[c].position], reader->batch.nrows,
						   &reader->scratch);
}
