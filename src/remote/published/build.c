/*
 * build.c
 *	  Encodes a table block by block, and then lays the bytes out column by column.
 *
 * Shared memory cannot grow, so the blocks wait in a temporary file until their total size is
 * known.  Only one block and the directory are in this backend's memory.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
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

#include "codec/pinning.h"
#include "codec/segment_builder.h"
#include "kernel/bytes.h"
#include "remote/published/build.h"
#include "remote/published/catalog.h"
#include "remote/published/registry.h"
#include "types/bounds.h"

/* A block of wide rows ends early.  It has to fit one allocation of whoever reads it. */
#define FULL_BLOCK_BYTES ((Size) 1 << 20)
#define MAX_BLOCK_BYTES (MaxAllocSize / 2)

typedef struct Column
{
	int position; /* in the image */
	Oid declared_type;
	const HwcType *stored; /* see hwc_native_type() */
	int32 typmod;
	HwcStorage type;			/* of the values in its segments */
	FmgrInfo output;			/* for a type that is stored as text */
	HwcSegmentBuilder *segment; /* shared by the columns of one type */

	/* Of the current block.  The values of a type that is stored as text have been printed. */
	Datum values[HWC_BATCH_ROWS];
	bool nulls[HWC_BATCH_ROWS];

	/* Of the blocks so far */
	StringInfoData sizes; /* uint32 */
	StringInfoData bounds;
	uint64 data_size;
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

static void
write_column(Builder *builder, Column *column)
{
	int n = builder->nrows;
	HwcBounds bounds =
		hwc_bounds_of(column->stored, column->type.length, column->values, column->nulls, n);
	HwcColumn rows = {.values = column->values, .nulls = bounds.has_nulls ? column->nulls : NULL};
	HwcBlockTag tag = builder->nblocks;
	HwcSegment *segment;
	uint32 size;

	hwc_segment_builder_reset(column->segment);
	hwc_segment_builder_add(column->segment, &rows, n);
	size = sizeof(tag) + hwc_segment_builder_finish(column->segment);
	segment = hwc_segment_builder_assemble(column->segment, 0);

	BufFileWrite(builder->file, &tag, sizeof(tag));
	BufFileWrite(builder->file, segment, segment->size);
	appendBinaryStringInfo(&column->sizes, (char *) &size, sizeof(size));
	appendBinaryStringInfo(&column->bounds, (char *) &bounds, sizeof(bounds));
	column->data_size += size;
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
		write_column(builder, &builder->columns[c]);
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

/* Gives a varlena of our own the one-byte header that it would have in a tuple. */
static Datum
shorten_in_place(struct varlena *value)
{
	char *shortened = (char *) value + VARHDRSZ - VARHDRSZ_SHORT;
	Size size;

	if (!VARATT_CAN_MAKE_SHORT(value))
		return PointerGetDatum(value);
	size = VARATT_CONVERTED_SHORT_SIZE(value);
	SET_VARSIZE_SHORT(shortened, size);
	return PointerGetDatum(shortened);
}

/* Copies, detoasts or prints a value, and counts its size towards the end of the block. */
static Datum
keep_value(Builder *builder, Column *column, Datum value)
{
	if (!OidIsValid(column->stored->oid))
		value = shorten_in_place(cstring_to_text(OutputFunctionCall(&column->output, value)));
	else if (column->type.length == -1 && hwc_is_toasted(value))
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

/* The query finds the table by name, and our lock does not keep its schema from being renamed. */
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
	Oid segment_type;
	Oid output;
	bool is_varlena;

	column->position = attribute->attnum - 1;
	column->declared_type = attribute->atttypid;
	column->typmod = attribute->atttypmod;
	column->stored = hwc_native_type(getBaseTypeAndTypmod(attribute->atttypid, &column->typmod));
	segment_type = hwc_image_segment_type(column->stored->oid)->oid;
	column->type = hwc_storage_of(segment_type);
	getTypeOutputInfo(attribute->atttypid, &output, &is_varlena);
	fmgr_info(output, &column->output);

	for (const Column *other = builder->columns; other < column && !column->segment; other++)
		column->segment = other->stored == column->stored ? other->segment : NULL;
	if (column->segment == NULL)
		column->segment = hwc_segment_builder_create(segment_type, column->type);
	initStringInfo(&column->sizes);
	initStringInfo(&column->bounds);
	builder->label.size += hwc_area_data(0);
}

/* Reading by a query takes care of rights, partitions, generated columns and access methods. */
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
	uint64 offset = hwc_area_data(nblocks);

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
	char **next = palloc(sizeof(char *) * builder->ncolumns);

	for (int c = 0; c < builder->ncolumns; c++)
	{
		const Column *column = &builder->columns[c];
		uint64 size = hwc_area_data(image->nblocks) + column->data_size;

		image->columns[column->position] = (HwcImageColumn){
			.type = column->stored->oid, .typmod = column->typmod, .start = start, .size = size};
		write_directory(column, (char *) image + start, image->nblocks);
		next[c] = (char *) image + start + hwc_area_data(image->nblocks);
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
			if (BufFileRead(builder->file, next[c], size) != size)
				ereport(ERROR, errcode_for_file_access(),
						errmsg("could not read from temporary file"));
			next[c] += size;
		}
}

void
hwc_image_build(Relation table)
{
	TupleDesc desc = RelationGetDescr(table);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hwc image builder", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Builder builder = {.receiver = {.receiveSlot = receive_row,
									.rStartup = start_rows,
									.rShutdown = end_rows,
									.mydest = DestNone},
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
