/*
 * runs.c
 *	  Writes sorted runs and merges them.
 *
 * The merge works on many rows at once.  Each run has a window in memory.  No row
 * still on disk can come before the least of the windows' last rows, so all rows
 * up to that one are taken from every window and ordered like any others in
 * memory.  Comparators are called only to find those few boundaries.
 *
 * Each run is a stream in one spill file.  A merge that writes a run recycles what it has
 * read, so the file stays about as small as the data however many passes it takes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "kernel/bytes.h"
#include "kernel/sort.h"
#include "store/sort/runs.h"
#include "store/spill/stream.h"

#define MIN_FAN_IN 2
#define MAX_FAN_IN 256

/* The least that a window should cost and hold. */
#define MIN_WINDOW_BYTES ((Size) 4 << 10)
#define MIN_WINDOW_ROWS 32

/* Each run of a merge gets this much more, so that its reads do not become too small. */
#define READ_ALLOWANCE ((Size) 8 << 10)

/* Wide rows get this much instead, since further merge passes would cost far more. */
#define WIDE_WINDOW_BYTES ((Size) 64 << 10)

/* Larger windows would only push each other out of the cache. */
#define MAX_WINDOW_BYTES ((Size) 256 << 10)

typedef struct Run
{
	HwcStream stream;
	HwcStreamReader reader;
	int level; /* how many merges its rows have been through */

	/* Its window holds the whole rows from "next" to "end", and part of one up to "filled". */
	char *window;
	char *next;
	char *last; /* the last whole row, if there is one */
	char *end;
	char *filled;
} Run;

struct HwcSortRuns
{
	MemoryContext context;
	HwcSortOrder *order;
	const HwcRowLayout *layout;
	Size memory;
	HwcSpillFile *file;
	char *buffer; /* of HWC_SORT_SPILL_BYTES, for the run that is being written */
	Size buffered;
	List *runs;		/* of Run; levels never rise along it */
	char *last_row; /* a copy of the last run's last row, while that run can be continued */

	int64 written; /* runs made from the input */
	uint64 total_rows;
	uint64 total_bytes;
	Size widest_row;

	/* The merge in progress */
	List *inputs;
	Size window_size;
	Size rows_read; /* from the order */
};

HwcSortRuns *
hwc_sort_runs_create(HwcSortOrder *order, Size memory)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hwc sort runs", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HwcSortRuns *runs = palloc(sizeof(HwcSortRuns));

	*runs = (HwcSortRuns){.context = context,
						  .order = order,
						  .layout = &order->keys->layout,
						  .memory = memory,
						  .file = hwc_spill_file_create(),
						  .buffer = palloc(HWC_SORT_SPILL_BYTES)};
	MemoryContextSwitchTo(caller);
	return runs;
}

void
hwc_sort_runs_destroy(HwcSortRuns *runs)
{
	hwc_spill_file_close(runs->file);
	MemoryContextDelete(runs->context);
}

int64
hwc_sort_runs_written(const HwcSortRuns *runs)
{
	return runs->written;
}

int64
hwc_sort_runs_disk_bytes(const HwcSortRuns *runs)
{
	return hwc_spill_file_size(runs->file);
}

static Run *
create_run(HwcSortRuns *runs, int level)
{
	Run *run = palloc(sizeof(Run));

	*run = (Run){.reader = {.file = runs->file, .stream = &run->stream}, .level = level};
	runs->runs = lappend(runs->runs, run);
	return run;
}

static void
flush(HwcSortRuns *runs, Run *run)
{
	hwc_stream_append(runs->file, &run->stream, runs->buffer, runs->buffered);
	runs->buffered = 0;
}

/* The last of the rows stay in the buffer until flush(). */
static void
write_rows(HwcSortRuns *runs, Run *run, char **rows, int n)
{
	const HwcRowLayout layout = *runs->layout;
	char *buffer = runs->buffer;
	Size used = runs->buffered;

	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < n; i++)
	{
		Size size = hwc_row_size(&layout, rows[i]);

		if (used + size > HWC_SORT_SPILL_BYTES)
		{
			hwc_stream_append(runs->file, &run->stream, buffer, used);
			used = 0;
			if (size > HWC_SORT_SPILL_BYTES)
			{
				hwc_stream_append(runs->file, &run->stream, rows[i], size);
				continue;
			}
		}
		hwc_copy_bytes(buffer + used, rows[i], size);
		used += size;
	}
	runs->buffered = used;
}

/* The kernel's scratch space is a word per row, up to a limit that only large merges reach. */
static bool
reaches_max_scratch(const HwcSortRuns *runs)
{
	return runs->memory > 3 * HWC_SORT_MAX_SCRATCH;
}

/* Memory that a window needs for each "fixed_size" bytes of it, should all rows be that small. */
static Size
cost_of_row(const HwcSortRuns *runs)
{
	return runs->layout->fixed_size + hwc_sort_order_row_overhead(runs->order->keys) +
		   (reaches_max_scratch(runs) ? 0 : sizeof(uint64));
}

/* The memory for the inputs' windows, and for ordering their rows. */
static Size
merge_memory(const HwcSortRuns *runs)
{
	return runs->memory - HWC_SORT_SPILL_BYTES -
		   (reaches_max_scratch(runs) ? HWC_SORT_MAX_SCRATCH : 0);
}

/* How many runs can be merged at once. */
static int
fan_in(const HwcSortRuns *runs)
{
	Size usual = Min(MIN_WINDOW_ROWS * runs->total_bytes / runs->total_rows, WIDE_WINDOW_BYTES);
	Size window = Max(usual, runs->widest_row);
	Size per_run = READ_ALLOWANCE +
				   Max(window / runs->layout->fixed_size * cost_of_row(runs), MIN_WINDOW_BYTES);

	return (int) Max(Min(merge_memory(runs) / per_run, MAX_FAN_IN), MIN_FAN_IN);
}

/* Moves what is left of a window to its start and reads on. */
static void
refill(HwcSortRuns *runs, Run *run)
{
	const HwcRowLayout *layout = runs->layout;
	Size consumed = run->next - run->window;
	Size kept = run->filled - run->next;
	Size wanted = Min(runs->window_size - kept, (Size) hwc_stream_remaining(&run->reader));

	CHECK_FOR_INTERRUPTS();
	memmove(run->window, run->next, kept);
	hwc_stream_read(&run->reader, run->window + kept, wanted, runs->window_size - kept);
	if (run->reader.recycles && hwc_stream_remaining(&run->reader) == 0)
		hwc_stream_retire(&run->reader);
	run->last = run->next < run->end ? run->last - consumed : NULL;
	run->next = run->window;
	run->end -= consumed;
	run->filled = run->window + kept + wanted;

	if (!layout->variable)
	{
		run->end = run->filled - (kept + wanted) % layout->fixed_size;
		run->last = run->end - layout->fixed_size;
	}
	while (run->filled - run->end >= layout->fixed_size &&
		   run->filled - run->end >= hwc_row_size(layout, run->end))
	{
		run->last = run->end;
		run->end += hwc_row_size(layout, run->end);
	}
}

/* Takes the last "count" runs as the inputs of a merge. */
static void
begin_merge(HwcSortRuns *runs, int count)
{
	Size window = merge_memory(runs) / count / cost_of_row(runs) * runs->layout->fixed_size;
	ListCell *cell;

	runs->window_size = MAXALIGN(Max(Min(window, MAX_WINDOW_BYTES), runs->widest_row));
	runs->inputs = list_copy_tail(runs->runs, list_length(runs->runs) - count);
	runs->runs = list_truncate(runs->runs, list_length(runs->runs) - count);
	runs->rows_read = 0;

	hwc_sort_order_release(runs->order);
	hwc_buffer_reserve(runs->order->rows, count * runs->window_size + HWC_SORT_SLACK);
	if (count > 1)
		hwc_buffer_reserve(runs->order->items,
						   count * (runs->window_size / runs->layout->fixed_size) * sizeof(uint64));
	foreach(cell, runs->inputs)
	{
		Run *run = lfirst(cell);

		run->window = runs->order->rows->data + foreach_current_index(cell) * runs->window_size;
		run->next = run->end = run->filled = run->window;
	}
}

static bool
row_after(HwcSortRuns *runs, const char *row, const char *boundary)
{
	HwcSortKeys *keys = runs->order->keys;

	return boundary != NULL && row != boundary &&
		   hwc_sort_compare_rows(keys, 0, keys->count, row, boundary) > 0;
}

/*
 * Makes items of a window's rows up to the boundary, and returns how many.  It compares one
 * row after strides that double, and then bisects the stride that went past the boundary.
 */
static Size
take_rows(HwcSortRuns *runs, Run *run, const char *boundary, uint64 *items)
{
	const HwcRowLayout layout = *runs->layout;
	char *base = runs->order->rows->data;
	char *row = run->next;
	char *end = run->end;
	Size taken = 0;
	Size seen = 0;

	for (Size stride = 1; row < end && taken == seen; stride *= 2)
	{
		for (; seen < taken + stride && row < end; row += hwc_row_size(&layout, row))
			items[seen++] = (Size) (row - base) / HWC_SORT_ROW_UNIT;
		if (!row_after(runs, base + items[seen - 1] * HWC_SORT_ROW_UNIT, boundary))
			taken = seen;
	}
	if (taken < seen)
	{
		for (Size after = seen - 1; taken < after;)
		{
			Size middle = taken + (after - taken) / 2;

			if (row_after(runs, base + items[middle] * HWC_SORT_ROW_UNIT, boundary))
				after = middle;
			else
				taken = middle + 1;
		}
		row = base + items[taken] * HWC_SORT_ROW_UNIT;
	}
	run->next = row;
	return taken;
}

/*
 * Gives the order all rows that are certain to come next.
 *
 * The first loop tops up the windows that are half empty, and finds the boundary: the least
 * of the last rows of those windows whose runs have more on disk.  The second takes each
 * window's rows up to it.  That empties at least one window, so the merge always advances.
 */
static void
advance_merge(HwcSortRuns *runs)
{
	HwcSortOrder *order = runs->order;
	const char *boundary = NULL;
	Size starts[MAX_FAN_IN + 1] = {0};
	Size count = 0;
	Size taken_bytes = 0;
	ListCell *cell;

	foreach(cell, runs->inputs)
	{
		Run *run = lfirst(cell);

		if (hwc_stream_remaining(&run->reader) > 0 &&
			(Size) (run->end - run->next) <= runs->window_size / 2)
			refill(runs, run);
		if (hwc_stream_remaining(&run->reader) > 0 && !row_after(runs, run->last, boundary))
			boundary = run->last;
	}
	foreach(cell, runs->inputs)
	{
		Run *run = lfirst(cell);
		char *first = run->next;

		count += take_rows(runs, run, boundary, hwc_sort_items(order) + count);
		starts[foreach_current_index(cell) + 1] = count;
		taken_bytes += run->next - first;
	}
	hwc_sort_order_begin(order, count, taken_bytes, order->rows->size);
	hwc_sort_order_runs(order, starts, list_length(runs->inputs));
	runs->rows_read = 0;
}

static int
read_merged(HwcSortRuns *runs, int limit, char **rows)
{
	int n;

	if (list_length(runs->inputs) == 1)
	{
		Run *run = linitial(runs->inputs);

		if (run->next == run->end)
			refill(runs, run);
		for (n = 0; n < limit && run->next < run->end;
			 run->next += hwc_row_size(runs->layout, run->next))
			rows[n++] = run->next;
		return n;
	}
	if (runs->rows_read == runs->order->count)
		advance_merge(runs);
	n = hwc_sort_order_read(runs->order, runs->rows_read, limit, rows);
	runs->rows_read += n;
	return n;
}

/* Input that follows will start a new run. */
static void
close_last_run(HwcSortRuns *runs)
{
	if (runs->last_row)
		pfree(runs->last_row);
	runs->last_row = NULL;
}

/* Replaces the last "count" runs with one. */
static void
merge_runs(HwcSortRuns *runs, int count)
{
	char *rows[HWC_BATCH_ROWS];
	ListCell *cell;
	Run *output;
	int n;

	close_last_run(runs);
	begin_merge(runs, count);
	foreach(cell, runs->inputs)
		((Run *) lfirst(cell))->reader.recycles = true;
	output = create_run(runs, ((Run *) linitial(runs->inputs))->level + 1);
	while ((n = read_merged(runs, HWC_BATCH_ROWS, rows)) > 0)
		write_rows(runs, output, rows, n);
	flush(runs, output);

	list_free_deep(runs->inputs);
	runs->inputs = NIL;
	hwc_sort_order_release(runs->order);
}

/* Keeps the number of runs logarithmic, by merging each level that fills a whole merge. */
static void
merge_full_levels(HwcSortRuns *runs)
{
	for (;;)
	{
		int count = list_length(runs->runs);
		int width = fan_in(runs);
		Run *last = llast(runs->runs);

		if (count < width || ((Run *) list_nth(runs->runs, count - width))->level != last->level)
			return;
		merge_runs(runs, width);
	}
}

void
hwc_sort_runs_add(HwcSortRuns *runs, Size count)
{
	MemoryContext caller = MemoryContextSwitchTo(runs->context);
	char *rows[HWC_BATCH_ROWS];
	int n = hwc_sort_order_read(runs->order, 0, (int) Min(count, HWC_BATCH_ROWS), rows);
	Run *run;
	Size size;

	/* Input that is sorted already becomes a single run. */
	if (runs->last_row == NULL || row_after(runs, runs->last_row, rows[0]))
	{
		create_run(runs, 0);
		runs->written++;
	}
	close_last_run(runs);
	run = llast(runs->runs);

	runs->total_bytes -= hwc_stream_length(&run->stream);
	for (Size done = 0;;)
	{
		for (int i = 0; i < n; i++)
			runs->widest_row = Max(runs->widest_row, hwc_row_size(runs->layout, rows[i]));
		write_rows(runs, run, rows, n);
		if ((done += n) == count)
			break;
		n = hwc_sort_order_read(runs->order, done, (int) Min(count - done, HWC_BATCH_ROWS), rows);
	}
	flush(runs, run);
	runs->total_bytes += hwc_stream_length(&run->stream);
	runs->total_rows += count;

	size = hwc_row_size(runs->layout, rows[n - 1]);
	runs->last_row = memcpy(MemoryContextAllocHuge(runs->context, size), rows[n - 1], size);
	merge_full_levels(runs);
	MemoryContextSwitchTo(caller);
}

void
hwc_sort_runs_finish(HwcSortRuns *runs, bool replayable)
{
	MemoryContext caller = MemoryContextSwitchTo(runs->context);
	int width = fan_in(runs);

	close_last_run(runs);
	while (list_length(runs->runs) > width)
		merge_runs(runs, Min(list_length(runs->runs) - width + 1, width));

	/* A position is an offset in the only run. */
	if (replayable && list_length(runs->runs) > 1)
		merge_runs(runs, list_length(runs->runs));
	begin_merge(runs, list_length(runs->runs));
	MemoryContextSwitchTo(caller);
}

int
hwc_sort_runs_read(HwcSortRuns *runs, int limit, char **rows)
{
	MemoryContext caller = MemoryContextSwitchTo(runs->context);
	int n = read_merged(runs, limit, rows);

	MemoryContextSwitchTo(caller);
	return n;
}

uint64
hwc_sort_runs_tell(const HwcSortRuns *runs, const char *row)
{
	const Run *run = linitial(runs->inputs);

	return run->reader.place.position - (run->filled - (row ? row : run->next));
}

void
hwc_sort_runs_seek(HwcSortRuns *runs, uint64 position)
{
	Run *run = linitial(runs->inputs);
	uint64 distance = run->reader.place.position - position;

	if (distance <= (Size) (run->filled - run->window))
	{
		run->next = run->filled - distance;
		return;
	}
	hwc_stream_seek(&run->reader, (int64) position);
	run->next = run->end = run->filled = run->window;
}
