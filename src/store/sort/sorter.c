/*
 * sorter.c
 *	  Collects rows, and decides when they are sorted, discarded or spilled.
 *
 * Rows are packed once, into one buffer, and are read from there in order.  When
 * they and all that ordering them will take reach the memory limit, they become a
 * run on disk.  With a bound, the surplus is discarded from time to time instead,
 * and the last row kept becomes the cutoff that later batches are filtered by.
 *
 * Very narrow rows are kept as compact ones instead, in half of the memory and in runs of their
 * own. If a row does not fit its word after all, the other half is there for unpacking them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "kernel/sort.h"
#include "machine/phase.h"
#include "store/sort/compact_runs.h"
#include "store/sort/forms.h"
#include "store/sort/runs.h"
#include "store/sort/sorter.h"
#include "store/sort/stamps.h"
#include "store/sort/top.h"

#define SLICE_BYTES (16 << 10)
#define MIN_SLICE_ROWS 64

/* Rows beyond a small bound that are collected before the surplus is discarded. */
#define MIN_SURPLUS 64

/* With less memory, half of it would be too little for the runs that compact rows may become. */
#define MIN_COMPACT_MEMORY ((Size) 1 << 20)

/* Buffers up to this size are kept for the next start. */
#define MAX_KEPT_BYTES ((Size) 256 << 10)

struct HwcSorter
{
	MemoryContext context;
	HwcSortKeys keys;
	int ncolumns;
	HwcSortOptions options;
	HwcSortReport report;
	HwcSortOrder order;
	HwcSortRuns *runs;			  /* NULL until the first spill */
	HwcCompactRows *compact;	  /* NULL if no row can be compact */
	bool is_compact;			  /* are all rows there? */
	HwcCompactRuns *compact_runs; /* NULL until they spill */
	HwcScratch scratch;
	int slice_rows; /* how many are packed or unpacked at once */

	/* While adding */
	Size count;
	Size bytes;
	Size most_rows; /* since the buffers were last released */
	Size most_bytes;
	HwcColumn *fields;
	bool stamped; /* do the items have stamps? */
	HwcSortStamps stamps;
	char *cutoff; /* "bound" rows are known that come no later than this one */
	bool cutoff_is_new;

	/* While reading */
	Size next_row;
	HwcBatch batch;
	char *rows[HWC_BATCH_ROWS];
};

/*
 * Rows are visited once for each field, so a slice of them should stay in the
 * first-level cache.  An odd number of cache lines per column keeps the columns
 * out of each other's sets.
 */
static int
choose_slice_rows(const HwcRowLayout *layout)
{
	int per_line = HWC_CACHE_LINE / sizeof(Datum);
	Size row_bytes = layout->fixed_size + (layout->variable ? HWC_CACHE_LINE / 2 : 0);
	Size rows = Min(Max(SLICE_BYTES / row_bytes, MIN_SLICE_ROWS), HWC_BATCH_ROWS - 1);

	return (int) (rows / per_line | 1) * per_line;
}

HwcSorter *
hwc_sorter_create(const HwcSortClause *clauses, int nclauses, const HwcStorage *types, int ncolumns)
{
	HwcSorter *sorter = palloc0(sizeof(HwcSorter));

	sorter->context = CurrentMemoryContext;
	sorter->ncolumns = ncolumns;
	hwc_sort_keys_init(&sorter->keys, clauses, nclauses, types, ncolumns);
	hwc_sort_order_init(&sorter->order, &sorter->keys);
	sorter->compact = hwc_compact_rows_create(&sorter->keys, ncolumns);
	hwc_scratch_init(&sorter->scratch);
	sorter->slice_rows = choose_slice_rows(&sorter->keys.layout);
	sorter->fields = palloc(sizeof(HwcColumn) * sorter->keys.layout.nfields);
	sorter->batch.columns = palloc(sizeof(HwcColumn) * ncolumns);
	return sorter;
}

HwcSortKeys *
hwc_sorter_keys(HwcSorter *sorter)
{
	return &sorter->keys;
}

static void
set_cutoff(HwcSorter *sorter, const char *row)
{
	if (sorter->cutoff)
		pfree(sorter->cutoff);
	sorter->cutoff = NULL;
	sorter->cutoff_is_new = row != NULL;
	if (row)
	{
		Size size = hwc_row_size(&sorter->keys.layout, row);

		sorter->cutoff = memcpy(MemoryContextAllocHuge(sorter->context, size), row, size);
	}
}

HwcColumn
hwc_sorter_new_cutoff(HwcSorter *sorter)
{
	if (!sorter->cutoff_is_new)
		return (HwcColumn){0};
	sorter->cutoff_is_new = false;
	return hwc_sort_key_values(&sorter->keys, &sorter->keys.keys[0], &sorter->cutoff, 1);
}

static Size
compact_memory(const HwcSorter *sorter)
{
	return sorter->compact ? sorter->compact->words->size + sorter->compact->kernel_space->size : 0;
}

/* The memory that sorting these rows takes.  Buffers stay as large as earlier rows made them. */
static Size
memory_for(const HwcSorter *sorter, Size count, Size bytes)
{
	return compact_memory(sorter) + Max(bytes, sorter->most_bytes) +
		   hwc_sort_order_overhead(&sorter->keys, Max(count, sorter->most_rows));
}

static void
release_buffers(HwcSorter *sorter)
{
	hwc_sort_order_release(&sorter->order);
	sorter->most_rows = sorter->most_bytes = 0;
}

static void
release_compact_rows(HwcSorter *sorter)
{
	if (sorter->compact_runs)
		hwc_compact_runs_destroy(sorter->compact_runs);
	sorter->compact_runs = NULL;
	hwc_buffer_release(sorter->compact->words);
	hwc_buffer_release(sorter->compact->kernel_space);
}

void
hwc_sorter_release(HwcSorter *sorter)
{
	if (sorter->runs)
		hwc_sort_runs_destroy(sorter->runs);
	sorter->runs = NULL;
	release_buffers(sorter);
	if (sorter->compact)
		release_compact_rows(sorter);
	hwc_scratch_release(&sorter->scratch);
}

/* Rows that a cutoff may drop are not worth their codes. */
static void
allow_codes(HwcSorter *sorter)
{
	HwcSortKeys *keys = &sorter->keys;

	for (HwcSortKey *key = keys->keys; key < keys->keys + keys->count; key++)
		key->form.may_have_codes = sorter->options.bound == HWC_SORT_UNBOUNDED &&
								   !key->form.is_shared &&
								   (key->collated || hwc_kind_is_string(key->natural_kind));
}

void
hwc_sorter_start(HwcSorter *sorter, HwcSortOptions options)
{
	Size kept = options.keeps_memory ? options.memory / 2 : Min(MAX_KEPT_BYTES, options.memory / 4);

	if (sorter->runs || sorter->compact_runs || memory_for(sorter, 0, 0) > kept)
		hwc_sorter_release(sorter);
	hwc_sort_keys_reset(&sorter->keys);
	set_cutoff(sorter, NULL);
	sorter->options = options;
	sorter->report = (HwcSortReport){0};
	sorter->order.ranked_values = sorter->order.compared_rows = 0;
	sorter->count = sorter->bytes = 0;
	sorter->stamps.valid = false;
	sorter->stamped = options.bound == HWC_SORT_UNBOUNDED && options.presorted == 0 &&
					  hwc_sort_key_is_one_word(&sorter->keys.keys[0]);

	sorter->is_compact = sorter->compact && options.may_reorder_ties &&
						 options.bound == HWC_SORT_UNBOUNDED &&
						 options.memory >= MIN_COMPACT_MEMORY;
	if (sorter->is_compact)
		hwc_compact_rows_reset(sorter->compact);
	allow_codes(sorter);

	/* The cutoff has to be one of the rows that are kept, so at least one is. */
	if (options.bound == 0)
		sorter->options.bound = 1;
}

static bool
fits(const HwcSorter *sorter, Size count, Size bytes)
{
	return memory_for(sorter, count, bytes) + HWC_SORT_SPILL_BYTES <= sorter->options.memory;
}

/* The rows in memory that can still be part of the result. */
static Size
useful_rows(const HwcSorter *sorter)
{
	int64 bound = sorter->options.bound;

	return bound == HWC_SORT_UNBOUNDED ? sorter->count : Min(sorter->count, (Size) bound);
}

static void
begin_order(HwcSorter *sorter)
{
	Size memory = memory_for(sorter, sorter->count, sorter->bytes);

	hwc_mark_phase(HWC_PHASE_SORT);
	sorter->most_rows = Max(sorter->most_rows, sorter->count);
	sorter->most_bytes = Max(sorter->most_bytes, sorter->bytes);
	sorter->report.peak_memory = Max(sorter->report.peak_memory, memory);
	hwc_sort_order_begin(&sorter->order, sorter->count, sorter->bytes, sorter->bytes);
	sorter->order.needed = useful_rows(sorter);
	if (sorter->options.presorted > 0)
		hwc_sort_order_presorted(&sorter->order, sorter->options.presorted);
	else if (sorter->stamped)
		hwc_sort_stamps_use(&sorter->stamps, &sorter->order);
}

/* If the rows reach the bound, the last useful one becomes the cutoff. */
static void
order_and_find_cutoff(HwcSorter *sorter)
{
	Size useful = useful_rows(sorter);
	char *row;

	begin_order(sorter);
	if ((int64) useful == sorter->options.bound)
	{
		hwc_sort_order_read(&sorter->order, useful - 1, 1, &row);
		set_cutoff(sorter, row);
		sorter->report.discarded = true;
	}
}

/* Keeps the first "bound" rows, moved down in the order in which they arrived. */
static void
discard_surplus(HwcSorter *sorter)
{
	HwcSortOrder *order = &sorter->order;
	uint64 *items = hwc_sort_items(order);
	char *base = order->rows->data;

	order_and_find_cutoff(sorter);
	sorter->count = useful_rows(sorter);
	for (Size i = 0; i < sorter->count; i++)
		items[i] = hwc_sort_item_row(order, items[i]) - base;
	hwc_sort_order_radix(order, items, sorter->count);

	sorter->bytes = 0;
	for (Size i = 0; i < sorter->count; i++)
	{
		Size size = hwc_row_size(&sorter->keys.layout, base + items[i]);

		CHECK_FOR_INTERRUPTS();
		memmove(base + sorter->bytes, base + items[i], size);
		items[i] = sorter->bytes / HWC_SORT_ROW_UNIT;
		sorter->bytes += size;
	}
}

static void
spill(HwcSorter *sorter)
{
	if (sorter->runs == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(sorter->context);

		sorter->runs = hwc_sort_runs_create(&sorter->order, sorter->options.memory);
		MemoryContextSwitchTo(caller);
	}
	order_and_find_cutoff(sorter);
	hwc_sort_runs_add(sorter->runs, useful_rows(sorter));

	/* If the rows' width has changed, one buffer holds memory that the other needs. */
	if (sorter->count < sorter->most_rows / 8 * 7 || sorter->bytes < sorter->most_bytes / 8 * 7)
		release_buffers(sorter);
	sorter->count = sorter->bytes = 0;
}

static void
make_room(HwcSorter *sorter)
{
	/* Discarding has to free enough to be worth the sort. */
	if (useful_rows(sorter) < sorter->count - sorter->count / 8)
		discard_surplus(sorter);
	else
		spill(sorter);
}

/* Doubles a buffer, or grows it by less if all buffers growing alike would pass the limit. */
static void
grow(HwcSorter *sorter, HwcBuffer *buffer, Size needed, Size total_needed)
{
	if (needed > buffer->size)
	{
		double growth = Min(2.0, (double) sorter->options.memory / (double) total_needed);
		Size size = (Size) ((double) needed * growth);

		/* A partial huge page at the end would stay as small pages. */
		hwc_buffer_reserve(buffer, Max(needed, growth < 2.0 ? size : pg_prevpower2_size_t(size)));
	}
}

/* Packs as many of the selected rows as fit, but at least one if there are none yet. */
static int
append(HwcSorter *sorter, const HwcRowNumber *selection, const uint32 *sizes, int n)
{
	HwcSortOrder *order = &sorter->order;
	const HwcSortKey *first_key = &sorter->keys.keys[0];
	Size offset = sorter->bytes;
	Size bytes = offset;
	uint64 *items;
	char *base;
	Size total;

	hwc_mark_phase(HWC_PHASE_BUILD);
	for (int i = 0; i < n; i++)
		bytes += sizes[i];
	while (n > (sorter->count == 0) && !fits(sorter, sorter->count + n, bytes))
		bytes -= sizes[--n];
	if (n == 0)
		return 0;

	total = memory_for(sorter, sorter->count + n, bytes);
	grow(sorter, order->rows, bytes + HWC_SORT_SLACK, total);
	grow(sorter, order->items, (sorter->count + n) * sizeof(uint64), total);
	base = order->rows->data;
	items = hwc_sort_items(order) + sorter->count;
	for (int i = 0; i < n; offset += sizes[i++])
	{
		sorter->rows[i] = base + offset;
		items[i] = offset / HWC_SORT_ROW_UNIT;
	}
	hwc_rows_encode(&sorter->keys.layout, sorter->fields, selection, n, sorter->rows);
	if (sorter->stamped && sorter->count == 0)
		hwc_sort_stamps_start(&sorter->stamps, sorter->options.memory);
	if (sorter->stamped)
		hwc_sort_stamps_add(&sorter->stamps, first_key,
							hwc_column_gather(&sorter->fields[first_key->word_field], selection, n,
											  &sorter->scratch),
							n, items);
	sorter->count += n;
	sorter->bytes = bytes;
	return n;
}

/* An opaque key takes more memory, which the rows that are here already may not have. */
static void
make_opaque(HwcSorter *sorter, HwcSortKey *key)
{
	HwcKind kind = key->kind;

	key->kind = HWC_KIND_OPAQUE;
	if (fits(sorter, sorter->count, sorter->bytes))
		return;
	key->kind = kind;
	if (sorter->count > 0)
		spill(sorter);
	release_buffers(sorter);
	key->kind = HWC_KIND_OPAQUE;
}

/*
 * Rows that a bound rules out are filtered first.  The others are packed a slice at a time,
 * and whenever memory is full the rows so far are thinned out or spilled.
 */
static void
add_fields(HwcSorter *sorter, int n)
{
	HwcSortKeys *keys = &sorter->keys;
	HwcRowNumber survivors[HWC_BATCH_ROWS];
	const HwcRowNumber *selection = hwc_all_rows;
	uint32 sizes[HWC_BATCH_ROWS];

	for (int k = 0; k < keys->count; k++)
		if (!hwc_sort_key_admit(keys, &keys->keys[k], sorter->fields, n, &sorter->scratch))
			make_opaque(sorter, &keys->keys[k]);

	if (sorter->cutoff)
	{
		n = hwc_sort_select_before(keys, sorter->fields, n, sorter->cutoff, survivors,
								   &sorter->scratch);
		selection = survivors;
	}
	if (sorter->options.bound != HWC_SORT_UNBOUNDED && sorter->options.bound < n / 2 &&
		keys->keys[0].kind != HWC_KIND_OPAQUE)
	{
		int contenders = n;

		n = hwc_sort_drop_overtaken(&keys->keys[0], sorter->fields, selection, n,
									(int) sorter->options.bound, survivors, &sorter->scratch);
		selection = survivors;
		sorter->report.discarded |= n < contenders;
	}
	hwc_rows_measure(&keys->layout, sorter->fields, selection, n, sizes);
	for (int done = 0; done < n;)
	{
		int wanted = Min(n - done, sorter->slice_rows);
		int taken = append(sorter, selection + done, sizes + done, wanted);

		if (taken < wanted)
			make_room(sorter);
		done += taken;
	}
	if (sorter->count - useful_rows(sorter) >= Max(useful_rows(sorter), MIN_SURPLUS))
		discard_surplus(sorter);
}

static void
set_fields(HwcSorter *sorter, const HwcColumn *columns, int first, int n)
{
	hwc_scratch_reset(&sorter->scratch);
	for (int c = 0; c < sorter->ncolumns; c++)
		sorter->fields[c] =
			first == 0 ? columns[c]
					   : hwc_column_gather(&columns[c], hwc_all_rows + first, n, &sorter->scratch);
}

static void
sort_compact_rows(HwcSorter *sorter)
{
	Size count = sorter->compact->count;

	hwc_mark_phase(HWC_PHASE_SORT);
	hwc_compact_rows_sort(sorter->compact);
	sorter->report.peak_memory =
		Max(sorter->report.peak_memory,
			sizeof(uint64) * count + hwc_sort_scratch_size(count, sizeof(uint64)));
}

/* A merge of compact runs takes one pass, and cannot seek. */
static bool
spill_compact_rows(HwcSorter *sorter)
{
	if (sorter->options.replayable)
		return false;
	if (sorter->compact_runs == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(sorter->context);

		sorter->compact_runs = hwc_compact_runs_create(sorter->compact, sorter->options.memory);
		MemoryContextSwitchTo(caller);
	}
	if (!hwc_compact_runs_have_room(sorter->compact_runs))
		return false;
	sort_compact_rows(sorter);
	hwc_compact_runs_add(sorter->compact_runs);
	return true;
}

static bool
add_compact(HwcSorter *sorter, int n)
{
	HwcCompactRows *compact = sorter->compact;
	Size limit = sorter->options.memory / 2;
	Size needed;

	if (sizeof(uint64) * (compact->count + n) > limit && !spill_compact_rows(sorter))
		return false;
	hwc_mark_phase(HWC_PHASE_BUILD);
	needed = sizeof(uint64) * (compact->count + n);
	if (needed > compact->words->size)
		hwc_buffer_reserve(compact->words, Min(pg_nextpower2_size_t(needed), limit));
	return hwc_compact_rows_add(compact, sorter->fields, n, &sorter->scratch);
}

static void
unpack_compact_rows(HwcSorter *sorter)
{
	HwcCompactRows *compact = sorter->compact;

	sorter->is_compact = false;
	hwc_buffer_release(compact->kernel_space);
	do
		for (Size first = 0; first < compact->count; first += HWC_BATCH_ROWS)
		{
			int n = (int) Min(compact->count - first, HWC_BATCH_ROWS);

			CHECK_FOR_INTERRUPTS();
			hwc_scratch_reset(&sorter->scratch);
			hwc_compact_rows_read(compact, first, n, sorter->fields, &sorter->scratch);
			add_fields(sorter, n);
		}
	while (sorter->compact_runs && hwc_compact_runs_drain(sorter->compact_runs));
	release_compact_rows(sorter);
}

void
hwc_sorter_add(HwcSorter *sorter, const HwcColumn *columns, int first, int end)
{
	int n = end - first;

	set_fields(sorter, columns, first, n);
	if (sorter->is_compact)
	{
		if (add_compact(sorter, n))
			return;
		unpack_compact_rows(sorter);
		set_fields(sorter, columns, first, n);
	}
	add_fields(sorter, n);
}

void
hwc_sorter_finish(HwcSorter *sorter)
{
	sorter->next_row = 0;
	sorter->batch.nrows = 0;
	if (sorter->is_compact)
	{
		sort_compact_rows(sorter);
		if (sorter->compact_runs == NULL)
			return;
		hwc_compact_runs_add(sorter->compact_runs);
		sorter->report.runs = hwc_compact_runs_written(sorter->compact_runs);
		sorter->report.disk_bytes = hwc_compact_runs_disk_bytes(sorter->compact_runs);
		return;
	}
	if (sorter->runs == NULL)
	{
		begin_order(sorter);
		return;
	}
	if (sorter->count > 0)
		spill(sorter);
	hwc_mark_phase(HWC_PHASE_MERGE);
	hwc_sort_runs_finish(sorter->runs, sorter->options.replayable);
	sorter->report.runs = hwc_sort_runs_written(sorter->runs);
	sorter->report.disk_bytes = hwc_sort_runs_disk_bytes(sorter->runs);
}

HwcBatch *
hwc_sorter_next(HwcSorter *sorter)
{
	HwcBatch *batch = &sorter->batch;
	int limit = sorter->slice_rows;

	hwc_mark_phase(sorter->report.runs > 0 ? HWC_PHASE_MERGE : HWC_PHASE_SORT);
	if (sorter->compact_runs && sorter->next_row == sorter->compact->count)
	{
		hwc_compact_runs_merge(sorter->compact_runs);
		sorter->next_row = 0;
	}
	if (sorter->is_compact)
		batch->nrows = (int) Min(sorter->compact->count - sorter->next_row, HWC_BATCH_ROWS);
	else if (sorter->runs)
		batch->nrows = hwc_sort_runs_read(sorter->runs, limit, sorter->rows);
	else
		batch->nrows = hwc_sort_order_read(
			&sorter->order, sorter->next_row,
			(int) Min(useful_rows(sorter) - sorter->next_row, (Size) limit), sorter->rows);
	if (batch->nrows == 0)
		return NULL;

	hwc_scratch_reset(&sorter->scratch);
	if (sorter->is_compact)
		hwc_compact_rows_read(sorter->compact, sorter->next_row, batch->nrows, batch->columns,
							  &sorter->scratch);
	else
		for (int c = 0; c < sorter->ncolumns; c++)
			batch->columns[c] =
				hwc_sort_decode(&sorter->keys, c, sorter->rows, batch->nrows, &sorter->scratch);
	sorter->next_row += batch->nrows;
	return batch;
}

uint64
hwc_sorter_tell(const HwcSorter *sorter, int row)
{
	if (sorter->runs)
		return hwc_sort_runs_tell(sorter->runs,
								  row < sorter->batch.nrows ? sorter->rows[row] : NULL);
	return sorter->next_row - sorter->batch.nrows + row;
}

bool
hwc_sorter_can_seek(const HwcSorter *sorter)
{
	return (sorter->runs == NULL && sorter->compact_runs == NULL) || sorter->options.replayable;
}

void
hwc_sorter_seek(HwcSorter *sorter, uint64 position)
{
	Assert(hwc_sorter_can_seek(sorter));
	if (sorter->runs)
		hwc_sort_runs_seek(sorter->runs, position);
	sorter->next_row = position;
	sorter->batch.nrows = 0;
}

HwcSortReport
hwc_sorter_report(const HwcSorter *sorter)
{
	HwcSortReport report = sorter->report;

	report.ranked_values = sorter->order.ranked_values;
	report.compared_rows = sorter->order.compared_rows;
	return report;
}
