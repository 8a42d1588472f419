/*
 * page_stream.h
 *	  Pins chosen pages of a table one after the other, as fast as a sequential scan would.
 */
#ifndef HWC_ACCESS_HEAP_PAGE_STREAM_H
#define HWC_ACCESS_HEAP_PAGE_STREAM_H

#include "compat.h"
#include "access/page_finder.h"

#define HWC_STREAM_PAGES 256

typedef struct HwcPageStream
{
	HwcPageFinder finder;
	int count;
	int next;
	BlockNumber blocks[HWC_STREAM_PAGES];
	Buffer found[HWC_STREAM_PAGES]; /* InvalidBuffer for those that have to be read */
	int header_bytes;				/* to prefetch */
#ifdef HWC_STREAMS_SCANS
	ReadStream *reads; /* of those, or NULL */
	int next_read;
#endif
	MemoryContext context;
} HwcPageStream;

/* An empty stream, in the current memory context.  The strategy may be NULL. */
extern void hwc_page_stream_init(HwcPageStream *stream, Relation table,
								 BufferAccessStrategy strategy);

/* Adds a page to a stream that has not been started.  Pages must ascend. */
static inline void
hwc_page_stream_add(HwcPageStream *stream, BlockNumber block)
{
	Assert(stream->count < HWC_STREAM_PAGES);
	stream->blocks[stream->count++] = block;
}

/* The first "header_bytes" of each page are going to be looked at. */
extern void hwc_page_stream_start(HwcPageStream *stream, int header_bytes);

/* The next page, pinned.  There must be one. */
extern Buffer hwc_page_stream_next(HwcPageStream *stream);

/* Empties the stream, which then holds no pins. */
extern void hwc_page_stream_reset(HwcPageStream *stream);

#endif
