/*
 * hardware.c
 *	  Times the processor, its caches, memory and the kernel.
 *
 * Each figure is the median of a few rounds, none longer than some tens of
 * milliseconds, so that a cancel is prompt.  All memory and files belong to the
 * current memory context and resource owner.
 */
#include "postgres.h"

#include <sys/mman.h>
#include <unistd.h>

#include "access/parallel.h"
#include "access/xact.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "kernel/timing_loops.h"
#include "machine/buffer.h"
#include "machine/clock.h"
#include "machine/facilities.h"
#include "perf/calibrate/hardware.h"
#include "perf/calibrate/median.h"
#include "store/spill/stream.h"

#define ROUNDS 5
#define MEGABYTE ((Size) 1 << 20)

/* Well beyond what one core gets of any cache. */
#define MEMORY_BYTES (256 * MEGABYTE)
#define MEMORY_LINES (MEMORY_BYTES / HWC_CACHE_LINE)
#define PIECE_BYTES (8 * MEGABYTE)

#define ADDITIONS 20000000
#define BRANCHES (1 << 19)
#define LOADS 100000

/* More pages than a TLB holds. */
#define SMALL_PAGES_BYTES (64 * MEGABYTE)

#define FILE_BYTES (32 * MEGABYTE)
#define FILE_PIECE_BYTES (MEGABYTE / 8)

#define MAX_PROCESSES 4
#define BANDWIDTH_NS (HWC_NS_PER_SECOND / 10)
#define CONTEST_KEY 1

/* The median nanoseconds that a statement takes. */
#define MEDIAN_NS(statement)                                                                       \
	({                                                                                             \
		double round_ns[ROUNDS];                                                                   \
                                                                                                   \
		for (int round = 0; round < ROUNDS; round++)                                               \
		{                                                                                          \
			int64 started = hwc_now();                                                             \
                                                                                                   \
			statement;                                                                             \
			round_ns[round] = (double) (hwc_now() - started);                                      \
			CHECK_FOR_INTERRUPTS();                                                                \
		}                                                                                          \
		hwc_median(round_ns, ROUNDS);                                                              \
	})

/* Shared by the processes that measure the bandwidth of memory by reading it at the same time. */
typedef struct Contest
{
	pg_atomic_uint32 entrants; /* 0 until all are launched */
	pg_atomic_uint32 ready;
	double sequential[MAX_PROCESSES];
	double random[MAX_PROCESSES];
} Contest;

PGDLLEXPORT void hwc_bandwidth_worker(dsm_segment *segment, shm_toc *toc);

static void
measured(HwcFigures *figures, HwcFigure figure, double value)
{
	hwc_note_figure(figures, figure, value, HWC_ORIGIN_MEASURED);
}

static void
measure_processor(HwcFigures *figures)
{
	uint8 *flags = palloc0(BRANCHES);
	double predictable = MEDIAN_NS(hwc_loop_branches(flags, BRANCHES));
	pg_prng_state random;

	measured(figures, HWC_FIG_CLOCK,
			 ADDITIONS / MEDIAN_NS(hwc_loop_dependent_additions(ADDITIONS)));
	measured(figures, HWC_FIG_PEAK_RATE,
			 ADDITIONS / MEDIAN_NS(hwc_loop_independent_additions(ADDITIONS)));

	/* Half of all branches on random flags are mispredicted. */
	pg_prng_seed(&random, 1);
	for (int i = 0; i < BRANCHES; i++)
		flags[i] = pg_prng_bool(&random);
	measured(figures, HWC_FIG_MISPREDICTION,
			 (MEDIAN_NS(hwc_loop_branches(flags, BRANCHES)) - predictable) * 2 / BRANCHES);
}

/* Makes the kernel supply the memory, and returns the nanoseconds for each byte. */
static double
touch(char *memory, Size bytes)
{
	Size page = sysconf(_SC_PAGESIZE);
	int npieces = (int) (bytes / PIECE_BYTES);
	double *ns = palloc(sizeof(double) * npieces);

	for (int p = 0; p < npieces; p++)
	{
		int64 started = hwc_now();

		for (Size offset = 0; offset < PIECE_BYTES; offset += page)
			((volatile char *) memory)[p * PIECE_BYTES + offset] = 1;
		ns[p] = (double) (hwc_now() - started) / PIECE_BYTES;
		CHECK_FOR_INTERRUPTS();
	}
	return hwc_median(ns, npieces);
}

/* The nanoseconds per dependent load in a cycle of so many lines.  "warm" loads them all first. */
static double
time_cycle(char *memory, Size lines, Size stride, bool warm)
{
	void *position = hwc_link_lines(memory, lines, stride);

	for (Size step = 0; warm && step < lines; step += LOADS)
	{
		position = hwc_loop_dependent_loads(position, LOADS);
		CHECK_FOR_INTERRUPTS();
	}
	return MEDIAN_NS(position = hwc_loop_dependent_loads(position, LOADS)) / LOADS;
}

static double
latency_within(char *memory, double bytes)
{
	Size lines = pg_prevpower2_size_t((Size) Max(Min(bytes, MEMORY_BYTES) / HWC_CACHE_LINE, 1));

	return time_cycle(memory, lines, HWC_CACHE_LINE, lines < MEMORY_LINES);
}

static void
measure_caches(HwcFigures *figures, char *memory)
{
	const double *values = figures->values;
	double size = 4 * values[HWC_FIG_L2_SIZE];
	double halfway;

	measured(figures, HWC_FIG_L1_LATENCY, latency_within(memory, values[HWC_FIG_L1_SIZE] / 2));
	measured(figures, HWC_FIG_L2_LATENCY, latency_within(memory, values[HWC_FIG_L2_SIZE] / 2));
	measured(figures, HWC_FIG_LLC_LATENCY, latency_within(memory, size));
	measured(figures, HWC_FIG_MEMORY_LATENCY, latency_within(memory, MEMORY_BYTES));

	/*
	 * Other cores and other guests take part of the last-level cache, so measure how much is
	 * usable: double the size until loads take more like memory's time than the cache's.
	 */
	halfway = (values[HWC_FIG_LLC_LATENCY] + values[HWC_FIG_MEMORY_LATENCY]) / 2;
	while (8 * size <= MEMORY_BYTES && latency_within(memory, 2 * size) < halfway)
		size *= 2;
	measured(figures, HWC_FIG_LLC_SIZE, size);
}

/*
 * Returns the nanoseconds per byte of the second pass.  In the first, a hypervisor may have to
 * supply the pages, which is a cost that a busy server has already paid.
 */
static double
time_first_touch(HwcBuffer *buffer, Size bytes, int advice)
{
	double ns = 0;

	for (int pass = 0; pass < 2; pass++)
	{
		hwc_buffer_release(buffer);
		hwc_buffer_reserve(buffer, bytes);
		(void) madvise(buffer->data, bytes, advice);
		ns = touch(buffer->data, bytes);
	}
	return ns;
}

/*
 * A TLB miss is the difference between loading lines that each have a page of their own, and
 * loading as many lines that are packed together.
 */
static void
measure_small_pages(HwcFigures *figures)
{
	HwcBuffer *buffer = hwc_buffer_create();
	Size page = sysconf(_SC_PAGESIZE);
	Size pages = SMALL_PAGES_BYTES / page;

	measured(figures, HWC_FIG_PAGE_FAULT,
			 time_first_touch(buffer, SMALL_PAGES_BYTES, MADV_NOHUGEPAGE) * (double) page);
	measured(figures, HWC_FIG_TLB_MISS,
			 time_cycle(buffer->data, pages, page, true) -
				 time_cycle(buffer->data, pages, HWC_CACHE_LINE, true));
	hwc_buffer_release(buffer);
}

static double
bandwidth_of(const char *memory, bool sequential)
{
	int64 started = hwc_now();
	double bytes = 0;

	do
	{
		if (sequential)
			hwc_loop_sequential_loads(memory, MEMORY_LINES);
		else
			hwc_loop_random_loads(memory, MEMORY_LINES, MEMORY_LINES);
		bytes += MEMORY_BYTES;
		CHECK_FOR_INTERRUPTS();
	} while (hwc_now() - started < BANDWIDTH_NS);
	return bytes / (double) (hwc_now() - started);
}

static void
compete(Contest *contest, const char *memory)
{
	uint32 entrant = pg_atomic_fetch_add_u32(&contest->ready, 1);

	while (pg_atomic_read_u32(&contest->ready) != pg_atomic_read_u32(&contest->entrants))
	{
		CHECK_FOR_INTERRUPTS();
		pg_usleep(500);
	}
	contest->sequential[entrant] = bandwidth_of(memory, true);
	contest->random[entrant] = bandwidth_of(memory, false);
}

void
hwc_bandwidth_worker(dsm_segment *segment, shm_toc *toc)
{
	HwcBuffer *buffer = hwc_buffer_create();

	hwc_buffer_reserve(buffer, MEMORY_BYTES);
	touch(buffer->data, MEMORY_BYTES);
	compete(shm_toc_lookup(toc, CONTEST_KEY, false), buffer->data);
}

static void
measure_shared_bandwidth(HwcFigures *figures, const char *memory)
{
	int workers = (int) Min(figures->values[HWC_FIG_CORES], MAX_PROCESSES) - 1;
	double sequential = 0;
	double random = 0;
	ParallelContext *parallel;
	Contest *contest;

	EnterParallelMode();
	parallel = CreateParallelContext("hwc", "hwc_bandwidth_worker", workers);
	shm_toc_estimate_chunk(&parallel->estimator, sizeof(Contest));
	shm_toc_estimate_keys(&parallel->estimator, 1);
	InitializeParallelDSM(parallel);
	contest = memset(shm_toc_allocate(parallel->toc, sizeof(Contest)), 0, sizeof(Contest));
	pg_atomic_init_u32(&contest->entrants, 0);
	pg_atomic_init_u32(&contest->ready, 0);
	shm_toc_insert(parallel->toc, CONTEST_KEY, contest);

	LaunchParallelWorkers(parallel);
	WaitForParallelWorkersToAttach(parallel);
	pg_atomic_write_u32(&contest->entrants, parallel->nworkers_launched + 1);
	compete(contest, memory);
	WaitForParallelWorkersToFinish(parallel);

	for (int p = 0; p < MAX_PROCESSES; p++)
	{
		sequential += contest->sequential[p];
		random += contest->random[p];
	}
	if (parallel->nworkers_launched > 0 || workers == 0)
	{
		measured(figures, HWC_FIG_SEQUENTIAL_ALL, sequential);
		measured(figures, HWC_FIG_RANDOM_ALL, random);
	}
	DestroyParallelContext(parallel);
	ExitParallelMode();
}

static void
measure_temporary_file(HwcFigures *figures, char *memory)
{
	HwcSpillFile *file = hwc_spill_file_create();
	HwcStream stream = {0};
	HwcStreamReader reader = {.file = file, .stream = &stream};

	for (int reading = 0; reading < 2; reading++)
	{
		int64 started = hwc_now();

		for (Size offset = 0; offset < FILE_BYTES; offset += FILE_PIECE_BYTES)
		{
			if (reading)
				hwc_stream_read(&reader, memory, FILE_PIECE_BYTES,
								FILE_PIECE_BYTES + HWC_STREAM_SLACK);
			else
				hwc_stream_append(file, &stream, memory, FILE_PIECE_BYTES);
			CHECK_FOR_INTERRUPTS();
		}
		measured(figures, reading ? HWC_FIG_FILE_READ : HWC_FIG_FILE_WRITE,
				 FILE_BYTES / (double) (hwc_now() - started));
	}
	hwc_spill_file_close(file);
}

void
hwc_calibrate_hardware(HwcFigures *figures)
{
	HwcFacilities facilities = hwc_detect_facilities();
	HwcBuffer *buffer = hwc_buffer_create();

	hwc_note_figure(figures, HWC_FIG_NUMA_NODES, facilities.numa_nodes, HWC_ORIGIN_REPORTED);
	hwc_note_figure(figures, HWC_FIG_NUMA_LOCAL, facilities.numa_local, HWC_ORIGIN_REPORTED);
	hwc_note_figure(figures, HWC_FIG_NUMA_REMOTE, facilities.numa_remote, HWC_ORIGIN_REPORTED);
	measure_processor(figures);
	measure_small_pages(figures);

	measured(figures, HWC_FIG_FIRST_TOUCH,
			 1 / time_first_touch(buffer, MEMORY_BYTES, MADV_HUGEPAGE));
	measure_caches(figures, buffer->data);
	measured(figures, HWC_FIG_SEQUENTIAL, bandwidth_of(buffer->data, true));
	measured(figures, HWC_FIG_RANDOM, bandwidth_of(buffer->data, false));
	measure_shared_bandwidth(figures, buffer->data);
	measure_temporary_file(figures, buffer->data);
	hwc_buffer_release(buffer);
}
