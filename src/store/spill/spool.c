/*
 * spool.c
 *	  Keeps each batch as one chunk of memory, which can be written to disk as it is.
 *
 * A chunk is freed when neither the spool's list nor a cursor refers to it.  A
 * cursor that reads one from disk has its own copy, and corrects the pointers in it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "kernel/bytes.h"
#include "store/spill/spool.h"
#include "store/spill/tempfile.h"

struct HwcSpoolChunk
{
	Size size;
	uintptr_t address; /* at which the pointers were set */
	int nrows;
	int references;
	HwcSpoolChunk *next;
	HwcColumn columns[FLEXIBLE_ARRAY_MEMBER];
};

void
hwc_spool_init(HwcSpool *spool, Size limit)
{
	*spool = (HwcSpool){
		AllocSetContextCreate(CurrentMemoryContext, "hwc spool", ALLOCSET_START_SMALL_SIZES),
		.limit = limit, .file = -1};
}

void
hwc_spool_add_cursor(HwcSpool *spool, HwcSpoolCursor *cursor)
{
	Assert(spool->nrows == 0);
	*cursor = (HwcSpoolCursor){0};
	spool->cursors = lappend(spool->cursors, cursor);
}

void
hwc_spool_clear(HwcSpool *spool)
{
	ListCell *cell;

	foreach(cell, spool->cursors)
		*(HwcSpoolCursor *) lfirst(cell) = (HwcSpoolCursor){0};
	if (spool->file >= 0)
		FileClose(spool->file);
	MemoryContextReset(spool->context);
	*spool = (HwcSpool){spool->context,
						spool->types,
						.ncolumns = spool->ncolumns,
						.limit = spool->limit,
						.cursors = spool->cursors,
						.file = -1};
}

static void
release(HwcSpoolChunk *chunk)
{
	if (chunk && --chunk->references == 0)
		pfree(chunk);
}

static void
drop_oldest(HwcSpool *spool)
{
	HwcSpoolChunk *chunk = spool->oldest;

	spool->memory_offset += (int64) chunk->size;
	if ((spool->oldest = chunk->next) == NULL)
		spool->newest = NULL;
	release(chunk);
}

static void
make_room(HwcSpool *spool, Size size)
{
	int64 needed = spool->end_offset;
	ListCell *cell;

	foreach(cell, spool->cursors)
		needed = Min(needed, ((HwcSpoolCursor *) lfirst(cell))->next_offset);
	while (spool->memory_offset < needed)
		drop_oldest(spool);
	if (needed == spool->memory_offset)
		spool->file_offset = needed;

	while (spool->oldest && (Size) (spool->end_offset - spool->memory_offset) + size > spool->limit)
	{
		if (spool->file < 0)
			spool->file = hwc_tempfile_create();
		hwc_tempfile_write(spool->file, spool->oldest, spool->oldest->size,
						   spool->memory_offset - spool->file_offset);
		drop_oldest(spool);
		spool->disk_bytes = Max(spool->disk_bytes, spool->memory_offset - spool->file_offset);
	}
}

static Size
column_size(HwcColumn column, HwcStorage type, int n)
{
	Size size = sizeof(Datum) * n + (column.nulls ? MAXALIGN(n) : 0);

	for (int i = 0; !type.by_value && i < n; i++)
		size += hwc_is_null(&column, i) ? 0 : MAXALIGN(hwc_value_size(column.values[i], type));
	return size;
}

/* Returns the end of the copy. */
static char *
copy_column(HwcColumn column, HwcStorage type, int n, HwcColumn *copy, char *place)
{
	Datum *values = memcpy(place, column.values, sizeof(Datum) * n);

	place += sizeof(Datum) * n;
	*copy = (HwcColumn){values, column.nulls ? memcpy(place, column.nulls, n) : NULL};
	place += column.nulls ? MAXALIGN(n) : 0;
	for (int i = 0; !type.by_value && i < n; i++)
	{
		Size size = hwc_is_null(&column, i) ? 0 : hwc_value_size(values[i], type);

		if (size > 0)
			hwc_copy_bytes(place, DatumGetPointer(values[i]), size);
		values[i] = PointerGetDatum(place);
		place += MAXALIGN(size);
	}
	return place;
}

void
hwc_spool_append(HwcSpool *spool, const HwcColumn *columns, int n)
{
	Size header = MAXALIGN(offsetof(HwcSpoolChunk, columns) + sizeof(HwcColumn) * spool->ncolumns);
	Size size = header;
	HwcSpoolChunk *chunk;
	char *place;

	for (int c = 0; c < spool->ncolumns; c++)
		size += column_size(columns[c], spool->types[c], n);
	make_room(spool, size);

	chunk = MemoryContextAllocHuge(spool->context, size);
	*chunk = (HwcSpoolChunk){size, (uintptr_t) chunk, n, 1};
	place = (char *) chunk + header;
	for (int c = 0; c < spool->ncolumns; c++)
		place = copy_column(columns[c], spool->types[c], n, &chunk->columns[c], place);

	*(spool->newest ? &spool->newest->next : &spool->oldest) = chunk;
	spool->newest = chunk;
	spool->nrows += n;
	spool->end_offset += (int64) size;
	spool->peak_memory = Max(spool->peak_memory, (Size) (spool->end_offset - spool->memory_offset));
}

static HwcSpoolChunk *
read_chunk(HwcSpool *spool, int64 offset)
{
	HwcSpoolChunk *chunk;
	uintptr_t shift;
	Size size;

	hwc_tempfile_read(spool->file, &size, sizeof(size), offset - spool->file_offset);
	chunk = MemoryContextAllocHuge(spool->context, size);
	hwc_tempfile_read(spool->file, chunk, size, offset - spool->file_offset);
	chunk->references = 0;

	shift = (uintptr_t) chunk - chunk->address;
	for (int c = 0; c < spool->ncolumns; c++)
	{
		HwcColumn *column = &chunk->columns[c];

		column->values = (Datum *) ((uintptr_t) column->values + shift);
		if (column->nulls)
			column->nulls = (bool *) ((uintptr_t) column->nulls + shift);
		for (int i = 0; !spool->types[c].by_value && i < chunk->nrows; i++)
			column->values[i] += shift;
	}
	return chunk;
}

void
hwc_spool_advance(HwcSpool *spool, HwcSpoolCursor *cursor, int64 row)
{
	while (row >= cursor->end)
	{
		int64 offset = cursor->next_offset;
		HwcSpoolChunk *next = offset < spool->memory_offset	   ? read_chunk(spool, offset)
							  : offset == spool->memory_offset ? spool->oldest
															   : cursor->chunk->next;

		hwc_spool_follow(cursor,
						 &(HwcSpoolCursor){cursor->end, cursor->end + next->nrows, next->columns,
										   next, offset + (int64) next->size});
		CHECK_FOR_INTERRUPTS();
	}
}

void
hwc_spool_follow(HwcSpoolCursor *cursor, const HwcSpoolCursor *other)
{
	other->chunk->references++;
	release(cursor->chunk);
	*cursor = *other;
}
