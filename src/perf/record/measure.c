/*
 * measure.c
 *	  Brings parallel workers into a measurement, and collects what they recorded.
 *
 * If a plan has only core's nodes, an extension has no channel to its workers.  But core does copy
 * the settings and the instrumentation options to them.  So a hidden setting names a shared memory
 * segment, and a spare option bit distinguishes the measured query's workers from those of any
 * query that it calls.  Each worker adds its recording to a list in that segment.
 *
 * The segment belongs to the current resource owner, so an error releases it.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "executor/executor.h"
#include "storage/lwlock.h"
#include "storage/spin.h"
#include "utils/dsa.h"
#include "utils/guc.h"

#include "compat.h"
#include "inspect/worker_safety.h"
#include "machine/clock.h"
#include "node/workers.h"
#include "perf/findings/residence.h"
#include "perf/record/measure.h"
#include "perf/record/observer.h"

#define SEGMENT_SETTING "hwc.perf_segment"
#define SEGMENT_MAGIC 0x68776370
#define INSTRUMENT_FOR_HWC (1 << 29)

typedef struct Shared
{
	uint32 magic;
	HwcRecorderSetup setup;
	slock_t mutex;
	dsa_pointer first; /* a Delivery */
} Shared;

#define AREA_OF(shared) ((char *) (shared) + MAXALIGN(sizeof(Shared)))

typedef struct Delivery
{
	dsa_pointer next;
	dsa_pointer recording;
} Delivery;

static ExecutorRun_hook_type previous_run_hook;
static int segment_handle;

static void
deliver(Shared *shared, dsm_segment *segment, const HwcRecording *recording)
{
	dsa_area *area = dsa_attach_in_place(AREA_OF(shared), segment);
	Size size = HWC_RECORDING_SIZE(recording->nentries);
	dsa_pointer pointer = dsa_allocate(area, sizeof(Delivery));
	Delivery *delivery = dsa_get_address(area, pointer);

	delivery->recording = dsa_allocate(area, size);
	memcpy(dsa_get_address(area, delivery->recording), recording, size);

	SpinLockAcquire(&shared->mutex);
	delivery->next = shared->first;
	shared->first = pointer;
	SpinLockRelease(&shared->mutex);
	dsa_detach(area);
}

static List *
collect(const Shared *shared, dsa_area *area)
{
	List *recordings = NIL;

	for (dsa_pointer next = shared->first; DsaPointerIsValid(next);)
	{
		const Delivery *delivery = dsa_get_address(area, next);
		const HwcRecording *recording = dsa_get_address(area, delivery->recording);
		Size size = HWC_RECORDING_SIZE(recording->nentries);

		recordings = lappend(recordings, memcpy(palloc(size), recording, size));
		next = delivery->next;
	}
	return recordings;
}

/* In a worker of the measured query, starts recording and returns the segment.  Otherwise NULL. */
static dsm_segment *
observe_worker(QueryDesc *query)
{
	dsm_segment *segment;
	const Shared *shared;

	if (!IsParallelWorker() || segment_handle == 0 || hwc_recorder_is_running())
		return NULL;
	segment = dsm_attach((dsm_handle) segment_handle);
	shared = segment ? dsm_segment_address(segment) : NULL;
	if (shared == NULL || shared->magic != SEGMENT_MAGIC)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("could not map the shared memory of a performance report")));
	hwc_observe(query->planstate, &shared->setup);
	return segment;
}

static void
run_executor(HWC_EXECUTOR_RUN_PARAMS)
{
	dsm_segment *segment =
		unlikely(query->instrument_options & INSTRUMENT_FOR_HWC) ? observe_worker(query) : NULL;

	(previous_run_hook ? previous_run_hook : standard_ExecutorRun)(HWC_EXECUTOR_RUN_ARGS);
	if (unlikely(segment != NULL))
	{
		HwcRecording *recording = hwc_recorder_finish();

		recording->worker = ParallelWorkerNumber;
		deliver(dsm_segment_address(segment), segment, recording);
		dsm_detach(segment);
	}
}

void
hwc_measure_init(void)
{
	hwc_define_segment_setting(SEGMENT_SETTING, "Internal: where workers leave their measurements.",
							   &segment_handle);
	previous_run_hook = ExecutorRun_hook;
	ExecutorRun_hook = run_executor;
}

static HwcRecording *
record(QueryDesc *query, void (*run)(QueryDesc *), HwcRecorderSetup *setup, double *elapsed_ns)
{
	setup->origin = hwc_now();
	hwc_observe(query->planstate, setup);
	PG_TRY();
	{
		int64 started = hwc_now();

		run(query);
		*elapsed_ns = (double) (hwc_now() - started);
	}
	PG_CATCH();
	{
		hwc_recorder_abandon();
		PG_RE_THROW();
	}
	PG_END_TRY();
	hwc_stop_observing(query->planstate);
	return hwc_recorder_finish();
}

static List *
record_with_workers(QueryDesc *query, void (*run)(QueryDesc *), const HwcRecorderSetup *setup,
					double *elapsed_ns)
{
	dsm_segment *segment = dsm_create(MAXALIGN(sizeof(Shared)) + dsa_minimum_size(), 0);
	Shared *shared = dsm_segment_address(segment);
	dsa_area *area = dsa_create_in_place(AREA_OF(shared), dsa_minimum_size(),
										 LWTRANCHE_PARALLEL_QUERY_DSA, segment);
	int nest_level = hwc_announce_segment(SEGMENT_SETTING, segment);
	List *recordings;

	*shared = (Shared){.magic = SEGMENT_MAGIC, .setup = *setup, .first = InvalidDsaPointer};
	SpinLockInit(&shared->mutex);
	query->estate->es_instrument |= INSTRUMENT_FOR_HWC;

	recordings = list_make1(record(query, run, &shared->setup, elapsed_ns));
	recordings = list_concat(recordings, collect(shared, area));

	AtEOXact_GUC(true, nest_level);
	dsa_detach(area);
	dsm_detach(segment);
	return recordings;
}

HwcMeasurement *
hwc_measure(QueryDesc *query, void (*run)(QueryDesc *query))
{
	HwcMeasurement *measurement = palloc0(sizeof(HwcMeasurement));
	HwcRecorderSetup setup = {.nsites = HWC_SITE(hwc_count_node_ids(query), 0)};
	BufferUsage before = pgBufferUsage;

	if (hwc_recorder_is_running())
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot measure a query inside one that is being measured")));

	measurement->problem = hwc_plan_events(&setup.events);
	measurement->counts_faults = (setup.events.counters & 1U << HWC_PAGE_FAULTS) != 0;
	measurement->cold_shares = hwc_find_cold_shares(query->planstate, HWC_SITE_NODE(setup.nsites));
	measurement->mapped_pages = -hwc_mapped_pages();
	measurement->recordings =
		hwc_statement_has_workers(query->plannedstmt)
			? record_with_workers(query, run, &setup, &measurement->elapsed_ns)
			: list_make1(record(query, run, &setup, &measurement->elapsed_ns));
	measurement->mapped_pages += hwc_mapped_pages();
	BufferUsageAccumDiff(&measurement->buffers, &pgBufferUsage, &before);
	return measurement;
}
