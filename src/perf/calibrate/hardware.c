/*
 * hardware.c
 *	  Times the processor, its caches, memory and the kernel.
 *
 * One round times each loop once, in CPU time; see rounds.c.  No loop takes more than some
 * milliseconds, so that most run without being interrupted, and a cancel is prompt.
 */
#include "postgres.h"

#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "port/pg_bitutils.h"

#include "kernel/timing_loops.h"
#include "machine/buffer.h"
#include "machine/clock.h"
#include "machine/facilities.h"
#include "perf/calibrate/bandwidth.h"
#include "perf/calibrate/hardware.h"
#include "perf/calibrate/rounds.h"
#include "store/spill/stream.h"

#define MEGABYTE ((Size) 1 << 20)

#define ADDITIONS 4000000
#define BRANCHES (1 << 18)
#define LOADS 10000

/* A cache prefers lines that are used repeatedly to those that only stream through. */
#define WARMING_PASSES 4

/* More pages than a TLB holds. */
#define SCATTERED_BYTES (64 * MEGABYTE)

/* What is touched for the first time, in small pages and in huge ones */
#define SMALL_FRESH_BYTES (4 * MEGABYTE)
#define HUGE_FRESH_BYTES (32 * MEGABYTE)

#define FILE_BYTES (8 * MEGABYTE)
#define FILE_PIECE_BYTES (MEGABYTE / 8)

/* The cycles of dependent loads.  Each has a word of its own in the same cache lines. */
enum
{
	CYCLE_L1,
	CYCLE_L2,
	CYCLE_LLC, /* each of the next is twice as long as the one before */
	CYCLE_MEMORY = HWC_CACHE_LINE / sizeof(Datum) - 1,
	NUM_CYCLES
};

typedef struct Cycle
{
	Size lines;
	void *position;
	HwcRounds load;
} Cycle;

struct HwcLoops
{
	Size page;
	uint8 *flags; /* BRANCHES zeros, and as many random ones */
	HwcBuffer *memory;
	HwcBuffer *small_pages;
	HwcBuffer *fresh;

	Cycle cycles[NUM_CYCLES];
	Cycle scattered; /* each line has a page of its own */
	Cycle packed;	 /* as many lines, side by side */

	/* Nanoseconds for each operation, fault or byte */
	HwcRounds dependent_addition;
	HwcRounds independent_addition;
	HwcRounds predictable_branch;
	HwcRounds random_branch;
	HwcRounds page_fault;
	HwcRounds page_mapping;
	HwcRounds fresh_byte;
	HwcRounds sequential_byte;
	HwcRounds random_byte;
	HwcRounds written_byte;
	HwcRounds read_byte;
};

/* Notes the CPU time of a statement that does "count" things, for each of them. */
#define TIME(rounds, count, statement)                                                             \
	do                                                                                             \
	{                                                                                              \
		int64 started = hwc_cpu_time();                                                            \
                                                                                                   \
		statement;                                                                                 \
		hwc_note_round(rounds, (double) (hwc_cpu_time() - started) / (double) (count));            \
	} while (0)

static Cycle
link_cycle(char *memory, Size lines, Size stride)
{
	CHECK_FOR_INTERRUPTS();
	return (Cycle){.lines = lines, .position = hwc_link_lines(memory, lines, stride)};
}

static double
cycle_bytes(const HwcFigures *figures, int cycle)
{
	if (cycle == CYCLE_MEMORY)
		return HWC_BANDWIDTH_BYTES;
	if (cycle < CYCLE_LLC)
		return figures->values[cycle == CYCLE_L1 ? HWC_FIG_L1_SIZE : HWC_FIG_L2_SIZE] / 2;
	return fmin(ldexp(4 * figures->values[HWC_FIG_L2_SIZE], cycle - CYCLE_LLC),
				HWC_BANDWIDTH_BYTES / 2.0);
}

HwcLoops *
hwc_prepare_loops(const HwcFigures *figures)
{
	HwcLoops *loops = palloc0(sizeof(HwcLoops));
	pg_prng_state random;
	Size pages;

	loops->page = sysconf(_SC_PAGESIZE);
	loops->flags = palloc0((Size) 2 * BRANCHES);
	pg_prng_seed(&random, 1);
	for (int i = 0; i < BRANCHES; i++)
		loops->flags[BRANCHES + i] = pg_prng_bool(&random);

	loops->memory = hwc_touched_memory(HWC_BANDWIDTH_BYTES, MADV_HUGEPAGE);
	for (int c = 0; c < NUM_CYCLES; c++)
		loops->cycles[c] = link_cycle(
			loops->memory->data + c * sizeof(Datum),
			pg_prevpower2_size_t((Size) fmax(cycle_bytes(figures, c) / HWC_CACHE_LINE, 1)),
			HWC_CACHE_LINE);

	/* The independent loads take the same order, and must not fetch this cycle's lines for it. */
	loops->cycles[CYCLE_MEMORY].position =
		(char *) loops->cycles[CYCLE_MEMORY].position + HWC_BANDWIDTH_BYTES / 2;

	pages = SCATTERED_BYTES / loops->page;
	loops->small_pages = hwc_touched_memory(SCATTERED_BYTES, MADV_NOHUGEPAGE);
	loops->scattered = link_cycle(loops->small_pages->data, pages, loops->page);
	loops->packed = link_cycle(loops->small_pages->data + sizeof(Datum), pages, HWC_CACHE_LINE);
	loops->fresh = hwc_buffer_create();
	return loops;
}

static void
time_processor(HwcLoops *loops)
{
	TIME(&loops->dependent_addition, ADDITIONS, hwc_loop_dependent_additions(ADDITIONS));
	TIME(&loops->independent_addition, ADDITIONS, hwc_loop_independent_additions(ADDITIONS));
	TIME(&loops->predictable_branch, BRANCHES, hwc_loop_branches(loops->flags, BRANCHES));
	TIME(&loops->random_branch, BRANCHES, hwc_loop_branches(loops->flags + BRANCHES, BRANCHES));
}

static void
time_cycle(Cycle *cycle)
{
	TIME(&cycle->load, LOADS, cycle->position = hwc_loop_dependent_loads(cycle->position, LOADS));
	CHECK_FOR_INTERRUPTS();
}

static void
time_caches(HwcLoops *loops)
{
	for (int c = 0; c < CYCLE_MEMORY; c++)
	{
		for (int pass = 0; pass < WARMING_PASSES; pass++)
			hwc_loop_sequential_loads(loops->memory->data, loops->cycles[c].lines);
		time_cycle(&loops->cycles[c]);
	}

	/* These have to bring the page tables into the caches too. */
	hwc_loop_dependent_loads(loops->scattered.position,
							 2 * WARMING_PASSES * loops->scattered.lines);
	time_cycle(&loops->scattered);
	hwc_loop_dependent_loads(loops->packed.position, WARMING_PASSES * loops->packed.lines);
	time_cycle(&loops->packed);
}

/* The pass in order comes first, since it leaves next to nothing in the caches for the others. */
static void
time_memory(HwcLoops *loops)
{
	hwc_time_bandwidth(loops->memory->data, &loops->sequential_byte, &loops->random_byte);
	time_cycle(&loops->cycles[CYCLE_MEMORY]);
}

static void
write_pages(volatile char *memory, Size bytes, Size page)
{
	for (Size offset = 0; offset < bytes; offset += page)
		memory[offset] = 1;
}

static void
read_pages(const volatile char *memory, Size bytes, Size page)
{
	for (Size offset = 0; offset < bytes; offset += page)
		(void) memory[offset];
}

static void
time_fresh_memory(HwcLoops *loops, HwcRounds *rounds, Size bytes, int advice, Size unit)
{
	hwc_buffer_reserve(loops->fresh, bytes);
	(void) madvise(loops->fresh->data, bytes, advice);
	TIME(rounds, (double) bytes / (double) unit,
		 write_pages(loops->fresh->data, bytes, loops->page));
	hwc_buffer_release(loops->fresh);
	CHECK_FOR_INTERRUPTS();
}

/* Shared memory keeps its contents when a process drops it from its page tables. */
static void
time_mapping(HwcLoops *loops)
{
	Size bytes = SMALL_FRESH_BYTES;
	char *shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (shared == MAP_FAILED)
		return;
	write_pages(shared, bytes, loops->page);
	if (madvise(shared, bytes, MADV_DONTNEED) == 0)
		TIME(&loops->page_mapping, (double) bytes / (double) loops->page,
			 read_pages(shared, bytes, loops->page));
	munmap(shared, bytes);
}

static void
time_temporary_file(HwcLoops *loops)
{
	char *piece = palloc0(FILE_PIECE_BYTES + HWC_STREAM_SLACK);
	HwcSpillFile *file = hwc_spill_file_create();
	HwcStream stream = {0};
	HwcStreamReader reader = {.file = file, .stream = &stream};
	int64 started = hwc_cpu_time();
	int64 written;

	for (Size offset = 0; offset < FILE_BYTES; offset += FILE_PIECE_BYTES)
		hwc_stream_append(file, &stream, piece, FILE_PIECE_BYTES);
	written = hwc_cpu_time();
	for (Size offset = 0; offset < FILE_BYTES; offset += FILE_PIECE_BYTES)
		hwc_stream_read(&reader, piece, FILE_PIECE_BYTES, FILE_PIECE_BYTES + HWC_STREAM_SLACK);
	hwc_note_round(&loops->read_byte, (double) (hwc_cpu_time() - written) / FILE_BYTES);
	hwc_note_round(&loops->written_byte, (double) (written - started) / FILE_BYTES);
	hwc_spill_file_close(file);
	pfree(piece);
}

void
hwc_time_loops(HwcLoops *loops)
{
	time_processor(loops);
	time_caches(loops);
	time_memory(loops);
	time_fresh_memory(loops, &loops->page_fault, SMALL_FRESH_BYTES, MADV_NOHUGEPAGE, loops->page);
	time_fresh_memory(loops, &loops->fresh_byte, HUGE_FRESH_BYTES, MADV_HUGEPAGE, 1);
	time_mapping(loops);
	time_temporary_file(loops);
}

static double
latency_of(const HwcLoops *loops, int cycle)
{
	return hwc_undisturbed_ns(&loops->cycles[cycle].load);
}

/*
 * Other cores and other guests take part of the last-level cache, so its reported size says little.
 * What is usable is half of the working set of which half the loads miss.
 */
static double
usable_cache(const HwcLoops *loops)
{
	double halfway = (latency_of(loops, CYCLE_LLC) + latency_of(loops, CYCLE_MEMORY)) / 2;
	int last = CYCLE_LLC;
	double beyond = 0;

	while (last + 1 < CYCLE_MEMORY && latency_of(loops, last + 1) < halfway)
		last++;
	if (latency_of(loops, last + 1) > latency_of(loops, last))
		beyond = (halfway - latency_of(loops, last)) /
				 (latency_of(loops, last + 1) - latency_of(loops, last));
	return (double) loops->cycles[last].lines * HWC_CACHE_LINE * exp2(fmax(beyond, 0) - 1);
}

static void
measured(HwcFigures *figures, HwcFigure figure, double value)
{
	hwc_note_figure(figures, figure, value, HWC_ORIGIN_MEASURED);
}

static void
measured_rate(HwcFigures *figures, HwcFigure figure, const HwcRounds *each)
{
	measured(figures, figure, 1 / hwc_undisturbed_ns(each));
}

void
hwc_finish_loops(HwcLoops *loops, HwcFigures *figures)
{
	HwcFacilities facilities = hwc_detect_facilities();

	hwc_note_figure(figures, HWC_FIG_NUMA_NODES, facilities.numa_nodes, HWC_ORIGIN_REPORTED);
	hwc_note_figure(figures, HWC_FIG_NUMA_LOCAL, facilities.numa_local, HWC_ORIGIN_REPORTED);
	hwc_note_figure(figures, HWC_FIG_NUMA_REMOTE, facilities.numa_remote, HWC_ORIGIN_REPORTED);

	measured_rate(figures, HWC_FIG_CLOCK, &loops->dependent_addition);
	measured_rate(figures, HWC_FIG_PEAK_RATE, &loops->independent_addition);

	/* Half of all branches on random flags are mispredicted. */
	measured(figures, HWC_FIG_MISPREDICTION,
			 2 * (hwc_undisturbed_ns(&loops->random_branch) -
				  hwc_undisturbed_ns(&loops->predictable_branch)));

	measured(figures, HWC_FIG_L1_LATENCY, latency_of(loops, CYCLE_L1));
	measured(figures, HWC_FIG_L2_LATENCY, latency_of(loops, CYCLE_L2));
	measured(figures, HWC_FIG_LLC_LATENCY, latency_of(loops, CYCLE_LLC));
	measured(figures, HWC_FIG_MEMORY_LATENCY, latency_of(loops, CYCLE_MEMORY));
	measured(figures, HWC_FIG_LLC_SIZE, rint(usable_cache(loops)));
	measured(figures, HWC_FIG_TLB_MISS,
			 hwc_undisturbed_ns(&loops->scattered.load) - hwc_undisturbed_ns(&loops->packed.load));
	measured_rate(figures, HWC_FIG_SEQUENTIAL, &loops->sequential_byte);
	measured_rate(figures, HWC_FIG_RANDOM, &loops->random_byte);

	measured(figures, HWC_FIG_PAGE_FAULT, hwc_undisturbed_ns(&loops->page_fault));
	measured(figures, HWC_FIG_PAGE_MAPPING, hwc_undisturbed_ns(&loops->page_mapping));
	measured_rate(figures, HWC_FIG_FIRST_TOUCH, &loops->fresh_byte);
	measured_rate(figures, HWC_FIG_FILE_WRITE, &loops->written_byte);
	measured_rate(figures, HWC_FIG_FILE_READ, &loops->read_byte);

	hwc_buffer_release(loops->small_pages);
	hwc_measure_shared_bandwidth(figures, loops->memory->data);
	hwc_buffer_release(loops->memory);
}
