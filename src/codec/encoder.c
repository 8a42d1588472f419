/*
 * encoder.c
 *	  Encodes batches as frames.
 *
 * A large batch is written as it comes.  Small ones are first copied together, since
 * each frame costs both ends a little per column.  An error leaves the packet with
 * whole frames only.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "codec/encoder.h"
#include "vector/decimal.h"

StaticAssertDecl(HWC_FRAME_ROWS == HWC_BATCH_ROWS, "a frame holds one batch");

#define MIN_UNCOPIED_ROWS 32

/* Of held rows, and of toasted values that are expanded together */
#define FRAME_BYTES ((Size) 64 << 10)

HwcEncoder *
hwc_encoder_create(const HwcColumnType *sender, const HwcColumnType *reader, int ncolumns)
{
	HwcEncoder *encoder = palloc0(sizeof(HwcEncoder));

	encoder->ncolumns = ncolumns;
	encoder->columns = palloc0(sizeof(HwcEncoderColumn) * ncolumns);
	encoder->held.columns = palloc0(sizeof(HwcColumn) * ncolumns);
	for (int c = 0; c < ncolumns; c++)
	{
		HwcEncoderColumn *column = &encoder->columns[c];
		Oid function;
		bool is_varlena;

		column->type = hwc_storage_of(sender[c].type);
		column->form = hwc_form_between(sender[c], reader[c]);
		if (column->form == HWC_FORM_TEXT)
			getTypeOutputInfo(sender[c].type, &function, &is_varlena);
		else
			getTypeBinaryOutputInfo(sender[c].type, &function, &is_varlena);
		fmgr_info(function, &column->convert);
	}
	hwc_scratch_init(&encoder->scratch);
	hwc_scratch_init(&encoder->held_scratch);
	return encoder;
}

/* The value's string in any form.  What it allocates is in the current context. */
static pg_noinline const char *
string_of(HwcEncoderColumn *info, HwcForm form, Datum value, int64 *length)
{
	const struct varlena *string;

	CHECK_FOR_INTERRUPTS();
	if (form == HWC_FORM_TEXT)
	{
		const char *text = OutputFunctionCall(&info->convert, value);

		*length = (int64) strlen(text);
		return text;
	}
	if (form == HWC_FORM_BYTES && info->type.length > 0)
	{
		*length = info->type.length;
		return DatumGetPointer(value);
	}
	string = form == HWC_FORM_BINARY ? SendFunctionCall(&info->convert, value)
									 : PG_DETOAST_DATUM_PACKED(value);
	*length = VARSIZE_ANY_EXHDR(string);
	return VARDATA_ANY(string);
}

static HwcFrameColumn
strings_of(HwcEncoderColumn *info, HwcForm form, HwcColumn column, int n, HwcScratch *scratch)
{
	const char **strings = hwc_scratch_array(scratch, const char *, n);
	int64 *lengths = hwc_scratch_array(scratch, int64, n);
	bool in_place = form == HWC_FORM_BYTES && info->type.length == -1;
	Size total = 0;

	for (int i = 0; i < n; i++)
	{
		const char *value = DatumGetPointer(column.values[i]);

		if (unlikely(hwc_is_null(&column, i)))
			lengths[i] = 0;
		else if (likely(in_place && hwc_is_short(value)))
		{
			strings[i] = value + VARHDRSZ_SHORT;
			lengths[i] = VARSIZE_1B(value) - VARHDRSZ_SHORT;
		}
		else
			strings[i] = string_of(info, form, column.values[i], &lengths[i]);
		total += lengths[i];
	}
	return (HwcFrameColumn){form, 0, column.nulls, lengths, total, {strings}};
}

static HwcFrameColumn
convert(HwcEncoderColumn *info, HwcColumn column, int n, HwcScratch *scratch)
{
	const HwcDecimals *decimals;

	if (info->form == HWC_FORM_INTEGER)
		return (HwcFrameColumn){info->form, 0, column.nulls, (int64 *) column.values};
	if (info->form != HWC_FORM_DECIMAL)
		return strings_of(info, info->form, column, n, scratch);

	decimals = hwc_column_decimals(&column, n, scratch);
	if (decimals && decimals->narrow)
		return (HwcFrameColumn){info->form, decimals->scale, column.nulls, decimals->narrow};
	return strings_of(info, HWC_FORM_BINARY, column, n, scratch);
}

/* With no rows, the frame that ends a result. */
static void
write_frame(HwcEncoder *encoder, const HwcBatch *batch, int first, int n)
{
	HwcScratch *scratch = &encoder->scratch;
	MemoryContext caller = MemoryContextSwitchTo(scratch->context);
	int ncolumns = n > 0 ? encoder->ncolumns : 0;
	HwcFrameColumn *columns = hwc_scratch_array(scratch, HwcFrameColumn, ncolumns);
	StringInfo packet = encoder->packet;

	for (int c = 0; c < ncolumns; c++)
		columns[c] = convert(
			&encoder->columns[c],
			hwc_column_gather(&batch->columns[c], hwc_all_rows + first, n, scratch), n, scratch);

	/* This raises the error for rows that exceed a gigabyte. */
	enlargeStringInfo(packet, (int) Min(hwc_frame_bound(columns, ncolumns, n), MaxAllocSize));
	packet->len +=
		(int) hwc_frame_write(packet->data + packet->len, encoder->written, columns, ncolumns, n);
	encoder->written += n;
	MemoryContextSwitchTo(caller);
	hwc_scratch_reset(scratch);
}

void
hwc_encoder_flush(HwcEncoder *encoder)
{
	int n = encoder->held.nrows;

	/* If these rows cause an error, they must not be tried again. */
	encoder->held.nrows = 0;
	if (n > 0)
		write_frame(encoder, &encoder->held, 0, n);
}

void
hwc_encoder_finish(HwcEncoder *encoder)
{
	hwc_encoder_flush(encoder);
	write_frame(encoder, NULL, 0, 0);
}

static void
hold(HwcEncoder *encoder, const HwcBatch *batch, int first, int n)
{
	HwcScratch *scratch = &encoder->held_scratch;
	HwcBatch *held = &encoder->held;

	if (held->nrows == 0)
		hwc_scratch_reset(scratch);
	for (int c = 0; c < encoder->ncolumns; c++)
	{
		HwcColumn *column = &held->columns[c];

		if (held->nrows == 0)
			*column = (HwcColumn){hwc_scratch_array(scratch, Datum, HWC_BATCH_ROWS)};
		for (int from = first, to = held->nrows; from < first + n; from++, to++)
		{
			if (!hwc_is_null(&batch->columns[c], from))
			{
				column->values[to] = hwc_value_import(batch->columns[c].values[from],
													  encoder->columns[c].type, scratch);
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
		scratch->used > FRAME_BYTES + sizeof(Datum) * HWC_BATCH_ROWS * encoder->ncolumns)
		hwc_encoder_flush(encoder);
}

/* How many of the rows can be detoasted together.  Sets *any if that is needed at all. */
static int
limit_by_toast(const HwcEncoder *encoder, const HwcBatch *batch, int first, int n, bool *any)
{
	for (int c = 0; c < encoder->ncolumns; c++)
	{
		HwcColumn column = batch->columns[c];
		Size bytes = 0;

		if (encoder->columns[c].type.length != -1)
			continue;
		for (int i = first; i < first + n; i++)
			if (!hwc_is_null(&column, i) && unlikely(hwc_is_toasted(column.values[i])) &&
				(bytes += toast_raw_datum_size(column.values[i])) > FRAME_BYTES)
				n = i + 1 - first;
		*any |= bytes > 0;
	}
	return n;
}

int
hwc_encoder_add(HwcEncoder *encoder, const HwcBatch *batch, int first)
{
	bool toasted = false;
	int n = limit_by_toast(encoder, batch, first, batch->nrows - first, &toasted);

	if (n < MIN_UNCOPIED_ROWS && !toasted)
		hold(encoder, batch, first, n);
	else
	{
		hwc_encoder_flush(encoder);
		write_frame(encoder, batch, first, n);
	}
	encoder->rows += n;
	return n;
}
