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
#include "access/syncscan.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/bufmgr.h"

#include "access/heap/reader.h"
#include "compat.h"
#include "kernel/cpu.h"

bool
hwc_heap_reader_supports(Relation relation)
{
	return relation->rd_tableam == GetHeapamTableAmRoutine();
}

void
hwc_heap_reader_init(HwcHeapReader *reader, Relation relation, EState *estate, int64 *all_pages)
{
	*reader = (HwcHeapReader){.slot = table_slot_create(relation, &estate->es_tupleTable),
							  .all_pages = all_pages};
	hwc_pinned_pages_init(&reader->pins, relation);
}

void
hwc_heap_reader_reset(HwcHeapReader *reader)
{
	hwc_pinned_pages_release(&reader->pins);
	ExecClearTuple(reader->slot);
	reader->finished = reader->within_page = false;
	reader->next_tuple = reader->page_tuples = 0;
	reader->pages = 0;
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

static void
count_pages(HwcHeapReader *reader)
{
	HeapScanDesc scan = (HeapScanDesc) reader->scan;
	uint64 block = scan->rs_cblock;
	BlockNumber before = reader->pages;

	if (reader->scan->rs_parallel)
		reader->pages += !reader->finished;
	else if (reader->finished)
		reader->pages = scan->rs_nblocks;
	else
		reader->pages = (block + scan->rs_nblocks - scan->rs_startblock) % scan->rs_nblocks + 1;
	*reader->all_pages += reader->pages - before;
}

TupleTableSlot *
hwc_heap_reader_next_tuple(HwcHeapReader *reader)
{
	/* Asked again after the end, core's scan would start over. */
	reader->finished = reader->finished ||
					   !table_scan_getnextslot(reader->scan, ForwardScanDirection, reader->slot);
	reader->within_page = !reader->finished;
	if (reader->finished || ((HeapScanDesc) reader->scan)->rs_cindex == 0)
		count_pages(reader);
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

bool
hwc_heap_reader_next(HwcHeapReader *reader, HwcHeapBatch *heap, int rows, int pages)
{
	HeapScanDesc scan = (HeapScanDesc) reader->scan;

	hwc_pinned_pages_release(&reader->pins);
	hwc_heap_batch_start(heap, rows);
	pages = Min(pages, reader->pins.limit);
	if (reader->within_page)
		claim_rest_of_page(reader);

	while (reader->next_tuple < reader->page_tuples || next_page(reader))
	{
		int n = Min(reader->page_tuples - reader->next_tuple, rows - heap->batch.nrows);

		hwc_heap_batch_add(heap, scan->rs_cbuf, scan->rs_vistuples + reader->next_tuple, n);
		reader->next_tuple += n;

		/* Stop where another page like this one would not fit. */
		if (--pages == 0 || heap->batch.nrows + reader->page_tuples > rows)
			break;
		IncrBufferRefCount(scan->rs_cbuf);
		reader->pins.buffers[reader->pins.count++] = scan->rs_cbuf;
	}
	return heap->batch.nrows > 0;
}

HwcHeapExtent
hwc_heap_reader_rest(const HwcHeapReader *reader)
{
	HeapScanDesc scan = (HeapScanDesc) reader->scan;
	bool is_synchronized = (reader->scan->rs_flags & SO_ALLOW_SYNC) != 0;
	BlockNumber origin = scan->rs_startblock;

	/* A parallel scan chooses where to start when it reads its first page. */
	if (reader->scan->rs_parallel)
		origin = is_synchronized ? ss_get_location(reader->scan->rs_rd, scan->rs_nblocks) : 0;
	return (HwcHeapExtent){.table_pages = scan->rs_nblocks,
						   .first = ((uint64) origin + reader->pages) % Max(scan->rs_nblocks, 1),
						   .count = scan->rs_nblocks - reader->pages,
						   .origin = is_synchronized ? origin : InvalidBlockNumber};
}

HwcHeapExtent
hwc_heap_reader_take_unassigned(HwcHeapReader *reader)
{
	ParallelBlockTableScanDesc shared = (ParallelBlockTableScanDesc) reader->scan->rs_parallel;
	BlockNumber pages = shared->phs_nblocks;
	ParallelBlockTableScanWorkerData unused;
	uint64 assigned;

	hwc_choose_first_block(reader->scan->rs_rd, &unused, shared);
	assigned = pg_atomic_fetch_add_u64(&shared->phs_nallocated, pages);
	assigned = Min(assigned, pages);
	return (HwcHeapExtent){.table_pages = pages,
						   .first = (shared->phs_startblock + assigned) % Max(pages, 1),
						   .count = pages - assigned,
						   .origin = InvalidBlockNumber};
}

void
hwc_heap_reader_abandon(HwcHeapReader *reader)
{
	hwc_pinned_pages_release(&reader->pins);
	ExecClearTuple(reader->slot);
#ifdef HWC_STREAMS_SCANS
	read_stream_reset(((HeapScanDesc) reader->scan)->rs_read_stream);
#endif
}

BufferAccessStrategy
hwc_heap_reader_strategy(const HwcHeapReader *reader)
{
	return ((HeapScanDesc) reader->scan)->rs_strategy;
}
