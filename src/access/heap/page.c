/*
 * page.c
 *	  Does for a chosen page what core's sequential scan does for its next one.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/predicate.h"

#include "access/heap/page.h"
#include "compat.h"
#include "kernel/cpu.h"

void
hwc_heap_page_lock(const HwcHeapPage *page, Relation table)
{
	hwc_prune_page(table, page->buffer);
	LockBuffer(page->buffer, BUFFER_LOCK_SHARE);
}

void
hwc_heap_page_list(HwcHeapPage *page, Relation table, Snapshot snapshot)
{
	Page contents = BufferGetPage(page->buffer);
	int last = PageGetMaxOffsetNumber(contents);
	HeapTupleData tuple = {.t_tableOid = RelationGetRelid(table)};
	int n = 0;

	/* A standby's snapshot may be older than the flag. */
	bool all_visible = PageIsAllVisible(contents) && !snapshot->takenDuringRecovery;
	bool finds_conflicts = CheckForSerializableConflictOutNeeded(table, snapshot);

	for (int offset = FirstOffsetNumber; offset <= last; offset++)
	{
		ItemId item = PageGetItemId(contents, offset);

		if (ItemIdIsNormal(item))
			page->offsets[n++] = offset;
	}
	page->ntuples = n;
	if (all_visible && !finds_conflicts)
		return;

	for (int i = 0; i < n; i++)
		__builtin_prefetch(PageGetItem(contents, PageGetItemId(contents, page->offsets[i])));
	ItemPointerSetBlockNumber(&tuple.t_self, BufferGetBlockNumber(page->buffer));
	page->ntuples = 0;
	for (int i = 0; i < n; i++)
	{
		ItemId item = PageGetItemId(contents, page->offsets[i]);
		bool visible;

		tuple.t_data = (HeapTupleHeader) PageGetItem(contents, item);
		tuple.t_len = ItemIdGetLength(item);
		ItemPointerSetOffsetNumber(&tuple.t_self, page->offsets[i]);
		visible = all_visible || HeapTupleSatisfiesVisibility(&tuple, snapshot, page->buffer);
		if (finds_conflicts)
			HeapCheckForSerializableConflictOut(visible, table, &tuple, page->buffer, snapshot);
		page->offsets[page->ntuples] = page->offsets[i];
		page->ntuples += visible;
	}
}

void
hwc_heap_page_read(HwcHeapPage *page, Relation table, Snapshot snapshot)
{
	if (page->ntuples >= 0)
		return;
	hwc_heap_page_lock(page, table);
	hwc_heap_page_list(page, table, snapshot);
	LockBuffer(page->buffer, BUFFER_LOCK_UNLOCK);
}

static void
add_places(HwcHeapBatch *heap, BlockNumber block, const OffsetNumber *offsets, int n)
{
	if (heap->places == NULL)
		heap->places = hwc_scratch_array(&heap->scratch, ItemPointerData, heap->capacity);
	for (int i = 0; i < n; i++)
		ItemPointerSet(&heap->places[heap->batch.nrows + i], block, offsets[i]);
}

void
hwc_heap_batch_add(HwcHeapBatch *heap, Buffer buffer, const OffsetNumber *offsets, int n)
{
	Page page = BufferGetPage(buffer);
	HeapTupleHeader *tuples = heap->tuples + heap->batch.nrows;
	int reach = heap->reach;

	for (int i = 0; i < n; i++)
	{
		char *tuple = (char *) page + ItemIdGetOffset(PageGetItemId(page, offsets[i]));

		tuples[i] = (HeapTupleHeader) tuple;
		for (int at = offsetof(HeapTupleHeaderData, t_infomask2); at < reach; at += HWC_CACHE_LINE)
			__builtin_prefetch(tuple + at);
		if (reach > HWC_CACHE_LINE / 2)
			__builtin_prefetch(tuple + reach - 1);
	}
	if (heap->wants_ctid)
		add_places(heap, BufferGetBlockNumber(buffer), offsets, n);
	heap->batch.nrows += n;
}

void
hwc_pinned_pages_init(HwcPinnedPages *pins, Relation table)
{
	/* Leave enough buffers unpinned for every backend to run a few scans. */
	int share =
		RelationUsesLocalBuffers(table) ? num_temp_buffers / 128 : NBuffers / (8 * MaxBackends);

	*pins = (HwcPinnedPages){.limit = Max(1, Min(share, HWC_MAX_PINNED_PAGES))};
}

void
hwc_pinned_pages_release(HwcPinnedPages *pins)
{
	while (pins->count > 0)
		ReleaseBuffer(pins->buffers[--pins->count]);
}
