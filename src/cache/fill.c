/*
 * fill.c
 *	  Reads a range of pages, and stores the chosen columns of their visible tuples.
 *
 * A piece says, by their digests, which tuples it was made from.  So it is true whichever snapshot
 * made it, and whatever happens to the pages meanwhile.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "cache/arena.h"
#include "cache/state.h"
#include "cache/upkeep.h"
#include "machine/clock.h"

/*
 * Many columns take several passes over the range, so that their builders stay within work_mem or
 * this least amount.  Within that, the builders are kept for the next range.
 */
#define COLUMNS_PER_PASS 32
#define MIN_BUILDER_KB 4096
#define BUILDER_ROW_BYTES 16 /* with the room that its arrays have grown by */

/* An expression is not cached if its results take more than this for each page. */
#define MAX_DERIVED_BYTES BLCKSZ

/* Results that the scan does not need may take this multiple of their estimate, and a bit more. */
#define MAX_SLOWDOWN 4
#define GRACE_NS (20 * HWC_NS_PER_MS)

/* Where a column's segment starts in its piece */
#define SEGMENT_OFFSET (offsetof(HwcPiece, contents) + sizeof(HwcColumnPages))

typedef struct Pass
{
	HwcCacheReader *reader;
	int ncolumns;
	HwcCacheColumn *columns[COLUMNS_PER_PASS];
	Size sizes[COLUMNS_PER_PASS]; /* of their pieces */
	uint32 nrows;
	HwcColumnPages pages;
	int npages;		/* that have a digest */
	bool is_futile; /* has a column failed that the scan cannot do without? */
} Pass;

static bool
has_toasted_value(const HwcColumn *values, HwcStorage type, int n)
{
	for (int i = 0; type.length == -1 && i < n; i++)
		if (!hwc_is_null(values, i) && hwc_is_toasted(values->values[i]))
			return true;
	return false;
}

/* Adds the results for up to n rows of the heap batch.  Returns how many, or 0 to give up. */
static int
encode_results(HwcCacheReader *reader, HwcCacheColumn *column, int first, int n)
{
	HwcColumn results;

	n = hwc_derive(reader->request.derived, column->derived, &reader->heap->batch, first, n,
				   &results, &reader->scratch);
	if (n > 0)
		hwc_segment_builder_add(column->builder, &results, n);
	if (n > 0 &&
		hwc_segment_builder_bytes(column->builder) <= (Size) MAX_DERIVED_BYTES * HWC_RANGE_PAGES)
		return n;
	hwc_history_give_up(column->derived->key);
	return 0;
}

/*
 * The same for rows that the query mostly does not need.  The policy has gone by an estimate, which
 * a long string or a hard pattern can exceed a thousandfold.  So these start with few rows.
 */
static int
encode_unasked_results(HwcCacheReader *reader, HwcCacheColumn *column, int first, int n)
{
	int64 start = hwc_read_clock(CLOCK_THREAD_CPUTIME_ID);

	if (column->unasked_ns >
		GRACE_NS + MAX_SLOWDOWN * column->derived->row_ns * column->unasked_rows)
		return 0;
	n = encode_results(reader, column, first, (int) Min(n, column->unasked_rows + 1));
	column->unasked_rows += n;
	column->unasked_ns += hwc_read_clock(CLOCK_THREAD_CPUTIME_ID) - start;
	return n;
}

/* Adds the results for the heap batch.  False if the column is not to be cached after all. */
static bool
encode_derived(HwcCacheReader *reader, HwcCacheColumn *column)
{
	const HwcBatch *tuples = &reader->heap->batch;
	int source = column->derived->source;
	bool is_unasked = !reader->request.fills_all && 2 * column->used.rows < reader->rows;

	/* Detoasting takes far longer than the policy allows for a row that the query does not need. */
	if (is_unasked && has_toasted_value(&tuples->columns[source],
										reader->heap->attributes[source].type, tuples->nrows))
		return false;

	for (int first = 0, n; first < tuples->nrows; first += n)
	{
		int rest = tuples->nrows - first;

		n = is_unasked ? encode_unasked_results(reader, column, first, rest)
					   : encode_results(reader, column, first, rest);
		if (n == 0)
			return false;
	}
	return true;
}

static void
encode_batch(Pass *pass)
{
	HwcCacheReader *reader = pass->reader;
	HwcBatch *tuples = &reader->heap->batch;

	for (int c = 0; tuples->nrows > 0 && c < pass->ncolumns; c++)
	{
		HwcCacheColumn *column = pass->columns[c];

		tuples->load(tuples, column->position, hwc_all_rows, tuples->nrows);
		if (column->derived == NULL)
			hwc_segment_builder_add(column->builder, &tuples->columns[column->position],
									tuples->nrows);
		else if (!column->history.cannot_be_filled)
			column->history.cannot_be_filled = !encode_derived(reader, column);
		pass->is_futile |= column->history.cannot_be_filled && column->is_dense;
	}
	hwc_pinned_pages_release(&reader->pins);
	hwc_heap_batch_start(reader->heap, HWC_BATCH_ROWS);
}

static void
read_range(Pass *pass)
{
	HwcCacheReader *reader = pass->reader;
	HwcRangeCheck *check = &reader->check;
	HwcPinnedPages *pins = &reader->pins;

	for (int p = 0; p < HWC_RANGE_PAGES; p++)
		pass->pages.digests[p] = HWC_IMPOSSIBLE_DIGEST;
	for (int p = 0; p < check->npages; p++)
		hwc_page_stream_add(&reader->stream, check->first + p);
	hwc_page_stream_start(&reader->stream, hwc_cache_line_pointer_bytes(reader));
	hwc_heap_batch_start(reader->heap, HWC_BATCH_ROWS);

	for (int p = 0; p < check->npages && !pass->is_futile; p++)
	{
		HwcHeapPage page;

		page.buffer = hwc_page_stream_next(&reader->stream);
		page.ntuples = -1;
		if (!check->is_checked[p])
			hwc_range_check_page(check, p, &page);
		pass->pages.first_rows[p] = pass->nrows;
		if (check->digests[p] == HWC_NO_DIGEST)
		{
			ReleaseBuffer(page.buffer);
			continue;
		}

		hwc_heap_page_read(&page, check->table, check->snapshot);
		if (pins->count == pins->limit || reader->heap->batch.nrows + page.ntuples > HWC_BATCH_ROWS)
			encode_batch(pass);
		hwc_heap_batch_add(reader->heap, page.buffer, page.offsets, page.ntuples);
		pins->buffers[pins->count++] = page.buffer;
		pass->pages.digests[p] = check->digests[p];
		pass->npages++;
		pass->nrows += page.ntuples;
	}
	encode_batch(pass);
	hwc_page_stream_reset(&reader->stream);
}

/* The policy has gone by guessed sizes.  Is there room for the real ones? */
static bool
finish_columns(Pass *pass)
{
	HwcCacheReader *reader = pass->reader;
	uint64 new_bytes = 0;

	for (int c = 0; c < pass->ncolumns; c++)
	{
		HwcCacheColumn *column = pass->columns[c];
		Size size;

		if (column->history.cannot_be_filled)
			continue;
		size = hwc_segment_builder_finish(column->builder);
		pass->sizes[c] = SEGMENT_OFFSET + size;
		if (pass->nrows >= (reader->check.first == 0 ? 1 : HWC_BATCH_ROWS))
			column->row_bytes = (double) size / pass->nrows;
		if (column->pages == NULL)
			new_bytes += hwc_arena_footprint(pass->sizes[c]);
	}
	return new_bytes == 0 || hwc_policy_has_room(reader, new_bytes);
}

static void
store_column(const Pass *pass, HwcCacheColumn *column, Size size)
{
	HwcCacheReader *reader = pass->reader;
	HwcPiece *piece = hwc_segment_builder_assemble(column->builder, SEGMENT_OFFSET);

	piece->size = size;
	piece->pages = pass->npages;
	memcpy(piece->contents, &pass->pages, sizeof(HwcColumnPages));

	if (!hwc_hold_store(reader->hold, column->held, piece, hwc_policy_worth(reader, column)))
		reader->budget.is_full = true;
	hwc_cache_column_open(reader, column);
	column->was_filled = true;
}

void
hwc_fill_release(HwcCacheReader *reader)
{
	if (reader->builders == NULL)
		return;
	MemoryContextReset(reader->builders);
	for (int c = 0; c < reader->ncolumns; c++)
		reader->columns[c].builder = NULL;
}

static void
create_builder(const HwcCacheReader *reader, HwcCacheColumn *column)
{
	double rows = reader->rows / Max(reader->pages, 1) * reader->check.npages;

	column->builder = hwc_segment_builder_create(column->type, column->storage);
	hwc_segment_builder_reserve(column->builder, (int) rows);
}

static Size
builder_limit(void)
{
	return (Size) Max(work_mem, MIN_BUILDER_KB) << 10;
}

static int
columns_per_pass(const HwcCacheReader *reader)
{
	double rows = Max(hwc_policy_rows_per_page(reader), 1) * reader->check.npages;

	return (int) Min(Max((double) builder_limit() / (BUILDER_ROW_BYTES * rows), 1),
					 COLUMNS_PER_PASS);
}

static void
run_pass(Pass *pass)
{
	HwcCacheReader *reader = pass->reader;
	MemoryContext caller = MemoryContextSwitchTo(reader->builders);
	bool is_wanted;

	for (int c = 0; c < pass->ncolumns; c++)
		if (pass->columns[c]->builder == NULL)
			create_builder(reader, pass->columns[c]);
	MemoryContextSwitchTo(caller);

	read_range(pass);
	hwc_scratch_reset(&reader->scratch);
	is_wanted = !pass->is_futile && finish_columns(pass);
	for (int c = 0; c < pass->ncolumns; c++)
	{
		if (!is_wanted || pass->columns[c]->history.cannot_be_filled)
			hwc_hold_disclaim(reader->hold, pass->columns[c]->held);
		else
			store_column(pass, pass->columns[c], pass->sizes[c]);
		hwc_segment_builder_reset(pass->columns[c]->builder);
	}
	if (MemoryContextMemAllocated(reader->builders, true) > builder_limit())
		hwc_fill_release(reader);
	*pass = (Pass){.reader = reader};
}

/* Without one of its dense columns, the scan would have to read the range a second time. */
static bool
claim_columns(HwcCacheReader *reader)
{
	bool any = false;

	for (HwcCacheColumn *column = reader->columns; column < reader->columns + reader->ncolumns;
		 column++)
	{
		if (!column->is_chosen)
			continue;
		column->is_chosen =
			hwc_hold_claim(reader->hold, column->held, hwc_policy_worth(reader, column));
		any |= column->is_chosen;
		if (!column->is_chosen && column->is_dense && !reader->request.fills_all)
		{
			for (int c = 0; c < reader->ncolumns; c++)
				hwc_hold_disclaim(reader->hold, reader->columns[c].held);
			return false;
		}
	}
	return any;
}

bool
hwc_fill_range(HwcCacheReader *reader)
{
	Pass pass = {.reader = reader};

	if (reader->builders == NULL)
	{
		reader->builders =
			AllocSetContextCreate(reader->context, "hwc cache builders", ALLOCSET_DEFAULT_SIZES);
		hwc_cache_sweep_table(RelationGetRelid(reader->request.table));
	}
	if (!claim_columns(reader))
		return false;
	for (int c = 0; c < reader->ncolumns; c++)
	{
		if (reader->columns[c].is_chosen)
			pass.columns[pass.ncolumns++] = &reader->columns[c];
		if (pass.ncolumns == columns_per_pass(reader) ||
			(pass.ncolumns > 0 && c == reader->ncolumns - 1))
			run_pass(&pass);
	}
	return true;
}
