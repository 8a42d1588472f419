/*
 * overflow.c
 *	  Packed rows in a temporary file, from which those with a given hash can be read back.
 *
 * An expression has to answer for its rows in their order, so it cannot put them off until their
 * partition is in memory, as a join does.  Instead the rows are sorted by hash and written in small
 * blocks, whose first hashes stay in memory.  A look-up then takes one short read.
 *
 * A row starts with its hash in big-endian order, so sorting rows as byte strings does that, and
 * brings identical ones together too.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "commands/tablespace.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "storage/fd.h"
#include "utils/tuplesort.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "ops/subquery/overflow.h"

/* Reading less takes no less time. */
#define MIN_BLOCK_BYTES 512
#define WRITTEN_BYTES (32 << 10)

typedef struct FileBlock
{
	off_t start;
	uint32 first_hash;
} FileBlock;

struct HwcOverflow
{
	MemoryContext context;
	const HwcRowLayout *layout;
	Size memory;

	Tuplesortstate *sort;
	TupleTableSlot *slot;
	int64 bytes_added;
	HwcScratch scratch;

	File file;
	off_t file_size;
	FileBlock *blocks; /* and one more, which starts at the file's end */
	int nblocks;
	StringInfoData buffer;
};

static uint32
hash_of(const char *row)
{
	return pg_ntoh32(HWC_LOAD_AS(uint32, row));
}

HwcOverflow *
hwc_overflow_create(const HwcRowLayout *layout, Size memory)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hwc subquery", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HwcOverflow *overflow = palloc(sizeof(HwcOverflow));
	TupleDesc desc = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(desc, 1, NULL, BYTEAOID, -1, 0);
	TupleDescFinalize(desc);
	*overflow =
		(HwcOverflow){.context = context,
					  .layout = layout,
					  .memory = memory,
					  .sort = tuplesort_begin_heap(
						  desc, 1, &(AttrNumber){1}, &(Oid){ByteaLessOperator}, &(Oid){InvalidOid},
						  &(bool){false}, (int) Min(memory / 1024, INT_MAX), NULL, TUPLESORT_NONE),
					  .slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple)};
	hwc_scratch_init(&overflow->scratch);
	initStringInfo(&overflow->buffer);
	MemoryContextSwitchTo(caller);
	return overflow;
}

void
hwc_overflow_destroy(HwcOverflow *overflow)
{
	if (overflow->sort)
		tuplesort_end(overflow->sort);
	if (overflow->file > 0)
		FileClose(overflow->file);
	MemoryContextDelete(overflow->context);
}

void
hwc_overflow_add(HwcOverflow *overflow, const HwcColumn *columns, const HwcRowNumber *rows,
				 const uint32 *hashes, int n)
{
	TupleTableSlot *slot = overflow->slot;
	uint32 sizes[HWC_BATCH_ROWS];
	char *packed[HWC_BATCH_ROWS];

	/* Padding is zeroed, so that equal rows are identical.  A bytea's header goes in front. */
	hwc_scratch_reset(&overflow->scratch);
	hwc_rows_measure(overflow->layout, columns, rows, n, sizes);
	for (int i = 0; i < n; i++)
	{
		Size size = MAXIMUM_ALIGNOF + sizes[i];

		packed[i] =
			(char *) memset(hwc_scratch_alloc(&overflow->scratch, size), 0, size) + MAXIMUM_ALIGNOF;
		SET_VARSIZE(packed[i] - VARHDRSZ, VARHDRSZ + sizes[i]);
		*(uint32 *) packed[i] = pg_hton32(hashes[i]);
		overflow->bytes_added += sizes[i];
	}
	hwc_rows_encode(overflow->layout, columns, rows, n, packed);

	for (int i = 0; i < n; i++)
	{
		ExecClearTuple(slot);
		slot->tts_values[0] = PointerGetDatum(packed[i] - VARHDRSZ);
		slot->tts_isnull[0] = false;
		tuplesort_puttupleslot(overflow->sort, ExecStoreVirtualTuple(slot));
	}
}

static void
write_buffer(HwcOverflow *overflow)
{
	StringInfo buffer = &overflow->buffer;

	if (FileWrite(overflow->file, buffer->data, buffer->len, overflow->file_size,
				  WAIT_EVENT_BUFFILE_WRITE) != buffer->len)
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not write to file \"%s\": %m",
														  FilePathName(overflow->file))));
	overflow->file_size += buffer->len;
	resetStringInfo(buffer);
}

static void
write_rows(HwcOverflow *overflow, int64 block_bytes)
{
	StringInfo buffer = &overflow->buffer;
	int previous_size = 0; /* of the row at the buffer's end */
	int repeats = 0;

	while (tuplesort_gettupleslot(overflow->sort, true, false, overflow->slot, NULL))
	{
		bool isnull;
		const char *value = DatumGetPointer(slot_getattr(overflow->slot, 1, &isnull));
		const char *row = VARDATA_ANY(value);
		int size = (int) VARSIZE_ANY_EXHDR(value);
		off_t start = overflow->file_size + buffer->len;

		CHECK_FOR_INTERRUPTS();
		if (size != previous_size || memcmp(buffer->data + buffer->len - size, row, size) != 0)
			repeats = 0;
		else if (repeats++ > 0)
			continue;

		if (overflow->nblocks == 0 ||
			start - overflow->blocks[overflow->nblocks - 1].start >= block_bytes)
			overflow->blocks[overflow->nblocks++] =
				(FileBlock){.start = start, .first_hash = hash_of(row)};
		if (buffer->len >= WRITTEN_BYTES)
			write_buffer(overflow);
		appendBinaryStringInfo(buffer, row, size);
		previous_size = size;
	}
	write_buffer(overflow);
	overflow->blocks[overflow->nblocks].start = overflow->file_size;
}

int64
hwc_overflow_finish(HwcOverflow *overflow)
{
	int64 most_blocks = (int64) (Min(overflow->memory / 4, MaxAllocSize / 2) / sizeof(FileBlock));
	int64 block_bytes = Max(overflow->bytes_added / most_blocks, MIN_BLOCK_BYTES);

	overflow->blocks = MemoryContextAlloc(
		overflow->context, sizeof(FileBlock) * (overflow->bytes_added / block_bytes + 2));
	PrepareTempTablespaces();
	overflow->file = OpenTemporaryFile(false);
	tuplesort_performsort(overflow->sort);
	write_rows(overflow, block_bytes);

	ExecClearTuple(overflow->slot);
	tuplesort_end(overflow->sort);
	overflow->sort = NULL;
	hwc_scratch_release(&overflow->scratch);
	return overflow->file_size;
}

/* That is the last block which starts with a smaller hash, or else the first. */
int
hwc_overflow_seek(const HwcOverflow *overflow, uint32 hash)
{
	int block = 0;

	for (int count = overflow->nblocks; count > 1; count -= count / 2)
		block += overflow->blocks[block + count / 2].first_hash < hash ? count / 2 : 0;
	return block;
}

bool
hwc_overflow_read(HwcOverflow *overflow, int block, uint32 hash, StringInfo rows)
{
	const FileBlock *place = &overflow->blocks[block];
	int size = (int) (place[1].start - place->start);
	char *data;

	enlargeStringInfo(&overflow->buffer, size);
	data = overflow->buffer.data;
	if (FileRead(overflow->file, data, size, place->start, WAIT_EVENT_BUFFILE_READ) != size)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not read file \"%s\": %m", FilePathName(overflow->file))));

	for (char *row = data; row < data + size && hash_of(row) <= hash;
		 row += hwc_row_size(overflow->layout, row))
		if (hash_of(row) == hash)
			appendBinaryStringInfo(rows, row, (int) hwc_row_size(overflow->layout, row));
	return block + 1 < overflow->nblocks && place[1].first_hash == hash;
}
