/*
 * index_entries.c
 *	  What an index-only scan keeps of an entry.
 *
 * The visibility map must be consulted while the index page is pinned: VACUUM
 * waits for that pin before it removes the entry and marks the table's page.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/visibilitymap.h"

#include "exec/index_entries.h"

#define MAX_IMAGE_BYTES ((Size) 256 << 10)

void
hwc_entries_clear(HwcEntries *entries)
{
	entries->count = 0;
	if (entries->wants_images)
		hwc_scratch_reset(&entries->scratch);
}

bool
hwc_entries_suffice(const HwcEntries *entries, int wanted)
{
	return entries->count >= wanted || entries->scratch.used >= MAX_IMAGE_BYTES;
}

/* Both kinds of tuple lay out their values and their bitmap of NULLs alike. */
static HeapTupleHeader
image_of(HwcEntries *entries, IndexTuple tuple)
{
	Size start = IndexInfoFindDataOffset(tuple->t_info);
	Size end =
		BTreeTupleIsPosting(tuple) ? BTreeTupleGetPostingOffset(tuple) : IndexTupleSize(tuple);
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
	HeapTupleHeader image = entries->wants_images ? image_of(entries, tuple) : NULL;

	for (int i = 0; i < n; i++)
	{
		entries->images[entries->count + i] = image;
		entries->visible[entries->count + i] = VM_ALL_VISIBLE(
			entries->table, ItemPointerGetBlockNumberNoCheck(&tids[i]), &entries->map_buffer);
	}
}
