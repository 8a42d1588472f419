/*
 * transaction.c
 *	  Ends the remote transactions together with the local one.
 *
 * A transaction's writers are the servers that it has written to, and the local database if it has
 * changed that.  A single writer simply commits.  Of several, the remote ones are prepared first;
 * see two_phase.c.  Servers on which rows are only locked keep the locks until the writers have
 * committed.
 *
 * Whatever can fail comes before the local commit.  Nothing after it raises an error, and neither
 * it nor a rollback waits for a server without a limit.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/timestamp.h"

#include "remote/client/pool.h"
#include "remote/client/savepoints.h"
#include "remote/commit/local.h"
#include "remote/commit/transaction.h"
#include "remote/commit/two_phase.h"
#include "remote/commit/worker.h"

static bool
does_at_least(const HwcConnection *connection, HwcIntent intent)
{
	return connection->in_transaction && connection->transaction.intent >= intent;
}

static List *
connections_that(HwcIntent intent)
{
	List *connections = NIL;
	dlist_iter iter;

	dlist_foreach(iter, &hwc_connections)
	{
		HwcConnection *connection = dlist_container(HwcConnection, node, iter.cur);

		if (connection->in_transaction && connection->transaction.intent == intent)
			connections = lappend(connections, connection);
	}
	return connections;
}

/* Those of the remote writers that have to be prepared.  Raises an error if one cannot be. */
static List *
choose_prepared(List *writers)
{
	List *prepared = NIL;
	ListCell *cell;

	if (writers == NIL || (list_length(writers) == 1 && !hwc_has_written_locally()))
		return NIL;
	foreach(cell, writers)
	{
		HwcConnection *connection = lfirst(cell);

		if (!connection->options.two_phase_commit)
			continue;
		hwc_two_phase_require(connection);
		prepared = lappend(prepared, connection);
	}
	return prepared;
}

/*
 * No server sees a deadlock that spans servers.  Each such deadlock has a transaction that holds
 * locks in one database and waits on a foreign server, so a limit on those waits ends them all.
 */
static void
limit_lock_waits(const HwcConnection *writer)
{
	bool spans = TransactionIdIsValid(GetTopTransactionIdIfAny());
	dlist_iter iter;

	dlist_foreach(iter, &hwc_connections)
	{
		const HwcConnection *other = dlist_container(HwcConnection, node, iter.cur);

		spans |= other != writer && does_at_least(other, HWC_INTENT_LOCK);
	}
	if (!spans)
		return;
	dlist_foreach(iter, &hwc_connections)
	{
		HwcConnection *connection = dlist_container(HwcConnection, node, iter.cur);
		int limit = connection->options.distributed_lock_timeout;

		if (connection->own_lock_timeout == 0 || limit < connection->own_lock_timeout)
			connection->transaction.max_lock_wait = limit;
	}
}

/* Refuses a write that could not be committed with the earlier ones, before it is sent. */
static void
before_writing(HwcConnection *connection, HwcIntent intent)
{
	if (intent == HWC_INTENT_WRITE)
	{
		List *writers = list_append_unique_ptr(connections_that(HWC_INTENT_WRITE), connection);

		list_free(choose_prepared(writers));
		list_free(writers);
	}
	limit_lock_waits(connection);
}

/* Commits on all these servers at once, and waits for their answers. */
static void
commit_on(List *connections)
{
	ListCell *cell;

	/* A writer's earlier request may yet turn out to have failed, and then none should commit. */
	foreach(cell, connections)
		hwc_connection_settle(lfirst(cell));
	foreach(cell, connections)
	{
		HwcConnection *connection = lfirst(cell);

		hwc_connection_send_final(connection, "COMMIT");
		connection->transaction.is_committing = true;
	}
	foreach(cell, connections)
	{
		HwcConnection *connection = lfirst(cell);
		HwcReply *reply = hwc_reader_receive(&connection->own);

		connection->in_transaction = false;
		hwc_reply_check(reply, connection->server_name, "COMMIT");
	}
}

/* Raises an error if a server has lost its transaction, and with it the locks. */
static void
confirm_locks(List *connections)
{
	ListCell *cell;

	foreach(cell, connections)
		hwc_connection_send_final(lfirst(cell), "SELECT");
	foreach(cell, connections)
	{
		HwcConnection *connection = lfirst(cell);

		hwc_reply_check(hwc_reader_receive(&connection->own), connection->server_name, "COMMIT");
	}
}

static void
before_commit(void)
{
	List *writers = connections_that(HWC_INTENT_WRITE);
	List *lockers = connections_that(HWC_INTENT_LOCK);
	List *prepared = choose_prepared(writers);
	ListCell *cell;

	/* A serializable transaction can fail at its commit even if it has only read. */
	if (IsolationIsSerializable())
		commit_on(list_concat(connections_that(HWC_INTENT_READ), lockers));
	else if (writers == NIL && !TransactionIdIsValid(GetTopTransactionIdIfAny()))
		commit_on(lockers);
	else
		confirm_locks(lockers);
	foreach(cell, connections_that(HWC_INTENT_READ))
		hwc_connection_release(lfirst(cell), "COMMIT");

	if (prepared)
		hwc_two_phase_prepare(prepared);

	/* Core checks this only after us, which would be too late for a commit that is not prepared. */
	writers = list_difference_ptr(writers, prepared);
	if (writers)
		PreCommit_CheckForSerializationFailure();
	commit_on(writers);
}

/* A cancel must not wait for one busy shard after the other. */
static void
give_up_on_busy_readers(void)
{
	TimestampTz start = GetCurrentTimestamp();
	dlist_iter iter;

	dlist_foreach(iter, &hwc_connections)
	{
		HwcConnection *connection = dlist_container(HwcConnection, node, iter.cur);

		if (!connection->in_transaction || connection->stale ||
			connection->transaction.intent != HWC_INTENT_READ)
			continue;
		hwc_connection_dismiss_readers(connection);
		if (!hwc_connection_drain_briefly_since(connection, start))
			connection->stale = true;
	}
}

static void
finish_all(bool commit)
{
	dlist_mutable_iter iter;

	hwc_two_phase_finish(commit);
	if (!commit)
		give_up_on_busy_readers();
	dlist_foreach_modify(iter, &hwc_connections)
	{
		HwcConnection *connection = dlist_container(HwcConnection, node, iter.cur);

		if (does_at_least(connection, HWC_INTENT_WRITE) && connection->transaction.is_committing)
		{
			connection->transaction.is_committing = false;
			ereport(WARNING, errcode(ERRCODE_TRANSACTION_RESOLUTION_UNKNOWN),
					errmsg("the transaction may have committed on server \"%s\"",
						   connection->server_name),
					errdetail("COMMIT was sent there, and its answer was not read."));
		}
		hwc_connection_release(connection, commit ? "COMMIT" : "ROLLBACK");
	}
}

/* Only a lack of memory can raise an error here, and core would answer that with a PANIC. */
static void
after_commit(void)
{
	MemoryContext caller = CurrentMemoryContext;
	uint32 holdoffs = InterruptHoldoffCount;

	PG_TRY();
	{
		finish_all(true);
	}
	PG_CATCH();
	{
		InterruptHoldoffCount = holdoffs;
		MemoryContextSwitchTo(caller);
		FlushErrorState();
		hwc_connections_close();
	}
	PG_END_TRY();
}

static void
before_local_prepare(void)
{
	if (connections_that(HWC_INTENT_WRITE) || connections_that(HWC_INTENT_LOCK))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot PREPARE a transaction that has written to foreign tables or locked "
					   "their rows"));
	before_commit();
	finish_all(true);
}

static void
on_transaction_event(XactEvent event, void *argument)
{
	if (dlist_is_empty(&hwc_connections))
		return;
	if (event == XACT_EVENT_PRE_COMMIT)
		before_commit();
	else if (event == XACT_EVENT_COMMIT)
		after_commit();
	else if (event == XACT_EVENT_PRE_PREPARE)
		before_local_prepare();
	else if (event == XACT_EVENT_PARALLEL_PRE_COMMIT)
		finish_all(true);
	else if (event == XACT_EVENT_ABORT || event == XACT_EVENT_PARALLEL_ABORT)
		finish_all(false);
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
						void *argument)
{
	dlist_iter iter;

	if (event != SUBXACT_EVENT_COMMIT_SUB && event != SUBXACT_EVENT_ABORT_SUB)
		return;
	dlist_foreach(iter, &hwc_connections)
	{
		HwcConnection *connection = dlist_container(HwcConnection, node, iter.cur);

		if (!connection->in_transaction)
			continue;
		hwc_savepoints_end_level(connection, event == SUBXACT_EVENT_COMMIT_SUB);
		if (event == SUBXACT_EVENT_COMMIT_SUB)
			continue;
		connection->announced = HWC_INTENT_READ;

		/* Others may be waiting for the locks, so only a busy server's rollback is put off. */
		if (connection->transaction.undo > 0 && hwc_connection_drain_briefly(connection))
		{
			hwc_savepoints_catch_up(connection);
			hwc_connection_command(connection, "");
		}
	}
}

static void
before_login(void)
{
	static bool registered = false;

	if (!registered)
	{
		RegisterXactCallback(on_transaction_event, NULL);
		RegisterSubXactCallback(on_subtransaction_event, NULL);
		registered = true;
	}
	hwc_worker_resume();
}

void
hwc_transaction_init(void)
{
	hwc_login_hook = before_login;
	hwc_intent_hook = before_writing;
	hwc_worker_resume_at_load();
}
