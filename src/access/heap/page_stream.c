/*
 * page_stream.c
 *	  Reaches pages in shared buffers directly, and reads ahead for the others.
 *
 * All pages are looked up first, so that the cache misses of that overlap.  Those that are missing
 * go to a read stream where core has them.  Before that, a sequential scan relied on the kernel to
 * read ahead, and so does this, except that it names the pages that follow a gap.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/buf_internals.h"

#include "access/heap/page_stream.h"
#include "kernel/cpu.h"

/* The headers of this many pages are on their way into the processor's cache. */
#define PREFETCHED_PAGES 4

void
hwc_page_stream_init(HwcPageStream *stream, Relation table, BufferAccessStrategy strategy)
{
	*stream = (HwcPageStream){.context = CurrentMemoryContext};
	hwc_page_finder_init(&stream->finder, table);
	stream->finder.strategy = strategy;
}

#ifdef HWC_STREAMS_SCANS

static BlockNumber
next_missing_block(ReadStream *reads, void *owner, void *per_buffer_data)
{
	HwcPageStream *stream = owner;

	while (stream->next_read < stream->count)
		if (stream->found[stream->next_read++] == InvalidBuffer)
			return stream->blocks[stream->next_read - 1];
	return InvalidBlockNumber;
}

static Buffer
read_missing_page(HwcPageStream *stream, int position)
{
	if (stream->reads == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(stream->context);
		bool has_gaps = stream->blocks[stream->count - 1] - stream->blocks[0] >= stream->count;

		stream->next_read = position;
		stream->reads = read_stream_begin_relation(
			HWC_STREAMS_SCANS & ~(has_gaps ? READ_STREAM_SEQUENTIAL : 0), stream->finder.strategy,
			stream->finder.relation, MAIN_FORKNUM, next_missing_block, stream, 0);
		MemoryContextSwitchTo(caller);
	}
	return read_stream_next_buffer(stream->reads, NULL);
}

static void
stop_reading(HwcPageStream *stream)
{
	if (stream->reads)
		read_stream_end(stream->reads);
	stream->reads = NULL;
}

#else

#define ANNOUNCED_PAGES 16

static Buffer
read_missing_page(HwcPageStream *stream, int position)
{
	int ahead = position + ANNOUNCED_PAGES;

	if (ahead < stream->count && stream->found[ahead] == InvalidBuffer &&
		stream->blocks[ahead] != stream->blocks[ahead - 1] + 1)
		PrefetchBuffer(stream->finder.relation, MAIN_FORKNUM, stream->blocks[ahead]);
	return hwc_page_pin(&stream->finder, stream->blocks[position], InvalidBuffer);
}

static void
stop_reading(HwcPageStream *stream)
{
}

#endif

static void
prefetch_header(const HwcPageStream *stream, int position)
{
	Buffer buffer = position < stream->count ? stream->found[position] : InvalidBuffer;

	for (int at = 0; buffer != InvalidBuffer && at < stream->header_bytes; at += HWC_CACHE_LINE)
		__builtin_prefetch(BufferGetPage(buffer) + at);
}

void
hwc_page_stream_start(HwcPageStream *stream, int header_bytes)
{
	stream->header_bytes = header_bytes;
	for (int i = 0; i < stream->count; i++)
		stream->found[i] = hwc_page_guess(&stream->finder, stream->blocks[i]);
	for (int i = 0; i < stream->count; i++)
		stream->found[i] = hwc_page_confirm(&stream->finder, stream->blocks[i], stream->found[i]);
	for (int i = 0; i < PREFETCHED_PAGES; i++)
		prefetch_header(stream, i);
}

Buffer
hwc_page_stream_next(HwcPageStream *stream)
{
	int position = stream->next++;

	Assert(position < stream->count);
	CHECK_FOR_INTERRUPTS();
	prefetch_header(stream, position + PREFETCHED_PAGES);
	if (stream->found[position] == InvalidBuffer)
		return read_missing_page(stream, position);
	return hwc_page_pin(&stream->finder, stream->blocks[position], stream->found[position]);
}

void
hwc_page_stream_reset(HwcPageStream *stream)
{
	stop_reading(stream);
	stream->count = stream->next = 0;
}
