/*
 * reader.c
 *	  Goes through a table range by range, and cuts each range into batches.
 *
 * On entering a range the reader pins its pieces, and checks what pages it can by the visibility
 * map.  It then makes a plan: it may fill columns, and it lists the pages that it has to look at.
 * Those arrive from a stream as it reaches them.  A batch is a run of pages that all come from the
 * cache, or all from the heap.  If a column that is not cached turns out to be needed often, the
 * rest of the range is planned again.
 */
#include "postgres.h"

#include "access/syncscan.h"
#include "miscadmin.h"
#include "pgstat.h"

#include "cache/arena.h"
#include "cache/state.h"
#include "settings.h"

/* A batch that lacks a column may copy its tuples, so it has at most this many pages. */
#define PAGES_WITH_FETCHES 64

bool
hwc_cache_is_on(void)
{
	return hwc_cache_enabled && hwc_cache_size != 0;
}

bool
hwc_cache_admits(Relation table, Snapshot snapshot, BlockNumber pages)
{
	return hwc_cache_is_on() && pages >= (hwc_force ? 1 : HWC_MIN_CACHED_PAGES) &&
		   snapshot->snapshot_type == SNAPSHOT_MVCC && hwc_cache_refusal(table) == NULL;
}

bool
hwc_cache_expects(Relation table)
{
	return hwc_arena_attach() && (hwc_history_of(hwc_cache_key(table, 0, NULL)).is_known ||
								  hwc_directory_list(RelationGetRelid(table)) != NIL);
}

HwcCacheReader *
hwc_cache_reader_create(HwcCacheRequest request)
{
	HwcCacheReader *reader = palloc0(sizeof(HwcCacheReader));

	reader->request = request;
	reader->context = CurrentMemoryContext;
	reader->heap = request.heap;
	reader->has_arena = hwc_arena_create();
	hwc_cache_columns_init(reader);
	if (reader->has_arena)
		hwc_policy_init(reader);
	hwc_range_check_init(&reader->check, request.table, request.snapshot);
	hwc_page_stream_init(&reader->stream, request.table, NULL);
	hwc_pinned_pages_init(&reader->pins, request.table);
	hwc_scratch_init(&reader->scratch);
	return reader;
}

void
hwc_cache_reader_start(HwcCacheReader *reader, HwcCacheProgress *progress,
					   BufferAccessStrategy strategy)
{
	reader->progress = progress;
	reader->table_pages = progress->extent.table_pages;
	reader->stream.finder.strategy = strategy;
}

/* Finds the pages whose latest known digest some cached column does not have. */
static void
compare_digests(HwcCacheReader *reader)
{
	const uint64 *digests = reader->check.digests;
	int npages = reader->check.npages;

	for (int p = 0; p < npages; p++)
		reader->differs[p] = digests[p] == HWC_NO_DIGEST;
	for (int c = 0; c < reader->ncolumns; c++)
	{
		HwcCacheColumn *column = &reader->columns[c];

		column->stale_pages = 0;
		if (column->pages == NULL ||
			memcmp(column->pages->digests, digests, sizeof(uint64) * npages) == 0)
			continue;
		for (int p = 0; p < npages; p++)
		{
			bool differs = column->pages->digests[p] != digests[p];

			reader->differs[p] |= differs;
			column->stale_pages += differs && digests[p] != HWC_NO_DIGEST;
		}
	}
}

/* The same for one page, which has just been checked. */
static bool
page_differs(const HwcCacheReader *reader, int position)
{
	uint64 digest = reader->check.digests[position];

	for (int c = 0; c < reader->ncolumns; c++)
		if (reader->columns[c].pages && reader->columns[c].pages->digests[position] != digest)
			return true;
	return digest == HWC_NO_DIGEST;
}

/* Is enough of the range cached to make checking its pages worthwhile? */
static bool
should_check_pages(HwcCacheReader *reader)
{
	int missing = 0;

	reader->max_pages = HWC_RANGE_PAGES;
	for (int c = 0; c < reader->ncolumns; c++)
		if (reader->columns[c].pages == NULL)
		{
			if (reader->columns[c].is_dense)
				return false;
			missing++;
			reader->max_pages = PAGES_WITH_FETCHES;
		}
	if (reader->ncolumns == 0)
		return reader->check.was_stored || hwc_policy_wants_proofs(reader);
	return missing < reader->ncolumns;
}

static void
stop_stream(HwcCacheReader *reader)
{
	if (reader->page.buffer != InvalidBuffer)
		ReleaseBuffer(reader->page.buffer);
	reader->page.buffer = InvalidBuffer;
	hwc_page_stream_reset(&reader->stream);
}

static inline bool
is_known_cached(const HwcCacheReader *reader, int position)
{
	return reader->checks_pages & reader->check.is_checked[position] & !reader->differs[position];
}

static void
plan_range(HwcCacheReader *reader, bool eager)
{
	stop_stream(reader);
	reader->wants_plan = false;
	reader->checks_pages = false;
	if (reader->has_arena && !reader->needs_most_pages)
	{
		compare_digests(reader);
		if (hwc_policy_choose(reader, eager) && hwc_fill_range(reader))
		{
			reader->was_filled = true;
			compare_digests(reader);
		}
		reader->checks_pages = should_check_pages(reader);
	}

	for (int p = reader->next; p < reader->end; p++)
		if (!is_known_cached(reader, p))
			hwc_page_stream_add(&reader->stream, reader->check.first + p);
	hwc_page_stream_start(&reader->stream, reader->checks_pages
											   ? (int) sizeof(PageHeaderData)
											   : hwc_cache_line_pointer_bytes(reader));
}

static void
leave_range(HwcCacheReader *reader)
{
	HwcPiece *proofs;
	double worth;

	if (!reader->is_in_range)
		return;
	reader->is_in_range = false;
	stop_stream(reader);
	for (int c = 0; c < reader->ncolumns; c++)
		reader->columns[c].is_dense =
			hwc_is_dense(reader->columns[c].needed_pages, reader->check.npages) ||
			reader->request.fills_all;
	reader->needs_most_pages =
		2 * reader->ctid_pages > reader->check.npages && !reader->request.fills_all;
	reader->next = reader->end = reader->ctid_pages = 0;

	if (!(reader->checks_pages || reader->was_filled) ||
		(proofs = hwc_range_check_result(&reader->check)) == NULL)
		return;
	worth = hwc_policy_worth(reader, NULL);
	if (hwc_hold_claim(reader->hold, HWC_HELD_PROOFS, worth) &&
		!hwc_hold_store(reader->hold, HWC_HELD_PROOFS, proofs, worth))
		reader->budget.is_full = true;
}

static void
enter_range(HwcCacheReader *reader, BlockNumber block, BlockNumber count)
{
	uint32 range = hwc_range_of(block);
	BlockNumber first = hwc_range_start(range);
	int npages = (int) (Min(hwc_range_start(range + 1), reader->table_pages) - first);

	reader->is_in_range = reader->wants_plan = true;
	reader->was_filled = false;
	reader->next = (int) (block - first);
	reader->end = reader->next + (int) Min(count, (BlockNumber) (npages - reader->next));
	if (reader->has_arena)
		hwc_hold_range(reader->hold, range);
	hwc_range_check_begin(&reader->check, first, npages,
						  hwc_hold_piece(reader->hold, HWC_HELD_PROOFS));
	for (int c = 0; c < reader->ncolumns; c++)
	{
		hwc_cache_column_open(reader, &reader->columns[c]);
		reader->columns[c].needed_pages = 0;
		reader->columns[c].is_dense |= reader->request.fills_all;
	}
}

static bool
take_range(HwcCacheReader *reader)
{
	HwcHeapExtent rest = hwc_cache_progress_take_range(reader->progress);

	/* As in core, a finished scan leaves the next one to start where it did. */
	if (rest.origin != InvalidBlockNumber)
		ss_report_location(reader->request.table, rest.count > 0 ? rest.first : rest.origin);
	if (rest.count > 0)
		enter_range(reader, rest.first, rest.count);
	return rest.count > 0;
}

/*
 * Does the next page come from the cache?  If not, it is left pinned in reader->page with its
 * tuples listed.  Asking again does no further work.
 */
static inline bool
next_is_cached(HwcCacheReader *reader)
{
	HwcHeapPage *page = &reader->page;
	int position = reader->next;

	if (likely(is_known_cached(reader, position)) || page->buffer != InvalidBuffer)
		return page->buffer == InvalidBuffer;

	page->buffer = hwc_page_stream_next(&reader->stream);
	page->ntuples = -1;
	if (reader->checks_pages && !reader->check.is_checked[position])
	{
		hwc_range_check_page(&reader->check, position, page);
		reader->examined_pages += page->ntuples >= 0;
		if (!(reader->differs[position] = page_differs(reader, position)))
		{
			ReleaseBuffer(page->buffer);
			page->buffer = InvalidBuffer;
			return true;
		}
	}
	hwc_heap_page_read(page, reader->request.table, reader->request.snapshot);
	return false;
}

static int
take_cached_pages(HwcCacheReader *reader, int rows)
{
	const uint16 *page_rows = reader->check.nrows;
	int end = Min(reader->end, reader->next + reader->max_pages);
	int nrows = page_rows[reader->next++];

	while (reader->next < end && next_is_cached(reader) && nrows + page_rows[reader->next] <= rows)
		nrows += page_rows[reader->next++];
	return nrows;
}

static int
take_heap_pages(HwcCacheReader *reader, int rows)
{
	HwcHeapBatch *heap = reader->heap;
	HwcHeapPage *page = &reader->page;
	HwcPinnedPages *pins = &reader->pins;

	hwc_heap_batch_start(heap, Max(rows, page->ntuples));
	do
	{
		hwc_heap_batch_add(heap, page->buffer, page->offsets, page->ntuples);
		pins->buffers[pins->count++] = page->buffer;
		page->buffer = InvalidBuffer;
	} while (++reader->next < reader->end && pins->count < pins->limit && !next_is_cached(reader) &&
			 heap->batch.nrows + page->ntuples <= rows);
	return heap->batch.nrows;
}

static void
start_batch(HwcCacheReader *reader, int rows)
{
	Relation table = reader->request.table;

	reader->first_page = reader->next;
	reader->is_cached = next_is_cached(reader);
	reader->has_tuples = !reader->is_cached;
	reader->batch.nrows =
		reader->is_cached ? take_cached_pages(reader, rows) : take_heap_pages(reader, rows);
	reader->npages = reader->next - reader->first_page;

	reader->cached_pages = reader->is_cached && !reader->was_filled ? reader->npages : 0;
	reader->request.page_counts[reader->cached_pages ? HWC_CACHED_PAGES : HWC_HEAP_PAGES] +=
		reader->npages;
	for (int c = 0; reader->was_filled && c < reader->ncolumns; c++)
		if (reader->columns[c].is_chosen)
			reader->request.page_counts[HWC_FILLED_PAGES] += reader->npages;
	reader->rows += reader->batch.nrows;
	reader->pages += reader->npages;
	if (pgstat_should_count_relation(table))
		HWC_TUPLES_RETURNED(table) += reader->batch.nrows;
}

static void
end_batch(HwcCacheReader *reader)
{
	int cached = reader->is_cached && !reader->was_filled ? reader->npages : 0;

	reader->served_pages += cached;
	reader->has_prefetched = false;
	for (int c = 0; c < reader->ncolumns; c++)
	{
		HwcCacheColumn *column = &reader->columns[c];

		column->hits += column->is_read ? cached : 0;
		column->is_used = column->is_read = false;
		reader->batch.columns[column->position] = (HwcColumn){0};
		if (column->derived)
			reader->batch.columns[column->derived->source] = (HwcColumn){0};
	}

	for (int c = 0; c < HWC_SYSTEM_COLUMNS; c++)
		reader->batch.columns[reader->heap->desc->natts + c] = (HwcColumn){0};

	reader->npages = reader->cached_pages = 0;
	hwc_pinned_pages_release(&reader->pins);
	hwc_scratch_reset(&reader->scratch);
}

HwcBatch *
hwc_cache_reader_next(HwcCacheReader *reader, int rows, bool eager)
{
	do
	{
		end_batch(reader);
		if (reader->next == reader->end)
		{
			CHECK_FOR_INTERRUPTS();
			leave_range(reader);
			if (!take_range(reader))
				return NULL;
		}
		if (unlikely(reader->wants_plan))
			plan_range(reader, eager);
		start_batch(reader, rows);
	} while (reader->batch.nrows == 0);
	return &reader->batch;
}

void
hwc_cache_reader_note_skipped(HwcCacheReader *reader)
{
	hwc_recount_pages(reader, reader->npages, HWC_SKIPPED_PAGES);
}

void
hwc_cache_reader_stop(HwcCacheReader *reader)
{
	end_batch(reader);
	leave_range(reader);
	hwc_policy_credit(reader);
	hwc_hold_release(reader->hold);
	hwc_range_check_release(&reader->check);
	hwc_fill_release(reader);
	hwc_scratch_release(&reader->scratch);
}
