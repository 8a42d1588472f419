/*
 * reader.h
 *	  Reads a table in batches: from the cache where that is current, and otherwise from the heap.
 *
 * The rows and their order are those of a sequential scan.  On its way the reader fills the cache.
 * The batches are for an HwcStage, since a column is decoded only when it is loaded.
 */
#ifndef HWC_CACHE_READER_H
#define HWC_CACHE_READER_H

#include "access/heap/reader.h"
#include "cache/derived.h"
#include "cache/progress.h"

/* Smaller tables are read in little more time than it takes to look for them in the cache. */
#define HWC_MIN_CACHED_PAGES 32

/* Do the settings let this connection use the cache? */
extern bool hwc_cache_is_on(void);

typedef struct HwcCacheReader HwcCacheReader;

/* Each page that a scan passes counts as one of these. */
typedef enum HwcPageSource
{
	HWC_CACHED_PAGES,
	HWC_HEAP_PAGES,	   /* its tuples gave some value, if only to fill the cache */
	HWC_SKIPPED_PAGES, /* cached, and ruled out by its bounds */
	HWC_FILLED_PAGES,  /* besides: once for each column that it has filled */
	HWC_PAGE_COUNTS
} HwcPageSource;

typedef struct HwcCacheRequest
{
	Relation table;
	Snapshot snapshot;
	const Bitmapset *columns;		  /* the positions in the batch that may be loaded */
	const HwcDerivedColumns *derived; /* those past the table's own; may be NULL */
	HwcHeapBatch *heap;				  /* for heap tuples; it wants what all of those need */
	bool feeds_batches;				  /* does one of hwc's nodes take the rows? */
	bool has_filter;
	bool wants_locators; /* in place of ctids; see access/heap/locator.h */
	bool fills_all;		 /* at once, whatever that costs and whether or not it was scanned before */
	double fill_page_ns; /* the most that filling may take for each page that is read; 0 if any */
	int64 *page_counts;	 /* for the reader to add to, by HwcPageSource */
} HwcCacheRequest;

/* May a scan with this snapshot use the cache? */
extern bool hwc_cache_admits(Relation table, Snapshot snapshot, BlockNumber pages);

/* Has such a table been scanned before, so that the cache has something or is going to? */
extern bool hwc_cache_expects(Relation table);

/* In the current memory context.  It reads nothing yet. */
extern HwcCacheReader *hwc_cache_reader_create(HwcCacheRequest request);

/*
 * The caller has begun core's scan, which takes the predicate lock and counts in the statistics.
 * The strategy is that scan's.
 */
extern void hwc_cache_reader_start(HwcCacheReader *reader, HwcCacheProgress *progress,
								   BufferAccessStrategy strategy);

/* A batch of whole pages, with at most so many rows unless one page has more; NULL at the end. */
extern HwcBatch *hwc_cache_reader_next(HwcCacheReader *reader, int rows, bool eager);

/* Says that the bounds of the latest batch have ruled out all its rows. */
extern void hwc_cache_reader_note_skipped(HwcCacheReader *reader);

/* Lets go of all pins.  The reader can then be started again. */
extern void hwc_cache_reader_stop(HwcCacheReader *reader);

/*
 * Tells the cache that a query has scanned this share of the wanted columns, with this reader or
 * without it.  A later scan fills them.
 */
extern void hwc_cache_reader_conclude(HwcCacheReader *reader, double share,
									  BlockNumber table_pages);

#endif
