/*
 * index_entries.h
 *	  Entries of an index that have been read, and whose tuples are still to be fetched.
 *
 * An entry is one TID.  Its "owner" is the outer row, within a batch, whose key it matches.
 * An index-only scan also keeps an "image" of the index tuple, which deform.c can read.
 */
#ifndef HWC_ACCESS_INDEX_ENTRIES_H
#define HWC_ACCESS_INDEX_ENTRIES_H

#include "access/itup.h"
#include "access/nbtree.h"

#include "vector/batch.h"

/* A reader that has a batch of entries may still finish the leaf that it is on. */
#define HWC_MAX_ENTRIES (HWC_BATCH_ROWS + MaxTIDsPerBTreePage)

#define HWC_MAX_IMAGE_BYTES ((Size) 256 << 10)

/* Which matches of an outer row a join needs. */
typedef enum HwcMatches
{
	HWC_MATCH_ALL,
	HWC_MATCH_FIRST, /* just the first, and in the order of the outer rows */
	HWC_MATCH_ANY	 /* just one; the order does not matter, and nor do repeats */
} HwcMatches;

typedef struct HwcEntryRequest
{
	int wanted;
	int per_key; /* pause a key after about this many entries, in case one of them suffices */
	bool eager;
	HwcMatches matches;
	const bool *done; /* by owner: has it found its match?  NULL if all matches are needed. */
} HwcEntryRequest;

/* Where entries "first" to "end" - 1 came from: they are the last TIDs of this index tuple. */
typedef struct HwcEntryOrigin
{
	XLogRecPtr lsn; /* of the leaf, from before the entries' rows were fetched; optional */
	BlockNumber leaf;
	OffsetNumber offset;
	uint16 first;
	uint16 end;
} HwcEntryOrigin;

typedef struct HwcEntries
{
	int count;
	int norigins;
	bool any_dead;
	bool ever_dead; /* also among earlier entries */

	/* For an index-only scan; "table" is NULL otherwise */
	Relation table;
	Snapshot snapshot;
	Buffer map_buffer;
	int image_attributes; /* 0 if no images are wanted */
	HwcScratch scratch;

	ItemPointerData tids[HWC_MAX_ENTRIES];
	HwcRowNumber owners[HWC_MAX_ENTRIES]; /* the row whose key each one matches */
	bool dead[HWC_MAX_ENTRIES];			  /* to all transactions; valid if "any_dead" */
	HwcEntryOrigin origins[HWC_MAX_ENTRIES];

	/* For an index-only scan */
	bool visible[HWC_MAX_ENTRIES];			 /* by the visibility map */
	HeapTupleHeader images[HWC_MAX_ENTRIES]; /* the index tuple's values, as a heap tuple */
} HwcEntries;

extern HwcEntries *hwc_entries_create(void);
extern void hwc_entries_serve_index_only(HwcEntries *entries, Relation table, Snapshot snapshot,
										 int image_attributes);
extern void hwc_entries_clear(HwcEntries *entries);
extern void hwc_entries_note_dead(HwcEntries *entries, int entry);

/* Should a reader stop, because it has the wanted entries or their images are large? */
static inline bool
hwc_entries_suffice(const HwcEntries *entries, int wanted)
{
	return entries->count >= wanted || entries->scratch.used >= HWC_MAX_IMAGE_BYTES;
}

/* The part of hwc_entries_add() that only an index-only scan needs. */
extern void hwc_entries_add_indexed(HwcEntries *entries, IndexTuple tuple,
									const ItemPointerData *tids, int n);

/* Adds the entries of one index tuple, whose page must still be pinned. */
static inline void
hwc_entries_add(HwcEntries *entries, int owner, IndexTuple tuple, const ItemPointerData *tids,
				int n)
{
	if (entries->table)
		hwc_entries_add_indexed(entries, tuple, tids, n);
	for (int i = 0, e = entries->count; i < n; i++, e++)
	{
		entries->tids[e] = tids[i];
		entries->owners[e] = (HwcRowNumber) owner;
	}
	entries->count += n;
}

/* Says that the last n entries were the end of this index tuple. */
static inline void
hwc_entries_note_origin(HwcEntries *entries, int n, BlockNumber leaf, OffsetNumber offset,
						XLogRecPtr lsn)
{
	entries->origins[entries->norigins++] = (HwcEntryOrigin){.lsn = lsn,
															 .leaf = leaf,
															 .offset = offset,
															 .first = entries->count - n,
															 .end = entries->count};
}

/* The TIDs of a leaf's tuple. */
static inline const ItemPointerData *
hwc_tids_of(IndexTuple tuple, int *n)
{
	*n = BTreeTupleIsPosting(tuple) ? BTreeTupleGetNPosting(tuple) : 1;
	return BTreeTupleIsPosting(tuple) ? BTreeTupleGetPosting(tuple) : &tuple->t_tid;
}

/* Where the values of a leaf's tuple end. */
static inline Size
hwc_end_of_values(IndexTuple tuple)
{
	return BTreeTupleIsPosting(tuple) ? BTreeTupleGetPostingOffset(tuple) : IndexTupleSize(tuple);
}

#endif
