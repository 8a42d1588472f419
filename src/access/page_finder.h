/*
 * page_finder.h
 *	  Finds a relation's pages in shared buffers early enough to prefetch them.
 *
 * There are three steps: guess, confirm and pin.  Take many pages through each step before
 * the next, so that their cache misses overlap.
 */
#ifndef HWC_ACCESS_PAGE_FINDER_H
#define HWC_ACCESS_PAGE_FINDER_H

#include "storage/bufmgr.h"
#include "utils/rel.h"

typedef struct HwcPageFinder
{
	Relation relation;
	BufferAccessStrategy strategy; /* NULL, unless the owner sets it */
	bool shared;	/* false if the steps before pinning do nothing, as for a temporary table */
	uint32 salt;	/* where the relation's hints start */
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

/* ReadBuffer(), made quicker by what hwc_page_confirm() found. */
extern Buffer hwc_page_pin(const HwcPageFinder *finder, BlockNumber block, Buffer found);

/* Where an item may start in an unpinned buffer.  The address is always within the page. */
static inline const char *
hwc_peek_item(Buffer buffer, OffsetNumber offset)
{
	Page page = BufferGetPage(buffer);
	ItemIdData item = *(volatile ItemIdData *) PageGetItemId(page, offset);

	return (const char *) page + item.lp_off % BLCKSZ;
}

#endif
