/*
 * result_writer.c
 *	  Cuts batches into frames, and appends those to a packet.
 *
 * A large batch is written as it comes.  Small ones are first copied together, since
 * each frame costs both ends a little per column.  An error leaves the packet with
 * whole frames only.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "utils/memutils.h"

#include "remote/server/result_writer.h"

#define MIN_UNCOPIED_ROWS 32

/* A frame ends once its held rows, or the toasted values of a column, take this many bytes. */
#define FRAME_BYTES ((Size) 64 << 10)

HwcResultWriter *
hwc_result_writer_create(const HwcColumnType *sender, const HwcColumnType *reader, int ncolumns)
{
	HwcResultWriter *writer = palloc0(sizeof(HwcResultWriter));

	writer->ncolumns = ncolumns;
	writer->columns = palloc0(sizeof(HwcEncoder) * ncolumns);
	writer->held.columns = palloc0(sizeof(HwcColumn) * ncolumns);
	for (int c = 0; c < ncolumns; c++)
		hwc_encoder_init(&writer->columns[c], sender[c].type,
						 hwc_layout_between(sender[c], reader[c]), HWC_LAYOUT_BINARY);
	hwc_scratch_init(&writer->scratch);
	hwc_scratch_init(&writer->held_scratch);
	return writer;
}

/* A frame without rows ends the result. */
static void
write_frame(HwcResultWriter *writer, const HwcBatch *batch, int first, int n)
{
	HwcScratch *scratch = &writer->scratch;
	int ncolumns = n > 0 ? writer->ncolumns : 0;
	HwcFrameColumn *columns = hwc_scratch_array(scratch, HwcFrameColumn, ncolumns);
	StringInfo packet = writer->packet;

	for (int c = 0; c < ncolumns; c++)
		columns[c] = hwc_encode(
			&writer->columns[c],
			hwc_column_gather(&batch->columns[c], hwc_all_rows + first, n, scratch), n, scratch);

	/* This raises the error for rows that exceed a gigabyte. */
	enlargeStringInfo(packet, (int) Min(hwc_frame_bound(columns, ncolumns, n), MaxAllocSize));
	packet->len +=
		(int) hwc_frame_write(packet->data + packet->len, writer->written, columns, ncolumns, n);
	writer->written += n;
	hwc_scratch_reset(scratch);
}

void
hwc_result_writer_flush(HwcResultWriter *writer)
{
	int n = writer->held.nrows;

	/* If these rows cause an error, they must not be tried again. */
	writer->held.nrows = 0;
	if (n > 0)
		write_frame(writer, &writer->held, 0, n);
}

void
hwc_result_writer_finish(HwcResultWriter *writer)
{
	hwc_result_writer_flush(writer);
	write_frame(writer, NULL, 0, 0);
}

/* Copies rows to the end of the held batch, and writes that once it is nearly full. */
static void
hold(HwcResultWriter *writer, const HwcBatch *batch, int first, int n)
{
	HwcScratch *scratch = &writer->held_scratch;
	HwcBatch *held = &writer->held;

	if (held->nrows == 0)
		hwc_scratch_reset(scratch);
	for (int c = 0; c < writer->ncolumns; c++)
	{
		HwcColumn rows =
			hwc_column_gather(&batch->columns[c], hwc_all_rows + first, n, &writer->scratch);
		HwcColumn *column = &held->columns[c];

		hwc_column_flatten(&rows, n, &writer->scratch);
		if (held->nrows == 0)
			*column = (HwcColumn){.values = hwc_scratch_array(scratch, Datum, HWC_BATCH_ROWS)};
		for (int from = 0, to = held->nrows; from < n; from++, to++)
		{
			if (!hwc_is_null(&rows, from))
			{
				column->values[to] =
					hwc_value_import(rows.values[from], writer->columns[c].storage, scratch);
				continue;
			}
			if (column->nulls == NULL)
				column->nulls =
					memset(hwc_scratch_alloc(scratch, HWC_BATCH_ROWS), 0, HWC_BATCH_ROWS);
			column->nulls[to] = true;
			column->values[to] = (Datum) 0;
		}
	}
	held->nrows += n;

	if (held->nrows + MIN_UNCOPIED_ROWS > HWC_BATCH_ROWS ||
		scratch->used > FRAME_BYTES + sizeof(Datum) * HWC_BATCH_ROWS * writer->ncolumns)
		hwc_result_writer_flush(writer);
}

/* How many of the rows can be detoasted together.  Sets *any if that is needed at all. */
static int
limit_by_toast(const HwcResultWriter *writer, const HwcBatch *batch, int first, int n, bool *any)
{
	for (int c = 0; c < writer->ncolumns; c++)
	{
		HwcColumn column = batch->columns[c];
		Size bytes = 0;

		/* Scaled numerics cannot be toasted. */
		if (writer->columns[c].storage.length != -1 ||
			(column.values == NULL && column.dictionary == NULL))
			continue;
		for (int i = first; i < first + n; i++)
		{
			Datum value =
				column.values ? column.values[i] : column.dictionary->entries[column.codes[i]];

			if (!hwc_is_null(&column, i) && unlikely(hwc_is_toasted(value)) &&
				(bytes += toast_raw_datum_size(value)) > FRAME_BYTES)
				n = i + 1 - first;
		}
		*any |= bytes > 0;
	}
	return n;
}

int
hwc_result_writer_add(HwcResultWriter *writer, const HwcBatch *batch, int first)
{
	bool toasted = false;
	int n = limit_by_toast(writer, batch, first, batch->nrows - first, &toasted);

	if (n < MIN_UNCOPIED_ROWS && !toasted)
		hold(writer, batch, first, n);
	else
	{
		hwc_result_writer_flush(writer);
		write_frame(writer, batch, first, n);
	}
	writer->rows += n;
	return n;
}
