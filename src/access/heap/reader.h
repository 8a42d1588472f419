/*
 * reader.h
 *	  The visible tuples of a heap scan, several pages at a time.
 */
#ifndef HWC_ACCESS_HEAP_READER_H
#define HWC_ACCESS_HEAP_READER_H

#include "access/relscan.h"
#include "nodes/execnodes.h"

#include "access/heap/page.h"

typedef struct HwcHeapReader
{
	TableScanDesc scan; /* the owner begins, restarts and ends it */
	TupleTableSlot *slot;
	bool finished;
	bool within_page; /* has a single tuple been returned from the current page? */
	int next_tuple;	  /* on the scan's current page */
	int page_tuples;
	BlockNumber pages; /* passed since the last reset; a parallel scan omits those without rows */
	int64 *all_pages;  /* the owner's count of them, which is never reset */
	Buffer last_buffer;
	HwcPinnedPages pins;
} HwcHeapReader;

/* Some pages of a table in the order of a scan, which wraps around at the table's end */
typedef struct HwcHeapExtent
{
	BlockNumber table_pages;
	BlockNumber first;
	BlockNumber count;
	BlockNumber origin; /* where a synchronized scan began; invalid for any other */
} HwcHeapExtent;

/* Can hwc read this table's pages? */
extern bool hwc_heap_reader_supports(Relation relation);

extern void hwc_heap_reader_init(HwcHeapReader *reader, Relation relation, EState *estate,
								 int64 *all_pages);

/* One tuple, or NULL at the end.  Batches may follow single tuples, but not the other way round. */
extern TupleTableSlot *hwc_heap_reader_next_tuple(HwcHeapReader *reader);

/* Refills the batch with at most "rows" tuples from at most "pages" pages.  False at the end. */
extern bool hwc_heap_reader_next(HwcHeapReader *reader, HwcHeapBatch *heap, int rows, int pages);

/* Has the reader returned all tuples of the pages that it has passed? */
static inline bool
hwc_heap_reader_is_between_pages(const HwcHeapReader *reader)
{
	return !reader->within_page && reader->next_tuple == reader->page_tuples;
}

/* The pages that core's scan has yet to pass.  A parallel one must not have started. */
extern HwcHeapExtent hwc_heap_reader_rest(const HwcHeapReader *reader);

/* Takes the pages of a parallel scan that no process has yet.  Each still reads those it has. */
extern HwcHeapExtent hwc_heap_reader_take_unassigned(HwcHeapReader *reader);

/* Lets go of what core's scan has read ahead, for an owner that reads the rest by itself. */
extern void hwc_heap_reader_abandon(HwcHeapReader *reader);

/* Whose ring of buffers core's scan uses, if any.  It is valid until the scan is restarted. */
extern BufferAccessStrategy hwc_heap_reader_strategy(const HwcHeapReader *reader);

/* Drops the pins and the position. */
extern void hwc_heap_reader_reset(HwcHeapReader *reader);

#endif
