/*
 * expiry.c
 *	  Lets a plan that depends on the cache's contents expire.
 *
 * Nothing tells a backend that a column has been filled, evicted or outdated, and asking before
 * each run would take locks.  So such a plan is simply made again once its runs have taken many
 * times as long as planning does.  A run that has lost the cache is long, and so ends the plan.
 *
 * The mark is the last two of the statement's invalItems, since a plan may have no node of ours.
 * The first has the lifetime, under a number that no system cache has.  The second names a function
 * that does not exist, and announcing a change to that makes the plan cache drop the plan.
 * Two more may come before them, with what the model has predicted.
 */
#include "postgres.h"

#include <math.h>

#include "common/pg_prng.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#include "cache/arena.h"
#include "cache/history.h"
#include "machine/clock.h"
#include "plan/expiry.h"

#define LIFETIME_ITEM (-0x687763)
#define WORK_ITEM (-0x687766)
#define LAUNCH_ITEM (-0x687767)
#define NS_PER_UNIT 1000.0

/* Other constants can make the same query far longer or shorter, so a pace is trusted this far. */
#define MIN_PACE 0.002
#define MAX_PACE 10.0

/*
 * Workers may have been slow by chance.  Each run without them forgets this much of their slowdown,
 * so trying them again costs at most this share of the time.
 */
#define FORGIVENESS 0.04

/* A run may be this many times as slow by chance.  Such a one raises a pace only by MAX_RISE. */
#define MAX_CHANCE 3
#define MAX_RISE 1.3

/* A shorter run has nothing to gain from the cache, and must not pay for its locks. */
#define SHORT_RUN_NS 500000

#define MAX_NESTED_RUNS 8

/* The latest runs of marked plans.  One that fails leaves its entry to be overwritten. */
static struct
{
	const QueryDesc *query;
	int64 began;
} runs[MAX_NESTED_RUNS];

static int latest_run;

PlanInvalItem *
hwc_make_inval_item(int cache, uint32 value)
{
	PlanInvalItem *item = makeNode(PlanInvalItem);

	item->cacheId = cache;
	item->hashValue = value;
	return item;
}

static PlanInvalItem *
make_time_item(int kind, double ns)
{
	return hwc_make_inval_item(kind, (uint32) Min(ns / NS_PER_UNIT, PG_INT32_MAX));
}

/* 0 if the statement has no such item. */
static double
time_in_item(const PlannedStmt *statement, int kind)
{
	for (int i = list_length(statement->invalItems) - 1; i >= 0; i--)
	{
		const PlanInvalItem *item = list_nth(statement->invalItems, i);

		if (item->cacheId == kind)
			return item->hashValue * NS_PER_UNIT;
	}
	return 0;
}

void
hwc_set_forecast(PlannedStmt *statement, double work_ns, double launch_ns)
{
	statement->invalItems =
		list_concat_copy(statement->invalItems, list_make2(make_time_item(WORK_ITEM, work_ns),
														   make_time_item(LAUNCH_ITEM, launch_ns)));
}

void
hwc_set_expiry(PlannedStmt *statement, uint32 shape, double lifetime_ns)
{
	/* A hash value of 0 would stand for all functions. */
	statement->invalItems = list_concat_copy(statement->invalItems,
											 list_make2(make_time_item(LIFETIME_ITEM, lifetime_ns),
														hwc_make_inval_item(PROCOID, shape | 1)));
}

static uint64
history_id(uint32 shape)
{
	return (uint64) MyDatabaseId << 32 | shape | 1;
}

HwcRunHistory
hwc_last_run(uint32 shape)
{
	return hwc_arena_attach() ? hwc_history_last_run(history_id(shape)) : (HwcRunHistory){0};
}

static const PlanInvalItem *
lifetime_of(const PlannedStmt *statement)
{
	int count = list_length(statement->invalItems);
	const PlanInvalItem *item = count >= 2 ? list_nth(statement->invalItems, count - 2) : NULL;

	return item && item->cacheId == LIFETIME_ITEM ? item : NULL;
}

void
hwc_expiry_start_run(const QueryDesc *query)
{
	if (lifetime_of(query->plannedstmt) == NULL)
		return;
	latest_run = (latest_run + 1) % MAX_NESTED_RUNS;
	runs[latest_run].query = query;
	runs[latest_run].began = hwc_now();
}

/* Returns the run's time, or 0 if its start has been overwritten. */
static double
end_timing(const QueryDesc *query)
{
	for (int back = 0; back < MAX_NESTED_RUNS; back++)
	{
		int r = (latest_run + MAX_NESTED_RUNS - back) % MAX_NESTED_RUNS;

		if (runs[r].query != query)
			continue;
		runs[r].query = NULL;
		return (double) (hwc_now() - runs[r].began);
	}
	return 0;
}

/* A run may be slow just because it fills the cache, so such a one can only lower a pace. */
static void
note_run(const PlannedStmt *statement, uint32 shape, double ns)
{
	HwcRunHistory past = hwc_last_run(shape);
	double work_ns = time_in_item(statement, WORK_ITEM);
	double launch_ns = time_in_item(statement, LAUNCH_ITEM);
	double *known = launch_ns > 0 ? &past.parallel_pace : &past.pace;

	past.ns = ns;
	if (work_ns > 0)
	{
		double pace = fmin(fmax((ns - launch_ns) / work_ns, MIN_PACE), MAX_PACE);
		double expected = *known > 0 ? *known : past.pace;

		if (pace < MAX_CHANCE * expected)
			pace = fmin(pace, MAX_RISE * expected);
		if (lifetime_of(statement)->hashValue > 0 || pace < (*known > 0 ? *known : 1))
			*known = pace;
	}
	if (launch_ns == 0 && past.pace > 0 && past.parallel_pace > 0)
		past.parallel_pace = fmax(past.parallel_pace - FORGIVENESS * past.pace, past.pace);
	hwc_history_add_run(history_id(shape), past);
}

void
hwc_expiry_end_run(const QueryDesc *query)
{
	const PlanInvalItem *lifetime = lifetime_of(query->plannedstmt);
	uint32 shape;
	double ns;

	if (lifetime == NULL || (query->estate->es_top_eflags & EXEC_FLAG_EXPLAIN_ONLY) ||
		(ns = end_timing(query)) < SHORT_RUN_NS || !hwc_arena_create())
		return;
	shape = ((const PlanInvalItem *) llast(query->plannedstmt->invalItems))->hashValue;
	note_run(query->plannedstmt, shape, ns);

	/* A plan is never written to, so it cannot count its runs.  Each has a chance to end it. */
	if (ns >= pg_prng_double(&pg_global_prng_state) * lifetime->hashValue * NS_PER_UNIT)
		CallSyscacheCallbacks(PROCOID, shape);
}
