/*
 * reader.c
 *	  Reads a heap scan by the page.  The only file that looks inside HeapScanDesc.
 *
 * Core's scan moves to a page and lists its visible tuples.  We take the whole
 * list, then tell the scan that it has returned the last of them.  Pruning, hint
 * bits, predicate locks, read-ahead, buffer rings and the division of a parallel
 * scan thus all stay core's.  A batch spans pages, so we hold a pin of our own on
 * each page that the scan has left, until the next batch.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/bufmgr.h"

#include "access/heap/reader.h"
#include "kernel/cpu.h"

/* A guess, for prefetching only. */
#define TYPICAL_VARLENA_BYTES 8

bool
hwc_heap_reader_supports(Relation relation)
{
	return relation->rd_tableam == GetHeapamTableAmRoutine();
}

void
hwc_heap_reader_init(HwcHeapReader *reader, Relation relation, EState *estate)
{
	/* Leave enough buffers unpinned for every backend to run a few scans. */
	int share =
		RelationUsesLocalBuffers(relation) ? num_temp_buffers / 128 : NBuffers / (8 * MaxBackends);

	*reader = (HwcHeapReader){.max_pages = Max(1, Min(share, HWC_MAX_PINNED_PAGES))};
	reader->slot = table_slot_create(relation, &estate->es_tupleTable);
}

void
hwc_heap_reader_aim(HwcHeapReader *reader, const HwcHeapBatch *heap)
{
	reader->reach = heap->nattributes > 0 ? MAXALIGN(SizeofHeapTupleHeader) : 0;
	for (int a = 0; a < heap->nattributes; a++)
		reader->reach += heap->attributes[a].type.length > 0 ? heap->attributes[a].type.length
															 : TYPICAL_VARLENA_BYTES;
}

static void
release_pins(HwcHeapReader *reader)
{
	while (reader->npinned > 0)
		ReleaseBuffer(reader->pinned[--reader->npinned]);
}

void
hwc_heap_reader_reset(HwcHeapReader *reader)
{
	release_pins(reader);
	ExecClearTuple(reader->slot);
	reader->finished = reader->within_page = false;
	reader->next_tuple = reader->page_tuples = 0;
}

/*
 * Pages that were read in order mostly lie in neighbouring buffers.  If ours do, core will
 * soon want the header and the line pointers of the next one.  A wrong guess does no harm.
 */
static void
prefetch_next_page(HwcHeapReader *reader, Buffer buffer)
{
	if (buffer == reader->last_buffer + 1 && buffer > 0 && buffer < NBuffers)
	{
		const char *page = BufferGetPage(buffer + 1);
		Size size = SizeOfPageHeaderData + reader->page_tuples * sizeof(ItemIdData);

		for (Size at = 0; at < size; at += HWC_CACHE_LINE)
			__builtin_prefetch(page + at);
		__builtin_prefetch(page + BLCKSZ - 1);
	}
	reader->last_buffer = buffer;
}

TupleTableSlot *
hwc_heap_reader_next_tuple(HwcHeapReader *reader)
{
	/* Asked again after the end, core's scan would start over. */
	reader->finished = reader->finished ||
					   !table_scan_getnextslot(reader->scan, ForwardScanDirection, reader->slot);
	reader->within_page = !reader->finished;
	return reader->finished ? NULL : reader->slot;
}

/* Takes over the tuples that core's scan has yet to return from its page. */
static void
claim_rest_of_page(HwcHeapReader *reader)
{
	HeapScanDesc scan = (HeapScanDesc) reader->scan;
	Relation relation = reader->scan->rs_rd;

	if (!(reader->scan->rs_flags & SO_ALLOW_PAGEMODE))
		elog(ERROR, "HwcScan needs an MVCC snapshot");

	reader->within_page = false;
	reader->next_tuple = (int) scan->rs_cindex + 1;
	reader->page_tuples = (int) scan->rs_ntuples;
	scan->rs_cindex = scan->rs_ntuples - 1;
	prefetch_next_page(reader, scan->rs_cbuf);
	if (pgstat_should_count_relation(relation))
		HWC_TUPLES_RETURNED(relation) += reader->page_tuples - reader->next_tuple;
}

static bool
next_page(HwcHeapReader *reader)
{
	if (hwc_heap_reader_next_tuple(reader) == NULL)
		return false;
	claim_rest_of_page(reader);

	/* The tuple that core has just returned belongs to the batch too. */
	reader->next_tuple = 0;
	return true;
}

/* Adds visible tuples of the current page to the batch, and prefetches their wanted bytes. */
static void
take_tuples(HwcHeapReader *reader, HwcHeapBatch *heap, int capacity)
{
	HeapScanDesc scan = (HeapScanDesc) reader->scan;
	Page page = BufferGetPage(scan->rs_cbuf);
	const OffsetNumber *visible = scan->rs_vistuples + reader->next_tuple;
	HeapTupleHeader *tuples = heap->tuples + heap->batch.nrows;
	int n = Min(reader->page_tuples - reader->next_tuple, capacity - heap->batch.nrows);
	int reach = reader->reach;

	for (int i = 0; i < n; i++)
	{
		char *tuple = (char *) page + ItemIdGetOffset(PageGetItemId(page, visible[i]));

		tuples[i] = (HeapTupleHeader) tuple;
		for (int at = offsetof(HeapTupleHeaderData, t_infomask2); at < reach; at += HWC_CACHE_LINE)
			__builtin_prefetch(tuple + at);
		if (reach > HWC_CACHE_LINE / 2)
			__builtin_prefetch(tuple + reach - 1);
	}
	reader->next_tuple += n;
	heap->batch.nrows += n;
}

bool
hwc_heap_reader_next(HwcHeapReader *reader, HwcHeapBatch *heap, int rows, int pages)
{
	HeapScanDesc scan = (HeapScanDesc) reader->scan;

	release_pins(reader);
	hwc_heap_batch_start(heap, rows);
	pages = Min(pages, reader->max_pages);
	if (reader->within_page)
		claim_rest_of_page(reader);

	while (reader->next_tuple < reader->page_tuples || next_page(reader))
	{
		take_tuples(reader, heap, rows);

		/* Stop where another page like this one would not fit. */
		if (--pages == 0 || heap->batch.nrows + reader->page_tuples > rows)
			break;
		IncrBufferRefCount(scan->rs_cbuf);
		reader->pinned[reader->npinned++] = scan->rs_cbuf;
	}
	return heap->batch.nrows > 0;
}
