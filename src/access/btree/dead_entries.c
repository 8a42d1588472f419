/*
 * dead_entries.c
 *	  Sets LP_DEAD on B-tree tuples whose rows no transaction can see any more.
 *
 * Core's scan marks a leaf as it leaves it.  hwc learns that a row is dead only after it has
 * left the leaf and given up its pin, so VACUUM may since have removed the entry, and a new
 * row may have taken its TID.  Marking that row's entry would lose the row.  A TID therefore
 * counts as dead only by one of the two rules that core itself uses:
 *
 * - The leaf's LSN is the same as before the row was found dead, so the leaf has held the same
 *   entries all along.  This is the rule of _bt_killitems(), and it needs a logged index.
 * - The row is found dead while the leaf is locked, which keeps the entry in place and so its
 *   TID from being reused.  This is the rule of _bt_check_unique().
 *
 * Both judge the TIDs that the locked page holds now.  The remembered offset only says where to
 * look, and a tuple that has moved to another page is left for a later scan.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"

#include "access/btree/dead_entries.h"
#include "compat.h"

static bool
all_found_dead(const HwcEntries *entries, const HwcEntryOrigin *origin)
{
	for (int e = origin->first; e < origin->end; e++)
		if (!entries->dead[e])
			return false;
	return true;
}

/* The item whose last TID is the given one, or NULL.  Insertions move items to the right. */
static ItemId
find_item(Page page, int first, ItemPointerData last_tid)
{
	BTPageOpaque opaque = BTPageGetOpaque(page);
	int last = (int) PageGetMaxOffsetNumber(page);

	if (!P_ISLEAF(opaque) || P_IGNORE(opaque))
		return NULL;
	for (int offset = Max(first, P_FIRSTDATAKEY(opaque)); offset <= last; offset++)
	{
		ItemId item = PageGetItemId(page, offset);

		if (ItemPointerEquals(BTreeTupleGetMaxHeapTID((IndexTuple) PageGetItem(page, item)),
							  &last_tid))
			return item;
	}
	return NULL;
}

/* The "nknown" TIDs are dead by the first rule.  They may be just the end of a posting list. */
static bool
is_dead(IndexTuple tuple, const ItemPointerData *known, int nknown, HwcHeapFetcher *fetcher)
{
	int n;
	const ItemPointerData *tids = hwc_tids_of(tuple, &n);

	if (nknown <= n && memcmp(tids + n - nknown, known, sizeof(ItemPointerData) * nknown) == 0)
		n -= nknown;
	while (n > 0)
		if (!hwc_heap_row_is_dead(fetcher, tids[--n]))
			return false;
	return true;
}

/* Returns whether it changed the page, which is locked. */
static bool
mark_tuple(Relation index, Buffer leaf, const HwcEntries *entries, const HwcEntryOrigin *origin,
		   HwcHeapFetcher *fetcher)
{
	Page page = BufferGetPage(leaf);
	ItemId item = find_item(page, origin->offset, entries->tids[origin->end - 1]);
	bool unchanged = RelationNeedsWAL(index) && BufferGetLSNAtomic(leaf) == origin->lsn;

	if (item == NULL || ItemIdIsDead(item) ||
		!is_dead((IndexTuple) PageGetItem(page, item), entries->tids + origin->first,
				 unchanged ? origin->end - origin->first : 0, fetcher) ||
		!hwc_begin_hints(leaf))
		return false;
	ItemIdMarkDead(item);
	return true;
}

void
hwc_mark_dead_entries(Relation index, const HwcEntries *entries, HwcHeapFetcher *fetcher)
{
	const HwcEntryOrigin *end = entries->origins + entries->norigins;

	/* A standby cannot tell what is dead on the primary, and ignores the marks anyway. */
	if (TransactionStartedDuringRecovery())
		return;

	for (const HwcEntryOrigin *origin = entries->origins; origin < end;)
	{
		BlockNumber block = origin->leaf;
		Buffer leaf = InvalidBuffer;
		bool marked = false;

		CHECK_FOR_INTERRUPTS();
		for (; origin < end && origin->leaf == block; origin++)
		{
			if (!all_found_dead(entries, origin))
				continue;
			if (leaf == InvalidBuffer)
				leaf = _bt_getbuf(index, block, BT_READ);
			marked |= mark_tuple(index, leaf, entries, origin, fetcher);
		}
		if (marked)
		{
			BTPageGetOpaque(BufferGetPage(leaf))->btpo_flags |= BTP_HAS_GARBAGE;
			hwc_finish_hints(leaf);
		}
		if (leaf != InvalidBuffer)
			_bt_relbuf(index, leaf);
	}
}
