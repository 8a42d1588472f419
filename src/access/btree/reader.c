/*
 * reader.c
 *	  Searches B-tree pages directly, by the rules in core's nbtree/README.
 *
 * Inner pages that are visited often are copied, as arrays of numbers.  A copy goes
 * stale, which a reader of a Lehman and Yao tree must expect of any page that it has
 * let go: keys only ever move right, and a deleted page is not reused while our
 * snapshot lives.  So a stale link lands at or left of the place.  That may be far left
 * if the index is growing, so the search then starts again from the current root.  When
 * such detours have cost as much as making the copies did, the copies are dropped.
 *
 * The bounds of a leaf say roughly where in it a key lies.  Keys go in groups through
 * the steps that prefetch that place, and the search starts there.  One page is
 * locked at a time.  As in core, all of a key's entries on a page are taken at once,
 * together with the link to the right, so that a split neither hides nor repeats any.
 * Only a join that needs a single match, and does not mind repeats, takes fewer.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "access/btree/reader.h"
#include "access/page_finder.h"
#include "kernel/cpu.h"
#include "types/type.h"

/* This many keys go through each step of prefetching together. */
#define GROUP 32

/* Copying an inner page takes about as long as this many searches of it. */
#define VISITS_BEFORE_COPY 16

/* A downlink, with the copy of the page that it leads to, if there is one. */
typedef struct Link
{
	BlockNumber block;
	int visits;
	struct Copy *copy;
} Link;

typedef struct Copy
{
	int level;
	int nlinks;
	Link *links;

	/* Link i is for keys from bounds[i] up to bounds[i + 1]. */
	HwcBtreeKey bounds[FLEXIBLE_ARRAY_MEMBER];
} Copy;

/* Where the search for a key goes on. */
typedef struct Place
{
	BlockNumber block;
	Buffer buffer;
	float depth; /* into the leaf, from 0 to 1; negative if not known */
	OffsetNumber offset;
} Place;

#define MAX_BOOKMARK_BYTES 48

/*
 * The next entry of a key that has been put off.  An entry's values and TID fix its position
 * in the index, so if both are found again, no entry before them is new to our snapshot.
 */
typedef struct Bookmark
{
	BlockNumber block;
	OffsetNumber offset; /* invalid for the key's first entry on that page */
	uint16 posting;
	ItemPointerData tid;
	bool has_nulls;
	uint8 nbytes;
	char bytes[MAX_BOOKMARK_BYTES];
} Bookmark;

struct HwcBtreeReader
{
	Relation index;
	Relation table;
	int index_columns;
	HwcBtreeLayout layout;
	HwcPageFinder pages;
	Link root;
	MemoryContext copies;
	int ncopies;
	int detours; /* since the copies were last dropped */

	/* Keys that are put off move to the front, for the next pass. */
	Bookmark *bookmarks;
	int nput_off;
	int pass;

	int nkeys;
	HwcBtreeKey keys[HWC_BATCH_ROWS];
	HwcRowNumber owners[HWC_BATCH_ROWS];
	int next;	 /* the key being read */
	int located; /* keys before this have a place */
	Place places[GROUP];
	bool continues; /* has the key being read moved on from its first leaf? */

	Buffer locked; /* only within a call */
	BlockNumber locked_block;
};

bool
hwc_btree_can_read_columns(Relation index, int ncolumns)
{
	int bits = 0;

	if (index->rd_rel->relam != BTREE_AM_OID || ncolumns == 0 ||
		ncolumns > Min(HWC_MAX_BTREE_KEYS, IndexRelationGetNumberOfKeyAttributes(index)))
		return false;
	for (int c = 0; c < ncolumns; c++)
	{
		int length = TupleDescAttr(RelationGetDescr(index), c)->attlen;

		/* Only core's own operator families are known to put these types in numeric order. */
		if (index->rd_indoption[c] != 0 || index->rd_opfamily[c] >= FirstNormalObjectId ||
			!hwc_is_integer_equality(hwc_type(index->rd_opcintype[c])->comparisons[HWC_EQ]) ||
			length != hwc_storage_of(index->rd_opcintype[c]).length)
			return false;
		bits += hwc_btree_column_bits(length);
	}
	return bits <= HWC_BTREE_KEY_BITS;
}

bool
hwc_btree_can_read(Relation index, List *conditions, ScanDirection direction)
{
	ListCell *cell;

	foreach(cell, conditions)
	{
		const OpExpr *condition = lfirst(cell);

		if (!IsA(condition, OpExpr) || !hwc_is_integer_equality(condition->opfuncid) ||
			!IsA(linitial(condition->args), Var) ||
			!(IsA(lsecond(condition->args), Param) || IsA(lsecond(condition->args), Const)) ||
			((const Var *) linitial(condition->args))->varattno != foreach_current_index(cell) + 1)
			return false;
	}
	return !ScanDirectionIsBackward(direction) &&
		   hwc_btree_can_read_columns(index, list_length(conditions));
}

HwcBtreeReader *
hwc_btree_reader_create(Relation index, Relation table, int ncolumns)
{
	HwcBtreeReader *reader;
	bool ordered_by_tid;
	bool deduplicated;

	/*
	 * SERIALIZABLE and expiring snapshots need core's checks on every page.  An index that
	 * was built before PostgreSQL 12 does not keep equal keys in the order of their TIDs.
	 */
	if (IsolationIsSerializable() || HWC_SNAPSHOTS_EXPIRE)
		return NULL;
	_bt_metaversion(index, &ordered_by_tid, &deduplicated);
	if (!ordered_by_tid)
		return NULL;

	reader = palloc(sizeof(HwcBtreeReader));
	memset(reader, 0, offsetof(HwcBtreeReader, keys));
	reader->index = index;
	reader->table = table;
	reader->index_columns = IndexRelationGetNumberOfAttributes(index);
	reader->layout.ncolumns = ncolumns;
	for (int c = 0; c < ncolumns; c++)
		reader->layout.lengths[c] = TupleDescAttr(RelationGetDescr(index), c)->attlen;
	hwc_page_finder_init(&reader->pages, index);
	reader->copies =
		AllocSetContextCreate(CurrentMemoryContext, "hwc inner pages", ALLOCSET_START_SMALL_SIZES);
	reader->root.block = P_NONE;
	reader->locked = InvalidBuffer;
	hwc_btree_reader_reset(reader);
	return reader;
}

void
hwc_btree_reader_reset(HwcBtreeReader *reader)
{
	reader->nkeys = reader->next = reader->located = reader->nput_off = reader->pass = 0;
	reader->continues = false;
}

void
hwc_btree_reader_add(HwcBtreeReader *reader, int owner, const int64 *values)
{
	HwcBtreeKey key = 0;

	pgstat_count_index_scan(reader->index);
	for (int c = 0; c < reader->layout.ncolumns; c++)
	{
		int length = reader->layout.lengths[c];

		if ((int64) hwc_sign_extend(values[c], length) != values[c])
			return;
		key = hwc_btree_append(key, values[c], length);
	}
	reader->owners[reader->nkeys] = (HwcRowNumber) owner;
	reader->keys[reader->nkeys++] = key;
}

static void
unlock(HwcBtreeReader *reader)
{
	if (reader->locked != InvalidBuffer)
		_bt_relbuf(reader->index, reader->locked);
	reader->locked = InvalidBuffer;
}

static Page
lock(HwcBtreeReader *reader, BlockNumber block, Buffer found)
{
	if (reader->locked == InvalidBuffer || reader->locked_block != block)
	{
		unlock(reader);
		CHECK_FOR_INTERRUPTS();
		reader->locked = hwc_page_pin(&reader->pages, block, found);
		reader->locked_block = block;
		_bt_lockbuf(reader->index, reader->locked, BT_READ);
		_bt_checkpage(reader->index, reader->locked);
	}
	return BufferGetPage(reader->locked);
}

static inline IndexTuple
tuple_at(Page page, int offset)
{
	return (IndexTuple) PageGetItem(page, PageGetItemId(page, offset));
}

static inline HwcBtreeKey
key_at(const HwcBtreeReader *reader, Page page, int offset)
{
	return hwc_btree_pack(&reader->layout, tuple_at(page, offset), HWC_MAX_BTREE_KEYS);
}

static inline int
columns_of_pivot(const HwcBtreeReader *reader, IndexTuple pivot)
{
	return BTreeTupleIsPivot(pivot)
			   ? ItemPointerGetOffsetNumberNoCheck(&pivot->t_tid) & BT_OFFSET_MASK
			   : reader->index_columns;
}

/* The least key whose entries all lie to the right of this pivot. */
static inline HwcBtreeKey
bound_of(const HwcBtreeReader *reader, IndexTuple pivot)
{
	int columns = columns_of_pivot(reader, pivot);

	return hwc_btree_pack(&reader->layout, pivot, columns) +
		   (columns > reader->layout.ncolumns || BTreeTupleGetHeapTID(pivot) != NULL);
}

static HwcBtreeKey
upper_bound_of(const HwcBtreeReader *reader, Page page)
{
	return P_RIGHTMOST(BTPageGetOpaque(page)) ? HWC_BTREE_KEY_INFINITY
											  : bound_of(reader, tuple_at(page, P_HIKEY));
}

/* Is the page live, with no need to move right for this key? */
static inline bool
reaches(const HwcBtreeReader *reader, Page page, HwcBtreeKey key)
{
	return !P_IGNORE(BTPageGetOpaque(page)) && key < upper_bound_of(reader, page);
}

/* Locks the page of this level on which the key's entries start. */
static Page
move_right(HwcBtreeReader *reader, BlockNumber block, Buffer found, HwcBtreeKey key)
{
	for (;; found = InvalidBuffer)
	{
		Page page = lock(reader, block, found);
		BTPageOpaque opaque = BTPageGetOpaque(page);

		if (reaches(reader, page, key))
			return page;
		if (P_RIGHTMOST(opaque))
			ereport(ERROR, (errcode(ERRCODE_INDEX_CORRUPTED),
							errmsg("fell off the end of index \"%s\"",
								   RelationGetRelationName(reader->index))));
		block = opaque->btpo_next;
	}
}

/* Gives the link a copy of its page, if that is a live inner page. */
static void
copy_page(HwcBtreeReader *reader, Link *link, HwcBtreeKey lower_bound)
{
	Page page = lock(reader, link->block, InvalidBuffer);
	BTPageOpaque opaque = BTPageGetOpaque(page);
	int first = P_FIRSTDATAKEY(opaque);
	int n;
	Size size;
	Copy *copy;

	if (P_IGNORE(opaque) || P_ISLEAF(opaque))
		return;
	n = (int) PageGetMaxOffsetNumber(page) - first + 1;
	size = offsetof(Copy, bounds) + (n + 1) * sizeof(HwcBtreeKey);
	copy = MemoryContextAlloc(reader->copies, size + n * sizeof(Link));
	reader->ncopies++;

	copy->level = (int) opaque->btpo_level;
	copy->nlinks = n;
	copy->links = (Link *) ((char *) copy + size);
	for (int i = 0; i < n; i++)
	{
		copy->bounds[i] = i == 0 ? lower_bound : bound_of(reader, tuple_at(page, first + i));
		copy->links[i] = (Link){.block = BTreeTupleGetDownLink(tuple_at(page, first + i))};
	}
	copy->bounds[n] = upper_bound_of(reader, page);
	link->copy = copy;
}

/* P_NONE for an index without a root, which has no entry that our snapshot could see. */
static BlockNumber
current_root(HwcBtreeReader *reader)
{
	unlock(reader);
	reader->locked = hwc_btree_root(reader->index, reader->table);
	if (reader->locked == InvalidBuffer)
		return P_NONE;
	return reader->locked_block = BufferGetBlockNumber(reader->locked);
}

/* For a search that has followed a stale link.  Returns where to start again. */
static BlockNumber
take_detour(HwcBtreeReader *reader)
{
	reader->detours++;
	return current_root(reader);
}

/* Finds the key's leaf from the given block down, in the pages themselves. */
static Place
descend_in_place(HwcBtreeReader *reader, BlockNumber block, HwcBtreeKey key)
{
	for (;;)
	{
		Page page = move_right(reader, block, InvalidBuffer, key);
		BTPageOpaque opaque = BTPageGetOpaque(page);
		int low = P_FIRSTDATAKEY(opaque);

		if (P_ISLEAF(opaque))
			return (Place){.block = reader->locked_block, .depth = -1};
		for (int high = (int) PageGetMaxOffsetNumber(page); low < high;)
		{
			int middle = (low + high + 1) / 2;

			if (bound_of(reader, tuple_at(page, middle)) <= key)
				low = middle;
			else
				high = middle - 1;
		}
		block = BTreeTupleGetDownLink(tuple_at(page, low));
		if (opaque->btpo_level == 1)
			return (Place){.block = block, .depth = -1};
	}
}

/* The key as a float.  A cast from 128 bits would be a slow library call. */
static inline float
magnitude(HwcBtreeKey key)
{
	return (float) (int64) (key >> 65) * 0x1p65F + (float) (int64) ((uint64) (key >> 2) >> 1) * 8 +
		   (float) (int) (key & 7);
}

/*
 * Finds the key's leaf through the copies, as far down as there are any, and copies a page
 * that has been visited often enough.  If the last copy has both bounds of the leaf, the
 * key's position between them predicts its position on the leaf.
 */
static Place
descend(HwcBtreeReader *reader, HwcBtreeKey key)
{
	Link *link = &reader->root;
	HwcBtreeKey lower_bound = 0;

	for (;;)
	{
		const HwcBtreeKey *bound;
		const Copy *copy;

		if (link->copy == NULL && link->visits < VISITS_BEFORE_COPY &&
			++link->visits == VISITS_BEFORE_COPY &&
			MemoryContextMemAllocated(reader->copies, false) < work_mem * (Size) 1024)
			copy_page(reader, link, lower_bound);
		copy = link->copy;
		if (copy == NULL || key >= copy->bounds[copy->nlinks])
		{
			bool stale = !reaches(reader, lock(reader, link->block, InvalidBuffer), key);

			return descend_in_place(reader, stale ? take_detour(reader) : link->block, key);
		}

		bound = copy->bounds;
		for (int n = copy->nlinks; n > 1; n -= n / 2)
			bound += bound[n / 2] <= key ? n / 2 : 0;
		link = &copy->links[bound - copy->bounds];
		lower_bound = bound[0];
		if (copy->level > 1)
			continue;
		if (bound[0] == 0 || bound[1] == HWC_BTREE_KEY_INFINITY || key < bound[0])
			return (Place){.block = link->block, .depth = -1};
		return (Place){.block = link->block,
					   .depth = magnitude(key - bound[0]) / magnitude(bound[1] - bound[0])};
	}
}

/*
 * Finds places for the next group of keys.  Each loop prefetches what the next one reads: the
 * leaves' headers, then their line pointers, then the tuples around each predicted position.
 * The leaves are not pinned, so what is read from them is only a hint.
 */
static void
locate_group(HwcBtreeReader *reader)
{
	int n = Min(reader->nkeys - reader->located, GROUP);
	Place *places = reader->places;

	if (reader->detours > reader->ncopies * (VISITS_BEFORE_COPY / 4))
	{
		MemoryContextReset(reader->copies);
		reader->ncopies = reader->detours = 0;
		reader->root = (Link){.block = current_root(reader)};
	}
	for (int i = 0; i < n; i++)
	{
		places[i] = descend(reader, reader->keys[reader->located + i]);
		places[i].buffer = hwc_page_guess(&reader->pages, places[i].block);
		if (places[i].buffer != InvalidBuffer)
			__builtin_prefetch(BufferGetPage(places[i].buffer));
	}
	unlock(reader);
	reader->located += n;

	for (Place *place = places; place < places + n; place++)
	{
		PageHeader page;
		Size items;

		place->buffer = hwc_page_confirm(&reader->pages, place->block, place->buffer);
		if (place->buffer == InvalidBuffer)
			continue;
		page = (PageHeader) BufferGetPage(place->buffer);
		items = (*(volatile uint16 *) &page->pd_lower - SizeOfPageHeaderData) / sizeof(ItemIdData);
		items = Min(items, MaxIndexTuplesPerPage);
		place->offset =
			P_FIRSTKEY + (int) ((float) items * (place->depth < 0 ? 0.5F : place->depth));
		__builtin_prefetch(PageGetItemId((Page) page, place->offset));
		__builtin_prefetch((char *) page + BLCKSZ - 1);
		__builtin_prefetch(hwc_peek_item(place->buffer, P_HIKEY));
	}
	for (Place *place = places; place < places + n; place++)
		if (place->buffer != InvalidBuffer)
			for (int line = -2; line <= 2; line++)
				__builtin_prefetch(hwc_peek_item(place->buffer, place->offset) +
								   line * HWC_CACHE_LINE);
}

/* The first offset whose key is not less.  Steps away from the guess double, then halve. */
HWC_INLINE int
search_leaf(const HwcBtreeReader *reader, Page page, HwcBtreeKey key, const Place *place)
{
	int low = P_FIRSTDATAKEY(BTPageGetOpaque(page));
	int high = (int) PageGetMaxOffsetNumber(page) + 1;
	int probe = place->depth < 0 ? 0 : Min(place->offset, high - 1);

	for (int step = 1; low < high; step = Min(2 * step, MaxIndexTuplesPerPage))
	{
		if (probe < low || probe >= high)
		{
			probe = (low + high) / 2;
			step = MaxIndexTuplesPerPage;
		}
		if (key_at(reader, page, probe) < key)
		{
			low = probe + 1;
			probe += step;
		}
		else
		{
			high = probe;
			probe -= step;
		}
	}
	return low;
}

/* Locks the first leaf that may have entries of the key. */
static Page
find_leaf(HwcBtreeReader *reader, Place *place, HwcBtreeKey key)
{
	Page page = lock(reader, place->block, place->buffer);

	if (reaches(reader, page, key))
		return page;
	*place = descend_in_place(reader, take_detour(reader), key);
	return move_right(reader, place->block, InvalidBuffer, key);
}

/* Fails for a tuple that is too wide.  A leaf holds few such tuples, so all can be taken. */
static bool
set_bookmark(Bookmark *bookmark, BlockNumber block, Page page, int offset, int posting)
{
	IndexTuple tuple = tuple_at(page, offset);
	Size nbytes = hwc_end_of_values(tuple) - sizeof(IndexTupleData);
	int ntids;

	if (nbytes > MAX_BOOKMARK_BYTES)
		return false;
	*bookmark = (Bookmark){.block = block,
						   .offset = offset,
						   .posting = posting,
						   .tid = hwc_tids_of(tuple, &ntids)[posting],
						   .has_nulls = IndexTupleHasNulls(tuple),
						   .nbytes = nbytes};
	memcpy(bookmark->bytes, tuple + 1, nbytes);
	return true;
}

static bool
bookmark_holds(const Bookmark *bookmark, Page page)
{
	IndexTuple tuple;
	const ItemPointerData *tids;
	int ntids;

	if (bookmark->offset < P_FIRSTDATAKEY(BTPageGetOpaque(page)) ||
		bookmark->offset > PageGetMaxOffsetNumber(page))
		return false;
	tuple = tuple_at(page, bookmark->offset);
	tids = hwc_tids_of(tuple, &ntids);
	return bookmark->posting < ntids &&
		   memcmp(&tids[bookmark->posting], &bookmark->tid, sizeof(ItemPointerData)) == 0 &&
		   (bool) IndexTupleHasNulls(tuple) == bookmark->has_nulls &&
		   hwc_end_of_values(tuple) - sizeof(IndexTupleData) == bookmark->nbytes &&
		   memcmp(tuple + 1, bookmark->bytes, bookmark->nbytes) == 0;
}

/*
 * Takes about "limit" of the key's entries on the locked leaf, from the given TID of the given
 * tuple on.  Returns whether there may be more, and then says in "rest" where.
 */
HWC_INLINE bool
read_leaf(HwcBtreeReader *reader, int offset, int posting, int limit, HwcEntries *entries,
		  Bookmark *rest)
{
	HwcBtreeKey key = reader->keys[reader->next];
	int owner = reader->owners[reader->next];
	Page page = BufferGetPage(reader->locked);
	BTPageOpaque opaque = BTPageGetOpaque(page);
	int last = (int) PageGetMaxOffsetNumber(page);
	IndexTuple high_key;

	/* Reading the LSN takes a spinlock, and is of use only once dead rows have turned up. */
	XLogRecPtr lsn = entries->ever_dead ? BufferGetLSNAtomic(reader->locked) : InvalidXLogRecPtr;

	for (; offset <= last; offset++, posting = 0)
	{
		IndexTuple tuple = tuple_at(page, offset);
		const ItemPointerData *tids;
		int n;

		if (key_at(reader, page, offset) != key)
			return false;

		/* The primary's idea of a dead entry does not hold on a standby. */
		if (ItemIdIsDead(PageGetItemId(page, offset)) && !TransactionStartedDuringRecovery())
			continue;
		tids = hwc_tids_of(tuple, &n) + posting;
		n -= posting;
		if (n > limit && set_bookmark(rest, reader->locked_block, page, offset, posting + limit))
		{
			if (limit > 0)
				hwc_entries_add(entries, owner, tuple, tids, limit);
			return true;
		}
		hwc_entries_add(entries, owner, tuple, tids, n);
		hwc_entries_note_origin(entries, n, reader->locked_block, offset, lsn);
		limit = Max(limit - n, 0);
	}
	if (P_RIGHTMOST(opaque))
		return false;
	high_key = tuple_at(page, P_HIKEY);
	rest->block = opaque->btpo_next;
	rest->offset = InvalidOffsetNumber;
	return hwc_btree_pack(&reader->layout, high_key, columns_of_pivot(reader, high_key)) <= key;
}

static bool
read_from_place(HwcBtreeReader *reader, int limit, HwcEntries *entries, Bookmark *rest)
{
	HwcBtreeKey key = reader->keys[reader->next];
	Place *place = &reader->places[reader->next % GROUP];
	Page page = reader->continues ? move_right(reader, place->block, InvalidBuffer, key)
								  : find_leaf(reader, place, key);

	return read_leaf(reader, search_leaf(reader, page, key, place), 0, limit, entries, rest);
}

static bool
read_from_bookmark(HwcBtreeReader *reader, int limit, HwcEntries *entries, Bookmark *rest)
{
	HwcBtreeKey key = reader->keys[reader->next];
	const Bookmark *bookmark = &reader->bookmarks[reader->next];
	Page page = move_right(reader, bookmark->block, InvalidBuffer, key);

	if (bookmark_holds(bookmark, page))
		return read_leaf(reader, bookmark->offset, bookmark->posting, limit, entries, rest);

	/* If the page has changed, all of it is read, so that a busy page cannot hold us up. */
	if (bookmark->offset != InvalidOffsetNumber)
		limit = HWC_MAX_ENTRIES;
	return read_leaf(reader, search_leaf(reader, page, key, &(Place){.offset = P_FIRSTKEY}), 0,
					 limit, entries, rest);
}

static void
put_off(HwcBtreeReader *reader, const Bookmark *rest)
{
	if (reader->bookmarks == NULL)
		reader->bookmarks =
			MemoryContextAlloc(GetMemoryChunkContext(reader), sizeof(Bookmark) * HWC_BATCH_ROWS);
	reader->keys[reader->nput_off] = reader->keys[reader->next];
	reader->owners[reader->nput_off] = reader->owners[reader->next];
	reader->bookmarks[reader->nput_off++] = *rest;
}

/*
 * Each turn of the loop reads one leaf for one key.  A key with more entries normally goes
 * on to the next leaf.  Under HWC_MATCH_FIRST the call returns first, so that the caller can
 * mark the key's owner as done.  Under HWC_MATCH_ANY the key is put off with a bookmark, and
 * the keys that were put off make up the next pass.
 */
bool
hwc_btree_read(HwcBtreeReader *reader, HwcEntries *entries, const HwcEntryRequest *request)
{
	int limit = HWC_MAX_ENTRIES;

	if (reader->next == reader->nkeys && reader->nput_off > 0)
	{
		reader->nkeys = reader->located = reader->nput_off;
		reader->next = reader->nput_off = 0;
		reader->pass++;
	}
	if (reader->next == reader->nkeys ||
		(reader->root.block == P_NONE && (reader->root.block = current_root(reader)) == P_NONE))
		return false;

	/* A key that keeps coming back takes twice as many entries each time. */
	if (request->matches == HWC_MATCH_ANY)
		limit = request->per_key << Min(reader->pass, 10);

	while (reader->next < reader->nkeys && !hwc_entries_suffice(entries, request->wanted))
	{
		Bookmark rest;
		bool more = false;

		if (reader->next == reader->located)
			locate_group(reader);
		if (request->done == NULL || !request->done[reader->owners[reader->next]])
			more = reader->pass == 0 ? read_from_place(reader, limit, entries, &rest)
									 : read_from_bookmark(reader, limit, entries, &rest);

		reader->continues = more && request->matches != HWC_MATCH_ANY;
		if (reader->continues)
		{
			reader->places[reader->next % GROUP] =
				(Place){.block = rest.block, .offset = P_FIRSTKEY};
			if (request->matches == HWC_MATCH_FIRST)
				break;
			continue;
		}
		if (more)
			put_off(reader, &rest);
		reader->next++;
	}
	unlock(reader);
	pgstat_count_index_tuples(reader->index, entries->count);
	return true;
}
