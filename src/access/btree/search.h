/*
 * search.h
 *	  Makes a search for each of a series of rows, with core's B-tree code.
 */
#ifndef HWC_ACCESS_BTREE_SEARCH_H
#define HWC_ACCESS_BTREE_SEARCH_H

#include "nodes/execnodes.h"

#include "access/index_entries.h"

typedef struct HwcBtreeSearcher HwcBtreeSearcher;

typedef struct HwcSearchSpec
{
	ScanState *state;
	Relation index;
	ScanDirection direction;
	bool index_only;
	ScanKey keys;
	int nkeys;

	/* Sets the keys for a row.  Their values must last until the context is used again. */
	void (*set_keys)(void *argument, int row, ExprContext *context);
	void *argument;
} HwcSearchSpec;

extern HwcBtreeSearcher *hwc_btree_searcher_create(const HwcSearchSpec *spec);

/* Makes a lone search share the leaves with other processes. */
extern void hwc_btree_searcher_share(HwcBtreeSearcher *searcher, ParallelIndexScanDesc shared);

/* Lets that search start over, once all the others have stopped. */
extern void hwc_btree_searcher_reset_shared(HwcBtreeSearcher *searcher);

/* Starts on the rows from "first" up to "end". */
extern void hwc_btree_searcher_reset(HwcBtreeSearcher *searcher, int first, int end);

/*
 * Adds entries, in the order of the rows and then of the index.  For HWC_MATCH_ANY, the
 * searches of several rows take turns.  Returns false if all searches have ended.
 */
extern bool hwc_btree_search(HwcBtreeSearcher *searcher, HwcEntries *entries,
							 const HwcEntryRequest *request);

extern void hwc_btree_searcher_end(HwcBtreeSearcher *searcher);

typedef struct HwcEntryCount
{
	double entries;
	double runs; /* of entries that point to the same page of the table */
} HwcEntryCount;

/* Counts the matches on the next leaf of a B-tree scan that goes forward.  False at the end. */
extern bool hwc_btree_count_leaf(struct IndexScanDescData *scan, HwcEntryCount *count);

#endif
