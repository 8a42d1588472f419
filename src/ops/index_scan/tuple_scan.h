/*
 * tuple_scan.h
 *	  What HwcIndexScan and HwcBitmapScan share: from entries to batches of tuples.
 */
#ifndef HWC_OPS_INDEX_SCAN_TUPLE_SCAN_H
#define HWC_OPS_INDEX_SCAN_TUPLE_SCAN_H

#include "access/heap/fetcher.h"
#include "node/node.h"
#include "node/pace.h"

/* The entries of one owner that are still to be tried. */
typedef struct HwcCandidates
{
	uint16 next;
	uint16 end;
	uint16 last_round; /* how many the last round tried, apart from free ones */
} HwcCandidates;

typedef struct HwcTupleScan
{
	HwcNode node;
	Relation index; /* in which to mark dead entries; NULL for a bitmap scan */

	/* Adds about as many entries as the request wants, or perhaps none.  False at the end. */
	bool (*read)(struct HwcTupleScan *scan, const HwcEntryRequest *request);
	HwcMatches matches;
	const bool *done; /* see HwcEntryRequest */

	HwcHeapFetcher fetcher;
	HwcHeapBatch heap;
	HwcRowNumber owners[HWC_BATCH_ROWS]; /* of the tuples in "heap" */
	HwcPace pace;

	/* The entries, and those of them that the current round fetches */
	HwcEntries *entries;
	uint16 *selected;
	int nselected;
	int position;

	/* For HWC_MATCH_ANY: the owners in the current round */
	HwcCandidates *candidates;
	int ncandidates;
	int free_tries; /* further entries that a round takes if they are on the same page */
} HwcTupleScan;

/* The caller has initialised "heap".  For an index-only scan, that is over the index's columns. */
extern void hwc_tuple_scan_init(HwcTupleScan *scan, Relation index, bool index_only);

/* Refills "heap".  False at the end. */
extern bool hwc_tuple_scan_next(HwcTupleScan *scan, bool eager);

/* Drops the entries that are waiting, and the pin on the table. */
extern void hwc_tuple_scan_restart(HwcTupleScan *scan);
extern void hwc_tuple_scan_end(HwcTupleScan *scan);

#endif
