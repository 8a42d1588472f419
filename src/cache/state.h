/*
 * state.h
 *	  The state of a scan that reads through the cache, which the files of its reader share.
 */
#ifndef HWC_CACHE_STATE_H
#define HWC_CACHE_STATE_H

#include "access/heap/page_stream.h"
#include "cache/history.h"
#include "cache/proof.h"
#include "cache/reader.h"
#include "codec/segment_builder.h"

StaticAssertDecl(HWC_RANGE_PAGES <= HWC_STREAM_PAGES, "a page stream must take a whole range");

/* The contents of a column's piece.  Its segment follows. */
typedef struct HwcColumnPages
{
	uint64 digests[HWC_RANGE_PAGES]; /* the impossible one for a page that it has no rows of */
	uint32 first_rows[HWC_RANGE_PAGES];
} HwcColumnPages;

/* How much a scan has used of a column */
typedef struct HwcColumnUse
{
	double pages; /* in which some row's value was needed */
	double rows;
} HwcColumnUse;

typedef struct HwcCacheColumn
{
	int position; /* in the batch */
	int held;	  /* in the hold */
	Oid type;	  /* a base type */
	HwcStorage storage;
	const HwcDerivedColumn *derived; /* or NULL */
	HwcColumnHistory history;		 /* before this scan */

	/* In the current range */
	const HwcColumnPages *pages; /* NULL if it is not cached */
	HwcSegmentReader segment;
	int stale_pages;  /* whose latest known digest it does not have */
	int needed_pages; /* so far */
	bool is_dense;	  /* is it needed in many pages here, or was it in the last range? */
	bool is_chosen;	  /* to be filled */

	/* In the current batch */
	bool is_used;
	bool is_read;
	HwcStoredColumn stored;

	HwcColumnUse used;
	HwcColumnUse served; /* the part of that which came from the cache */
	uint64 hits;		 /* pages of the batches in which it was read from the cache */
	double row_bytes;	 /* that it takes in the cache; 0 until a piece has been seen */
	int stated_width;	 /* of its values or its argument, by the statistics; or 0 */
	bool was_filled;	 /* in any range */
	bool was_too_dear;	 /* to be filled in some range */
	HwcSegmentBuilder *builder;

	/* What filling has computed of an expression that the scan needs for few rows */
	int64 unasked_rows;
	int64 unasked_ns; /* of processor time */
} HwcCacheColumn;

/* What a scan may still spend on filling; see policy.c. */
typedef struct HwcFillBudget
{
	double credited_rows; /* whose gain has gone to the statement's balance */
	double spent_ns;
	int repairs;  /* of ranges with few stale pages */
	bool is_full; /* has the cache turned a piece away? */
} HwcFillBudget;

/* The table's proofs are column 0 of the hold. */
#define HWC_HELD_PROOFS 0

struct HwcCacheReader
{
	HwcBatch batch;
	HwcCacheRequest request;
	MemoryContext context;
	int ncolumns;
	HwcCacheColumn *columns;
	HwcCacheColumn **by_position; /* NULL for a system column */
	HwcCacheKey **keys;
	bool has_arena; /* if not, all pages come from the heap */
	HwcHold *hold;
	HwcColumnHistory history; /* of the table */
	HwcFillBudget budget;
	MemoryContext builders;

	/* All rows and pages so far, and the pages that came from the cache */
	double rows;
	double pages;
	double served_pages;
	double examined_pages; /* that needed the tuple check */

	HwcCacheProgress *progress;
	BlockNumber table_pages;

	/* The current range, of whose pages those from "next" to "end" are still to be returned */
	bool is_in_range;
	HwcRangeCheck check;
	int next;
	int end;
	bool checks_pages; /* if not, all of them come from the heap and nothing is recorded */
	int max_pages;	   /* of a batch from the cache */
	bool was_filled;
	bool wants_plan;
	int ctid_pages;				   /* in which some row's ctid has been needed */
	bool needs_most_pages;		   /* did the last range, for that? */
	bool differs[HWC_RANGE_PAGES]; /* from some cached column, by its digest */
	HwcPageStream stream;		   /* of the pages that have to be looked at */
	HwcHeapPage page;			   /* the next one, if it has been taken from the stream */

	/* The current batch: from the heap, or from the cache with perhaps some tuples fetched */
	int first_page;
	int npages;
	bool is_cached;
	bool has_prefetched;
	bool has_tuples;
	int cached_pages; /* of its pages, those that count as such */
	HwcHeapBatch *heap;
	HwcPinnedPages pins;
	HwcScratch scratch;
};

/* A column that is needed in more than one of so many pages is worth reading the range for. */
#define HWC_SPARSE_PAGES 32

static inline bool
hwc_is_dense(int needed_pages, int range_pages)
{
	return needed_pages * HWC_SPARSE_PAGES > range_pages;
}

/* How much of a page's start has to be read to find its tuples, going by the pages so far. */
static inline int
hwc_cache_line_pointer_bytes(const HwcCacheReader *reader)
{
	return (int) (SizeOfPageHeaderData +
				  sizeof(ItemIdData) * (Size) (reader->rows / Max(reader->pages, 1)));
}

/* Corrects the counts for some pages of the current batch, which were taken to be cached. */
static inline void
hwc_recount_pages(HwcCacheReader *reader, int pages, HwcPageSource source)
{
	pages = Min(pages, reader->cached_pages);
	reader->cached_pages -= pages;
	reader->request.page_counts[HWC_CACHED_PAGES] -= pages;
	reader->request.page_counts[source] += pages;
}

/* policy.c */
extern void hwc_policy_init(HwcCacheReader *reader);

/* Going by the scan so far, or else by the statistics. */
extern double hwc_policy_rows_per_page(const HwcCacheReader *reader);

/* Marks the columns that are to be filled in the current range.  Are there any? */
extern bool hwc_policy_choose(HwcCacheReader *reader, bool eager);

/* Adds what the scan has gained since the last call to what its statement may spend. */
extern void hwc_policy_credit(HwcCacheReader *reader);

/* Can so many more bytes of its columns come in?  After one no, the answer stays no. */
extern bool hwc_policy_has_room(HwcCacheReader *reader, uint64 bytes);

/* May the scan start to keep proofs for a range that has nothing cached? */
extern bool hwc_policy_wants_proofs(HwcCacheReader *reader);

/* The worth of a column's piece of the current range, or for NULL of all of them together. */
extern double hwc_policy_worth(const HwcCacheReader *reader, const HwcCacheColumn *sparse);

/* fill.c.  Makes pieces of the chosen columns, and returns whether it has read the range. */
extern bool hwc_fill_range(HwcCacheReader *reader);

/* Frees the memory that filling has kept for the next range. */
extern void hwc_fill_release(HwcCacheReader *reader);

/* columns.c */
extern void hwc_cache_columns_init(HwcCacheReader *reader);

/* Takes up the piece that is now held of a column. */
extern void hwc_cache_column_open(HwcCacheReader *reader, HwcCacheColumn *column);

#endif
