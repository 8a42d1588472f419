/*
 * build.c
 *	  Encodes a table block by block, and then lays the chunks out column by column.
 *
 * A segment cannot grow, so the chunks wait in a temporary file until their total size is
 * known.  Only one block and the directory are in this backend's memory.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/buffile.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "codec/image_types.h"
#include "kernel/bytes.h"
#include "kernel/chunk.h"
#include "remote/published/build.h"
#include "remote/published/catalog.h"
#include "remote/published/registry.h"
#include "vector/decimal.h"

/* A block of wide rows ends early.  It has to fit one allocation of whoever reads it. */
#define FULL_BLOCK_BYTES ((Size) 1 << 20)
#define MAX_BLOCK_BYTES (MaxAllocSize / 2)

typedef struct Column
{
	int position; /* in the image */
	Oid declared_type;
	const HwcStoredType *stored;
	int32 typmod;
	HwcStorage type;
	FmgrInfo output;

	/* Of the current block.  The values of a type that is stored as text are C strings. */
	Datum values[HWC_BATCH_ROWS];
	bool nulls[HWC_BATCH_ROWS];

	/* Of the blocks so far */
	StringInfoData sizes; /* uint32 */
	StringInfoData bounds;
	uint64 chunk_bytes;
} Column;

typedef struct Builder
{
	DestReceiver receiver;
	HwcImageLabel label; /* its size is that of the blocks so far */
	int ncolumns;
	Column *columns;
	BufFile *file;
	uint32 nblocks;
	StringInfoData block_rows; /* uint16 */

	int nrows; /* of the current block */
	Size bytes;
	HwcScratch scratch;
} Builder;

static HwcBounds
bounds_of(const Column *column, int n)
{
	HwcBounds bounds = {PG_INT64_MAX, PG_INT64_MIN};

	for (int i = 0; i < n; i++)
	{
		int64 key;

		bounds.has_nulls |= column->nulls[i];
		if (column->nulls[i])
			continue;
		key = hwc_order_key(column->stored, column->values[i]);
		bounds.min = Min(bounds.min, key);
		bounds.max = Max(bounds.max, key);
	}
	return bounds;
}

static const char *
string_of(Column *column, HwcForm form, Datum value, int64 *length)
{
	const char *string = DatumGetPointer(value);

	if (form == HWC_FORM_BYTES)
	{
		*length = column->type.length > 0 ? column->type.length : (int) VARSIZE_ANY_EXHDR(string);
		return column->type.length > 0 ? string : VARDATA_ANY(string);
	}
	if (column->stored->form != HWC_FORM_TEXT)
		string = OutputFunctionCall(&column->output, value);
	*length = (int64) strlen(string);
	return string;
}

static HwcFrameColumn
frame_column_of(Column *column, int n, bool *nulls, HwcScratch *scratch)
{
	HwcFrameColumn result = {column->stored->form, 0, nulls, (int64 *) column->values};

	if (result.form == HWC_FORM_INTEGER)
		return result;
	if (result.form == HWC_FORM_DECIMAL)
	{
		const HwcDecimals *decimals =
			hwc_column_decimals(&(HwcColumn){column->values, nulls}, n, scratch);

		if (decimals && decimals->narrow)
			return (HwcFrameColumn){result.form, decimals->scale, nulls, decimals->narrow};
		result.form = HWC_FORM_TEXT;
	}

	result.integers = hwc_scratch_array(scratch, int64, n);
	result.strings = hwc_scratch_array(scratch, const char *, n);
	for (int i = 0; i < n; i++)
	{
		result.integers[i] = 0;
		if (!column->nulls[i])
			result.strings[i] =
				string_of(column, result.form, column->values[i], &result.integers[i]);
		result.string_bytes += result.integers[i];
	}
	return result;
}

static void
write_chunk(Builder *builder, Column *column)
{
	int n = builder->nrows;
	HwcBounds bounds = bounds_of(column, n);
	HwcFrameColumn values =
		frame_column_of(column, n, bounds.has_nulls ? column->nulls : NULL, &builder->scratch);
	char *chunk = hwc_scratch_alloc(&builder->scratch, hwc_chunk_bound(&values, n));
	uint32 size = hwc_chunk_write(chunk, builder->nblocks, &values, n);

	BufFileWrite(builder->file, chunk, size);
	appendBinaryStringInfo(&column->sizes, (char *) &size, sizeof(size));
	appendBinaryStringInfo(&column->bounds, (char *) &bounds, sizeof(bounds));
	column->chunk_bytes += size;
	builder->label.size += sizeof(uint64) + sizeof(bounds) + size;
}

static void
end_block(Builder *builder)
{
	MemoryContext caller = MemoryContextSwitchTo(builder->scratch.context);
	uint16 nrows = builder->nrows;

	if (builder->bytes > MAX_BLOCK_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a row of table \"%s\" is too large for an image",
					   get_rel_name(builder->label.table)));
	for (int c = 0; c < builder->ncolumns; c++)
	{
		CHECK_FOR_INTERRUPTS();
		write_chunk(builder, &builder->columns[c]);
	}
	MemoryContextSwitchTo(caller);
	hwc_scratch_reset(&builder->scratch);

	appendBinaryStringInfo(&builder->block_rows, (char *) &nrows, sizeof(nrows));
	builder->label.size += sizeof(nrows);
	builder->label.nrows += nrows;
	builder->nblocks++;
	builder->nrows = 0;
	builder->bytes = 0;
	hwc_registry_check_room(&builder->label);
}

static Datum
keep_value(Builder *builder, Column *column, Datum value)
{
	if (column->stored->form == HWC_FORM_TEXT)
	{
		char *text = OutputFunctionCall(&column->output, value);

		builder->bytes += strlen(text);
		return CStringGetDatum(text);
	}
	if (column->type.length == -1 && hwc_is_toasted(value))
		value = PointerGetDatum(PG_DETOAST_DATUM_PACKED(value));
	else
		value = hwc_value_import(value, column->type, &builder->scratch);
	builder->bytes += column->type.by_value ? 0 : hwc_value_size(value, column->type);
	return value;
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *receiver)
{
	Builder *builder = (Builder *) receiver;
	MemoryContext caller;
	int row = builder->nrows++;

	slot_getallattrs(slot);
	caller = MemoryContextSwitchTo(builder->scratch.context);
	for (int c = 0; c < builder->ncolumns; c++)
	{
		Column *column = &builder->columns[c];

		column->nulls[row] = slot->tts_isnull[c];
		column->values[row] =
			slot->tts_isnull[c] ? (Datum) 0 : keep_value(builder, column, slot->tts_values[c]);
	}
	MemoryContextSwitchTo(caller);
	if (builder->nrows == HWC_BATCH_ROWS || builder->bytes >= FULL_BLOCK_BYTES)
		end_block(builder);
	return true;
}

/* The lock on a table does not keep its schema's name from passing to another. */
static void
start_rows(DestReceiver *receiver, int operation, TupleDesc desc)
{
	const Builder *builder = (Builder *) receiver;
	bool same = desc->natts == builder->ncolumns;

	for (int c = 0; same && c < desc->natts; c++)
		same = TupleDescAttr(desc, c)->atttypid == builder->columns[c].declared_type;
	if (!same)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" was renamed while it was being published",
					   get_rel_name(builder->label.table)));
}

static void
end_rows(DestReceiver *receiver)
{
	if (((Builder *) receiver)->nrows > 0)
		end_block((Builder *) receiver);
}

static void
add_column(Builder *builder, Form_pg_attribute attribute)
{
	Column *column = &builder->columns[builder->ncolumns++];
	Oid output;
	bool is_varlena;

	column->position = attribute->attnum - 1;
	column->declared_type = attribute->atttypid;
	column->typmod = attribute->atttypmod;
	column->stored = hwc_stored_type(getBaseTypeAndTypmod(attribute->atttypid, &column->typmod));
	column->type = hwc_storage_of(attribute->atttypid);
	getTypeOutputInfo(attribute->atttypid, &output, &is_varlena);
	fmgr_info(output, &column->output);
	initStringInfo(&column->sizes);
	initStringInfo(&column->bounds);
	builder->label.size += hwc_area_chunks(0);
}

/* A query brings the checks of rights, partitions, generated columns and other access methods. */
static void
read_table(Builder *builder, Relation table)
{
	char *name = quote_qualified_identifier(get_namespace_name(RelationGetNamespace(table)),
											RelationGetRelationName(table));
	int level = hwc_pin_output_settings();
	int result;

	/* Blocks have narrow bounds only if the rows come in stored order. */
	hwc_pin_setting("synchronize_seqscans", "off");
	hwc_pin_setting("enable_seqscan", "on");
	hwc_pin_setting("max_parallel_workers_per_gather", "0");

	/* Unless the transaction has one, the snapshot is taken now, with the table locked. */
	builder->label.snapshot_time =
		IsolationUsesXactSnapshot() ? GetCurrentTransactionStartTimestamp() : GetCurrentTimestamp();
	SPI_connect();
	result = SPI_execute_extended(psprintf("SELECT * FROM %s", name),
								  &(SPIExecuteOptions){.dest = &builder->receiver});
	if (result < 0)
		elog(ERROR, "could not read table %s: %s", name, SPI_result_code_string(result));
	SPI_finish();
	AtEOXact_GUC(true, level);
}

static Size
write_header(const Builder *builder, HwcImage *image, int nattributes)
{
	const HwcImageLabel *label = &builder->label;
	Size size = hwc_image_header_size(nattributes, builder->nblocks);

	memset(image, 0, size);
	*image = (HwcImage){.magic = HWC_IMAGE_MAGIC,
						.version = HWC_IMAGE_VERSION,
						.id = label->id,
						.snapshot_time = label->snapshot_time,
						.size = label->size,
						.nrows = label->nrows,
						.nblocks = builder->nblocks,
						.ncolumns = nattributes,
						.encoding = GetDatabaseEncoding()};
	memcpy(hwc_image_block_rows(image), builder->block_rows.data, builder->block_rows.len);
	return size;
}

static void
write_directory(const Column *column, char *area, uint32 nblocks)
{
	uint64 offset = hwc_area_chunks(nblocks);

	for (uint32 b = 0; b <= nblocks; b++)
	{
		HWC_STORE_AS(uint64, area + b * sizeof(uint64), offset);
		offset += b < nblocks ? ((const uint32 *) column->sizes.data)[b] : 0;
	}
	memcpy(area + hwc_area_bounds(nblocks), column->bounds.data, column->bounds.len);
}

static void
lay_out(const Builder *builder, HwcImage *image, int nattributes)
{
	uint64 start = write_header(builder, image, nattributes);
	char **next_chunk = palloc(sizeof(char *) * builder->ncolumns);

	for (int c = 0; c < builder->ncolumns; c++)
	{
		const Column *column = &builder->columns[c];
		uint64 size = hwc_area_chunks(image->nblocks) + column->chunk_bytes;

		image->columns[column->position] =
			(HwcImageColumn){column->stored->type, column->typmod, start, size};
		write_directory(column, (char *) image + start, image->nblocks);
		next_chunk[c] = (char *) image + start + hwc_area_chunks(image->nblocks);
		start += size;
	}
	Assert(start == image->size);

	if (BufFileSeek(builder->file, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not rewind temporary file"));
	for (uint32 b = 0; b < image->nblocks; b++)
		for (int c = 0; c < builder->ncolumns; c++)
		{
			uint32 size = ((const uint32 *) builder->columns[c].sizes.data)[b];

			CHECK_FOR_INTERRUPTS();
			if (BufFileRead(builder->file, next_chunk[c], size) != size)
				ereport(ERROR, errcode_for_file_access(),
						errmsg("could not read from temporary file"));
			next_chunk[c] += size;
		}
}

void
hwc_image_build(Relation table)
{
	TupleDesc desc = RelationGetDescr(table);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hwc image builder", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Builder builder = {.receiver = {receive_row, start_rows, end_rows, NULL, DestNone},
					   .label = {.database = MyDatabaseId,
								 .table = RelationGetRelid(table),
								 .fingerprint = hwc_table_fingerprint(RelationGetRelid(table)),
								 .size = hwc_image_header_size(desc->natts, 0)},
					   .columns = palloc0(sizeof(Column) * desc->natts),
					   .file = BufFileCreateTemp(false)};

	while (builder.label.id == 0)
		if (!pg_strong_random(&builder.label.id, sizeof(builder.label.id)))
			elog(ERROR, "could not generate a random number");
	initStringInfo(&builder.block_rows);
	hwc_scratch_init(&builder.scratch);
	for (int a = 0; a < desc->natts; a++)
		if (!TupleDescAttr(desc, a)->attisdropped)
			add_column(&builder, TupleDescAttr(desc, a));

	read_table(&builder, table);
	lay_out(&builder, hwc_registry_create(&builder.label), desc->natts);
	BufFileClose(builder.file);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
