/*
 * searches.h
 *	  The searches that an HwcIndexScan makes in one index.
 */
#ifndef HWC_OPS_INDEX_SCAN_SEARCHES_H
#define HWC_OPS_INDEX_SCAN_SEARCHES_H

#include "access/btree/reader.h"
#include "access/btree/search.h"
#include "cost/ways.h"
#include "ops/index_scan/index_scan.h"
#include "ops/index_scan/key_list.h"

typedef struct HwcIndexSearches
{
	HwcNode *node;
	Relation index;
	List *conditions;

	ScanKey keys;
	int nkeys;
	IndexRuntimeKeyInfo *runtime_keys;
	int nruntime_keys;
	const HwcBatch *outer; /* under a join */

	HwcBtreeSearcher *searcher;
	HwcBtreeReader *reader; /* if it can stand in for the searcher */
	bool reads_directly;	/* does it, for the current rows? */

	/* For a scan that is no join's, and has an IN list */
	HwcKeyList *list;
	bool is_at_start; /* so that the list has yet to be looked at */
	bool reads_list;

	HwcLookUpCounts counts; /* the first index's include the table's pages */
	HwcLookUpPrices prices; /* zeros until they are needed */
} HwcIndexSearches;

/* Opens the index.  A scan that is no join's then starts on its one search. */
extern void hwc_index_searches_begin(HwcIndexSearches *searches, HwcNode *node, Oid index,
									 List *conditions);
extern void hwc_index_searches_rescan(HwcIndexSearches *searches);
extern void hwc_index_searches_end(HwcIndexSearches *searches);

/*
 * Starts on a search for each of some rows of a join's outer batch.  hwc's reader takes all of a
 * key's entries on a leaf, so a consumer that wants just the first of many does without it.
 */
extern void hwc_index_searches_start(HwcIndexSearches *searches, const HwcBatch *outer, int first,
									 int end, bool wants_few);

/* Adds entries as hwc_btree_read() does.  False at the end. */
extern bool hwc_index_searches_read(HwcIndexSearches *searches, HwcEntries *entries,
									const HwcEntryRequest *request);

#endif
