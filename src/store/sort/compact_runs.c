/*
 * compact_runs.c
 *	  Writes runs of words, and merges them in one pass.
 *
 * A run has the layout that the rows had when it was written.  That is changed to their latest as
 * it is read.  As in runs.c, each step of the merge takes from every run's window the words up to
 * the least of the windows' last ones, and radix sorts those.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "store/sort/compact_runs.h"
#include "store/spill/stream.h"

/* The windows take this share of the memory.  Their words and the kernel need as much again. */
#define WINDOWS_SHARE 4

#define MAX_RUNS 256
#define MIN_WINDOW_BYTES ((Size) 4 << 10)

/* More would only push the words out of the cache. */
#define MAX_WINDOW_BYTES ((Size) 256 << 10)

/* A long write must not delay a cancel. */
#define WORDS_PER_WRITE ((Size) 32 << 10)

#define WORDS_PER_DRAIN ((Size) 4 << 10)

typedef struct Run
{
	HwcStream stream;
	HwcStreamReader reader;
	struct HwcCompactField *layout;

	/* Its window holds the words from "next" to "end". */
	uint64 *window;
	uint64 *next;
	uint64 *end;
} Run;

struct HwcCompactRuns
{
	MemoryContext context;
	HwcCompactRows *rows;
	Size windows_bytes;
	HwcSpillFile *file;
	List *runs;
	Size window_words; /* 0 before the merge */
};

HwcCompactRuns *
hwc_compact_runs_create(HwcCompactRows *rows, Size memory)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hwc compact runs", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HwcCompactRuns *runs = palloc(sizeof(HwcCompactRuns));

	*runs = (HwcCompactRuns){.context = context,
							 .rows = rows,
							 .windows_bytes = memory / WINDOWS_SHARE,
							 .file = hwc_spill_file_create()};
	MemoryContextSwitchTo(caller);
	return runs;
}

void
hwc_compact_runs_destroy(HwcCompactRuns *runs)
{
	hwc_spill_file_close(runs->file);
	MemoryContextDelete(runs->context);
}

int
hwc_compact_runs_written(const HwcCompactRuns *runs)
{
	return list_length(runs->runs);
}

int64
hwc_compact_runs_disk_bytes(const HwcCompactRuns *runs)
{
	return hwc_spill_file_size(runs->file);
}

bool
hwc_compact_runs_have_room(const HwcCompactRuns *runs)
{
	return (Size) list_length(runs->runs) + 2 <=
		   Min(runs->windows_bytes / MIN_WINDOW_BYTES, MAX_RUNS);
}

void
hwc_compact_runs_add(HwcCompactRuns *runs)
{
	MemoryContext caller = MemoryContextSwitchTo(runs->context);
	HwcCompactRows *rows = runs->rows;
	Run *run = palloc(sizeof(Run));

	*run = (Run){.reader = {.file = runs->file, .stream = &run->stream},
				 .layout = hwc_compact_rows_layout(rows)};
	runs->runs = lappend(runs->runs, run);
	for (Size done = 0; done < rows->count; done += WORDS_PER_WRITE)
	{
		CHECK_FOR_INTERRUPTS();
		hwc_stream_append(runs->file, &run->stream, hwc_compact_words(rows) + done,
						  sizeof(uint64) * Min(rows->count - done, WORDS_PER_WRITE));
	}
	rows->count = 0;
	MemoryContextSwitchTo(caller);
}

/* Reads up to "room" words, in the rows' layout, and returns how many. */
static Size
read_words(HwcCompactRuns *runs, Run *run, uint64 *words, Size room)
{
	Size count = Min(room, (Size) hwc_stream_remaining(&run->reader) / sizeof(uint64));

	CHECK_FOR_INTERRUPTS();
	hwc_stream_read(&run->reader, words, sizeof(uint64) * count, sizeof(uint64) * room);
	hwc_compact_rows_adopt(runs->rows, run->layout, words, count);
	return count;
}

bool
hwc_compact_runs_drain(HwcCompactRuns *runs)
{
	HwcCompactRows *rows = runs->rows;
	ListCell *cell;

	/* Whoever takes the rows needs the memory. */
	if (rows->words->size > sizeof(uint64) * WORDS_PER_DRAIN)
		hwc_buffer_release(rows->words);
	hwc_buffer_reserve(rows->words, sizeof(uint64) * WORDS_PER_DRAIN);

	rows->count = 0;
	foreach(cell, runs->runs)
	{
		Run *run = lfirst(cell);

		if (hwc_stream_remaining(&run->reader) > 0)
		{
			rows->count = read_words(runs, run, hwc_compact_words(rows), WORDS_PER_DRAIN);
			break;
		}
	}
	return rows->count > 0;
}

static void
begin_merge(HwcCompactRuns *runs)
{
	Size count = Max(list_length(runs->runs), 1);
	Size window = Min(runs->windows_bytes / count, MAX_WINDOW_BYTES);
	ListCell *cell;

	runs->window_words = window / sizeof(uint64);
	hwc_buffer_release(runs->rows->words);
	hwc_buffer_release(runs->rows->kernel_space);
	hwc_buffer_reserve(runs->rows->words, window * count);
	foreach(cell, runs->runs)
	{
		Run *run = lfirst(cell);

		run->next = run->end = run->window = MemoryContextAlloc(runs->context, window);
	}
}

static void
top_up(HwcCompactRuns *runs, Run *run)
{
	Size kept = run->end - run->next;

	if (kept > runs->window_words / 2 || hwc_stream_remaining(&run->reader) == 0)
		return;
	run->next = memmove(run->window, run->next, sizeof(uint64) * kept);
	run->end = run->window + kept;
	run->end += read_words(runs, run, run->end, runs->window_words - kept);
}

/* How many words of the window are no larger than the boundary. */
static Size
words_up_to(const Run *run, uint64 boundary)
{
	Size low = 0;
	Size high = run->end - run->next;

	while (low < high)
	{
		Size middle = low + (high - low) / 2;

		if (run->next[middle] <= boundary)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void
hwc_compact_runs_merge(HwcCompactRuns *runs)
{
	HwcCompactRows *rows = runs->rows;
	uint64 boundary = PG_UINT64_MAX;
	ListCell *cell;

	if (runs->window_words == 0)
		begin_merge(runs);
	foreach(cell, runs->runs)
	{
		Run *run = lfirst(cell);

		top_up(runs, run);
		if (hwc_stream_remaining(&run->reader) > 0)
			boundary = Min(boundary, run->end[-1]);
	}

	rows->count = 0;
	foreach(cell, runs->runs)
	{
		Run *run = lfirst(cell);
		Size count = words_up_to(run, boundary);

		memcpy(hwc_compact_words(rows) + rows->count, run->next, sizeof(uint64) * count);
		rows->count += count;
		run->next += count;
	}
	hwc_compact_rows_sort(rows);
}
