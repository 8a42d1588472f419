/*
 * proof.c
 *	  The three checks that give a page's digest, from the cheapest to the dearest.
 *
 * The map check reads no heap page.  Every insert, update and delete clears the page's bit in the
 * visibility map, and setting a bit moves the LSN of the map page.  So if the bit is set, and that
 * LSN is the same as when an earlier scan read the heap page, the bit has been set all along.  The
 * map is read after the snapshot was taken, so a later change is invisible anyway.
 *
 * The page check compares the heap page's own LSN.  Commits and aborts do not move that, so it is
 * recorded only once all who wrote to the page have ended, and serves only snapshots that know so.
 *
 * The tuple check applies the snapshot to each tuple.  It is what is left after pruning, freezing,
 * row locks and hint bits have moved the LSN, and it still saves extracting the columns.  A tuple
 * never changes, and its offset and its inserter tell it from all others that the page ever holds,
 * because a transaction that has committed inserts no more.
 *
 * An LSN of 0 proves nothing: pages that were written without WAL have it.
 */
#include "postgres.h"

#include "access/visibilitymap.h"
#include "access/xact.h"
#include "storage/bufmgr.h"
#include "storage/predicate.h"

#include "cache/arena.h"
#include "cache/proof.h"
#include "kernel/hash.h"

#define PAGES_PER_MAP_BYTE (BITS_PER_BYTE / BITS_PER_HEAPBLOCK)
#define PAGES_PER_MAP_PAGE ((BLCKSZ - MAXALIGN(SizeOfPageHeaderData)) * PAGES_PER_MAP_BYTE)
#define RANGES_PER_MAP_PAGE ((PAGES_PER_MAP_PAGE + HWC_RANGE_PAGES - 1) / HWC_RANGE_PAGES)

uint32
hwc_range_of(BlockNumber block)
{
	return block / PAGES_PER_MAP_PAGE * RANGES_PER_MAP_PAGE +
		   block % PAGES_PER_MAP_PAGE / HWC_RANGE_PAGES;
}

BlockNumber
hwc_range_start(uint32 range)
{
	return Min(range / RANGES_PER_MAP_PAGE * PAGES_PER_MAP_PAGE +
				   range % RANGES_PER_MAP_PAGE * HWC_RANGE_PAGES,
			   InvalidBlockNumber);
}

/* The full form of a transaction id that is less than half an epoch from a known one. */
static inline FullTransactionId
widen(TransactionId xid, FullTransactionId known)
{
	return FullTransactionIdFromU64(known.value + (int32) (xid - XidFromFullTransactionId(known)));
}

void
hwc_range_check_init(HwcRangeCheck *check, Relation table, Snapshot snapshot)
{
	check->table = table;
	check->snapshot = snapshot;
	check->xmin = widen(snapshot->xmin, ReadNextFullTransactionId());
	check->map = InvalidBuffer;
	check->piece = palloc0(offsetof(HwcPiece, contents) + sizeof(HwcRangeProof));
	check->proof = (HwcRangeProof *) check->piece->contents;
}

/* Copies the range's bits, and returns the LSN that goes with them. */
static XLogRecPtr
read_map(HwcRangeCheck *check)
{
	const uint8 *bytes;
	XLogRecPtr lsn;

	(void) visibilitymap_get_status(check->table, check->first, &check->map);
	if (check->map == InvalidBuffer)
	{
		memset(check->bits, false, sizeof(check->bits));
		return InvalidXLogRecPtr;
	}
	bytes = (const uint8 *) PageGetContents(BufferGetPage(check->map)) +
			check->first % PAGES_PER_MAP_PAGE / PAGES_PER_MAP_BYTE;

	/* A bit is set before the LSN is, so unlike an index-only scan we need the lock. */
	LockBuffer(check->map, BUFFER_LOCK_SHARE);
	for (uint32 p = 0; p < (uint32) check->npages; p++)
		check->bits[p] =
			bytes[p / PAGES_PER_MAP_BYTE] >> p % PAGES_PER_MAP_BYTE * BITS_PER_HEAPBLOCK &
			VISIBILITYMAP_ALL_VISIBLE;
	lsn = BufferGetLSNAtomic(check->map);
	LockBuffer(check->map, BUFFER_LOCK_UNLOCK);
	return lsn;
}

static void
copy_proofs(HwcRangeCheck *check, const HwcPiece *stored)
{
	Size copied = stored ? stored->size - offsetof(HwcPiece, contents) : 0;

	if (stored)
		memcpy(check->proof, stored->contents, copied);
	memset((char *) check->proof + copied, 0, sizeof(HwcRangeProof) - copied);
	check->piece->pages = Max(stored ? (int) stored->pages : 0, check->npages);
	check->was_stored = stored != NULL;
	check->has_news = check->has_changes = false;
}

void
hwc_range_check_begin(HwcRangeCheck *check, BlockNumber first, int npages, const HwcPiece *stored)
{
	HwcRangeProof *proof = check->proof;
	XLogRecPtr map_lsn;
	bool trusts_map;

	check->first = first;
	check->npages = npages;
	copy_proofs(check, stored);

	map_lsn = read_map(check);
	if (map_lsn != proof->map_lsn || map_lsn == InvalidXLogRecPtr)
		for (int p = 0; p < HWC_RANGE_PAGES; p++)
			proof->pages[p].all_visible = false;
	proof->map_lsn = map_lsn;

	/*
	 * A serializable writer looks for readers' locks before it clears the bit.  It relies on a
	 * reader that comes in between waiting for the page's lock, and then seeing its tuple.
	 */
	trusts_map = !CheckForSerializableConflictOutNeeded(check->table, check->snapshot);
	for (int p = 0; p < npages; p++)
	{
		check->is_checked[p] = trusts_map & check->bits[p] & proof->pages[p].all_visible;
		check->digests[p] = proof->pages[p].digest;
		check->nrows[p] = proof->pages[p].nrows;
	}
}

static inline HeapTupleHeader
tuple_at(Page contents, OffsetNumber offset)
{
	return (HeapTupleHeader) PageGetItem(contents, PageGetItemId(contents, offset));
}

/* What tells a visible tuple from all others at its offset, or 0 if nothing does. */
static inline uint64
identify_tuple(const HwcRangeCheck *check, HeapTupleHeader tuple, XLogRecPtr lsn)
{
	TransactionId xmin = HeapTupleHeaderGetRawXmin(tuple);
	uint64 latest = check->xmin.value - 1;

	/* pg_surgery, like very old releases, freezes a tuple by overwriting its xmin. */
	if (unlikely(!TransactionIdIsNormal(xmin)))
		return lsn ? ~lsn : 0;

	/* A frozen tuple may be epochs old.  The nearest epoch still tells it from any to come. */
	if (HeapTupleHeaderXminFrozen(tuple))
		return latest - (uint32) (latest - xmin);
	if (unlikely(widen(xmin, check->xmin).value > latest) &&
		TransactionIdIsCurrentTransactionId(xmin))
		return 0;
	return widen(xmin, check->xmin).value;
}

static uint64
digest_of(const HwcRangeCheck *check, const HwcHeapPage *page, XLogRecPtr lsn)
{
	Page contents = BufferGetPage(page->buffer);
	uint64 digest = hwc_arena->seed;

	for (int i = 0; i < page->ntuples; i++)
		__builtin_prefetch(tuple_at(contents, page->offsets[i]));
	for (int i = 0; i < page->ntuples; i++)
	{
		uint64 identity = identify_tuple(check, tuple_at(contents, page->offsets[i]), lsn);

		if (identity == 0)
			return HWC_NO_DIGEST;
		digest = hwc_hash_mix(digest, identity << 16 ^ page->offsets[i]);
	}
	return Max(digest, HWC_IMPOSSIBLE_DIGEST + 1);
}

/* The newest transaction whose outcome decides what is visible in a page. */
static FullTransactionId
horizon_of(const HwcRangeCheck *check, Page contents)
{
	int last = PageGetMaxOffsetNumber(contents);
	uint64 newest = 0;

	/* A standby's snapshot may be older than the flag. */
	if (PageIsAllVisible(contents) && !check->snapshot->takenDuringRecovery)
		return InvalidFullTransactionId;
	for (int offset = FirstOffsetNumber; offset <= last; offset++)
	{
		HeapTupleHeader tuple;
		TransactionId xid;

		if (!ItemIdIsNormal(PageGetItemId(contents, offset)))
			continue;
		tuple = tuple_at(contents, offset);
		if (HeapTupleHeaderXminInvalid(tuple))
			continue;
		if (TransactionIdIsNormal(xid = HeapTupleHeaderGetXmin(tuple)))
			newest = Max(newest, widen(xid, check->xmin).value);
		if (!(tuple->t_infomask & HEAP_XMAX_INVALID) &&
			!HEAP_XMAX_IS_LOCKED_ONLY(tuple->t_infomask) &&
			TransactionIdIsNormal(xid = HeapTupleHeaderGetUpdateXid(tuple)))
			newest = Max(newest, widen(xid, check->xmin).value);
	}
	return FullTransactionIdFromU64(newest);
}

static bool
has_same_lsn(const HwcPageProof *proof, Buffer buffer)
{
	return proof->lsn != InvalidXLogRecPtr && proof->lsn == BufferGetLSNAtomic(buffer);
}

/* The tuple check.  The caller holds the page's lock. */
static HwcPageProof
examine(const HwcRangeCheck *check, HwcHeapPage *page)
{
	HwcPageProof found;

	/* First, since setting hint bits can move the LSN. */
	hwc_heap_page_list(page, check->table, check->snapshot);
	found = (HwcPageProof){.lsn = BufferGetLSNAtomic(page->buffer),
						   .horizon = horizon_of(check, BufferGetPage(page->buffer)),
						   .nrows = page->ntuples};
	found.digest = digest_of(check, page, found.lsn);
	if (found.digest == HWC_NO_DIGEST || !FullTransactionIdPrecedes(found.horizon, check->xmin))
	{
		found.lsn = InvalidXLogRecPtr;
		found.horizon = InvalidFullTransactionId;
	}
	return found;
}

static void
record(HwcRangeCheck *check, HwcPageProof *proof, HwcPageProof found)
{
	check->has_changes |= found.digest != proof->digest || found.digest == HWC_NO_DIGEST;
	check->has_news |= found.digest != proof->digest || found.lsn != proof->lsn ||
					   found.all_visible != proof->all_visible;
	*proof = found;
}

void
hwc_range_check_page(HwcRangeCheck *check, int position, HwcHeapPage *page)
{
	HwcPageProof *proof = &check->proof->pages[position];
	HwcPageProof found = *proof;
	bool is_unchanged;
	bool knows_horizon = FullTransactionIdPrecedes(proof->horizon, check->xmin);

	hwc_heap_page_lock(page, check->table);
	is_unchanged = has_same_lsn(proof, page->buffer);
	if (!is_unchanged || !knows_horizon)
		found = examine(check, page);

	/* A writer clears the bit only if it finds the page's own flag set. */
	found.all_visible = check->bits[position] && PageIsAllVisible(BufferGetPage(page->buffer)) &&
						check->proof->map_lsn != InvalidXLogRecPtr && found.digest != HWC_NO_DIGEST;
	LockBuffer(page->buffer, BUFFER_LOCK_UNLOCK);

	check->is_checked[position] = true;
	check->digests[position] = found.digest;
	check->nrows[position] = found.nrows;

	/* What an old snapshot sees must not replace the proof that serves all newer ones. */
	if (!is_unchanged || knows_horizon)
		record(check, proof, found);
}

HwcPiece *
hwc_range_check_result(HwcRangeCheck *check)
{
	HwcRangeProof *proof = check->proof;
	int busy_scans =
		check->has_changes && check->was_stored ? Min(proof->busy_scans + 1, HWC_BUSY_SCANS) : 0;

	if (!check->has_news && busy_scans == proof->busy_scans)
		return NULL;
	proof->busy_scans = busy_scans;
	check->piece->size = offsetof(HwcPiece, contents) + offsetof(HwcRangeProof, pages) +
						 sizeof(HwcPageProof) * check->piece->pages;
	return check->piece;
}

void
hwc_range_check_release(HwcRangeCheck *check)
{
	if (check->map != InvalidBuffer)
		ReleaseBuffer(check->map);
	check->map = InvalidBuffer;
}
