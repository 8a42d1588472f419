/*
 * reader.h
 *	  The visible tuples of a heap scan, several pages at a time.
 */
#ifndef HWC_ACCESS_HEAP_READER_H
#define HWC_ACCESS_HEAP_READER_H

#include "access/relscan.h"
#include "nodes/execnodes.h"

#include "access/heap/deform.h"

#define HWC_MAX_PINNED_PAGES 16

typedef struct HwcHeapReader
{
	TableScanDesc scan; /* the owner begins, restarts and ends it */
	TupleTableSlot *slot;
	int max_pages;
	int reach; /* bytes of each tuple that are likely to be read */
	bool finished;
	bool within_page; /* has a single tuple been returned from the current page? */
	int next_tuple;	  /* on the scan's current page */
	int page_tuples;
	int npinned;
	Buffer last_buffer;
	Buffer pinned[HWC_MAX_PINNED_PAGES];
} HwcHeapReader;

/* Can hwc read this table's pages? */
extern bool hwc_heap_reader_supports(Relation relation);

extern void hwc_heap_reader_init(HwcHeapReader *reader, Relation relation, EState *estate);

/* Says which batch is going to be filled, so that the columns it wants can be prefetched. */
extern void hwc_heap_reader_aim(HwcHeapReader *reader, const HwcHeapBatch *heap);

/* One tuple, or NULL at the end.  Batches may follow single tuples, but not the other way round. */
extern TupleTableSlot *hwc_heap_reader_next_tuple(HwcHeapReader *reader);

/* Refills the batch with at most "rows" tuples from at most "pages" pages.  False at the end. */
extern bool hwc_heap_reader_next(HwcHeapReader *reader, HwcHeapBatch *heap, int rows, int pages);

/* Drops the pins and the position. */
extern void hwc_heap_reader_reset(HwcHeapReader *reader);

#endif
