/*
 * proof.h
 *	  Finds out which tuples a snapshot sees in each page of a range, with as little work as it can.
 *
 * The answer for a page is a digest of its visible tuples.  A cached column keeps the digests of
 * the pages that it was made from, and stands in for a page whose digest is the same.
 */
#ifndef HWC_CACHE_PROOF_H
#define HWC_CACHE_PROOF_H

#include "access/transam.h"

#include "access/heap/page.h"
#include "cache/directory.h"

/* A table is cached in ranges of this many pages, or fewer at the end of a visibility map page. */
#define HWC_RANGE_PAGES 256

extern uint32 hwc_range_of(BlockNumber block);
extern BlockNumber hwc_range_start(uint32 range);

/* That of a page which is unknown, or cannot be cached. */
#define HWC_NO_DIGEST 0

/* No page ever has this one. */
#define HWC_IMPOSSIBLE_DIGEST 1

/* What an earlier scan has found in a page.  It stays true, whoever changes the page. */
typedef struct HwcPageProof
{
	uint64 digest;

	/* A snapshot whose xmin is beyond the horizon sees that in the page with this LSN, unless 0. */
	XLogRecPtr lsn;
	FullTransactionId horizon;

	uint16 nrows;

	/* Any snapshot sees that while the page's bit is set and the map page has the range's LSN. */
	bool all_visible;
} HwcPageProof;

/* A range is busy once so many scans in a row have found changes in it. */
#define HWC_BUSY_SCANS 2

typedef struct HwcRangeProof
{
	XLogRecPtr map_lsn;
	int busy_scans;
	HwcPageProof pages[HWC_RANGE_PAGES]; /* a piece has only as many as it says */
} HwcRangeProof;

typedef struct HwcRangeCheck
{
	Relation table;
	Snapshot snapshot;
	FullTransactionId xmin; /* the snapshot's */
	Buffer map;				/* pinned, or invalid */

	BlockNumber first;
	int npages;
	bool bits[HWC_RANGE_PAGES]; /* the visibility map's */

	/* Until a page is checked, these hold what an earlier scan has found. */
	bool is_checked[HWC_RANGE_PAGES];
	uint64 digests[HWC_RANGE_PAGES];
	uint16 nrows[HWC_RANGE_PAGES];

	/* The stored proofs, with what this scan adds to them */
	HwcPiece *piece;
	HwcRangeProof *proof;
	bool was_stored;
	bool has_news;
	bool has_changes;
} HwcRangeCheck;

/* In the current memory context.  The snapshot is an MVCC one. */
extern void hwc_range_check_init(HwcRangeCheck *check, Relation table, Snapshot snapshot);

/* Starts on a range, and checks all pages that the visibility map can.  "stored" may be NULL. */
extern void hwc_range_check_begin(HwcRangeCheck *check, BlockNumber first, int npages,
								  const HwcPiece *stored);

/* Checks one of the others, which the caller has pinned.  That may list its tuples. */
extern void hwc_range_check_page(HwcRangeCheck *check, int position, HwcHeapPage *page);

static inline bool
hwc_range_is_busy(const HwcRangeCheck *check)
{
	return check->proof->busy_scans == HWC_BUSY_SCANS;
}

/* The range's proofs, or NULL if the stored ones are as good. */
extern HwcPiece *hwc_range_check_result(HwcRangeCheck *check);

/* Drops the pin on the map. */
extern void hwc_range_check_release(HwcRangeCheck *check);

#endif
