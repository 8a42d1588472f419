/*
 * shards.c
 *	  Keeps the servers of a partitioned table at work together.
 *
 * Under an Append the scans are asynchronous.  All send their queries before any waits.
 * From then on they take turns, a packet each, while the other servers work on the packets
 * that were asked for ahead.  A scan does its own waiting, since core's has no timeout
 * and room for only one socket.
 *
 * Scans under a Merge Append are told of it, so that the first to start can start the others.
 *
 * A connection runs one query at a time, so partitions on the same server follow each other.
 */
#include "postgres.h"

#include "executor/execAsync.h"
#include "executor/executor.h"
#include "executor/instrument.h"
#include "nodes/nodeFuncs.h"

#include "remote/fdw/plan_paths.h"
#include "remote/fdw/scan.h"
#include "remote/fdw/shards.h"

static ExecutorStart_hook_type previous_start_hook;

static bool
is_async_capable(ForeignPath *path)
{
	return hwc_remote_path_of(path).is_async;
}

static AsyncRequest *
find_request_ahead(const AsyncRequest *request, const HwcRemoteScan *scan)
{
	const AppendState *append = castNode(AppendState, request->requestor);

	/* Members are asked in order, and those that are pruned not at all. */
	for (int m = request->request_index - 1; m >= 0; m--)
	{
		AsyncRequest *earlier = append->as_asyncrequests[m];
		HwcRemoteScan *other =
			earlier && earlier->callback_pending ? hwc_remote_scan_of(earlier->requestee) : NULL;

		if (other && other->plan->fs_server == scan->plan->fs_server &&
			other->query.user == scan->query.user)
			return earlier;
	}
	return NULL;
}

static void
answer_if_at_hand(AsyncRequest *request, const HwcRemoteScan *scan)
{
	TupleTableSlot *slot = request->requestee->ExecProcNodeReal(request->requestee);

	if (TupIsNull(slot) && !scan->exhausted)
		ExecAsyncRequestPending(request);
	else
		ExecAsyncRequestDone(request, slot);
}

/* Core makes and frees a set of events for each wait, which a single shard need not pay for. */
static bool
is_alone(const AsyncRequest *request)
{
	const AppendState *append = castNode(AppendState, request->requestor);

	return append->as_syncdone && append->as_nasyncremain == 1;
}

static void
request_row(AsyncRequest *request)
{
	HwcRemoteScan *scan = ((ForeignScanState *) request->requestee)->fdw_state;

	if (scan->started)
	{
		answer_if_at_hand(request, scan);
		return;
	}
	scan->yields = !is_alone(request);
	scan->ahead = find_request_ahead(request, scan);
	scan->rows_ahead = -1;
	if (scan->ahead == NULL)
		hwc_remote_scan_start(scan);
	if (scan->supplied || !scan->yields)
		answer_if_at_hand(request, scan);
	else
		ExecAsyncRequestPending(request);
}

/*
 * A scan starts when the one ahead has ended, or is no longer being read.  That happens before a
 * rescan, when recent releases of core wait until every pending request has been answered.
 */
static bool
is_next(HwcRemoteScan *scan)
{
	const HwcRemoteScan *other = hwc_remote_scan_of(scan->ahead->requestee);
	bool is_stalled = !scan->ahead->callback_pending && other->rows == scan->rows_ahead;

	scan->rows_ahead = other->rows;
	return other->exhausted || is_stalled;
}

/* Core calls this for each scan that is pending, whenever none has a row at hand. */
static void
take_turn(AsyncRequest *request)
{
	HwcRemoteScan *scan = ((ForeignScanState *) request->requestee)->fdw_state;
	const AppendState *append = castNode(AppendState, request->requestor);

	if (!scan->started)
	{
		if (is_next(scan))
			hwc_remote_scan_start(scan);
		return;
	}

	/* Wait only if there is nothing else to do: no local partition, and no other shard's rows. */
	if ((!append->as_syncdone || append->as_nasyncresults > 0) && !scan->supplied &&
		!hwc_cursor_poll(scan->cursor))
		return;

	hwc_remote_scan_await(scan);
	request->callback_pending = false;
	answer_if_at_hand(request, scan);
	ExecAsyncResponse(request);
	if (request->requestee->instrument && !TupIsNull(request->result))
		InstrUpdateTupleCount(request->requestee->instrument, 1);
}

static bool
introduce_merges(PlanState *state, void *context)
{
	MergeAppendState *merge = (MergeAppendState *) state;

	for (int m = 0; IsA(state, MergeAppendState) && m < merge->ms_nplans; m++)
		if (hwc_remote_scan_of(merge->mergeplans[m]))
			hwc_remote_scan_of(merge->mergeplans[m])->merge = merge;
	return planstate_tree_walker(state, introduce_merges, context);
}

/* A scan cannot find its parent by itself.  Only a plan with two sorted scans needs the search. */
static void
start_executor(QueryDesc *query, int eflags)
{
	uint64 before = hwc_sorted_remote_scans;

	(previous_start_hook ? previous_start_hook : standard_ExecutorStart)(query, eflags);
	if (hwc_sorted_remote_scans > before + 1)
		introduce_merges(query->planstate, NULL);
}

void
hwc_foreign_sharding(FdwRoutine *routine)
{
	routine->IsForeignPathAsyncCapable = is_async_capable;
	routine->ForeignAsyncRequest = request_row;
	routine->ForeignAsyncConfigureWait = take_turn;
}

void
hwc_shards_init(void)
{
	previous_start_hook = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
}
