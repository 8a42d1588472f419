/*
 * index_entries.h
 *	  Entries of an index that have been read, and whose tuples are still to be fetched.
 */
#ifndef HWC_INDEX_ENTRIES_H
#define HWC_INDEX_ENTRIES_H

#include "access/itup.h"
#include "access/nbtree.h"

#include "batch/batch.h"

/* A reader may finish the page that it is on. */
#define HWC_MAX_ENTRIES (HWC_BATCH_ROWS + MaxTIDsPerBTreePage)

typedef struct HwcEntries
{
	int count;
	ItemPointerData tids[HWC_MAX_ENTRIES];
	HwcRowNumber owners[HWC_MAX_ENTRIES]; /* the row whose key each one matches */

	/* For an index-only scan; "table" is NULL otherwise */
	Relation table;
	Buffer map_buffer;
	bool wants_images;
	bool visible[HWC_MAX_ENTRIES];			 /* by the visibility map */
	HeapTupleHeader images[HWC_MAX_ENTRIES]; /* the index tuple, dressed as a heap tuple */
	int image_attributes;
	HwcScratch scratch;
} HwcEntries;

extern void hwc_entries_clear(HwcEntries *entries);

/* Should a reader that was asked for so many stop? */
extern bool hwc_entries_suffice(const HwcEntries *entries, int wanted);

/* Adds the entries of one index tuple, whose page must still be pinned. */
extern void hwc_entries_add_indexed(HwcEntries *entries, IndexTuple tuple,
									const ItemPointerData *tids, int n);

static inline void
hwc_entries_add(HwcEntries *entries, int owner, IndexTuple tuple, const ItemPointerData *tids,
				int n)
{
	if (entries->table)
		hwc_entries_add_indexed(entries, tuple, tids, n);
	for (int i = 0; i < n; i++, entries->count++)
	{
		entries->tids[entries->count] = tids[i];
		entries->owners[entries->count] = (HwcRowNumber) owner;
	}
}

#endif
