/*
 * broadcast.c
 *	  Puts a spool's records end to end, in a segment of shared memory or else in a shared file.
 *
 * The copy is made before any worker starts and never changes, so it needs no lock.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/sharedfileset.h"

#include "cache/arena.h"
#include "exchange/broadcast.h"
#include "machine/buffer.h"

#define FILE_NAME "records"

/* A query fails if /dev/shm is full, so the copy takes only this share of what is left. */
#define SHARE_OF_ROOM 8

/* Unless they are in the file, the records follow. */
typedef struct Shared
{
	int64 bytes;
	bool is_in_file;
	SharedFileSet files;
	HwcStream stream;
} Shared;

struct HwcBroadcastReader
{
	Shared *shared;
	uint64 next_number;
	int64 next_offset;
	HwcStreamReader stream; /* without a file if the records are in memory */
	HwcBuffer *buffer;
};

static HwcSpoolRecord *
record_in_memory(Shared *shared, int64 offset)
{
	return (HwcSpoolRecord *) ((char *) shared + MAXALIGN(sizeof(Shared)) + offset);
}

static void
copy_records(HwcSpool *spool, Shared *shared, HwcSpillFile *file)
{
	HwcSpoolCursor cursor;
	Bitmapset *all_columns = bms_add_range(NULL, 0, spool->ncolumns - 1);

	hwc_spool_add_cursor(spool, &cursor);
	cursor.ignored = all_columns;
	while (cursor.end < spool->nrows)
	{
		const HwcSpoolRecord *record;

		hwc_spool_seek(spool, &cursor, cursor.end);
		record = hwc_spool_record(&cursor);
		if (file != NULL)
			hwc_stream_append(file, &shared->stream, record, record->size);
		else
			memcpy(record_in_memory(shared, shared->bytes), record, record->size);
		shared->bytes += (int64) record->size;
	}
	hwc_spool_remove_cursor(spool, &cursor);
	bms_free(all_columns);
}

dsm_segment *
hwc_broadcast_create(HwcSpool *spool)
{
	Size bytes = (Size) spool->end_offset;
	bool is_in_file = bytes > spool->limit || bytes > hwc_arena_room() / SHARE_OF_ROOM;
	dsm_segment *segment = dsm_create(MAXALIGN(sizeof(Shared)) + (is_in_file ? 0 : bytes),
									  DSM_CREATE_NULL_IF_MAXSEGMENTS);
	HwcSpillFile *file = NULL;
	Shared *shared;

	if (segment == NULL)
		return NULL;
	shared = dsm_segment_address(segment);
	*shared = (Shared){.is_in_file = is_in_file};
	if (is_in_file)
	{
		SharedFileSetInit(&shared->files, segment);
		file = hwc_spill_file_create_shared(&shared->files.fs, FILE_NAME);
	}
	copy_records(spool, shared, file);
	if (file != NULL)
		hwc_spill_file_close(file);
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
	shared = dsm_segment_address(segment);
	if (shared->is_in_file)
		SharedFileSetAttach(&shared->files, segment);
	return segment;
}

HwcBroadcastReader *
hwc_broadcast_open(dsm_segment *segment)
{
	HwcBroadcastReader *reader = palloc0(sizeof(HwcBroadcastReader));
	Shared *shared = dsm_segment_address(segment);

	reader->shared = shared;
	if (shared->is_in_file)
	{
		reader->stream.file = hwc_spill_file_open(&shared->files.fs, FILE_NAME);
		reader->stream.stream = &shared->stream;
		reader->buffer = hwc_buffer_create();
	}
	return reader;
}

void
hwc_broadcast_close(HwcBroadcastReader *reader)
{
	if (reader->stream.file != NULL)
	{
		hwc_spill_file_close(reader->stream.file);
		hwc_buffer_release(reader->buffer);
	}
	pfree(reader);
}

/* Each record is one extent of the stream, so passing it takes only a small read. */
static Size
size_of_next(HwcBroadcastReader *reader)
{
	if (reader->stream.file == NULL)
		return record_in_memory(reader->shared, reader->next_offset)->size;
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
		return record_in_memory(reader->shared, reader->next_offset - (int64) size);

	hwc_buffer_reserve(reader->buffer, size + HWC_STREAM_SLACK);
	hwc_stream_read(&reader->stream, reader->buffer->data, size, reader->buffer->size);
	return (HwcSpoolRecord *) reader->buffer->data;
}
