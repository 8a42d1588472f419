/*
 * parallel_room.c
 *	  Bounds the dynamic shared memory that a parallel plan may take, and reserves that.
 *
 * A query fails if /dev/shm is full when it asks for more, and we learn of that too late.  So the
 * cache has to yield beforehand, and to the most that the plan may take, since estimates can be
 * wrong.  But with a large work_mem that would empty the cache for the smallest join.  So the
 * sizes of the tables bound it too.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "cache/arena.h"
#include "cache/limit.h"
#include "cache/upkeep.h"
#include "exchange/queue.h"
#include "machine/segment_file.h"
#include "node/operator.h"
#include "node/parallel_room.h"

#define MB (1024.0 * 1024.0)

/* The query's own segment and the first of its area, and each process's queues */
#define GATHER_BYTES (2 * MB)
#define PROCESS_BYTES (MB / 8 + HWC_MAX_QUEUE_BYTES)

/* An area grows by ever larger segments, and a table that grows is there twice for a while. */
#define AREA_OVERHEAD 2

/* A hash table may take this many times its rows' bytes in the heap, or their estimate. */
#define HASHED_PER_HEAP_BYTE 1.5
#define ESTIMATE_MARGIN 4
#define HASHED_ROW_OVERHEAD 48

/* What a join or a function may return beyond all that, since nothing bounds its rows */
#define UNBOUNDED_BYTES (128 * MB)

#define BITMAP_BYTES_PER_PAGE 256

typedef struct Need
{
	double bytes;
	int processes; /* under the latest Gather */
} Need;

/* Of the table that a node scans, or -1 if it is no such node. */
static double
table_pages(const PlanState *state)
{
	Relation table;

	switch (nodeTag(state))
	{
		case T_SeqScanState:
		case T_IndexScanState:
		case T_IndexOnlyScanState:
		case T_BitmapHeapScanState:
		case T_CustomScanState:
			table = ((const ScanState *) state)->ss_currentRelation;
			if (table != NULL && RELKIND_HAS_STORAGE(table->rd_rel->relkind))
				return RelationGetNumberOfBlocks(table);
			return -1;
		default:
			return -1;
	}
}

/* Adds the bytes that a subtree's rows may take in a hash table. */
static bool
add_input(PlanState *state, double *bytes)
{
	double pages = table_pages(state);

	if (pages >= 0)
		*bytes += HASHED_PER_HEAP_BYTE * pages * BLCKSZ;
	else if (!IsA(state, HashState) && !IsA(state, AppendState))
		*bytes += UNBOUNDED_BYTES;
	return (pages < 0 || IsA(state, CustomScanState)) &&
		   planstate_tree_walker(state, add_input, bytes);
}

/* For core's join or hwc's.  The estimate sizes the buckets, however few rows come. */
static double
shared_table_bytes(PlanState *inner, int processes)
{
	double bytes = ESTIMATE_MARGIN * inner->plan->plan_rows * processes *
				   (inner->plan->plan_width + HASHED_ROW_OVERHEAD);

	add_input(inner, &bytes);
	return Min(bytes, (double) get_hash_memory_limit() * processes);
}

static bool
is_bitmap(const Plan *plan)
{
	return IsA(plan, BitmapIndexScan) || IsA(plan, BitmapAnd) || IsA(plan, BitmapOr);
}

static bool
add_need(PlanState *state, Need *need)
{
	const Plan *plan = state->plan;

	if (hwc_planned_workers(plan) > 0)
	{
		need->processes = 1 + hwc_planned_workers(plan);
		need->bytes += GATHER_BYTES + PROCESS_BYTES * need->processes;
	}
	else if (plan->parallel_aware && innerPlanState(state) && table_pages(state) < 0)
		need->bytes += AREA_OVERHEAD * shared_table_bytes(innerPlanState(state), need->processes);
	else if (plan->parallel_aware && outerPlan(plan) && is_bitmap(outerPlan(plan)))
		need->bytes +=
			AREA_OVERHEAD * Min(BITMAP_BYTES_PER_PAGE * table_pages(state), 2048.0 * work_mem);
	return planstate_tree_walker(state, add_need, need);
}

void
hwc_make_parallel_room(PlanState *top)
{
	Need need = {0};

	/* The query's own scans may be the first to fill the cache. */
	if (!(hwc_cache_obstacle() ? hwc_arena_attach() : hwc_arena_create()))
		return;
	add_need(top, &need);
	hwc_cache_reserve((uint64) need.bytes, top->state->es_query_cxt);
	hwc_cache_yield();
}

/* Twice the need, since other queries may be starting too. */
bool
hwc_has_room_for_workers(int workers)
{
	return dynamic_shared_memory_type != DSM_IMPL_POSIX ||
		   (double) hwc_segment_room(-1) >= 2 * (GATHER_BYTES + workers * PROCESS_BYTES);
}
