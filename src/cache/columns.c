/*
 * columns.c
 *	  Gives a reader's batch its columns, each from its segment or from heap tuples.
 *
 * A batch from the cache may lack a column, which the scan needs for few rows.  The pages of just
 * those rows are then read after all.  The snapshot sees the same tuples in them as it always has,
 * so the n'th of those is the page's n'th row in the cache.  ctid is never cached, and comes that
 * way too: a statement that wants it is about to visit the page anyway.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "access/heap/locator.h"
#include "cache/state.h"

#define MAX_PREFETCHED_ROWS 64

static void
note_use(HwcCacheReader *reader, HwcCacheColumn *column, int rows)
{
	int pages = Min(rows, reader->npages);

	if (column->is_used)
		return;
	column->is_used = true;
	column->used.pages += pages;
	column->used.rows += rows;
	if (reader->is_cached && column->pages)
	{
		column->served.pages += pages;
		column->served.rows += rows;
	}

	column->needed_pages += pages;
	if (!column->is_dense && hwc_is_dense(column->needed_pages, reader->check.npages))
	{
		column->is_dense = true;
		reader->wants_plan |= column->pages == NULL;
	}
}

static const HwcStoredColumn *
read_segment(HwcCacheReader *reader, HwcCacheColumn *column)
{
	if (!column->is_read)
		column->stored =
			hwc_segment_read(&column->segment, column->pages->first_rows[reader->first_page],
							 reader->batch.nrows, &reader->scratch);
	column->is_read = true;
	return &column->stored;
}

static const HwcStoredColumn *
peek(HwcBatch *batch, int position)
{
	HwcCacheReader *reader = (HwcCacheReader *) batch;
	HwcCacheColumn *column = reader->by_position[position];

	if (!reader->is_cached || column == NULL || column->pages == NULL)
		return NULL;
	note_use(reader, column, batch->nrows);
	return read_segment(reader, column);
}

/* Copies the tuples of n rows that lie in one page, whose first row is "first". */
static void
fetch_from_page(HwcCacheReader *reader, int position, int first, const HwcRowNumber *rows, int n)
{
	HwcPageFinder *finder = &reader->stream.finder;
	BlockNumber block = reader->check.first + position;
	HwcHeapBatch *heap = reader->heap;
	HwcHeapPage page;
	Page contents;

	CHECK_FOR_INTERRUPTS();
	page.buffer =
		hwc_page_pin(finder, block, hwc_page_confirm(finder, block, hwc_page_guess(finder, block)));
	page.ntuples = -1;
	hwc_heap_page_read(&page, reader->request.table, reader->request.snapshot);
	if (page.ntuples != reader->check.nrows[position])
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the visible rows in block %u of relation \"%s\" changed during a scan",
					   block, RelationGetRelationName(reader->request.table)));

	contents = BufferGetPage(page.buffer);
	for (int i = 0; i < n; i++)
	{
		OffsetNumber offset = page.offsets[rows[i] - first];
		ItemId item = PageGetItemId(contents, offset);

		heap->tuples[rows[i]] = memcpy(hwc_scratch_alloc(&heap->scratch, ItemIdGetLength(item)),
									   PageGetItem(contents, item), ItemIdGetLength(item));
		ItemPointerSet(&heap->tuples[rows[i]]->t_ctid, block, offset);
	}
	ReleaseBuffer(page.buffer);
}

/* Makes a heap batch with the same rows as the cached one, which is valid at the given ones. */
static void
fetch_tuples(HwcCacheReader *reader, const HwcRowNumber *rows, int n)
{
	HwcHeapBatch *heap = reader->heap;
	int nrows = reader->batch.nrows;
	int first = 0;
	int done = 0;

	hwc_heap_batch_start(heap, nrows);
	memset(heap->tuples, 0, sizeof(HeapTupleHeader) * nrows);
	for (int p = reader->first_page; done < n; first += reader->check.nrows[p++])
	{
		int count = 0;

		while (done + count < n && rows[done + count] < first + reader->check.nrows[p])
			count++;
		if (count == 0)
			continue;
		fetch_from_page(reader, p, first, rows + done, count);
		done += count;
		hwc_recount_pages(reader, 1, HWC_HEAP_PAGES);
	}

	/* The heap batch looks at the headers of all its tuples. */
	for (int i = 0; i < nrows; i++)
		heap->tuples[i] = heap->tuples[i] ? heap->tuples[i] : heap->tuples[rows[0]];
	heap->batch.nrows = nrows;
	reader->has_tuples = true;
}

static void
load_from_heap(HwcCacheReader *reader, int position, const HwcRowNumber *rows, int n)
{
	HwcBatch *tuples = &reader->heap->batch;

	if (!reader->has_tuples)
		fetch_tuples(reader, rows, n);
	tuples->load(tuples, position, rows, n);
	reader->batch.columns[position] = tuples->columns[position];
}

/* Each of so few rows is a cache miss in every column, and this lets those misses overlap. */
static void
prefetch_rows(HwcCacheReader *reader, const HwcRowNumber *rows, int n)
{
	if (n > MAX_PREFETCHED_ROWS || reader->has_prefetched || !reader->is_cached)
		return;
	reader->has_prefetched = true;
	for (const HwcCacheColumn *c = reader->columns; c < reader->columns + reader->ncolumns; c++)
		if (c->pages && !c->is_read)
			hwc_segment_prefetch(c->segment.segment, c->pages->first_rows[reader->first_page], rows,
								 n);
}

static HwcColumn
locate_by_ranks(HwcCacheReader *reader, const HwcRowNumber *rows, int n)
{
	Datum *values = hwc_scratch_array(&reader->scratch, Datum, reader->batch.nrows);
	ItemPointerData *locators = hwc_scratch_array(&reader->scratch, ItemPointerData, n);
	int page = reader->first_page;
	int first = 0;

	for (int i = 0; i < n; i++)
	{
		while (rows[i] >= first + reader->check.nrows[page])
			first += reader->check.nrows[page++];
		hwc_locate_by_rank(&locators[i], reader->check.first + page, rows[i] - first);
		values[rows[i]] = PointerGetDatum(&locators[i]);
	}
	return (HwcColumn){.values = values};
}

static void
load_system_column(HwcCacheReader *reader, int position, const HwcRowNumber *rows, int n)
{
	Relation table = reader->request.table;

	if (position == RelationGetNumberOfAttributes(table) + HWC_TABLEOID_COLUMN)
	{
		reader->batch.columns[position] =
			hwc_tableoid_column(RelationGetRelid(table), reader->batch.nrows, &reader->scratch);
		return;
	}
	if (reader->request.wants_locators && reader->is_cached)
	{
		reader->batch.columns[position] = locate_by_ranks(reader, rows, n);
		return;
	}
	if (!reader->request.wants_locators)
		reader->ctid_pages += Min(n, reader->npages);
	load_from_heap(reader, position, rows, n);
}

static void
load(HwcBatch *batch, int position, const HwcRowNumber *rows, int n)
{
	HwcCacheReader *reader = (HwcCacheReader *) batch;
	HwcCacheColumn *column = reader->by_position[position];

	if (hwc_column_is_set(&batch->columns[position]))
		return;
	if (column == NULL)
	{
		load_system_column(reader, position, rows, n);
		return;
	}
	note_use(reader, column, n);
	prefetch_rows(reader, rows, n);
	if (reader->is_cached && column->pages)
		batch->columns[position] =
			hwc_stored_load(read_segment(reader, column), batch->nrows, rows, n, &reader->scratch);
	else if (column->derived == NULL)
		load_from_heap(reader, position, rows, n);
	else if (reader->by_position[column->derived->source])
		load(batch, column->derived->source, rows, n);
	else
		load_from_heap(reader, column->derived->source, rows, n);
}

void
hwc_cache_column_open(HwcCacheReader *reader, HwcCacheColumn *column)
{
	const HwcPiece *piece = hwc_hold_piece(reader->hold, column->held);
	const HwcSegment *segment;

	column->pages = piece ? (const HwcColumnPages *) piece->contents : NULL;
	if (piece == NULL)
		return;
	segment = (const HwcSegment *) (column->pages + 1);
	hwc_segment_reader_open(&column->segment, segment);
	if (segment->nrows >= HWC_BATCH_ROWS)
		column->row_bytes = (double) segment->size / segment->nrows;
}

static void
add_column(HwcCacheReader *reader, int position)
{
	Relation table = reader->request.table;
	TupleDesc desc = RelationGetDescr(table);
	HwcCacheColumn *column = &reader->columns[reader->ncolumns++];

	*column = (HwcCacheColumn){.position = position, .held = reader->ncolumns};
	if (position < desc->natts)
	{
		column->type = TupleDescAttr(desc, position)->atttypid;
		column->storage = reader->heap->attributes[position].type;
		reader->keys[column->held] = hwc_cache_key(table, (AttrNumber) (position + 1), NULL);
	}
	else
	{
		column->derived =
			list_nth(reader->request.derived->columns, position - desc->natts - HWC_SYSTEM_COLUMNS);
		column->type = column->derived->type;
		column->storage = hwc_storage_of(column->type);
		reader->keys[column->held] = column->derived->key;
	}
	if (column->type >= FirstGenbkiObjectId)
		column->type = getBaseType(column->type);
	hwc_segment_reader_init(&column->segment);
	reader->by_position[position] = column;
}

void
hwc_cache_columns_init(HwcCacheReader *reader)
{
	const Bitmapset *positions = reader->request.columns;
	int count = bms_num_members(positions);
	int natts = RelationGetNumberOfAttributes(reader->request.table);
	int width = Max(bms_prev_member(positions, -1) + 1, natts + HWC_SYSTEM_COLUMNS);

	reader->batch =
		(HwcBatch){.columns = palloc0(sizeof(HwcColumn) * width), .load = load, .peek = peek};
	reader->columns = palloc(sizeof(HwcCacheColumn) * count);
	reader->by_position = palloc0(sizeof(HwcCacheColumn *) * width);
	reader->keys = palloc(sizeof(HwcCacheKey *) * (count + 1));
	reader->keys[HWC_HELD_PROOFS] = hwc_cache_key(reader->request.table, 0, NULL);
	for (int position = -1; (position = bms_next_member(positions, position)) >= 0;)
		if (!hwc_is_system_column(position, natts))
			add_column(reader, position);
	reader->hold = hwc_hold_create(reader->keys, reader->ncolumns + 1);
}
