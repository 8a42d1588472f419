/*
 * fetcher.h
 *	  The visible tuples that index entries point to.
 */
#ifndef HWC_ACCESS_HEAP_FETCHER_H
#define HWC_ACCESS_HEAP_FETCHER_H

#include "access/heap/deform.h"
#include "access/index_entries.h"
#include "access/page_finder.h"

typedef struct HwcHeapFetcher
{
	HwcPageFinder pages;
	Snapshot snapshot;
	const HwcHeapBatch *columns; /* says which are wanted */
	int prefix; /* bytes of a tuple's data that hold all wanted columns; -1 if that varies */
	int reach;	/* bytes of a tuple that are worth prefetching */

	/* The page that was visited last.  It is locked only within a call. */
	Buffer buffer;
	BlockNumber block;
	bool locked;
	bool all_visible;

	bool one_per_owner; /* skip an owner's entries after its first visible one? */
	int last_owner;		/* of a visible entry; -1 if there was none */

	int64 pages_pinned;
	int64 visits;  /* entries for which the table was consulted */
	int64 fetched; /* those of them that were visible */
} HwcHeapFetcher;

/* At first no columns are wanted. */
extern void hwc_heap_fetcher_init(HwcHeapFetcher *fetcher, Relation table, Snapshot snapshot);
extern void hwc_heap_fetcher_set_columns(HwcHeapFetcher *fetcher, const HwcHeapBatch *columns);

/* Drops the pin, and forgets the owners. */
extern void hwc_heap_fetcher_reset(HwcHeapFetcher *fetcher);

/* Moves to a page that the caller has pinned, and takes over the pin. */
extern void hwc_heap_fetcher_adopt(HwcHeapFetcher *fetcher, BlockNumber block, Buffer pinned);

/* Moves to a page, and returns its last offset. */
extern OffsetNumber hwc_heap_last_offset(HwcHeapFetcher *fetcher, BlockNumber block);

/*
 * Appends the visible tuples of the selected entries to the batch, in their order and with the
 * owner of each, and notes which entries are dead.  Returns how many entries it has dealt with,
 * which is fewer than n if the batch gets full.
 */
extern int hwc_heap_fetch(HwcHeapFetcher *fetcher, HwcEntries *entries, const uint16 *selected,
						  int n, HwcHeapBatch *heap, HwcRowNumber *owners);

/* Have the copied tuples used up the memory of a batch? */
extern bool hwc_heap_batch_is_full(const HwcHeapBatch *heap, const HwcHeapFetcher *fetcher);

/* Is every version of the row that an index entry points to dead to all transactions? */
extern bool hwc_heap_row_is_dead(HwcHeapFetcher *fetcher, ItemPointerData tid);

#endif
