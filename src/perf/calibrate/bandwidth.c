/*
 * bandwidth.c
 *	  Times the reading of memory, alone and in a contest with parallel workers.
 */
#include "postgres.h"

#include <sys/mman.h>
#include <unistd.h>

#include "access/parallel.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "port/atomics.h"

#include "kernel/timing_loops.h"
#include "machine/clock.h"
#include "perf/calibrate/bandwidth.h"

#define LINES (HWC_BANDWIDTH_BYTES / HWC_CACHE_LINE)
#define RANDOM_LINES (LINES / 16)

#define MAX_PROCESSES 4
#define CONTEST_ROUNDS 12
#define CONTEST_KEY 1

/* Shared by the processes that read memory at the same time. */
typedef struct Contest
{
	pg_atomic_uint32 entrants; /* 0 until all are launched */
	pg_atomic_uint32 ready;
	double sequential[MAX_PROCESSES];
	double random[MAX_PROCESSES];
} Contest;

PGDLLEXPORT void hwc_bandwidth_worker(dsm_segment *segment, shm_toc *toc);

HwcBuffer *
hwc_touched_memory(Size bytes, int advice)
{
	HwcBuffer *buffer = hwc_buffer_create();
	Size page = sysconf(_SC_PAGESIZE);

	hwc_buffer_reserve(buffer, bytes);
	(void) madvise(buffer->data, bytes, advice);
	for (Size offset = 0; offset < bytes; offset += page)
	{
		((volatile char *) buffer->data)[offset] = 1;
		CHECK_FOR_INTERRUPTS();
	}
	return buffer;
}

static double
ns_per_byte(const char *memory, bool sequential)
{
	int64 started = hwc_cpu_time();
	Size lines = sequential ? LINES : RANDOM_LINES;

	if (sequential)
		hwc_loop_sequential_loads(memory, lines);
	else
		hwc_loop_random_loads(memory, LINES, lines);
	CHECK_FOR_INTERRUPTS();
	return (double) (hwc_cpu_time() - started) / (double) (lines * HWC_CACHE_LINE);
}

void
hwc_time_bandwidth(const char *memory, HwcRounds *sequential, HwcRounds *random)
{
	hwc_note_round(sequential, ns_per_byte(memory, true));
	hwc_note_round(random, ns_per_byte(memory, false));
}

/* All rounds count here: the shortest would be one in which the others were not reading. */
static void
compete(Contest *contest, const char *memory)
{
	uint32 entrant = pg_atomic_fetch_add_u32(&contest->ready, 1);
	double sequential_ns = 0;
	double random_ns = 0;

	while (pg_atomic_read_u32(&contest->ready) != pg_atomic_read_u32(&contest->entrants))
	{
		CHECK_FOR_INTERRUPTS();
		pg_usleep(500);
	}
	for (int round = 0; round < CONTEST_ROUNDS; round++)
	{
		sequential_ns += ns_per_byte(memory, true);
		random_ns += ns_per_byte(memory, false);
	}
	contest->sequential[entrant] = CONTEST_ROUNDS / sequential_ns;
	contest->random[entrant] = CONTEST_ROUNDS / random_ns;
}

void
hwc_bandwidth_worker(dsm_segment *segment, shm_toc *toc)
{
	compete(shm_toc_lookup(toc, CONTEST_KEY, false),
			hwc_touched_memory(HWC_BANDWIDTH_BYTES, MADV_HUGEPAGE)->data);
}

void
hwc_measure_shared_bandwidth(HwcFigures *figures, const char *memory)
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
		hwc_note_figure(figures, HWC_FIG_SEQUENTIAL_ALL, sequential, HWC_ORIGIN_MEASURED);
		hwc_note_figure(figures, HWC_FIG_RANDOM_ALL, random, HWC_ORIGIN_MEASURED);
	}
	DestroyParallelContext(parallel);
	ExitParallelMode();
}
