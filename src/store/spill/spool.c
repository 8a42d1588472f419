/*
 * spool.c
 *	  Keeps each batch as one record of serialized columns, in memory or in a stream.
 *
 * A record is the same in both places.  While cursors stand on a batch, it also has a view,
 * which holds the columns that they have asked for, deserialized.  A cursor that reads
 * a record from disk makes a batch of its own from it, which is not in the queue.  A batch is
 * freed when it is not in the queue and no cursor stands on it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "store/spill/serialize.h"
#include "store/spill/spool.h"

#define SMALL_BATCH_ROWS 8
#define SMALL_BATCH_BYTES ((Size) 8 << 10)

/* A tail is merged at either size.  It then still fits in a batch, and in the least work_mem. */
#define FULL_TAIL_ROWS (HWC_BATCH_ROWS - SMALL_BATCH_ROWS)
#define FULL_TAIL_BYTES ((int64) 32 << 10)

/* Views are reused, so that their memory is found in the cache. */
typedef struct View
{
	int ncursors;
	HwcScratch scratch;
	bool *ready; /* by column */
	HwcColumn columns[FLEXIBLE_ARRAY_MEMBER];
} View;

struct HwcSpoolBatch
{
	HwcSpoolBatch *next;
	bool queued;
	View *view;

	/* The record */
	HwcSpoolRecord header;
	Size column_offsets[FLEXIBLE_ARRAY_MEMBER];
};

void
hwc_spool_init(HwcSpool *spool, Size limit)
{
	*spool = (HwcSpool){.owner = CurrentMemoryContext, .limit = limit};
	spool->context = AllocSetContextCreate(spool->owner, "hwc spool", ALLOCSET_START_SMALL_SIZES);
	hwc_scratch_init(&spool->scratch);
}

static HwcSpoolBatch *
allocate_batch(HwcSpool *spool, HwcSpoolRecord header)
{
	HwcSpoolBatch *batch = MemoryContextAllocHuge(
		spool->context, offsetof(HwcSpoolBatch, header) + header.size + HWC_STREAM_SLACK);

	*batch = (HwcSpoolBatch){.header = header};
	return batch;
}

static void
free_if_unused(HwcSpoolBatch *batch)
{
	if (!batch->queued && batch->view == NULL)
		pfree(batch);
}

static View *
take_view(HwcSpool *spool)
{
	View *view;

	if (spool->spare_views != NIL)
	{
		view = llast(spool->spare_views);
		spool->spare_views = list_delete_last(spool->spare_views);
		hwc_scratch_reset(&view->scratch);
	}
	else
	{
		MemoryContext caller = MemoryContextSwitchTo(spool->owner);

		view = palloc0(offsetof(View, columns) + sizeof(HwcColumn) * spool->ncolumns);
		view->ready = palloc(sizeof(bool) * spool->ncolumns);
		hwc_scratch_init(&view->scratch);
		MemoryContextSwitchTo(caller);
	}
	memset(view->ready, false, sizeof(bool) * spool->ncolumns);
	return view;
}

static void
give_back_view(HwcSpool *spool, View *view)
{
	MemoryContext caller = MemoryContextSwitchTo(spool->owner);

	spool->spare_views = lappend(spool->spare_views, view);
	MemoryContextSwitchTo(caller);
}

static void
step_off(HwcSpool *spool, HwcSpoolCursor *cursor)
{
	HwcSpoolBatch *batch = cursor->batch;

	if (batch && --batch->view->ncursors == 0)
	{
		give_back_view(spool, batch->view);
		batch->view = NULL;
		free_if_unused(batch);
	}
	cursor->batch = NULL;
	cursor->columns = NULL;
}

static void
step_on(HwcSpool *spool, HwcSpoolCursor *cursor, HwcSpoolBatch *batch)
{
	if (batch == cursor->batch)
		return;
	step_off(spool, cursor);
	if (batch->view == NULL)
		batch->view = take_view(spool);
	batch->view->ncursors++;
	cursor->batch = batch;
	cursor->columns = batch->view->columns;
}

const HwcSpoolRecord *
hwc_spool_record(const HwcSpoolCursor *cursor)
{
	return &cursor->batch->header;
}

HwcColumn
hwc_record_column(HwcSpoolRecord *record, int column, HwcStorage type, HwcScratch *scratch)
{
	const Size *offsets = (const Size *) (record + 1);

	return hwc_deserialize_column((char *) record + offsets[column], type, (int) record->nrows,
								  scratch);
}

static void
deserialize_wanted(const HwcSpool *spool, const HwcSpoolCursor *cursor)
{
	HwcSpoolBatch *batch = cursor->batch;
	View *view = batch->view;

	for (int c = 0; c < spool->ncolumns; c++)
	{
		if (view->ready[c] || bms_is_member(c, cursor->ignored))
			continue;
		view->columns[c] = hwc_record_column(&batch->header, c, spool->types[c], &view->scratch);
		view->ready[c] = true;
	}
}

void
hwc_spool_add_cursor(HwcSpool *spool, HwcSpoolCursor *cursor)
{
	MemoryContext caller = MemoryContextSwitchTo(spool->owner);

	Assert(spool->nrows == 0 || spool->rewindable);
	*cursor = (HwcSpoolCursor){0};
	spool->cursors = lappend(spool->cursors, cursor);
	MemoryContextSwitchTo(caller);
}

void
hwc_spool_remove_cursor(HwcSpool *spool, HwcSpoolCursor *cursor)
{
	step_off(spool, cursor);
	spool->cursors = list_delete_ptr(spool->cursors, cursor);
}

void
hwc_spool_rewind(HwcSpoolCursor *cursor)
{
	cursor->first = cursor->end = cursor->next_offset = 0;
	cursor->next_place = (HwcStreamPlace){0};
}

static void
drop_oldest(HwcSpool *spool)
{
	HwcSpoolBatch *batch = spool->oldest;

	spool->memory_offset += (int64) batch->header.size;
	if ((spool->oldest = batch->next) == NULL)
		spool->newest = NULL;
	batch->queued = false;
	free_if_unused(batch);
}

/* Forgets what is on disk.  The next batch to go there will be "oldest". */
static void
restart_stream(HwcSpool *spool)
{
	if (spool->file)
		hwc_spill_file_reset(spool->file);
	spool->stream = (HwcStream){0};
	spool->stream_offset = spool->memory_offset;
	spool->recycler.place = (HwcStreamPlace){0};
}

void
hwc_spool_clear(HwcSpool *spool)
{
	ListCell *cell;

	while (spool->oldest)
		drop_oldest(spool);
	foreach(cell, spool->cursors)
		hwc_spool_rewind(lfirst(cell));
	if (!spool->rewindable)
	{
		foreach(cell, spool->cursors)
			step_off(spool, lfirst(cell));
		MemoryContextReset(spool->context);
	}
	foreach(cell, spool->spare_views)
		hwc_scratch_release(&((View *) lfirst(cell))->scratch);
	hwc_scratch_release(&spool->scratch);

	if (spool->file)
		hwc_spill_file_close(spool->file);
	spool->file = NULL;
	spool->nrows = spool->memory_offset = spool->end_offset = spool->disk_bytes = 0;
	spool->peak_memory = 0;
	spool->tail.nrows = 0;
	restart_stream(spool);
}

/* The offset of the first batch that a cursor may still move to. */
static int64
first_needed(const HwcSpool *spool)
{
	int64 needed = spool->rewindable ? 0 : spool->end_offset;
	ListCell *cell;

	foreach(cell, spool->cursors)
		needed = Min(needed, ((HwcSpoolCursor *) lfirst(cell))->next_offset);
	return needed;
}

static void
spill_oldest(HwcSpool *spool, int64 needed)
{
	HwcSpoolRecord *record = &spool->oldest->header;
	ListCell *cell;

	if (spool->file == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(spool->owner);

		spool->file = hwc_spill_file_create();
		spool->recycler =
			(HwcStreamReader){.file = spool->file, .stream = &spool->stream, .recycles = true};
		MemoryContextSwitchTo(caller);
	}

	/* Recycling no more than is about to be used keeps the list of free extents short. */
	hwc_stream_seek(&spool->recycler, Min(spool->recycler.place.position + (int64) record->size,
										  needed - spool->stream_offset));

	foreach(cell, spool->cursors)
	{
		HwcSpoolCursor *cursor = lfirst(cell);

		if (cursor->next_offset == spool->memory_offset)
			cursor->next_place = spool->stream.end;
	}
	hwc_stream_append(spool->file, &spool->stream, record, record->size);
	spool->disk_bytes = hwc_spill_file_size(spool->file);
	drop_oldest(spool);
}

/* Drops the batches that all cursors have passed, and spills others until "size" more fit. */
static void
make_room(HwcSpool *spool, Size size)
{
	int64 needed = first_needed(spool);

	while (spool->memory_offset < needed)
		drop_oldest(spool);
	if (needed == spool->memory_offset)
		restart_stream(spool);
	while (spool->oldest && (Size) (spool->end_offset - spool->memory_offset) + size > spool->limit)
		spill_oldest(spool, needed);
}

static void
append_rows(HwcSpool *spool, const HwcColumn *columns, int first, int n)
{
	HwcScratch *scratch = &spool->scratch;
	Size size = sizeof(HwcSpoolRecord) + sizeof(Size) * spool->ncolumns;
	HwcSerializer **serializers;
	Size *offsets;
	HwcSpoolBatch *batch;

	hwc_scratch_reset(scratch);
	serializers = hwc_scratch_array(scratch, HwcSerializer *, spool->ncolumns);
	offsets = hwc_scratch_array(scratch, Size, spool->ncolumns);
	for (int c = 0; c < spool->ncolumns; c++)
	{
		HwcColumn rows = hwc_column_gather(&columns[c], hwc_all_rows + first, n, scratch);
		Size column_size;

		serializers[c] = hwc_serializer_create(rows, spool->types[c], n, &column_size, scratch);
		offsets[c] = size;
		size += column_size;
	}

	if (spool->max_batch_bytes > 0 && size > spool->max_batch_bytes && n > 1)
	{
		int parts = (int) Min(size / spool->max_batch_bytes + 1, (Size) n);
		int step = (n + parts - 1) / parts;

		for (int done = 0; done < n; done += step)
			append_rows(spool, columns, first + done, Min(step, n - done));
		return;
	}

	make_room(spool, size);
	batch = allocate_batch(spool, (HwcSpoolRecord){.size = size, .nrows = n});
	for (int c = 0; c < spool->ncolumns; c++)
	{
		batch->column_offsets[c] = offsets[c];
		hwc_serialize_column(serializers[c], (char *) &batch->header + offsets[c]);
	}

	if (!spool->rewindable || n > SMALL_BATCH_ROWS || size > SMALL_BATCH_BYTES)
		spool->tail.nrows = 0;
	else if (spool->tail.nrows == 0)
		spool->tail =
			(HwcSpoolTail){.nrows = n, .offset = spool->end_offset, .previous = spool->newest};
	else
		spool->tail.nrows += n;

	batch->queued = true;
	*(spool->newest ? &spool->newest->next : &spool->oldest) = batch;
	spool->newest = batch;
	spool->nrows += n;
	spool->end_offset += (int64) size;
	spool->peak_memory = Max(spool->peak_memory, (Size) (spool->end_offset - spool->memory_offset));
}

void
hwc_spool_append(HwcSpool *spool, const HwcColumn *columns, int n)
{
	append_rows(spool, columns, 0, n);
}

/* One column of the batches from "first" on, which have n rows.  It points into them. */
static HwcColumn
concatenate(const HwcSpool *spool, HwcSpoolBatch *first, int c, int n, HwcScratch *scratch)
{
	Datum *values = hwc_scratch_array(scratch, Datum, n);
	bool *nulls = hwc_scratch_array(scratch, bool, n);
	int row = 0;

	for (HwcSpoolBatch *batch = first; batch; batch = batch->next)
	{
		int nrows = (int) batch->header.nrows;
		HwcColumn part = hwc_record_column(&batch->header, c, spool->types[c], scratch);

		hwc_column_flatten(&part, nrows, scratch);
		for (int i = 0; i < nrows; i++, row++)
		{
			values[row] = part.values[i];
			nulls[row] = hwc_is_null(&part, i);
		}
	}
	return (HwcColumn){.values = values, .nulls = memchr(nulls, true, n) ? nulls : NULL};
}

/* The tail must fit a batch and be in memory, and no other cursor may have a place in it. */
static bool
can_merge_tail(const HwcSpool *spool, const HwcSpoolCursor *leader)
{
	ListCell *cell;

	foreach(cell, spool->cursors)
		if (lfirst(cell) != leader &&
			((HwcSpoolCursor *) lfirst(cell))->next_offset > spool->tail.offset)
			return false;
	return spool->tail.nrows <= HWC_BATCH_ROWS && spool->tail.offset >= spool->memory_offset;
}

/* Takes the tail's batches out of the queue, and returns the first. */
static HwcSpoolBatch *
detach_tail(HwcSpool *spool)
{
	HwcSpoolTail tail = spool->tail;
	HwcSpoolBatch **link;
	HwcSpoolBatch *first;

	spool->newest = tail.offset > spool->memory_offset ? tail.previous : NULL;
	link = spool->newest ? &spool->newest->next : &spool->oldest;
	first = *link;
	*link = NULL;
	spool->nrows -= tail.nrows;
	spool->end_offset = tail.offset;
	spool->tail.nrows = 0;
	return first;
}

static void
replace_tail(HwcSpool *spool, HwcSpoolCursor *leader)
{
	int n = spool->tail.nrows;
	HwcSpoolBatch *batch = detach_tail(spool);
	View *view = take_view(spool);

	step_off(spool, leader);
	for (int c = 0; c < spool->ncolumns; c++)
		view->columns[c] = concatenate(spool, batch, c, n, &view->scratch);
	append_rows(spool, view->columns, 0, n);
	give_back_view(spool, view);

	for (HwcSpoolBatch *next; batch; batch = next)
	{
		next = batch->next;
		batch->queued = false;
		free_if_unused(batch);
	}
	step_on(spool, leader, spool->newest);
	leader->first = spool->nrows - spool->newest->header.nrows;
	leader->next_offset = spool->end_offset;
}

void
hwc_spool_merge_tail(HwcSpool *spool, HwcSpoolCursor *leader)
{
	Assert(leader->end == spool->nrows);
	if (spool->tail.nrows == 0 || (spool->tail.nrows < FULL_TAIL_ROWS &&
								   spool->end_offset - spool->tail.offset < FULL_TAIL_BYTES))
		return;
	if (can_merge_tail(spool, leader))
		replace_tail(spool, leader);
	spool->tail.nrows = 0;
}

static HwcSpoolBatch *
read_batch(HwcSpool *spool, HwcStreamPlace *place)
{
	HwcStreamReader reader = {.file = spool->file, .stream = &spool->stream, .place = *place};
	HwcSpoolRecord header;
	HwcSpoolBatch *batch;
	Size rest;

	hwc_stream_read(&reader, &header, sizeof(header), sizeof(header));
	batch = allocate_batch(spool, header);
	rest = header.size - sizeof(header);
	hwc_stream_read(&reader, batch->column_offsets, rest, rest + HWC_STREAM_SLACK);
	*place = reader.place;
	return batch;
}

void
hwc_spool_advance(HwcSpool *spool, HwcSpoolCursor *cursor, int64 row)
{
	while (row >= cursor->end)
	{
		HwcSpoolBatch *next;

		CHECK_FOR_INTERRUPTS();
		if (cursor->next_offset > spool->memory_offset)
			next = cursor->batch->next;
		else if (cursor->next_offset == spool->memory_offset)
			next = spool->oldest;
		else
		{
			step_off(spool, cursor);
			next = read_batch(spool, &cursor->next_place);
		}
		step_on(spool, cursor, next);
		cursor->first = cursor->end;
		cursor->end += next->header.nrows;
		cursor->next_offset += (int64) next->header.size;
	}
	deserialize_wanted(spool, cursor);
}

void
hwc_spool_follow(HwcSpool *spool, HwcSpoolCursor *cursor, const HwcSpoolCursor *other)
{
	step_on(spool, cursor, other->batch);
	cursor->first = other->first;
	cursor->end = other->end;
	cursor->next_offset = other->next_offset;
	cursor->next_place = other->next_place;
	deserialize_wanted(spool, cursor);
}
