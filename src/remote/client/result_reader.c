/*
 * result_reader.c
 *	  Checks that frames follow each other and have the expected columns, and decodes those.
 *
 * A batch lives in the reader's scratch memory, until the next one replaces it.
 */
#include "postgres.h"

#include "remote/client/result_reader.h"

static void
refuse_if(const char *problem)
{
	if (problem)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("invalid frame from the remote server: %s", problem));
}

HwcResultReader *
hwc_result_reader_create(TupleDesc desc, List *attributes)
{
	HwcResultReader *reader = palloc0(sizeof(HwcResultReader));
	ListCell *cell;

	reader->columns = palloc(sizeof(HwcResultColumn) * list_length(attributes));
	reader->source.refuse = refuse_if;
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
	reader->source.encoding = encoding;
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

HwcBatch *
hwc_result_reader_next(HwcResultReader *reader, const char **data, const char *end)
{
	HwcFrameReader frame;

	refuse_if(hwc_frame_open(&frame, *data, end - *data));
	refuse_if(frame.header.first_row != reader->rows ? "rows are missing or repeated" : NULL);
	*data = frame.end;
	if (frame.header.nrows == 0)
		return NULL;
	refuse_if(frame.header.ncolumns != reader->ncolumns ? "it has other columns" : NULL);

	hwc_scratch_reset(&reader->scratch);
	for (int c = 0; c < reader->ncolumns; c++)
		reader->batch.columns[reader->columns[c].position] =
			read_column(&reader->columns[c], &frame, &reader->scratch);
	reader->batch.nrows = (int) frame.header.nrows;
	reader->rows += frame.header.nrows;
	return &reader->batch;
}

void
hwc_result_reader_flatten(HwcResultReader *reader)
{
	for (int c = 0; c < reader->ncolumns; c++)
		hwc_column_flatten(&reader->batch.columns[reader->columns[c].position], reader->batch.nrows,
						   &reader->scratch);
}
