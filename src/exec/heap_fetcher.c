/*
 * heap_fetcher.c
 *	  Fetches scattered heap tuples, with their cache misses overlapped.
 *
 * Reaching a tuple takes a chain of misses: the buffer's descriptor, the page's
 * line pointer, and the tuple.  Entries go through those steps a group at a time.
 * Only the last step pins and locks, one page at a time, and it copies the tuples,
 * so a batch holds no pins.  Visibility is core's, except that a page on which all
 * tuples are visible is taken at its word, as a sequential scan does.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/predicate.h"

#include "exec/heap_fetcher.h"
#include "kernel/cpu.h"

#define GROUP 32
#define MAX_REACH (4 * HWC_CACHE_LINE)

/* A batch of wide tuples ends early. */
#define MAX_COPIED_BYTES ((Size) 256 << 10)

/* The page that is pinned and locked. */
typedef struct Visit
{
	Buffer buffer;
	BlockNumber block;
	bool all_visible;
} Visit;

void
hwc_heap_fetcher_init(HwcHeapFetcher *fetcher, Relation table, Snapshot snapshot,
					  const HwcHeapBatch *heap)
{
	const HwcAttribute *last =
		heap && heap->nattributes > 0 ? &heap->attributes[heap->nattributes - 1] : NULL;
	double tuple_bytes = table->rd_rel->reltuples > 0
							 ? BLCKSZ * (double) table->rd_rel->relpages / table->rd_rel->reltuples
							 : MAX_REACH;

	if (!IsMVCCSnapshot(snapshot))
		elog(ERROR, "hwc's index scans need an MVCC snapshot");
	*fetcher = (HwcHeapFetcher){.snapshot = snapshot};
	hwc_page_finder_init(&fetcher->pages, table);
	if (last)
		fetcher->prefix = last->offset < 0 ? -1 : last->offset + last->type.length;
	fetcher->reach = fetcher->prefix < 0 ? (int) Min(tuple_bytes, MAX_REACH)
										 : (int) MAXALIGN(SizeofHeapTupleHeader) + fetcher->prefix;
	fetcher->reach = Min(Max(fetcher->reach, 1), MAX_REACH);
}

static inline bool
needs_visit(const HwcEntries *entries, int entry)
{
	return entries->table == NULL || !entries->visible[entry];
}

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
		else if ((buffers[i] = hwc_page_guess(&fetcher->pages, blocks[i])) != InvalidBuffer)
			__builtin_prefetch(BufferGetPage(buffers[i]));
		if (buffers[i] != InvalidBuffer)
			__builtin_prefetch(PageGetItemId(BufferGetPage(buffers[i]), offsets[i]));
	}

	for (int i = 0; i < n; i++)
	{
		if (i > 0 && blocks[i] == blocks[i - 1])
			buffers[i] = buffers[i - 1];
		else if (blocks[i] != InvalidBlockNumber)
		{
			buffers[i] = hwc_page_confirm(&fetcher->pages, blocks[i], buffers[i]);
			if (buffers[i] != InvalidBuffer)
				__builtin_prefetch(BufferGetPage(buffers[i]));
			else if (fetcher->reads_ahead)
				PrefetchBuffer(fetcher->pages.relation, MAIN_FORKNUM, blocks[i]);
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
leave(Visit *visit)
{
	if (visit->buffer != InvalidBuffer)
		UnlockReleaseBuffer(visit->buffer);
	visit->buffer = InvalidBuffer;
}

static void
enter(HwcHeapFetcher *fetcher, Visit *visit, BlockNumber block, Buffer found)
{
	leave(visit);
	visit->block = block;
	visit->buffer = hwc_page_pin(&fetcher->pages, block, found);
	if (!PageIsAllVisible(BufferGetPage(visit->buffer)))
		heap_page_prune_opt(fetcher->pages.relation, visit->buffer);
	LockBuffer(visit->buffer, BUFFER_LOCK_SHARE);

	/* A standby's snapshot may be older than the flag, and SERIALIZABLE locks each tuple. */
	visit->all_visible = PageIsAllVisible(BufferGetPage(visit->buffer)) &&
						 !fetcher->snapshot->takenDuringRecovery && !IsolationIsSerializable();
}

/* The visible member of the chain that starts at tid, if there is one. */
static inline bool
find_tuple(const HwcHeapFetcher *fetcher, const Visit *visit, ItemPointerData tid,
		   HeapTupleData *tuple)
{
	Page page = BufferGetPage(visit->buffer);
	OffsetNumber offset = ItemPointerGetOffsetNumberNoCheck(&tid);
	ItemId item;

	if (offset < FirstOffsetNumber || offset > PageGetMaxOffsetNumber(page))
		return false;
	item = PageGetItemId(page, offset);
	if (!visit->all_visible || !ItemIdIsNormal(item))
		return heap_hot_search_buffer(&tid, fetcher->pages.relation, visit->buffer,
									  fetcher->snapshot, tuple, NULL, true);
	tuple->t_data = (HeapTupleHeader) PageGetItem(page, item);
	tuple->t_len = ItemIdGetLength(item);
	return !HeapTupleHeaderIsHeapOnly(tuple->t_data);
}

static inline HeapTupleHeader
copy_tuple(const HwcHeapFetcher *fetcher, const HeapTupleData *tuple, HwcScratch *scratch)
{
	Size size = tuple->t_len;

	if (fetcher->prefix == 0)
		return NULL;
	if (fetcher->prefix > 0)
		size = Min(size, (Size) tuple->t_data->t_hoff + fetcher->prefix);
	return memcpy(hwc_scratch_alloc(scratch, size), tuple->t_data, size);
}

static void
fetch_group(HwcHeapFetcher *fetcher, const HwcEntries *entries, const uint16 *selected, int n,
			HwcHeapBatch *heap, HwcRowNumber *owners)
{
	Buffer buffers[GROUP];
	Visit visit = {InvalidBuffer};

	prefetch_group(fetcher, entries, selected, n, buffers);
	for (int i = 0; i < n; i++)
	{
		int entry = selected[i];
		HeapTupleData tuple;

		if (needs_visit(entries, entry))
		{
			BlockNumber block = ItemPointerGetBlockNumberNoCheck(&entries->tids[entry]);

			if (visit.buffer == InvalidBuffer || block != visit.block)
				enter(fetcher, &visit, block, buffers[i]);
			fetcher->visits++;
			if (!find_tuple(fetcher, &visit, entries->tids[entry], &tuple))
				continue;
			fetcher->fetched++;
		}
		else if (IsolationIsSerializable())
			PredicateLockPage(entries->table,
							  ItemPointerGetBlockNumberNoCheck(&entries->tids[entry]),
							  fetcher->snapshot);

		owners[heap->batch.nrows] = entries->owners[entry];
		heap->tuples[heap->batch.nrows++] =
			entries->table ? entries->images[entry] : copy_tuple(fetcher, &tuple, &heap->scratch);
	}
	leave(&visit);
}

int
hwc_heap_fetch(HwcHeapFetcher *fetcher, const HwcEntries *entries, const uint16 *selected, int n,
			   HwcHeapBatch *heap, HwcRowNumber *owners)
{
	int done = 0;

	hwc_heap_batch_start(heap, n);
	for (; done < n && heap->scratch.used < MAX_COPIED_BYTES; done += Min(n - done, GROUP))
	{
		CHECK_FOR_INTERRUPTS();
		fetch_group(fetcher, entries, selected + done, Min(n - done, GROUP), heap, owners);
	}
	return done;
}
