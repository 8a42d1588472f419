/*
 * read_ahead.c
 *	  Runs ahead of a bitmap scan, with an iterator of its own.
 *
 * While the pages are in shared buffers it only checks that they are, since the heap fetcher
 * reaches those faster than a read stream does.  The first missing page starts a stream, which
 * reads as core's bitmap scan would.  A long run of pages that need no reading ends it again.
 */
#include "postgres.h"

#include "utils/spccache.h"

#include "compat.h"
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
	HwcBitmapIterator *iterator;
	BlockNumber end;
	bool exhausted;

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
hwc_read_ahead_start(HwcReadAhead *ahead, TIDBitmap *bitmap, BlockNumber end)
{
	ahead->iterator = hwc_bitmap_begin(bitmap);
	ahead->end = end;
	ahead->exhausted = false;
	ahead->added = ahead->taken = 0;
}

/* Returns whether there is a next block. */
static bool
look_ahead(HwcReadAhead *ahead)
{
	while (!ahead->exhausted && ahead->added - ahead->taken < UPCOMING)
	{
		BlockNumber block = hwc_bitmap_next_block(ahead->iterator);

		ahead->exhausted = block >= ahead->end;
		if (ahead->exhausted)
			break;
		ahead->upcoming[ahead->added % UPCOMING] = block;
		ahead->guesses[ahead->added++ % UPCOMING] = hwc_page_guess(&ahead->pages, block);
	}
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

Buffer
hwc_read_ahead_next(HwcReadAhead *ahead)
{
	if (ahead->streaming)
	{
		Buffer buffer = next_from_stream(ahead);

		if (buffer != InvalidBuffer)
			return buffer;
		end_stream(ahead);
		ahead->streaming = false;
	}
	if (!look_ahead(ahead))
		elog(ERROR, "a bitmap's iterators disagree");
	if (next_is_resident(ahead))
	{
		ahead->taken++;
		return InvalidBuffer;
	}
	begin_stream(ahead);
	ahead->streaming = true;
	ahead->hits = 0;
	return next_from_stream(ahead);
}

void
hwc_read_ahead_stop(HwcReadAhead *ahead)
{
	if (ahead->streaming)
		end_stream(ahead);
	ahead->streaming = false;
	hwc_bitmap_end(ahead->iterator);
}
