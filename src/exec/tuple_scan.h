/*
 * tuple_scan.h
 *	  What HwcIndexScan and HwcBitmapScan share: from entries to batches of tuples.
 */
#ifndef HWC_TUPLE_SCAN_H
#define HWC_TUPLE_SCAN_H

#include "exec/heap_fetcher.h"
#include "exec/node.h"

typedef struct HwcTupleScan
{
	HwcNode node;

	/* Adds about "wanted" entries, or perhaps none.  False at the end. */
	bool (*read)(struct HwcTupleScan *scan, int wanted);

	/* If set, an owner's later entries wait to see whether it is done after its earlier ones. */
	const bool *done;

	HwcHeapFetcher fetcher;
	HwcHeapBatch heap;
	HwcRowNumber owners[HWC_BATCH_ROWS]; /* of the tuples in "heap" */
	int lazy_rows;						 /* how far to read ahead of a consumer that may stop */

	/* The entries that the current round fetches, by their rank among their owner's */
	HwcEntries *entries;
	int next_rank;
	bool has_later_ranks;
	uint16 *selected;
	int nselected;
	int position;
} HwcTupleScan;

/* The caller has initialised "heap".  For an index-only scan, that is over the index's columns. */
extern void hwc_tuple_scan_init(HwcTupleScan *scan, bool index_only);

/* Refills "heap".  False at the end. */
extern bool hwc_tuple_scan_next(HwcTupleScan *scan, bool eager);

/* Drops the entries that are waiting. */
extern void hwc_tuple_scan_restart(HwcTupleScan *scan);
extern void hwc_tuple_scan_end(HwcTupleScan *scan);

#endif
