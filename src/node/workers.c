/*
 * workers.c
 *	  Brings the statistics of hwc's nodes from parallel workers to the leader.
 *
 * Core gives a custom node shared memory only if it is parallel-aware, which a sort or an
 * aggregate in a worker is not.  So for the length of ExecutorRun() the leader keeps a segment of
 * its own, with an entry for each node.  Workers inherit the leader's settings, and a hidden one
 * holds the segment's handle.  Each worker adds its figures when its run ends, and core waits for
 * all of them before the leader's run does.
 *
 * The segment belongs to the current resource owner.  An error releases it, and undoes the setting.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "storage/spin.h"
#include "utils/guc.h"

#include "compat.h"
#include "node/node.h"
#include "node/parallel_room.h"
#include "node/workers.h"

#define SEGMENT_SETTING "hwc.stats_segment"
#define SEGMENT_MAGIC 0x68776373

typedef struct Entry
{
	int plan_node_id;
	slock_t mutex;
	HwcNodeStats stats; /* of all workers together */
} Entry;

typedef struct Shared
{
	uint32 magic;
	int nentries;
	Entry entries[FLEXIBLE_ARRAY_MEMBER];
} Shared;

static ExecutorRun_hook_type previous_run_hook;
static int segment_handle;

void
hwc_define_segment_setting(const char *name, const char *description, int *handle)
{
	DefineCustomIntVariable(name, description, NULL, handle, 0, PG_INT32_MIN, PG_INT32_MAX,
							PGC_SUSET, GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE,
							NULL, NULL, NULL);
}

int
hwc_announce_segment(const char *name, dsm_segment *segment)
{
	int nest_level = NewGUCNestLevel();

	set_config_option(name, psprintf("%d", (int) dsm_segment_handle(segment)), PGC_SUSET,
					  PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	return nest_level;
}

static bool
find_counted_nodes(PlanState *state, List **nodes)
{
	HwcNode *node = hwc_node_of(state);

	/* The walk meets a subplan once for each of its calls. */
	if (node != NULL && node->common.counts_workers)
		*nodes = list_append_unique_ptr(*nodes, node);
	return planstate_tree_walker(state, find_counted_nodes, nodes);
}

static List *
counted_nodes(PlanState *top)
{
	List *nodes = NIL;

	find_counted_nodes(top, &nodes);
	return nodes;
}

static int
id_of(const ListCell *node)
{
	return hwc_node_plan(lfirst(node))->scan.plan.plan_node_id;
}

/* Returns NULL if the server has run out of segments or of room.  No worker starts then either. */
static dsm_segment *
create_segment(const List *nodes)
{
	Size size = offsetof(Shared, entries) + sizeof(Entry) * list_length(nodes);
	dsm_segment *segment =
		hwc_has_room_for_workers(0) ? dsm_create(size, DSM_CREATE_NULL_IF_MAXSEGMENTS) : NULL;
	Shared *shared;
	const ListCell *cell;

	if (segment == NULL)
		return NULL;
	shared = dsm_segment_address(segment);
	shared->magic = SEGMENT_MAGIC;
	shared->nentries = list_length(nodes);
	foreach(cell, nodes)
	{
		Entry *entry = &shared->entries[foreach_current_index(cell)];

		*entry = (Entry){.plan_node_id = id_of(cell)};
		SpinLockInit(&entry->mutex);
	}
	return segment;
}

static void
collect(const List *nodes, const Shared *shared)
{
	const ListCell *cell;

	foreach(cell, nodes)
		hwc_merge_stats(&((HwcNode *) lfirst(cell))->workers,
						&shared->entries[foreach_current_index(cell)].stats);
}

static void
deliver(const List *nodes)
{
	dsm_segment *segment = nodes != NIL ? dsm_attach((dsm_handle) segment_handle) : NULL;
	Shared *shared;
	const ListCell *cell;

	/* The leader may have failed, and released it. */
	if (segment == NULL)
		return;
	shared = dsm_segment_address(segment);
	for (int e = 0; shared->magic == SEGMENT_MAGIC && e < shared->nentries; e++)
	{
		Entry *entry = &shared->entries[e];

		foreach(cell, nodes)
			if (id_of(cell) == entry->plan_node_id)
			{
				SpinLockAcquire(&entry->mutex);
				hwc_merge_stats(&entry->stats, &((HwcNode *) lfirst(cell))->stats);
				SpinLockRelease(&entry->mutex);
			}
	}
	dsm_detach(segment);
}

HwcWorkerCounts
hwc_begin_counting_workers(PlanState *top)
{
	HwcWorkerCounts counts = {.nodes = counted_nodes(top)};

	if (counts.nodes != NIL && (counts.segment = create_segment(counts.nodes)) != NULL)
		counts.nest_level = hwc_announce_segment(SEGMENT_SETTING, counts.segment);
	return counts;
}

void
hwc_end_counting_workers(const HwcWorkerCounts *counts)
{
	if (counts->segment == NULL)
		return;
	collect(counts->nodes, dsm_segment_address(counts->segment));
	AtEOXact_GUC(true, counts->nest_level);
	dsm_detach(counts->segment);
}

static pg_noinline void
run_and_count(HWC_EXECUTOR_RUN_PARAMS)
{
	HwcWorkerCounts counts = {0};

	/* Core starts workers only for a run without a row limit. */
	if (query->plannedstmt->parallelModeNeeded && count == 0)
		counts = hwc_begin_counting_workers(query->planstate);
	(previous_run_hook ? previous_run_hook : standard_ExecutorRun)(HWC_EXECUTOR_RUN_ARGS);

	if (counts.segment != NULL)
		hwc_end_counting_workers(&counts);
	/* Of the queries that a worker runs, only its part of the leader's writes to a queue. */
	else if (segment_handle != 0 && query->dest->mydest == DestTupleQueue)
		deliver(counted_nodes(query->planstate));
}

/* Every statement comes by here, so a serial one does the least that it can. */
static void
run_executor(HWC_EXECUTOR_RUN_PARAMS)
{
	if (query->plannedstmt->parallelModeNeeded || segment_handle != 0)
		run_and_count(HWC_EXECUTOR_RUN_ARGS);
	else
		(previous_run_hook ? previous_run_hook : standard_ExecutorRun)(HWC_EXECUTOR_RUN_ARGS);
}

void
hwc_workers_init(void)
{
	hwc_define_segment_setting(SEGMENT_SETTING, "Internal: where workers leave their statistics.",
							   &segment_handle);
	previous_run_hook = ExecutorRun_hook;
	ExecutorRun_hook = run_executor;
}
