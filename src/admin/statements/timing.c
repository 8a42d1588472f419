/*
 * timing.c
 *	  Times the executions of marked plans, and counts each one that ends without an error.
 *
 * Only the time inside the executor's four steps counts, so a cursor is one call, without the
 * pauses between its fetches.  A second attempt by plan/retry.c happens inside those steps, and is
 * part of the same call.  EXPLAIN and the reports slow a statement down, and are not counted.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "lib/ilist.h"

#include "compat.h"
#include "admin/rollback.h"
#include "admin/statements/hooks.h"
#include "admin/statements/reason.h"
#include "admin/statements/sampling.h"
#include "admin/statements/table.h"
#include "machine/clock.h"
#include "perf/record/recorder.h"

/* It lives in the executor's memory. */
typedef struct Timed
{
	const QueryDesc *query;
	HwcExecution execution;
	dlist_node link;
	MemoryContextCallback on_reset;
} Timed;

static ExecutorStart_hook_type previous_start_hook;
static ExecutorRun_hook_type previous_run_hook;
static ExecutorFinish_hook_type previous_finish_hook;
static ExecutorEnd_hook_type previous_end_hook;

static dlist_head running = DLIST_STATIC_INIT(running);

static HwcExecution *
execution_of(const QueryDesc *query)
{
	dlist_iter iterator;

	dlist_foreach(iterator, &running)
	{
		Timed *timed = dlist_container(Timed, link, iterator.cur);

		if (timed->query == query)
			return &timed->execution;
	}
	return NULL;
}

static void
forget(void *timed)
{
	dlist_delete(&((Timed *) timed)->link);
}

static void
remember(const QueryDesc *query, HwcExecution execution)
{
	Timed *timed = MemoryContextAlloc(query->estate->es_query_cxt, sizeof(Timed));

	*timed =
		(Timed){.query = query, .execution = execution, .on_reset = {.func = forget, .arg = timed}};
	MemoryContextRegisterResetCallback(query->estate->es_query_cxt, &timed->on_reset);
	dlist_push_head(&running, &timed->link);
}

/* auto_explain instruments real executions too, but those deliver their rows. */
static bool
is_explained(const QueryDesc *query, int eflags)
{
	return (eflags & EXEC_FLAG_EXPLAIN_ONLY) || hwc_is_in_explain() ||
		   (query->instrument_options != 0 && query->dest == None_Receiver);
}

/* Fills in the execution, and returns whether it is to be timed. */
static bool
begin_execution(const QueryDesc *query, int eflags, HwcExecution *execution)
{
	const PlannedStmt *statement = query->plannedstmt;
	HwcMark mark;

	if (!hwc_read_mark(statement, &mark))
		return false;

	/* The statement will get an id when it is planned again. */
	if (mark.id == 0)
		hwc_drop_marked_plans(mark);
	if (mark.id == 0 || is_explained(query, eflags))
		return false;

	hwc_poll_for_rollback();
	*execution =
		(HwcExecution){.id = mark.id,
					   .is_stock = mark.side != HWC_SIDE_HWC,
					   .planning_ns = hwc_begin_turn(mark),
					   .reason = mark.side == HWC_SIDE_SAMPLE ? NULL : hwc_reason_text(mark.reason),
					   .text = {query->sourceText, statement->stmt_location, statement->stmt_len}};
	return mark.is_counted;
}

static pg_noinline void
start_any_plan(QueryDesc *query, int eflags)
{
	HwcExecution execution;
	bool is_timed = begin_execution(query, eflags, &execution);
	int64 began = is_timed ? hwc_now() : 0;

	(previous_start_hook ? previous_start_hook : standard_ExecutorStart)(query, eflags);
	if (is_timed)
	{
		execution.running_ns = hwc_now() - began;
		remember(query, execution);
	}
}

/* Every statement comes by these hooks, so one without a mark does the least that it can. */
static void
start_executor(QueryDesc *query, int eflags)
{
	if (query->plannedstmt->invalItems == NIL)
		(previous_start_hook ? previous_start_hook : standard_ExecutorStart)(query, eflags);
	else
		start_any_plan(query, eflags);
}

static pg_noinline void
run_any_plan(HWC_EXECUTOR_RUN_PARAMS)
{
	HwcExecution *execution = execution_of(query);
	int64 began = execution ? hwc_now() : 0;

	(previous_run_hook ? previous_run_hook : standard_ExecutorRun)(HWC_EXECUTOR_RUN_ARGS);
	if (execution != NULL)
	{
		execution->running_ns += hwc_now() - began;

		/* A report begins to record only after the executor has started. */
		if (hwc_recorder_is_running())
			execution->id = 0;
	}
}

static void
run_executor(HWC_EXECUTOR_RUN_PARAMS)
{
	if (dlist_is_empty(&running))
		(previous_run_hook ? previous_run_hook : standard_ExecutorRun)(HWC_EXECUTOR_RUN_ARGS);
	else
		run_any_plan(HWC_EXECUTOR_RUN_ARGS);
}

static pg_noinline void
finish_any_plan(QueryDesc *query)
{
	HwcExecution *execution = execution_of(query);
	int64 began = execution ? hwc_now() : 0;

	(previous_finish_hook ? previous_finish_hook : standard_ExecutorFinish)(query);
	if (execution != NULL)
		execution->running_ns += hwc_now() - began;
}

static void
finish_executor(QueryDesc *query)
{
	if (dlist_is_empty(&running))
		(previous_finish_hook ? previous_finish_hook : standard_ExecutorFinish)(query);
	else
		finish_any_plan(query);
}

/* It takes a copy, since the original is freed with the executor. */
static pg_noinline void
end_timed(QueryDesc *query, HwcExecution execution)
{
	HwcUsage before = hwc_usage;
	int64 began = hwc_now();

	(previous_end_hook ? previous_end_hook : standard_ExecutorEnd)(query);
	execution.running_ns += hwc_now() - began;
	execution.usage = (HwcUsage){.nodes = hwc_usage.nodes - before.nodes,
								 .spills = hwc_usage.spills - before.spills,
								 .cached_pages = hwc_usage.cached_pages - before.cached_pages,
								 .heap_pages = hwc_usage.heap_pages - before.heap_pages};
	if (execution.id != 0)
		hwc_count_execution(&execution);
}

static void
end_executor(QueryDesc *query)
{
	const HwcExecution *execution = execution_of(query);

	if (execution != NULL)
		end_timed(query, *execution);
	else
		(previous_end_hook ? previous_end_hook : standard_ExecutorEnd)(query);
}

void
hwc_timing_init(void)
{
	previous_start_hook = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
	previous_run_hook = ExecutorRun_hook;
	ExecutorRun_hook = run_executor;
	previous_finish_hook = ExecutorFinish_hook;
	ExecutorFinish_hook = finish_executor;
	previous_end_hook = ExecutorEnd_hook;
	ExecutorEnd_hook = end_executor;
}
