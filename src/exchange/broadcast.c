/*
 * broadcast.c
 *	  Puts a spool's records end to end, in a pool of shared memory or else in a shared file.
 *
 * The copy is made before any worker starts and never changes, so it needs no lock.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/sharedfileset.h"
#include "utils/memutils.h"

#include "exchange/broadcast.h"
#include "exchange/pool.h"
#include "machine/buffer.h"

#define FILE_NAME "records"

typedef struct Shared
{
	int64 bytes;
	bool is_in_file;
	HwcSharedPool pool;
	HwcPoolRef records;
	SharedFileSet files;
	HwcStream stream;
} Shared;

struct HwcBroadcastReader
{
	MemoryContext context;
	Shared *shared;
	char *records; /* if they are in memory */
	uint64 next_number;
	int64 next_offset;
	HwcStreamReader stream; /* without a file if so */
	HwcBuffer *buffer;
};

static void
copy_records(HwcSpool *spool, Shared *shared, char *memory, HwcSpillFile *file)
{
	HwcSpoolCursor cursor;

	hwc_spool_add_cursor(spool, &cursor);
	cursor.ignored = bms_add_range(NULL, 0, spool->ncolumns - 1);
	while (cursor.end < spool->nrows)
	{
		const HwcSpoolRecord *record;

		hwc_spool_seek(spool, &cursor, cursor.end);
		record = hwc_spool_record(&cursor);
		if (memory != NULL)
			memcpy(memory + shared->bytes, record, record->size);
		else
			hwc_stream_append(file, &shared->stream, record, record->size);
		shared->bytes += (int64) record->size;
	}
	hwc_spool_remove_cursor(spool, &cursor);
}

/* Returns false if the records exceed the spool's limit, or /dev/shm has no room for them. */
static bool
copy_to_memory(HwcSpool *spool, Shared *shared, dsm_segment *segment)
{
	Size bytes = (Size) spool->end_offset;
	HwcPool *pool;

	if (bytes > spool->limit)
		return false;
	hwc_pool_init(&shared->pool, TYPEALIGN(HWC_HUGE_PAGE, bytes), segment);
	pool = hwc_pool_open(&shared->pool);
	if ((shared->records = hwc_pool_allocate(pool, bytes)) == 0)
		return false;
	copy_records(spool, shared, hwc_pool_address(pool, shared->records), NULL);
	return true;
}

static void
copy_to_file(HwcSpool *spool, Shared *shared, dsm_segment *segment)
{
	HwcSpillFile *file;

	SharedFileSetInit(&shared->files, segment);
	file = hwc_spill_file_create_shared(&shared->files.fs, FILE_NAME);
	copy_records(spool, shared, NULL, file);
	hwc_spill_file_close(file);
	shared->is_in_file = true;
}

/* Deleting it unmaps the pool. */
static MemoryContext
create_context(void)
{
	return AllocSetContextCreate(CurrentMemoryContext, "hwc broadcast", ALLOCSET_SMALL_SIZES);
}

dsm_segment *
hwc_broadcast_create(HwcSpool *spool)
{
	dsm_segment *segment = dsm_create(sizeof(Shared), DSM_CREATE_NULL_IF_MAXSEGMENTS);
	MemoryContext caller;
	Shared *shared;

	if (segment == NULL)
		return NULL;
	shared = memset(dsm_segment_address(segment), 0, sizeof(Shared));
	caller = MemoryContextSwitchTo(create_context());
	if (spool->nrows > 0 && !copy_to_memory(spool, shared, segment))
		copy_to_file(spool, shared, segment);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return segment;
}

dsm_segment *
hwc_broadcast_attach(dsm_handle handle)
{
	dsm_segment *segment = dsm_find_mapping(handle);
	Shared *shared;

	if (segment != NULL)
		return segment;
	if ((segment = dsm_attach(handle)) == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("could not map dynamic shared memory segment"));
	dsm_pin_mapping(segment);
	shared = dsm_segment_address(segment);
	if (shared->is_in_file)
		SharedFileSetAttach(&shared->files, segment);
	return segment;
}

HwcBroadcastReader *
hwc_broadcast_open(dsm_segment *segment)
{
	MemoryContext caller = MemoryContextSwitchTo(create_context());
	HwcBroadcastReader *reader = palloc0(sizeof(HwcBroadcastReader));
	Shared *shared = dsm_segment_address(segment);

	reader->shared = shared;
	if (shared->is_in_file)
	{
		reader->stream.file = hwc_spill_file_open(&shared->files.fs, FILE_NAME);
		reader->stream.stream = &shared->stream;
		reader->buffer = hwc_buffer_create();
	}
	else if (shared->bytes > 0)
		reader->records = hwc_pool_address(hwc_pool_open(&shared->pool), shared->records);
	reader->context = MemoryContextSwitchTo(caller);
	return reader;
}

void
hwc_broadcast_close(HwcBroadcastReader *reader)
{
	if (reader->stream.file != NULL)
		hwc_spill_file_close(reader->stream.file);
	MemoryContextDelete(reader->context);
}

/* Each record is one extent of the stream, so passing it takes only a small read. */
static Size
size_of_next(HwcBroadcastReader *reader)
{
	if (reader->stream.file == NULL)
		return ((const HwcSpoolRecord *) (reader->records + reader->next_offset))->size;
	hwc_stream_seek(&reader->stream, reader->next_offset);
	return hwc_stream_contiguous(&reader->stream);
}

HwcSpoolRecord *
hwc_broadcast_read(HwcBroadcastReader *reader, uint64 number)
{
	Size size = 0;

	if (number < reader->next_number)
	{
		reader->next_number = reader->next_offset = 0;
		reader->stream.place = (HwcStreamPlace){0};
	}
	for (; reader->next_number <= number; reader->next_number++)
	{
		CHECK_FOR_INTERRUPTS();
		if (reader->next_offset == reader->shared->bytes)
			return NULL;
		size = size_of_next(reader);
		reader->next_offset += (int64) size;
	}
	if (reader->stream.file == NULL)
		return (HwcSpoolRecord *) (reader->records + reader->next_offset - size);

	hwc_buffer_reserve(reader->buffer, size + HWC_STREAM_SLACK);
	hwc_stream_read(&reader->stream, reader->buffer->data, size, reader->buffer->size);
	return (HwcSpoolRecord *) reader->buffer->data;
}
