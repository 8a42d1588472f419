/*
 * read_ahead.c
 *	  Runs ahead of a bitmap scan, and queues the pages that it has taken from the bitmap.
 *
 * While the pages are in shared buffers it only checks that they are, since the heap fetcher
 * reaches those faster than a read stream does.  The first missing page starts a stream, which
 * reads as core's bitmap scan would.  A long run of pages that need no reading ends it again.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/spccache.h"

#include "access/heap/read_ahead.h"
#include "access/page_finder.h"

/* This many blocks are known in advance, which overlaps the cache misses of looking them up. */
#define UPCOMING 8

#define HITS_THAT_END_A_STREAM 128

/* Without read streams, a long scan prefetches at least this many pages ahead. */
#define LONG_SCAN_DISTANCE 32

struct HwcReadAhead
{
	HwcPageFinder pages;
	HwcBitmapIterator iterator;
	BlockNumber end; /* a lossy range may reach past the table's */
	bool exhausted;
	dlist_head queue; /* the pages in the stream, and then the upcoming ones */

	/* A ring of the next blocks, with the buffer that each is guessed to be in */
	BlockNumber upcoming[UPCOMING];
	Buffer guesses[UPCOMING];
	uint32 added;
	uint32 taken;

	bool streaming;
	int hits; /* of the stream, since its last miss */
#ifdef HWC_STREAMS_BITMAPS
	ReadStream *stream;
#else
	BlockNumber *prefetched; /* a ring */
	int capacity;
	int concurrency;
	int64 nprefetched;
	int64 nread;
#endif
};

HwcReadAhead *
hwc_read_ahead_create(Relation table)
{
	HwcReadAhead *ahead = palloc0(sizeof(HwcReadAhead));

	hwc_page_finder_init(&ahead->pages, table);
	return ahead;
}

void
hwc_read_ahead_start(HwcReadAhead *ahead, HwcBitmapIterator iterator)
{
	ahead->iterator = iterator;
	ahead->end = RelationGetNumberOfBlocks(ahead->pages.relation);
	ahead->exhausted = false;
	ahead->added = ahead->taken = 0;
	dlist_init(&ahead->queue);
}

static void
queue_page(HwcReadAhead *ahead)
{
	OffsetNumber offsets[MaxHeapTuplesPerPage];
	BlockNumber block;
	bool recheck;
	int noffsets = hwc_bitmap_next(&ahead->iterator, &block, offsets, &recheck);
	Size bytes = sizeof(OffsetNumber) * Max(noffsets, 0);
	HwcBitmapPage *page;

	ahead->exhausted = block >= ahead->end;
	if (ahead->exhausted)
		return;
	page = palloc(sizeof(HwcBitmapPage) + bytes);
	*page = (HwcBitmapPage){.block = block, .recheck = recheck, .noffsets = noffsets};
	memcpy(page->offsets, offsets, bytes);
	dlist_push_tail(&ahead->queue, &page->link);
	ahead->upcoming[ahead->added % UPCOMING] = block;
	ahead->guesses[ahead->added++ % UPCOMING] = hwc_page_guess(&ahead->pages, block);
}

/* Returns whether there is a next block. */
static bool
look_ahead(HwcReadAhead *ahead)
{
	while (!ahead->exhausted && ahead->added - ahead->taken < UPCOMING)
		queue_page(ahead);
	return ahead->added != ahead->taken;
}

static bool
next_is_resident(HwcReadAhead *ahead)
{
	uint32 next = ahead->taken % UPCOMING;

	return hwc_page_confirm(&ahead->pages, ahead->upcoming[next], ahead->guesses[next]) !=
		   InvalidBuffer;
}

/* InvalidBlockNumber ends the stream. */
static BlockNumber
next_block_to_stream(HwcReadAhead *ahead)
{
	if (ahead->hits == HITS_THAT_END_A_STREAM || !look_ahead(ahead))
		return InvalidBlockNumber;
	ahead->hits = next_is_resident(ahead) ? ahead->hits + 1 : 0;
	return ahead->upcoming[ahead->taken++ % UPCOMING];
}

#ifdef HWC_STREAMS_BITMAPS

static BlockNumber
stream_callback(ReadStream *stream, void *ahead, void *per_buffer_data)
{
	return next_block_to_stream(ahead);
}

static void
begin_stream(HwcReadAhead *ahead)
{
	ahead->stream =
		read_stream_begin_relation(READ_STREAM_USE_BATCHING, NULL, ahead->pages.relation,
								   MAIN_FORKNUM, stream_callback, ahead, 0);
}

static Buffer
next_from_stream(HwcReadAhead *ahead)
{
	return read_stream_next_buffer(ahead->stream, NULL);
}

static void
end_stream(HwcReadAhead *ahead)
{
	read_stream_end(ahead->stream);
}

#else

static void
begin_stream(HwcReadAhead *ahead)
{
	ahead->concurrency =
		get_tablespace_io_concurrency(ahead->pages.relation->rd_rel->reltablespace);
	ahead->capacity =
		1 + (ahead->concurrency > 0 ? Max(ahead->concurrency, LONG_SCAN_DISTANCE) : 0);
	ahead->prefetched = palloc(sizeof(BlockNumber) * ahead->capacity);
	ahead->nprefetched = ahead->nread = 0;
}

/* The prefetch distance soon reaches the I/O concurrency, and exceeds it in a long scan. */
static Buffer
next_from_stream(HwcReadAhead *ahead)
{
	int64 distance = Max(Min(2 * ahead->nread, ahead->concurrency), ahead->nread / 8);
	BlockNumber block;

	while (ahead->nprefetched - ahead->nread < Min(1 + distance, ahead->capacity) &&
		   (block = next_block_to_stream(ahead)) != InvalidBlockNumber)
	{
		if (ahead->hits == 0 && ahead->nprefetched > ahead->nread)
			PrefetchBuffer(ahead->pages.relation, MAIN_FORKNUM, block);
		ahead->prefetched[ahead->nprefetched++ % ahead->capacity] = block;
	}
	if (ahead->nread == ahead->nprefetched)
		return InvalidBuffer;
	return ReadBuffer(ahead->pages.relation, ahead->prefetched[ahead->nread++ % ahead->capacity]);
}

static void
end_stream(HwcReadAhead *ahead)
{
	pfree(ahead->prefetched);
}

#endif

static HwcBitmapPage *
take_page(HwcReadAhead *ahead, Buffer buffer)
{
	HwcBitmapPage *page = dlist_container(HwcBitmapPage, link, dlist_pop_head_node(&ahead->queue));

	page->buffer = buffer;
	return page;
}

HwcBitmapPage *
hwc_read_ahead_next(HwcReadAhead *ahead)
{
	if (ahead->streaming)
	{
		Buffer buffer = next_from_stream(ahead);

		if (buffer != InvalidBuffer)
			return take_page(ahead, buffer);
		end_stream(ahead);
		ahead->streaming = false;
	}
	if (!look_ahead(ahead))
		return NULL;
	if (next_is_resident(ahead))
	{
		ahead->taken++;
		return take_page(ahead, InvalidBuffer);
	}
	begin_stream(ahead);
	ahead->streaming = true;
	ahead->hits = 0;
	return take_page(ahead, next_from_stream(ahead));
}

void
hwc_read_ahead_stop(HwcReadAhead *ahead)
{
	if (ahead->streaming)
		end_stream(ahead);
	ahead->streaming = false;
	while (!dlist_is_empty(&ahead->queue))
		pfree(take_page(ahead, InvalidBuffer));
	hwc_bitmap_end(&ahead->iterator);
}
