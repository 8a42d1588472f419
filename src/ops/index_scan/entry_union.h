/*
 * entry_union.h
 *	  The entries that any of several indexes has for each outer row, in the order of a bitmap scan.
 */
#ifndef HWC_OPS_INDEX_SCAN_ENTRY_UNION_H
#define HWC_OPS_INDEX_SCAN_ENTRY_UNION_H

#include "ops/index_scan/searches.h"

typedef struct HwcEntryUnion HwcEntryUnion;

/* It lives in the current memory context. */
extern HwcEntryUnion *hwc_entry_union_create(HwcIndexSearches *arms, int narms);

extern void hwc_entry_union_start(HwcEntryUnion *all, const HwcBatch *outer, int first, int end);

/* Adds entries by owner, and then in the table's order, each once.  False at the end. */
extern bool hwc_entry_union_read(HwcEntryUnion *all, HwcEntries *entries,
								 const HwcEntryRequest *request);

#endif
