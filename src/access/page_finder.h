/*
 * page_finder.h
 *	  Finds a relation's pages in shared buffers early enough to prefetch them.
 *
 * Take many pages through each step before the next, so that their cache misses overlap.
 */
#ifndef HWC_ACCESS_PAGE_FINDER_H
#define HWC_ACCESS_PAGE_FINDER_H

#include "storage/bufmgr.h"
#include "utils/rel.h"

typedef struct HwcPageFinder
{
	Relation relation;
	bool shared; /* a temporary table's pages are only ever read, not found */
	uint32 salt;
	int64 distance; /* from block number to buffer, at the last look-up */
} HwcPageFinder;

extern void hwc_page_finder_init(HwcPageFinder *finder, Relation relation);

/* Where the page may be, or InvalidBuffer.  Prefetches what the next step reads. */
extern Buffer hwc_page_guess(const HwcPageFinder *finder, BlockNumber block);

/*
 * Where the page was a moment ago, or InvalidBuffer.  The buffer is neither pinned nor locked,
 * so what is read from it may only choose what to prefetch.
 */
extern Buffer hwc_page_confirm(HwcPageFinder *finder, BlockNumber block, Buffer guess);

/* ReadBuffer(), which is quicker given what the step before returned. */
extern Buffer hwc_page_pin(const HwcPageFinder *finder, BlockNumber block, Buffer found);

/* From such a buffer: where an item may start, always within the page. */
static inline const char *
hwc_peek_item(Buffer buffer, OffsetNumber offset)
{
	Page page = BufferGetPage(buffer);
	ItemIdData item = *(volatile ItemIdData *) PageGetItemId(page, offset);

	return (const char *) page + item.lp_off % BLCKSZ;
}

#endif
