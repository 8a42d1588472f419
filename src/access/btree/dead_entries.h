/*
 * dead_entries.h
 *	  Marks the B-tree entries of dead rows, so that later scans skip them.
 */
#ifndef HWC_ACCESS_BTREE_DEAD_ENTRIES_H
#define HWC_ACCESS_BTREE_DEAD_ENTRIES_H

#include "access/heap/fetcher.h"

/* For the entries that the fetcher has found dead.  The caller must hold no page lock. */
extern void hwc_mark_dead_entries(Relation index, const HwcEntries *entries,
								  HwcHeapFetcher *fetcher);

#endif
