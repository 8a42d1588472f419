/*
 * btree_reader.c
 *	  Searches B-tree pages directly, by the rules in core's nbtree/README.
 *
 * Inner pages that are visited often are copied, as arrays of numbers.  A copy goes
 * stale, which a reader of a Lehman and Yao tree must expect of any page that it has
 * let go: keys only ever move right, and a deleted page is not reused while our
 * snapshot lives.  So a stale link lands at or left of the place, and we move right.
 *
 * The bounds of a leaf say roughly where in it a key lies.  Keys go in groups through
 * the steps that prefetch that place, and the search starts there.  One page is
 * locked at a time.  As in core, all of a key's entries on a page are taken at once,
 * together with the link to the right, so that a split neither hides nor repeats any.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "exec/btree_reader.h"
#include "exec/page_finder.h"
#include "kernel/cpu.h"

#define GROUP 32

/* Copying an inner page takes about as long as this many searches of it. */
#define VISITS_BEFORE_COPY 16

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

struct HwcBtreeReader
{
	Relation index;
	Relation table;
	int index_columns;
	HwcBtreeLayout layout;
	HwcPageFinder pages;
	MemoryContext context;
	int64 spare_bytes; /* for more copies */
	Link root;

	int nkeys;
	HwcBtreeKey keys[HWC_BATCH_ROWS];
	HwcRowNumber owners[HWC_BATCH_ROWS];
	int next;	 /* the key being read */
	int located; /* keys before this have a place */
	Place places[GROUP];

	Buffer locked; /* only within a call */
	BlockNumber locked_block;
};

/* Fewer than a hash join takes for integers, since these must also sort as signed numbers. */
bool
hwc_is_integer_equality(Oid function)
{
	switch (function)
	{
		case F_INT2EQ:
		case F_INT24EQ:
		case F_INT28EQ:
		case F_INT42EQ:
		case F_INT4EQ:
		case F_INT48EQ:
		case F_INT82EQ:
		case F_INT84EQ:
		case F_INT8EQ:
		case F_DATE_EQ:
		case F_TIMESTAMP_EQ:
		case F_TIMESTAMPTZ_EQ:
			return true;
		default:
			return false;
	}
}

bool
hwc_btree_can_read(Relation index, List *conditions)
{
	int bits = 0;
	ListCell *cell;

	if (index->rd_rel->relam != BTREE_AM_OID || conditions == NIL ||
		list_length(conditions) > HWC_MAX_BTREE_KEYS)
		return false;
	foreach(cell, conditions)
	{
		const OpExpr *condition = lfirst(cell);
		int c = foreach_current_index(cell);

		/* Only core's own operator families are known to put these types in numeric order. */
		if (!IsA(condition, OpExpr) || !hwc_is_integer_equality(condition->opfuncid) ||
			!IsA(linitial(condition->args), Var) ||
			((const Var *) linitial(condition->args))->varattno != c + 1 ||
			index->rd_indoption[c] != 0 || index->rd_opfamily[c] >= FirstNormalObjectId ||
			TupleDescAttr(RelationGetDescr(index), c)->attlen !=
				hwc_type(index->rd_opcintype[c]).length)
			return false;
		bits += hwc_btree_column_bits(TupleDescAttr(RelationGetDescr(index), c)->attlen);
	}
	return bits <= HWC_BTREE_KEY_BITS;
}

HwcBtreeReader *
hwc_btree_reader_create(Relation index, Relation table, int ncolumns)
{
	HwcBtreeReader *reader;
	bool keys_are_unique;
	bool deduplicated;

	/* Those need checks on every page.  Before version 12, equal keys had no order. */
	if (IsolationIsSerializable() || HWC_SNAPSHOTS_EXPIRE)
		return NULL;
	_bt_metaversion(index, &keys_are_unique, &deduplicated);
	if (!keys_are_unique)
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
	reader->context = CurrentMemoryContext;
	reader->spare_bytes = work_mem * INT64CONST(1024);
	reader->root.block = P_NONE;
	reader->locked = InvalidBuffer;
	hwc_btree_reader_reset(reader);
	return reader;
}

void
hwc_btree_reader_reset(HwcBtreeReader *reader)
{
	reader->nkeys = reader->next = reader->located = 0;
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

/* The least key with no entry left of this pivot. */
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

/* Locks the page of this level on which the key's entries start. */
static Page
move_right(HwcBtreeReader *reader, BlockNumber block, Buffer found, HwcBtreeKey key)
{
	for (;; found = InvalidBuffer)
	{
		Page page = lock(reader, block, found);
		BTPageOpaque opaque = BTPageGetOpaque(page);

		if (!P_IGNORE(opaque) && key < upper_bound_of(reader, page))
			return page;
		if (P_RIGHTMOST(opaque))
			ereport(ERROR, (errcode(ERRCODE_INDEX_CORRUPTED),
							errmsg("fell off the end of index \"%s\"",
								   RelationGetRelationName(reader->index))));
		block = opaque->btpo_next;
	}
}

/* Leaves the link alone unless it leads to a live inner page. */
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
	copy = MemoryContextAlloc(reader->context, size + n * sizeof(Link));
	reader->spare_bytes -= (int64) GetMemoryChunkSpace(copy);

	copy->level = (int) opaque->btpo_level;
	copy->nlinks = n;
	copy->links = (Link *) ((char *) copy + size);
	for (int i = 0; i < n; i++)
	{
		copy->bounds[i] = i == 0 ? lower_bound : bound_of(reader, tuple_at(page, first + i));
		copy->links[i] = (Link){BTreeTupleGetDownLink(tuple_at(page, first + i))};
	}
	copy->bounds[n] = upper_bound_of(reader, page);
	link->copy = copy;
}

static Place
descend_in_place(HwcBtreeReader *reader, BlockNumber block, HwcBtreeKey key)
{
	for (;;)
	{
		Page page = move_right(reader, block, InvalidBuffer, key);
		BTPageOpaque opaque = BTPageGetOpaque(page);
		int low = P_FIRSTDATAKEY(opaque);

		if (P_ISLEAF(opaque))
			return (Place){reader->locked_block, .depth = -1};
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
			return (Place){block, .depth = -1};
	}
}

/* Converting 128 bits to a float is a slow call. */
static inline float
magnitude(HwcBtreeKey key)
{
	return (float) (int64) (key >> 65) * 0x1p65F + (float) (int64) ((uint64) (key >> 2) >> 1) * 8 +
		   (float) (int) (key & 7);
}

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
			++link->visits == VISITS_BEFORE_COPY && reader->spare_bytes > 0)
			copy_page(reader, link, lower_bound);
		copy = link->copy;
		if (copy == NULL || key >= copy->bounds[copy->nlinks])
			return descend_in_place(reader, link->block, key);

		bound = copy->bounds;
		for (int n = copy->nlinks; n > 1; n -= n / 2)
			bound += bound[n / 2] <= key ? n / 2 : 0;
		link = &copy->links[bound - copy->bounds];
		lower_bound = bound[0];
		if (copy->level > 1)
			continue;
		if (bound[0] == 0 || bound[1] == HWC_BTREE_KEY_INFINITY || key < bound[0])
			return (Place){link->block, .depth = -1};
		return (Place){link->block,
					   .depth = magnitude(key - bound[0]) / magnitude(bound[1] - bound[0])};
	}
}

static void
locate_group(HwcBtreeReader *reader)
{
	int n = Min(reader->nkeys - reader->located, GROUP);
	Place *places = reader->places;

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
static int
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

/* Takes the key's entries on one leaf.  Returns the next leaf that may have some, or P_NONE. */
static BlockNumber
read_leaf(HwcBtreeReader *reader, const Place *place, HwcEntries *entries)
{
	HwcBtreeKey key = reader->keys[reader->next];
	int owner = reader->owners[reader->next];
	Page page = move_right(reader, place->block, place->buffer, key);
	BTPageOpaque opaque = BTPageGetOpaque(page);
	int last = (int) PageGetMaxOffsetNumber(page);
	IndexTuple high_key;

	for (int offset = search_leaf(reader, page, key, place); offset <= last; offset++)
	{
		IndexTuple tuple = tuple_at(page, offset);

		if (key_at(reader, page, offset) != key)
			return P_NONE;

		/* The primary's idea of a dead entry does not hold on a standby. */
		if (ItemIdIsDead(PageGetItemId(page, offset)) && !TransactionStartedDuringRecovery())
			continue;
		if (BTreeTupleIsPosting(tuple))
			hwc_entries_add(entries, owner, tuple, BTreeTupleGetPosting(tuple),
							BTreeTupleGetNPosting(tuple));
		else
			hwc_entries_add(entries, owner, tuple, &tuple->t_tid, 1);
	}
	if (P_RIGHTMOST(opaque))
		return P_NONE;
	high_key = tuple_at(page, P_HIKEY);
	return hwc_btree_pack(&reader->layout, high_key, columns_of_pivot(reader, high_key)) <= key
			   ? opaque->btpo_next
			   : P_NONE;
}

/* An index without a root has no entry that our snapshot could see. */
static bool
find_root(HwcBtreeReader *reader)
{
	Buffer buffer = hwc_btree_root(reader->index, reader->table);

	if (buffer == InvalidBuffer)
		return false;
	reader->root.block = BufferGetBlockNumber(buffer);
	_bt_relbuf(reader->index, buffer);
	return true;
}

bool
hwc_btree_read(HwcBtreeReader *reader, HwcEntries *entries, int wanted, const bool *done)
{
	if (reader->next == reader->nkeys || (reader->root.block == P_NONE && !find_root(reader)))
		return false;

	while (reader->next < reader->nkeys && !hwc_entries_suffice(entries, wanted))
	{
		Place *place = &reader->places[reader->next % GROUP];
		BlockNumber more = P_NONE;

		if (reader->next == reader->located)
			locate_group(reader);
		if (done == NULL || !done[reader->owners[reader->next]])
			more = read_leaf(reader, place, entries);
		if (more == P_NONE)
			reader->next++;
		else
		{
			*place = (Place){more, InvalidBuffer, 0, P_FIRSTKEY};
			if (done)
				break;
		}
	}
	unlock(reader);
	pgstat_count_index_tuples(reader->index, entries->count);
	return true;
}
