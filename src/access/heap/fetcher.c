/*
 * fetcher.c
 *	  Fetches scattered heap tuples, with their cache misses overlapped.
 *
 * Reaching a tuple takes a chain of misses: the buffer's descriptor, the page's
 * line pointer, and the tuple.  Entries go through those steps a group at a time.
 * Only the last step pins and locks, one page at a time, and it copies the tuples,
 * so a batch holds no pins.  As in core, the last page stays pinned for the next entry.
 * Visibility is core's, except that the tuples of a page that is marked all-visible
 * are not checked, as in a sequential scan.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "miscadmin.h"

#include "access/heap/fetcher.h"
#include "access/heap/locator.h"
#include "compat.h"
#include "kernel/cpu.h"

#define GROUP 32
#define MAX_REACH (4 * HWC_CACHE_LINE)

#define MAX_COPIED_BYTES ((Size) 256 << 10)

/*
 * Faulting that much memory in takes as long as a few thousand visits, so a short scan uses less.
 */
#define SHORT_SCAN_VISITS 16384
#define SHORT_SCAN_BYTES ((Size) 32 << 10)

/* Beyond this size, finding the end of a tuple's wanted columns costs less than copying it all. */
#define WIDE_TUPLE_BYTES 384

void
hwc_heap_fetcher_init(HwcHeapFetcher *fetcher, Relation table, Snapshot snapshot)
{
	if (!IsMVCCSnapshot(snapshot))
		elog(ERROR, "hwc's index scans need an MVCC snapshot");
	*fetcher = (HwcHeapFetcher){.snapshot = snapshot,
								.reach = MAXALIGN(SizeofHeapTupleHeader),
								.block = InvalidBlockNumber,
								.last_owner = -1};
	hwc_page_finder_init(&fetcher->pages, table);
}

void
hwc_heap_fetcher_set_columns(HwcHeapFetcher *fetcher, const HwcHeapBatch *columns)
{
	Form_pg_class table = fetcher->pages.relation->rd_rel;
	double reach = MAX_REACH;

	if (columns == fetcher->columns)
		return;
	fetcher->columns = columns;
	fetcher->prefix = 0;
	if (columns->nattributes > 0)
	{
		const HwcAttribute *last = &columns->attributes[columns->nattributes - 1];

		fetcher->prefix =
			last->offset < 0 || last->type.length < 0 ? -1 : last->offset + last->type.length;
	}
	if (fetcher->prefix >= 0)
		reach = (int) MAXALIGN(SizeofHeapTupleHeader) + fetcher->prefix;
	else if (table->reltuples > 0)
		reach = BLCKSZ * (double) table->relpages / table->reltuples;
	fetcher->reach = (int) Min(Max(reach, 1), MAX_REACH);
}

bool
hwc_heap_batch_is_full(const HwcHeapBatch *heap, const HwcHeapFetcher *fetcher)
{
	return heap->scratch.used >=
		   (fetcher->visits < SHORT_SCAN_VISITS ? SHORT_SCAN_BYTES : MAX_COPIED_BYTES);
}

static inline bool
needs_visit(const HwcEntries *entries, int entry)
{
	return entries->table == NULL || !entries->visible[entry];
}

/* Guesses each entry's buffer, confirms the guesses, and then prefetches the tuples. */
static void
prefetch_group(HwcHeapFetcher *fetcher, const HwcEntries *entries, const uint16 *selected, int n,
			   Buffer *buffers)
{
	BlockNumber blocks[GROUP];
	OffsetNumber offsets[GROUP];

	for (int i = 0; i < n; i++)
	{
		const ItemPointerData *tid = &entries->tids[selected[i]];

		blocks[i] = needs_visit(entries, selected[i]) ? ItemPointerGetBlockNumberNoCheck(tid)
													  : InvalidBlockNumber;
		offsets[i] = Min(Max(ItemPointerGetOffsetNumberNoCheck(tid), 1), MaxHeapTuplesPerPage);
		if (blocks[i] == InvalidBlockNumber)
			buffers[i] = InvalidBuffer;
		else if (i > 0 && blocks[i] == blocks[i - 1])
			buffers[i] = buffers[i - 1];
		else if (blocks[i] == fetcher->block)
			buffers[i] = fetcher->buffer;
		else if ((buffers[i] = hwc_page_guess(&fetcher->pages, blocks[i])) != InvalidBuffer)
			__builtin_prefetch(BufferGetPage(buffers[i]));
		if (buffers[i] != InvalidBuffer)
			__builtin_prefetch(PageGetItemId(BufferGetPage(buffers[i]), offsets[i]));
	}

	for (int i = 0; i < n; i++)
	{
		if (i > 0 && blocks[i] == blocks[i - 1])
			buffers[i] = buffers[i - 1];
		else if (blocks[i] != InvalidBlockNumber && blocks[i] != fetcher->block)
		{
			buffers[i] = hwc_page_confirm(&fetcher->pages, blocks[i], buffers[i]);
			if (buffers[i] != InvalidBuffer)
				__builtin_prefetch(BufferGetPage(buffers[i]));
		}
	}

	for (int i = 0; i < n; i++)
		if (buffers[i] != InvalidBuffer)
		{
			const char *tuple = hwc_peek_item(buffers[i], offsets[i]);

			for (int at = 0; at < fetcher->reach; at += HWC_CACHE_LINE)
				__builtin_prefetch(tuple + at);
			__builtin_prefetch(tuple + fetcher->reach - 1);
		}
}

static void
unlock(HwcHeapFetcher *fetcher)
{
	if (fetcher->locked)
		LockBuffer(fetcher->buffer, BUFFER_LOCK_UNLOCK);
	fetcher->locked = false;
}

static void
leave(HwcHeapFetcher *fetcher)
{
	unlock(fetcher);
	if (fetcher->buffer != InvalidBuffer)
		ReleaseBuffer(fetcher->buffer);
	fetcher->buffer = InvalidBuffer;
	fetcher->block = InvalidBlockNumber;
}

void
hwc_heap_fetcher_reset(HwcHeapFetcher *fetcher)
{
	leave(fetcher);
	fetcher->last_owner = -1;
}

void
hwc_heap_fetcher_adopt(HwcHeapFetcher *fetcher, BlockNumber block, Buffer pinned)
{
	leave(fetcher);
	fetcher->pages_pinned++;
	fetcher->block = block;
	fetcher->buffer = pinned;
	if (!PageIsAllVisible(BufferGetPage(pinned)))
		hwc_prune_page(fetcher->pages.relation, pinned);
}

static void
lock(HwcHeapFetcher *fetcher, BlockNumber block, Buffer found)
{
	if (block != fetcher->block)
		hwc_heap_fetcher_adopt(fetcher, block, hwc_page_pin(&fetcher->pages, block, found));
	LockBuffer(fetcher->buffer, BUFFER_LOCK_SHARE);
	fetcher->locked = true;

	/* A standby's snapshot may be older than the flag, and SERIALIZABLE locks each tuple. */
	fetcher->all_visible = PageIsAllVisible(BufferGetPage(fetcher->buffer)) &&
						   !fetcher->snapshot->takenDuringRecovery && !IsolationIsSerializable();
}

OffsetNumber
hwc_heap_last_offset(HwcHeapFetcher *fetcher, BlockNumber block)
{
	OffsetNumber last;

	lock(fetcher, block, InvalidBuffer);
	last = PageGetMaxOffsetNumber(BufferGetPage(fetcher->buffer));
	unlock(fetcher);
	return last;
}

/* The visible member of the chain that starts at tid.  If there is none, sets "dead". */
static inline bool
find_tuple(const HwcHeapFetcher *fetcher, ItemPointerData tid, HeapTupleData *tuple, bool *dead)
{
	Page page = BufferGetPage(fetcher->buffer);
	OffsetNumber offset = ItemPointerGetOffsetNumberNoCheck(&tid);

	if (fetcher->all_visible && offset >= FirstOffsetNumber &&
		offset <= PageGetMaxOffsetNumber(page) && ItemIdIsNormal(PageGetItemId(page, offset)))
	{
		ItemId item = PageGetItemId(page, offset);

		tuple->t_data = (HeapTupleHeader) PageGetItem(page, item);
		tuple->t_len = ItemIdGetLength(item);
		tuple->t_self = tid;
		*dead = false;
		return !HeapTupleHeaderIsHeapOnly(tuple->t_data);
	}
	return heap_hot_search_buffer(&tid, fetcher->pages.relation, fetcher->buffer, fetcher->snapshot,
								  tuple, dead, true);
}

bool
hwc_heap_row_is_dead(HwcHeapFetcher *fetcher, ItemPointerData tid)
{
	HeapTupleData tuple;
	bool dead;

	lock(fetcher, ItemPointerGetBlockNumber(&tid), InvalidBuffer);
	if (find_tuple(fetcher, tid, &tuple, &dead))
		dead = false;
	unlock(fetcher);
	return dead;
}

/* How many bytes of the tuple's data the wanted columns, and those before them, take. */
static Size
measure_prefix(const HwcHeapBatch *columns, HeapTupleHeader tuple)
{
	const char *data = (const char *) tuple + tuple->t_hoff;
	int natts = Min(columns->nattributes, (int) HeapTupleHeaderGetNatts(tuple));
	Size size = 0;

	for (int a = 0; a < natts; a++)
	{
		HwcStorage type = columns->attributes[a].type;

		if ((tuple->t_infomask & HEAP_HASNULL) && att_isnull(a, tuple->t_bits))
			continue;
		if (type.length != -1 || !VARATT_NOT_PAD_BYTE(data + size))
			size = TYPEALIGN(type.align, size);
		size += hwc_value_size(PointerGetDatum(data + size), type);
	}
	return size;
}

/* Copies at least the wanted columns.  Returns NULL if there are none. */
static inline HeapTupleHeader
copy_tuple(const HwcHeapFetcher *fetcher, const HeapTupleData *tuple, HwcHeapBatch *heap)
{
	Size size = tuple->t_len;
	HeapTupleHeader copy;

	if (fetcher->prefix == 0 && !heap->wants_ctid)
		return NULL;
	if (fetcher->prefix >= 0)
		size = Min(size, (Size) tuple->t_data->t_hoff + fetcher->prefix);
	else if (size > WIDE_TUPLE_BYTES)
		size = tuple->t_data->t_hoff + measure_prefix(fetcher->columns, tuple->t_data);
	copy = memcpy(hwc_scratch_alloc(&heap->scratch, size), tuple->t_data, size);
	if (heap->wants_ctid)
		copy->t_ctid = tuple->t_self;
	return copy;
}

static void
fetch_group(HwcHeapFetcher *fetcher, HwcEntries *entries, const uint16 *selected, int n,
			HwcHeapBatch *heap, HwcRowNumber *owners)
{
	Buffer buffers[GROUP];

	/* A single fetch has nothing to overlap with. */
	if (n > 1)
		prefetch_group(fetcher, entries, selected, n, buffers);
	else
		buffers[0] = InvalidBuffer;

	for (int i = 0; i < n; i++)
	{
		int entry = selected[i];
		HeapTupleData tuple;

		if (fetcher->one_per_owner && entries->owners[entry] == fetcher->last_owner)
			continue;
		if (needs_visit(entries, entry))
		{
			BlockNumber block = ItemPointerGetBlockNumberNoCheck(&entries->tids[entry]);
			bool dead;

			if (!fetcher->locked || block != fetcher->block)
				lock(fetcher, block, buffers[i]);
			fetcher->visits++;
			if (!find_tuple(fetcher, entries->tids[entry], &tuple, &dead))
			{
				if (dead)
					hwc_entries_note_dead(entries, entry);
				continue;
			}
			fetcher->fetched++;
		}

		if (heap->places != NULL)
			hwc_locate_by_entry(&heap->places[heap->batch.nrows], &entries->tids[entry]);
		fetcher->last_owner = owners[heap->batch.nrows] = entries->owners[entry];
		heap->tuples[heap->batch.nrows++] =
			entries->table ? entries->images[entry] : copy_tuple(fetcher, &tuple, heap);
	}
	unlock(fetcher);
}

int
hwc_heap_fetch(HwcHeapFetcher *fetcher, HwcEntries *entries, const uint16 *selected, int n,
			   HwcHeapBatch *heap, HwcRowNumber *owners)
{
	int done = 0;

	/* An index-only scan is never asked for a ctid, but it may be for a locator. */
	if (entries->table != NULL && heap->wants_ctid && heap->places == NULL)
		heap->places = hwc_scratch_array(&heap->scratch, ItemPointerData, heap->capacity);
	for (; done < n && !hwc_heap_batch_is_full(heap, fetcher); done += Min(n - done, GROUP))
	{
		CHECK_FOR_INTERRUPTS();
		fetch_group(fetcher, entries, selected + done, Min(n - done, GROUP), heap, owners);
	}
	return done;
}
