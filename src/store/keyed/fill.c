/*
 * fill.c
 *	  Sorts the rows of an HwcKeyedRows, and packs them into its window or onto the disk.
 *
 * The sorter and the window get half of the memory each.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "store/keyed/cutoffs.h"
#include "store/keyed/state.h"

/* Reading less than this from a file saves next to nothing. */
#define MIN_BLOCK_BYTES ((Size) 1024)

/* The list of blocks may take this part of the memory, which the sorter gives back. */
#define BLOCK_LIST_SHARE 8

static HwcSorter *
create_sorter(const HwcKeyedSpec *spec, HwcStorage *types, int nfields)
{
	HwcSortClause *clauses = palloc(sizeof(HwcSortClause) * (spec->norder + 2));

	types[nfields] = types[nfields + 1] = hwc_storage_of(INT8OID);
	clauses[0] = (HwcSortClause){.column = nfields, .ordering_op = Int8LessOperator};
	for (int o = 0; o < spec->norder; o++)
		clauses[o + 1] = spec->order[o];
	clauses[spec->norder + 1] =
		(HwcSortClause){.column = nfields + 1, .ordering_op = Int8LessOperator};
	return hwc_sorter_create(clauses, spec->norder + 2, types, nfields + 2);
}

HwcKeyedRows *
hwc_keyed_rows_create(const HwcKeyedSpec *spec, Size memory)
{
	HwcKeyedRows *rows = palloc(sizeof(HwcKeyedRows));
	int nstored_keys = spec->nkeys == 1 && spec->keys[0].kind == HWC_KIND_SIGNED ? 0 : spec->nkeys;
	int nfields = spec->ncolumns + nstored_keys;
	HwcStorage *types = palloc(sizeof(HwcStorage) * (nfields + 2));

	for (int f = 0; f < nfields; f++)
		types[f] = f < spec->ncolumns ? spec->types[f] : spec->key_types[f - spec->ncolumns];
	*rows = (HwcKeyedRows){.spec = *spec,
						   .context = CurrentMemoryContext,
						   .memory = Min(memory, MaxAllocSize),
						   .nstored_keys = nstored_keys,
						   .sorter = create_sorter(spec, types, nfields),
						   .sorted_columns = palloc(sizeof(HwcColumn) * (nfields + 2)),
						   .next_row = -1};
	if (spec->norder > 0)
	{
		HwcOrdering ordering =
			hwc_ordering(get_opcode(spec->order[0].ordering_op), spec->order[0].collation);

		rows->orders_by_integer = ordering.kind == HWC_KIND_SIGNED;
		rows->rank_flip = ordering.descending ? -1 : 0;
	}
	hwc_layout_init(&rows->layout, types, nfields,
					spec->has_ranges ? sizeof(HwcKeyedPosition) : sizeof(int64));
	hwc_scratch_init(&rows->scratch);
	return rows;
}

static void
drop_blocks(HwcKeyedRows *rows)
{
	if (rows->file != NULL)
		hwc_spill_file_close(rows->file);
	if (rows->blocks != NULL)
		pfree(rows->blocks);
	rows->file = NULL;
	rows->stream = (HwcStream){0};
	rows->blocks = NULL;
	rows->nblocks = rows->max_blocks = 0;
	rows->loaded_block = rows->next_row = -1;
}

void
hwc_keyed_rows_start(HwcKeyedRows *rows)
{
	drop_blocks(rows);
	rows->window.size = rows->window.nrows = 0;
	rows->arrived = 0;
	rows->arrived_bytes = 0;
	rows->report = (HwcKeyedReport){0};
	hwc_sorter_start(rows->sorter, (HwcSortOptions){.memory = rows->memory / 2,
													.bound = HWC_SORT_UNBOUNDED,
													.may_reorder_ties = true});
}

void
hwc_keyed_rows_release(HwcKeyedRows *rows)
{
	drop_blocks(rows);
	hwc_sorter_release(rows->sorter);
	if (rows->window.bytes != NULL)
	{
		pfree(rows->window.bytes);
		pfree(rows->window.offsets);
	}
	rows->window = (HwcKeyedWindow){0};
}

static int
drop_nulls(const HwcColumn *column, HwcRowNumber *selection, int n)
{
	int kept = 0;

	if (column->nulls == NULL)
		return n;
	for (int i = 0; i < n; i++)
	{
		selection[kept] = selection[i];
		kept += !column->nulls[selection[i]];
	}
	return kept;
}

/* The rank of the last among the first "wanted" of these rows. */
static int64
last_wanted_rank(const Datum *values, int64 flip, const HwcRowNumber *selection, int n, int wanted)
{
	int64 best[HWC_MAX_CUTOFF_ROWS];

	for (int b = 0; b < wanted; b++)
		best[b] = PG_INT64_MAX;
	for (int i = 0; i < n; i++)
		hwc_note_rank(best, wanted, (int64) values[selection[i]] ^ flip);
	return best[wanted - 1];
}

/*
 * Rows of one key often arrive together.  Those that enough of their neighbours beat are dropped.
 */
static int
drop_beaten_rows(const HwcKeyedRows *rows, const uint64 *codes, const Datum *values,
				 HwcRowNumber *selection, int n)
{
	int wanted = (int) rows->spec.rows_per_key;
	int kept = 0;

	for (int first = 0, end = 0; first < n; first = end)
	{
		int64 cutoff = PG_INT64_MAX;

		while (end < n && codes[selection[end]] == codes[selection[first]])
			end++;
		if (end - first > wanted)
			cutoff =
				last_wanted_rank(values, rows->rank_flip, selection + first, end - first, wanted);
		for (int i = first; i < end; i++)
		{
			HwcRowNumber row = selection[i];

			selection[kept] = row;
			kept += ((int64) values[row] ^ rows->rank_flip) <= cutoff;
		}
	}
	return kept;
}

/* Drops from the selection what no search will read, and returns how many rows are left. */
static int
select_findable(const HwcKeyedRows *rows, const HwcKeyedBatch *keys, const HwcColumn *columns,
				HwcRowNumber *selection, int n)
{
	const HwcKeyedSpec *spec = &rows->spec;
	const HwcColumn *leading = rows->orders_by_integer ? &columns[spec->order[0].column] : NULL;

	for (int k = 0; k < spec->nkeys; k++)
		n = drop_nulls(&keys->keys[k], selection, n);
	if (leading == NULL)
		return n;
	if (spec->has_ranges)
		return drop_nulls(leading, selection, n);
	if (spec->rows_per_key > 0 && spec->rows_per_key <= HWC_MAX_CUTOFF_ROWS && keys->codes_decide &&
		leading->nulls == NULL)
		return drop_beaten_rows(rows, keys->codes, leading->values, selection, n);
	return n;
}

/* Rows are read back one at a time, so they hold no other form. */
static HwcColumn
flat_column(HwcColumn column, int n, HwcScratch *scratch)
{
	hwc_column_flatten(&column, n, scratch);
	return hwc_column_from(column, 0);
}

void
hwc_keyed_rows_add(HwcKeyedRows *rows, const HwcKeyedBatch *keys, const HwcColumn *columns,
				   const HwcRowNumber *selection, int n)
{
	int ncolumns = rows->spec.ncolumns;
	int nfields = rows->layout.nfields;
	HwcColumn *sorted = rows->sorted_columns;
	HwcRowNumber kept[HWC_BATCH_ROWS];
	uint32 sizes[HWC_BATCH_ROWS];

	memcpy(kept, selection, sizeof(HwcRowNumber) * n);
	if ((n = select_findable(rows, keys, columns, kept, n)) == 0)
		return;

	hwc_scratch_reset(&rows->scratch);
	for (int f = 0; f < nfields; f++)
	{
		const HwcColumn *field = f < ncolumns ? &columns[f] : &keys->keys[f - ncolumns];

		sorted[f] =
			flat_column(hwc_column_gather(field, kept, n, &rows->scratch), n, &rows->scratch);
	}
	sorted[nfields] = (HwcColumn){.values = hwc_scratch_array(&rows->scratch, Datum, n)};
	sorted[nfields + 1] = (HwcColumn){.values = hwc_scratch_array(&rows->scratch, Datum, n)};
	hwc_rows_measure(&rows->layout, sorted, hwc_all_rows, n, sizes);
	for (int i = 0; i < n; i++, rows->arrived++)
	{
		sorted[nfields].values[i] = keys->codes[kept[i]];
		sorted[nfields + 1].values[i] = rows->spec.reverses_ties ? -rows->arrived : rows->arrived;
		rows->arrived_bytes += sizes[i];
	}
	hwc_sorter_add(rows->sorter, sorted, 0, n);
}

static void *
resize(const HwcKeyedRows *rows, void *array, Size size)
{
	return array ? repalloc_huge(array, size) : MemoryContextAllocHuge(rows->context, size);
}

/* Makes room for so many bytes and rows in all. */
static void
reserve_window(HwcKeyedRows *rows, Size size, int nrows)
{
	HwcKeyedWindow *window = &rows->window;

	if (size > window->capacity)
	{
		window->bytes = resize(rows, window->bytes, size);
		window->capacity = size;
	}
	if (nrows > window->max_rows)
	{
		window->offsets = resize(rows, window->offsets, sizeof(uint32) * nrows);
		window->max_rows = nrows;
	}
}

/* Sizes the window for all rows if they fit, and else for as many as do. */
static void
plan_window(HwcKeyedRows *rows)
{
	double needed = (double) rows->arrived_bytes + (double) sizeof(uint32) * (double) rows->arrived;
	double share = Min(1, (double) rows->memory / 2 / Max(needed, 1));

	reserve_window(rows, (Size) (share * (double) rows->arrived_bytes) + 1,
				   (int) (share * (double) rows->arrived) + 1);
}

static void
add_block(HwcKeyedRows *rows, HwcKeyedBlock block)
{
	if (rows->nblocks == rows->max_blocks)
	{
		rows->max_blocks = Max(2 * rows->max_blocks, 16);
		rows->blocks = resize(rows, rows->blocks, sizeof(HwcKeyedBlock) * rows->max_blocks);
	}
	rows->blocks[rows->nblocks++] = block;
}

/* The place so many bytes before the end.  They were appended together, so one extent has them. */
static HwcStreamPlace
place_before_end(const HwcStream *stream, Size bytes)
{
	HwcStreamPlace place = stream->end;

	place.position -= (int64) bytes;
	place.used -= (int64) bytes;
	return place;
}

/* Moves the window's rows to the disk, as blocks of whole rows. */
static void
write_window(HwcKeyedRows *rows)
{
	HwcKeyedWindow *window = &rows->window;
	Size most_blocks = Max(rows->memory / BLOCK_LIST_SHARE / sizeof(HwcKeyedBlock), 1);
	Size block_bytes = Max(MIN_BLOCK_BYTES, rows->arrived_bytes / most_blocks);
	Size start = 0;

	if (rows->file == NULL)
		rows->file = hwc_spill_file_create();
	hwc_stream_append(rows->file, &rows->stream, window->bytes, window->size);
	for (int r = 0; r < window->nrows; r++)
	{
		Size end = r + 1 < window->nrows ? window->offsets[r + 1] : window->size;
		const char *row = window->bytes + window->offsets[r];

		if (end - start < block_bytes && end < window->size)
			continue;
		add_block(rows,
				  (HwcKeyedBlock){.last = hwc_keyed_position(row, rows->spec.has_ranges),
								  .place = place_before_end(&rows->stream, window->size - start),
								  .size = end - start});
		start = end;
	}
	window->size = window->nrows = 0;
}

/* Packs as many of the selected rows as the window has room for, and returns how many. */
static int
pack_rows(HwcKeyedRows *rows, const HwcColumn *columns, const HwcRowNumber *selection, int n)
{
	HwcKeyedWindow *window = &rows->window;
	uint32 sizes[HWC_BATCH_ROWS];
	char *packed[HWC_BATCH_ROWS];
	int taken = 0;

	hwc_rows_measure(&rows->layout, columns, selection, n, sizes);
	if (window->nrows == 0)
		reserve_window(rows, sizes[0], 1);
	for (; taken < n && window->nrows < window->max_rows &&
		   window->size + sizes[taken] <= window->capacity;
		 taken++)
	{
		int row = selection[taken];
		HwcKeyedPosition position = {.code = (int64) columns[rows->layout.nfields].values[row]};

		packed[taken] = window->bytes + window->size;
		if (rows->spec.has_ranges)
			position.rank =
				(int64) columns[rows->spec.order[0].column].values[row] ^ rows->rank_flip;
		memcpy(packed[taken], &position, rows->spec.has_ranges ? sizeof(position) : sizeof(int64));
		window->offsets[window->nrows++] = (uint32) window->size;
		window->size += sizes[taken];
	}
	if (taken > 0)
		hwc_rows_encode(&rows->layout, columns, selection, taken, packed);
	return taken;
}

static bool
continues_key(const HwcKeyedRows *rows, const HwcColumn *columns, int row)
{
	const Datum *codes = columns[rows->layout.nfields].values;

	if (row == 0 || codes[row] != codes[row - 1])
		return false;
	for (int k = 0; k < rows->nstored_keys; k++)
	{
		const Datum *values = columns[rows->spec.ncolumns + k].values;
		HwcKey *key = &rows->spec.keys[k];

		if (key->kind == HWC_KIND_SIGNED ? values[row] != values[row - 1]
										 : !hwc_key_equal(key, values[row], values[row - 1]))
			return false;
	}
	return true;
}

/* Lists the first rows of each key.  A key that spans batches merely keeps a few too many. */
static int
select_first_rows(const HwcKeyedRows *rows, const HwcColumn *columns, int n, HwcRowNumber *kept)
{
	int nkept = 0;

	for (int i = 0, earlier = 0; i < n; i++)
	{
		earlier = rows->spec.rows_per_key > 0 && continues_key(rows, columns, i) ? earlier + 1 : 0;
		kept[nkept] = (HwcRowNumber) i;
		nkept += earlier == 0 || earlier < rows->spec.rows_per_key;
	}
	return nkept;
}

static void
pack_batch(HwcKeyedRows *rows, const HwcBatch *batch)
{
	HwcColumn *columns = rows->sorted_columns;
	HwcRowNumber kept[HWC_BATCH_ROWS];
	int n;

	hwc_scratch_reset(&rows->scratch);
	for (int c = 0; c <= rows->layout.nfields; c++)
		columns[c] = flat_column(batch->columns[c], batch->nrows, &rows->scratch);
	n = select_first_rows(rows, columns, batch->nrows, kept);
	rows->report.rows += n;
	for (int done = 0; (done += pack_rows(rows, columns, kept + done, n - done)) < n;)
		write_window(rows);
}

void
hwc_keyed_rows_finish(HwcKeyedRows *rows)
{
	MemoryContext caller = MemoryContextSwitchTo(rows->context);
	HwcSortReport sort;

	hwc_sorter_finish(rows->sorter);
	plan_window(rows);
	for (const HwcBatch *batch; (batch = hwc_sorter_next(rows->sorter)) != NULL;)
	{
		CHECK_FOR_INTERRUPTS();
		pack_batch(rows, batch);
	}
	if (rows->file != NULL)
		write_window(rows);

	sort = hwc_sorter_report(rows->sorter);
	hwc_sorter_release(rows->sorter);
	rows->report.is_on_disk = rows->file != NULL;
	rows->report.disk_bytes = sort.disk_bytes + hwc_stream_length(&rows->stream);
	rows->report.peak_memory =
		sort.peak_memory + rows->window.capacity + sizeof(uint32) * rows->window.max_rows;
	MemoryContextSwitchTo(caller);
}

HwcKeyedReport
hwc_keyed_rows_report(const HwcKeyedRows *rows)
{
	return rows->report;
}
