/*
 * retry.c
 *	  Starts a statement over, with core's plan, if hwc's plan raises an error.
 *
 * Another join order evaluates expressions on other rows, and a division or a cast may fail on one
 * that stock would never reach.  No analysis can rule that out for a user's function.  So such a
 * plan gets one attempt, in a subtransaction, and its rows are held back until it has ended.  After
 * an error the statement is planned as core would plan it, and that plan gives the answer, or the
 * error, in the same snapshot.  Only a SELECT without volatile calls is treated this way, so an
 * attempt that fails has changed nothing.
 *
 * The executor starts before the subtransaction and ends after it.  It therefore runs under a
 * resource owner of its own, which is released like an aborted transaction's if the attempt fails.
 * The failed executor's memory stays until the statement ends, since other extensions' hooks may
 * have put their state there.
 *
 * The plan carries the query that it came from as the last entry of its range table.  It may have
 * no node of ours, and core never leaves a subquery there.  Once a second plan has been made, that
 * entry carries it too.  A plan that relies on unique keys has such a mark even if it can add no
 * error, since it may be run in a transaction that sees a key twice.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "executor/executor.h"
#include "executor/tstoreReceiver.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/standby.h"
#include "tcop/tcopprot.h"
#include "utils/plancache.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "inspect/caught.h"
#include "plan/quick.h"
#include "plan/retry.h"
#include "plan/rewrite/unique_key.h"
#include "plan/shape.h"

/* A plan streams if it should return its first row before this share of its cost. */
#define STREAMING_SHARE 0.5

typedef enum Progress
{
	NOT_ATTEMPTED,
	HOLDS_ROWS,	  /* the attempt has succeeded, and the reader is served from its rows */
	RUNS_AS_IT_IS /* during an attempt, and with the second plan */
} Progress;

/* An execution of a marked plan.  It lives in the memory of the first executor. */
typedef struct Execution
{
	QueryDesc *query;
	PlannedStmt *marked;
	PlannedStmt *unmarked; /* in the caller's memory, which may outlast many executions */
	int eflags;
	ResourceOwner owner;
	Progress progress;
	Tuplestorestate *rows;
	TupleTableSlot *slot;
	dlist_node link;
	MemoryContextCallback on_reset;
} Execution;

/* What a mark has in its list of integers. */
enum
{
	MARK_OPTIONS,
	MARK_HAD_PARAMETERS,
	MARK_RELIES_ON_KEYS,
	MARK_MAY_ADD_ERROR
};

static ExecutorStart_hook_type previous_start_hook;
static ExecutorRun_hook_type previous_run_hook;
static ExecutorEnd_hook_type previous_end_hook;
static ExecutorCheckPerms_hook_type suspended_rights_hook;

static dlist_head executions = DLIST_STATIC_INIT(executions);
static bool is_planning_retry;

/* A conflict with recovery cancels a statement, but in a subtransaction it ends the connection. */
bool
hwc_server_allows_retry(void)
{
	return !RecoveryInProgress() ||
		   (max_standby_streaming_delay < 0 && max_standby_archive_delay < 0);
}

static void
add_mark(PlannedStmt *statement, const HwcPlanning *planning, bool may_add_error)
{
	RangeTblEntry *mark = makeNode(RangeTblEntry);

	mark->rtekind = RTE_SUBQUERY;
	mark->eref = makeAlias("hwc_retry", NIL);
	mark->subquery = planning->source;
	mark->coltypmods = list_make4_int(planning->options, planning->parameters != NULL,
									  planning->is_rewritten, may_add_error);
	statement->rtable = lappend(list_copy(statement->rtable), mark);
}

void
hwc_allow_retry(PlannedStmt *statement, const HwcPlanning *planning)
{
	add_mark(statement, planning, true);
}

static RangeTblEntry *
mark_of(const PlannedStmt *statement)
{
	RangeTblEntry *last = statement->rtable ? llast(statement->rtable) : NULL;

	return last && last->subquery && last->coltypmods ? last : NULL;
}

void
hwc_guard_rewrite(PlannedStmt *statement, const HwcPlanning *planning)
{
	if (planning->is_rewritten && mark_of(statement) == NULL)
		add_mark(statement, planning, false);
}

static PlannedStmt *
without_mark(const PlannedStmt *marked)
{
	PlannedStmt *statement = makeNode(PlannedStmt);

	*statement = *marked;
	statement->rtable = list_delete_last(list_copy(marked->rtable));
	return statement;
}

bool
hwc_is_planning_retry(void)
{
	return is_planning_retry;
}

/* The query goes through all planner hooks, since it was copied before any of them saw it. */
static PlannedStmt *
plan_without_risk(const QueryDesc *query, const RangeTblEntry *mark, int options)
{
	bool was_planning = is_planning_retry;
	PlannedStmt *statement;

	is_planning_retry = true;
	PG_TRY();
	{
		statement = hwc_plan_query(
			copyObject(mark->subquery), query->sourceText,
			options | list_nth_int(mark->coltypmods, MARK_OPTIONS),
			list_nth_int(mark->coltypmods, MARK_HAD_PARAMETERS) ? query->params : NULL);
	}
	PG_FINALLY();
	{
		is_planning_retry = was_planning;
	}
	PG_END_TRY();
	return statement;
}

/*
 * Later plans of the query will not need a second attempt.  Before PostgreSQL 18, an SQL function
 * keeps its plan regardless, so the mark gets the second plan if that suits any parameters.
 */
static void
give_up_risks(const PlannedStmt *marked, PlannedStmt *second)
{
	RangeTblEntry *mark = mark_of(marked);
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(mark));

	if (!list_nth_int(mark->coltypmods, MARK_HAD_PARAMETERS))
		mark->functions = list_make1(copyObject(second));
	MemoryContextSwitchTo(caller);
	hwc_avoid_risks_in(mark->subquery);
	if (!hwc_drop_plans_like(marked))
		ResetPlanCache();
}

static Execution *
execution_of(const QueryDesc *query)
{
	dlist_iter iterator;

	dlist_foreach(iterator, &executions)
	{
		Execution *execution = dlist_container(Execution, link, iterator.cur);

		if (execution->query == query)
			return execution;
	}
	return NULL;
}

static void
forget_execution(void *execution)
{
	dlist_delete(&((Execution *) execution)->link);
}

/* If all went well, the owner has nothing left but locks, which go to its parent. */
static void
release_owner(ResourceOwner owner, bool went_well)
{
	ResourceOwnerRelease(owner, RESOURCE_RELEASE_BEFORE_LOCKS, went_well, false);
	ResourceOwnerRelease(owner, RESOURCE_RELEASE_LOCKS, went_well, false);
	ResourceOwnerRelease(owner, RESOURCE_RELEASE_AFTER_LOCKS, went_well, false);
	ResourceOwnerDelete(owner);
}

static void
start_marked(QueryDesc *query, int eflags)
{
	ResourceOwner caller = CurrentResourceOwner;
	PlannedStmt *marked = query->plannedstmt;
	PlannedStmt *unmarked = without_mark(marked);
	Execution *execution;

	CurrentResourceOwner = ResourceOwnerCreate(caller, "hwc attempt");
	query->plannedstmt = unmarked;
	(previous_start_hook ? previous_start_hook : standard_ExecutorStart)(query, eflags);

	execution = MemoryContextAlloc(query->estate->es_query_cxt, sizeof(Execution));
	*execution = (Execution){.query = query,
							 .marked = marked,
							 .unmarked = unmarked,
							 .eflags = eflags,
							 .owner = CurrentResourceOwner,
							 .on_reset = {.func = forget_execution, .arg = execution}};
	MemoryContextRegisterResetCallback(query->estate->es_query_cxt, &execution->on_reset);
	dlist_push_head(&executions, &execution->link);
	CurrentResourceOwner = caller;
}

/* A worker gets the mark with the range table, but the leader has decided. */
static bool
has_lost_its_proof(const RangeTblEntry *mark)
{
	return list_nth_int(mark->coltypmods, MARK_RELIES_ON_KEYS) && !IsParallelWorker() &&
		   hwc_may_see_keys_twice();
}

static void
start_executor(QueryDesc *query, int eflags)
{
	const PlannedStmt *marked = query->plannedstmt;
	const RangeTblEntry *mark = mark_of(marked);

	if (mark != NULL && !list_nth_int(mark->coltypmods, MARK_MAY_ADD_ERROR) &&
		!has_lost_its_proof(mark))
		mark = NULL;

	/* A cursor can turn out to be scrollable, although its plan was not made for that. */
	if (mark != NULL && (eflags & (EXEC_FLAG_REWIND | EXEC_FLAG_BACKWARD)))
		query->plannedstmt = plan_without_risk(query, mark, CURSOR_OPT_SCROLL);
	else if (mark != NULL && mark->functions != NIL)
		query->plannedstmt = linitial(mark->functions);
	else if (mark != NULL && has_lost_its_proof(mark))
	{
		query->plannedstmt = plan_without_risk(query, mark, 0);
		give_up_risks(marked, query->plannedstmt);
	}
	else if (mark != NULL)
	{
		start_marked(query, eflags);
		return;
	}
	(previous_start_hook ? previous_start_hook : standard_ExecutorStart)(query, eflags);
}

/* Stands in for the hook just once, so that statements in functions are checked as usual. */
static bool
approve_once(HWC_CHECK_PERMS_PARAMS)
{
	ExecutorCheckPerms_hook = suspended_rights_hook;
	return true;
}

/*
 * Other extensions have approved of the query's tables and columns when the first plan started.
 * One that audits would log them twice if it were asked again.  Core's own check is repeated.
 */
static void
start_second_plan(QueryDesc *query, const Execution *execution)
{
	if (list_difference_oid(query->plannedstmt->relationOids, execution->marked->relationOids) ==
		NIL)
	{
		suspended_rights_hook = ExecutorCheckPerms_hook;
		ExecutorCheckPerms_hook = approve_once;
	}
	PG_TRY();
	{
		standard_ExecutorStart(query, execution->eflags);
	}
	PG_FINALLY();
	{
		if (ExecutorCheckPerms_hook == approve_once)
			ExecutorCheckPerms_hook = suspended_rights_hook;
	}
	PG_END_TRY();
}

/* Abandons the executor, and starts another in the same QueryDesc. */
static void
start_over(Execution *execution)
{
	QueryDesc *query = execution->query;
	MemoryContext abandoned = query->estate->es_query_cxt;
	MemoryContext caller = MemoryContextSwitchTo(abandoned);
	ResourceOwner callers_owner = CurrentResourceOwner;
	ResourceOwner parent = ResourceOwnerGetParent(execution->owner);

	release_owner(execution->owner, false);
	CurrentResourceOwner = execution->owner = ResourceOwnerCreate(parent, "hwc retry");
	execution->progress = RUNS_AS_IT_IS;
	execution->rows = NULL;

	query->plannedstmt = plan_without_risk(query, mark_of(execution->marked), 0);
	query->estate = NULL;
	query->already_executed = false;
	hwc_abandon_query_timer(query);
	MemoryContextSwitchTo(MemoryContextGetParent(abandoned));
	start_second_plan(query, execution);
	MemoryContextSetParent(abandoned, query->estate->es_query_cxt);

	CurrentResourceOwner = callers_owner;
	MemoryContextSwitchTo(caller);
}

/* A cancel, a conflict or a time limit on a lock has nothing to do with the plan. */
static bool
may_be_due_to_plan(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return category != ERRCODE_OPERATOR_INTERVENTION && category != ERRCODE_TRANSACTION_ROLLBACK &&
		   error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE;
}

ErrorData *
hwc_attempt(void (*work)(void *), void *arg)
{
	ErrorData *error = hwc_catch_error(work, arg);

	if (error != NULL && !may_be_due_to_plan(error))
		ReThrowError(error);
	return error;
}

typedef struct Run
{
	Execution *execution;
	void (*function)(QueryDesc *, void *);
	void *arg;
} Run;

static void
run_under_owner(void *arg)
{
	const Run *run = arg;

	CurrentResourceOwner = run->execution->owner;
	run->function(run->execution->query, run->arg);
}

/* Returns false if "run" has raised an error that another plan may not. */
static bool
attempt(Execution *execution, void (*run)(QueryDesc *, void *), void *arg)
{
	ErrorData *error;

	execution->progress = RUNS_AS_IT_IS;
	error =
		hwc_attempt(run_under_owner, &(Run){.execution = execution, .function = run, .arg = arg});
	if (error == NULL)
		return true;
	elog(DEBUG1, "hwc starts the statement over after an error: %s", error->message);
	FreeErrorData(error);
	return false;
}

bool
hwc_run_with_retry(QueryDesc *query, void (*run)(QueryDesc *, void *), void *arg)
{
	Execution *execution = execution_of(query);

	if (execution != NULL && attempt(execution, run, arg))
		return false;
	if (execution != NULL)
		start_over(execution);
	run(query, arg);
	return execution != NULL;
}

static void
hold_rows(QueryDesc *query, void *arg)
{
	Execution *execution = arg;
	MemoryContext context = query->estate->es_query_cxt;
	MemoryContext caller = MemoryContextSwitchTo(context);

	execution->rows = tuplestore_begin_heap(false, false, work_mem);
	execution->slot = MakeSingleTupleTableSlot(query->tupDesc, &TTSOpsMinimalTuple);
	if (query->dest->mydest != DestNone)
	{
		query->dest = CreateDestReceiver(DestTuplestore);
		SetTuplestoreDestReceiverParams(query->dest, execution->rows, context, false, NULL, NULL);
	}
	MemoryContextSwitchTo(caller);
	(previous_run_hook ? previous_run_hook : standard_ExecutorRun)(HWC_EXECUTOR_RUN_ALL(query));
}

static void
send_rows(const Execution *execution, uint64 count)
{
	QueryDesc *query = execution->query;
	DestReceiver *receiver = query->dest;
	MemoryContext caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	uint64 sent = 0;

	receiver->rStartup(receiver, query->operation, query->tupDesc);
	while ((count == 0 || sent < count) &&
		   tuplestore_gettupleslot(execution->rows, true, false, execution->slot) &&
		   receiver->receiveSlot(execution->slot, receiver))
	{
		CHECK_FOR_INTERRUPTS();
		sent++;
	}
	receiver->rShutdown(receiver);
	query->estate->es_processed = sent;
	MemoryContextSwitchTo(caller);
}

/*
 * An attempt runs to its end, which must not keep a reader waiting that wants only some rows.  Nor
 * can a subtransaction begin during a parallel query.
 */
static bool
may_attempt(const QueryDesc *query, uint64 count)
{
	const Plan *top = query->plannedstmt->planTree;

	return !IsInParallelMode() && hwc_server_allows_retry() &&
		   (count == 0 || (query->dest->mydest != DestNone &&
						   top->startup_cost >= STREAMING_SHARE * top->total_cost));
}

/* Returns whether the second plan has taken over. */
static bool
begin_running(Execution *execution, uint64 count)
{
	QueryDesc *query = execution->query;
	DestReceiver *receiver = query->dest;
	bool has_succeeded = may_attempt(query, count) && attempt(execution, hold_rows, execution);

	query->dest = receiver;
	if (has_succeeded)
		execution->progress = HOLDS_ROWS;
	else
		start_over(execution);
	return !has_succeeded;
}

static pg_noinline void
run_any_plan(HWC_EXECUTOR_RUN_PARAMS)
{
	Execution *execution = execution_of(query);
	ResourceOwner caller = CurrentResourceOwner;
	bool has_started_over = false;

	if (execution != NULL && execution->progress == NOT_ATTEMPTED &&
		ScanDirectionIsForward(direction))
	{
		has_started_over = begin_running(execution, count);

		/* Nobody wants the rows, and they have been counted. */
		if (!has_started_over && query->dest->mydest == DestNone)
			return;
	}

	if (execution != NULL)
		CurrentResourceOwner = execution->owner;
	if (execution != NULL && execution->progress == HOLDS_ROWS && ScanDirectionIsForward(direction))
		send_rows(execution, count);
	else
		(previous_run_hook ? previous_run_hook : standard_ExecutorRun)(HWC_EXECUTOR_RUN_ARGS);
	CurrentResourceOwner = caller;

	/* Had stock's plan failed as well, the first plan would have done no harm. */
	if (has_started_over)
		give_up_risks(execution->marked, query->plannedstmt);
}

/* Every statement comes by here, so one without a mark does the least that it can. */
static void
run_executor(HWC_EXECUTOR_RUN_PARAMS)
{
	if (dlist_is_empty(&executions))
		(previous_run_hook ? previous_run_hook : standard_ExecutorRun)(HWC_EXECUTOR_RUN_ARGS);
	else
		run_any_plan(HWC_EXECUTOR_RUN_ARGS);
}

/* It takes a copy, since the original is freed with the executor. */
static pg_noinline void
end_marked(Execution execution)
{
	QueryDesc *query = execution.query;
	ResourceOwner caller = CurrentResourceOwner;

	CurrentResourceOwner = execution.owner;
	if (execution.rows != NULL)
	{
		ExecDropSingleTupleTableSlot(execution.slot);
		tuplestore_end(execution.rows);
	}
	(previous_end_hook ? previous_end_hook : standard_ExecutorEnd)(query);
	query->plannedstmt = execution.marked;
	list_free(execution.unmarked->rtable);
	pfree(execution.unmarked);
	CurrentResourceOwner = caller;
	release_owner(execution.owner, true);
}

static void
end_executor(QueryDesc *query)
{
	const Execution *execution = execution_of(query);

	if (execution != NULL)
		end_marked(*execution);
	else
		(previous_end_hook ? previous_end_hook : standard_ExecutorEnd)(query);
}

void
hwc_retry_init(void)
{
	previous_start_hook = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
	previous_run_hook = ExecutorRun_hook;
	ExecutorRun_hook = run_executor;
	previous_end_hook = ExecutorEnd_hook;
	ExecutorEnd_hook = end_executor;
}
