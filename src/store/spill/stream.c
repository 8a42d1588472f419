/*
 * stream.c
 *	  Keeps each stream as a list of extents that is linked on disk.
 *
 * An append first fills the stream's last extent, then takes recycled extents, and only
 * then adds one at the end of the file, of exactly the size that is left.  So the file has
 * no gaps until space is recycled, and reuse never cuts extents into smaller ones.
 *
 * Each extent is followed by a link, which is written once the extent has a successor.  The
 * link is the exclusive or of the extents before and after.  A reader knows the one that it
 * came from, so one link leads both ways.
 *
 * Core's BufFile and logical tapes move 8 kB at a time through a buffer of their own, and
 * would need that buffer for each of up to a thousand partitions.
 *
 * A file never outlives its query, so its format needs no version.
 */
#include "postgres.h"

#include <fcntl.h>

#include "commands/tablespace.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/wait_event.h"

#include "store/spill/stream.h"

/* Keeps the time between checks for a cancel short. */
#define MAX_TRANSFER ((Size) 4 << 20)

struct HwcSpillFile
{
	MemoryContext context;
	File fd;		  /* -1 until the first append */
	FileSet *fileset; /* NULL unless it is shared */
	char name[NAMEDATALEN];
	int64 end; /* of the last extent's link */
	int64 peak_end;
	List *recycled; /* of HwcFileExtent; short, as long as appends keep pace with recycling */
};

HwcSpillFile *
hwc_spill_file_create(void)
{
	HwcSpillFile *file = palloc(sizeof(HwcSpillFile));

	*file = (HwcSpillFile){.context = CurrentMemoryContext, .fd = -1};
	return file;
}

HwcSpillFile *
hwc_spill_file_create_shared(FileSet *fileset, const char *name)
{
	HwcSpillFile *file = hwc_spill_file_create();

	file->fileset = fileset;
	strlcpy(file->name, name, sizeof(file->name));
	return file;
}

HwcSpillFile *
hwc_spill_file_open(FileSet *fileset, const char *name)
{
	HwcSpillFile *file = hwc_spill_file_create_shared(fileset, name);

	file->fd = FileSetOpen(fileset, name, O_RDONLY);
	if (file->fd < 0)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not open temporary file \"%s\": %m", name)));
	return file;
}

void
hwc_spill_file_close(HwcSpillFile *file)
{
	if (file->fd >= 0)
		FileClose(file->fd);
	list_free_deep(file->recycled);
	pfree(file);
}

void
hwc_spill_file_reset(HwcSpillFile *file)
{
	list_free_deep(file->recycled);
	file->recycled = NIL;
	file->end = 0;
}

int64
hwc_spill_file_size(const HwcSpillFile *file)
{
	return file->peak_end;
}

static File
create_on_disk(const HwcSpillFile *file)
{
	if (file->fileset)
		return FileSetCreate(file->fileset, file->name);
	PrepareTempTablespaces();
	return OpenTemporaryFile(false);
}

/* For EXPLAIN (BUFFERS), a block counts in the transfer that includes its first byte. */
static int64
blocks_begun(int64 offset, Size size)
{
	return (offset + size + BLCKSZ - 1) / BLCKSZ - (offset + BLCKSZ - 1) / BLCKSZ;
}

static instr_time
io_clock(void)
{
	instr_time now;

	if (track_io_timing)
		INSTR_TIME_SET_CURRENT(now);
	else
		INSTR_TIME_SET_ZERO(now);
	return now;
}

static void
add_io_time(instr_time *total, instr_time start)
{
	instr_time end = io_clock();

	INSTR_TIME_ACCUM_DIFF(*total, end, start);
}

static void
write_at(const HwcSpillFile *file, const void *data, Size size, int64 offset)
{
	instr_time start = io_clock();

	for (Size done = 0; done < size;)
	{
		ssize_t written;

		CHECK_FOR_INTERRUPTS();
		written = FileWrite(file->fd, (char *) data + done, Min(size - done, MAX_TRANSFER),
							offset + done, WAIT_EVENT_BUFFILE_WRITE);
		if (written <= 0)
			ereport(ERROR, (errcode_for_file_access(),
							errmsg("could not write to file \"%s\": %m", FilePathName(file->fd))));
		done += written;
	}
	pgBufferUsage.temp_blks_written += blocks_begun(offset, size);
	add_io_time(&pgBufferUsage.temp_blk_write_time, start);
}

static void
read_at(const HwcSpillFile *file, void *data, Size size, int64 offset)
{
	instr_time start = io_clock();

	for (Size done = 0; done < size;)
	{
		ssize_t read;

		CHECK_FOR_INTERRUPTS();
		read = FileRead(file->fd, (char *) data + done, Min(size - done, MAX_TRANSFER),
						offset + done, WAIT_EVENT_BUFFILE_READ);
		if (read < 0)
			ereport(ERROR, (errcode_for_file_access(),
							errmsg("could not read file \"%s\": %m", FilePathName(file->fd))));
		if (read == 0)
			ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
							errmsg("could not read file \"%s\": read only %zu of %zu bytes",
								   FilePathName(file->fd), done, size)));
		done += read;
	}
	pgBufferUsage.temp_blks_read += blocks_begun(offset, size);
	add_io_time(&pgBufferUsage.temp_blk_read_time, start);
}

/* Makes a link of an extent's two neighbours, or one neighbour of the link and the other. */
static HwcFileExtent
exclusive_or(HwcFileExtent a, HwcFileExtent b)
{
	return (HwcFileExtent){.offset = a.offset ^ b.offset, .size = a.size ^ b.size};
}

static HwcFileExtent
read_link(const HwcSpillFile *file, HwcFileExtent extent)
{
	HwcFileExtent link;

	read_at(file, &link, sizeof(link), extent.offset + extent.size);
	return link;
}

/* A recycled extent of any size, or else a new one of the wanted size. */
static HwcFileExtent
allocate_extent(HwcSpillFile *file, Size wanted)
{
	HwcFileExtent extent = {.offset = file->end, .size = (int64) wanted};

	if (file->recycled != NIL)
	{
		extent = *(HwcFileExtent *) llast(file->recycled);
		pfree(llast(file->recycled));
		file->recycled = list_delete_last(file->recycled);
		return extent;
	}
	file->end += extent.size + (int64) sizeof(HwcFileExtent);
	file->peak_end = Max(file->peak_end, file->end);
	return extent;
}

static void
recycle_extent(HwcSpillFile *file, HwcFileExtent extent)
{
	MemoryContext caller = MemoryContextSwitchTo(file->context);

	file->recycled =
		lappend(file->recycled, memcpy(palloc(sizeof(extent)), &extent, sizeof(extent)));
	MemoryContextSwitchTo(caller);
}

static void
enter_extent(HwcStreamPlace *place, HwcFileExtent next)
{
	*place =
		(HwcStreamPlace){.position = place->position, .extent = next, .previous = place->extent};
}

/* Moves on by up to "size" bytes within the extent, and returns how many. */
static Size
advance(HwcStreamPlace *place, Size size)
{
	int64 step = Min((int64) size, place->extent.size - place->used);

	place->used += step;
	place->position += step;
	return (Size) step;
}

static void
add_extent(HwcSpillFile *file, HwcStream *stream, Size wanted)
{
	HwcFileExtent last = stream->end.extent;
	HwcFileExtent added = allocate_extent(file, wanted);
	HwcFileExtent link = exclusive_or(stream->end.previous, added);

	if (last.size == 0)
		stream->first = added;
	else
		write_at(file, &link, sizeof(link), last.offset + last.size);
	enter_extent(&stream->end, added);
}

void
hwc_stream_append(HwcSpillFile *file, HwcStream *stream, const void *data, Size size)
{
	HwcStreamPlace *end = &stream->end;

	if (file->fd < 0 && size > 0)
		file->fd = create_on_disk(file);
	for (Size done = 0, step; done < size; done += step)
	{
		int64 offset;

		if (end->used == end->extent.size)
			add_extent(file, stream, size - done);
		offset = end->extent.offset + end->used;
		step = advance(end, size - done);
		write_at(file, (const char *) data + done, step, offset);
	}
}

static void
follow_link(HwcStreamReader *reader, HwcFileExtent link)
{
	if (reader->recycles)
		recycle_extent(reader->file, reader->place.extent);
	enter_extent(&reader->place, exclusive_or(link, reader->place.previous));
}

Size
hwc_stream_contiguous(HwcStreamReader *reader)
{
	HwcStreamPlace *place = &reader->place;

	if (hwc_stream_remaining(reader) == 0)
		return 0;
	if (place->extent.size == 0)
		enter_extent(place, reader->stream->first);
	else if (place->used == place->extent.size)
		follow_link(reader, read_link(reader->file, place->extent));
	return (Size) Min(place->extent.size - place->used, hwc_stream_remaining(reader));
}

/* Moves on by up to "size" bytes within one extent, and returns where they are in the file. */
static HwcFileExtent
take_bytes(HwcStreamReader *reader, Size size)
{
	Size contiguous = hwc_stream_contiguous(reader);
	int64 offset = reader->place.extent.offset + reader->place.used;

	if (contiguous == 0)
		elog(ERROR, "unexpected end of a spilled stream");
	return (HwcFileExtent){.offset = offset,
						   .size = (int64) advance(&reader->place, Min(size, contiguous))};
}

void
hwc_stream_read(HwcStreamReader *reader, void *data, Size size, Size room)
{
	Assert(room >= size);
	for (Size done = 0; done < size;)
	{
		HwcFileExtent part = take_bytes(reader, size - done);
		HwcFileExtent link;
		bool with_link = reader->place.used == reader->place.extent.size &&
						 hwc_stream_remaining(reader) > 0 &&
						 done + part.size + sizeof(link) <= room;

		read_at(reader->file, (char *) data + done, part.size + (with_link ? sizeof(link) : 0),
				part.offset);
		done += part.size;
		if (with_link)
		{
			memcpy(&link, (char *) data + done, sizeof(link));
			follow_link(reader, link);
		}
	}
}

void
hwc_stream_seek(HwcStreamReader *reader, int64 position)
{
	HwcStreamPlace *place = &reader->place;

	Assert(position >= (reader->recycles ? place->position : 0));
	if (position == 0)
		*place = (HwcStreamPlace){0};

	/* Back to the end of the extent that holds the position. */
	while (position < place->position - place->used)
		*place = (HwcStreamPlace){
			.position = place->position - place->used,
			.used = place->previous.size,
			.extent = place->previous,
			.previous = exclusive_or(read_link(reader->file, place->previous), place->extent)};
	if (position < place->position)
	{
		place->used -= place->position - position;
		place->position = position;
	}
	while (place->position < position)
		take_bytes(reader, (Size) (position - place->position));
}

void
hwc_stream_retire(HwcStreamReader *reader)
{
	Assert(reader->recycles && hwc_stream_remaining(reader) == 0);
	if (reader->place.extent.size > 0)
		recycle_extent(reader->file, reader->place.extent);
	reader->place.extent = (HwcFileExtent){0};
}
