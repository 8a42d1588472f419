/*
 * heap_fetcher.h
 *	  The visible tuples that index entries point to.
 */
#ifndef HWC_HEAP_FETCHER_H
#define HWC_HEAP_FETCHER_H

#include "batch/deform.h"
#include "exec/index_entries.h"
#include "exec/page_finder.h"

typedef struct HwcHeapFetcher
{
	HwcPageFinder pages;
	Snapshot snapshot;
	int prefix;		  /* bytes of a tuple's data that hold all wanted columns; -1 if that varies */
	int reach;		  /* bytes of a tuple that are worth prefetching */
	bool reads_ahead; /* ask the kernel for pages that are not in shared buffers? */
	int64 visits;	  /* entries for which the table was consulted */
	int64 fetched;	  /* those of them that were visible */
} HwcHeapFetcher;

/* "heap" says which columns are wanted.  NULL means none. */
extern void hwc_heap_fetcher_init(HwcHeapFetcher *fetcher, Relation table, Snapshot snapshot,
								  const HwcHeapBatch *heap);

/*
 * Refills the batch from the selected entries, in their order, with the owner of each tuple.
 * Returns how many entries that took, which is fewer than n if the tuples are large.
 */
extern int hwc_heap_fetch(HwcHeapFetcher *fetcher, const HwcEntries *entries,
						  const uint16 *selected, int n, HwcHeapBatch *heap, HwcRowNumber *owners);

#endif
