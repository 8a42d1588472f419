/*
 * page.h
 *	  The visible tuples of one heap page, and batches of the tuples of several.
 */
#ifndef HWC_ACCESS_HEAP_PAGE_H
#define HWC_ACCESS_HEAP_PAGE_H

#include "access/htup_details.h"
#include "storage/buf.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "access/heap/deform.h"

#define HWC_MAX_PINNED_PAGES 16

typedef struct HwcHeapPage
{
	Buffer buffer; /* pinned */
	int ntuples;   /* -1 until they have been listed */
	OffsetNumber offsets[MaxHeapTuplesPerPage];
} HwcHeapPage;

/* Prunes the page if that is due, as a scan does, and takes its share lock. */
extern void hwc_heap_page_lock(const HwcHeapPage *page, Relation table);

/* Lists the tuples that an MVCC snapshot sees.  The caller holds the lock. */
extern void hwc_heap_page_list(HwcHeapPage *page, Relation table, Snapshot snapshot);

/* Does both, unless the tuples are listed already, and releases the lock. */
extern void hwc_heap_page_read(HwcHeapPage *page, Relation table, Snapshot snapshot);

/* Adds tuples to a batch, and prefetches the bytes that it is going to read. */
extern void hwc_heap_batch_add(HwcHeapBatch *heap, Buffer buffer, const OffsetNumber *offsets,
							   int n);

/* The pages that a batch's tuples lie in */
typedef struct HwcPinnedPages
{
	int limit;
	int count;
	Buffer buffers[HWC_MAX_PINNED_PAGES];
} HwcPinnedPages;

extern void hwc_pinned_pages_init(HwcPinnedPages *pins, Relation table);
extern void hwc_pinned_pages_release(HwcPinnedPages *pins);

#endif
