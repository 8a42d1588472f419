/*
 * index_entries.c
 *	  What a scan keeps of an index entry until it fetches the row.
 *
 * An index-only scan must consult the visibility map while the index page is pinned: VACUUM
 * waits for that pin before it removes the entry and marks the table's page.  Fetching the row
 * can wait, since one that takes over the TID meanwhile is too new for our snapshot.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/visibilitymap.h"
#include "access/xact.h"
#include "storage/predicate.h"

#include "access/index_entries.h"

HwcEntries *
hwc_entries_create(void)
{
	return memset(palloc(sizeof(HwcEntries)), 0, offsetof(HwcEntries, tids));
}

void
hwc_entries_serve_index_only(HwcEntries *entries, Relation table, Snapshot snapshot,
							 int image_attributes)
{
	entries->table = table;
	entries->snapshot = snapshot;
	entries->image_attributes = image_attributes;
	if (image_attributes > 0)
		hwc_scratch_init(&entries->scratch);
}

void
hwc_entries_clear(HwcEntries *entries)
{
	if (entries->image_attributes > 0 && entries->count > 0)
		hwc_scratch_reset(&entries->scratch);
	entries->count = entries->norigins = 0;
	entries->any_dead = false;
}

void
hwc_entries_note_dead(HwcEntries *entries, int entry)
{
	if (!entries->any_dead)
		memset(entries->dead, 0, entries->count);
	entries->ever_dead = entries->any_dead = entries->dead[entry] = true;
}

/* Both kinds of tuple lay out their values and their bitmap of NULLs alike. */
static HeapTupleHeader
image_of(HwcEntries *entries, IndexTuple tuple)
{
	Size start = IndexInfoFindDataOffset(tuple->t_info);
	Size end = hwc_end_of_values(tuple);
	Size header = MAXALIGN(SizeofHeapTupleHeader + sizeof(IndexAttributeBitMapData));
	HeapTupleHeader image = hwc_scratch_alloc(&entries->scratch, header + end - start);

	image->t_infomask = IndexTupleHasNulls(tuple) ? HEAP_HASNULL : 0;
	image->t_infomask2 = (uint16) entries->image_attributes;
	image->t_hoff = (uint8) header;
	if (IndexTupleHasNulls(tuple))
		memcpy(image->t_bits, tuple + 1, sizeof(IndexAttributeBitMapData));
	memcpy((char *) image + header, (char *) tuple + start, end - start);
	return image;
}

void
hwc_entries_add_indexed(HwcEntries *entries, IndexTuple tuple, const ItemPointerData *tids, int n)
{
	HeapTupleHeader image = entries->image_attributes > 0 ? image_of(entries, tuple) : NULL;
	BlockNumber block = InvalidBlockNumber;
	bool visible = false;

	for (int i = 0; i < n; i++)
	{
		if (ItemPointerGetBlockNumberNoCheck(&tids[i]) != block)
		{
			block = ItemPointerGetBlockNumberNoCheck(&tids[i]);
			visible = VM_ALL_VISIBLE(entries->table, block, &entries->map_buffer);

			/* Nobody will look at the row, so only this lock can tell of a later write to it. */
			if (visible && IsolationIsSerializable())
				PredicateLockPage(entries->table, block, entries->snapshot);
		}
		entries->images[entries->count + i] = image;
		entries->visible[entries->count + i] = visible;
	}
}
