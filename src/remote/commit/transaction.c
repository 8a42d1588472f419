/*
 * transaction.c
 *	  Ends the remote transactions together with the local one.
 *
 * Whatever can fail comes before the local commit: first the transactions that only read end, then
 * the writers commit.  Those that only hold row locks keep them until after the local commit.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/predicate.h"

#include "remote/client/pool.h"
#include "remote/client/savepoints.h"
#include "remote/commit/transaction.h"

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

/* Commits on all these servers at once, and waits for their answers. */
static void
commit_on(List *connections)
{
	ListCell *cell;

	foreach(cell, connections)
	{
		hwc_connection_dismiss_readers(lfirst(cell));
		hwc_connection_send_final(lfirst(cell), "COMMIT");
	}
	foreach(cell, connections)
	{
		HwcConnection *connection = lfirst(cell);
		HwcReply *reply = hwc_reader_receive(&connection->own);

		connection->in_transaction = false;
		hwc_reply_check(reply, connection->server_name, "COMMIT");
	}
}

static void
before_commit(void)
{
	List *writers = connections_that(HWC_INTENT_WRITE);

	/* A serializable transaction can fail at its commit even if it has only read. */
	if (IsolationIsSerializable())
		commit_on(connections_that(HWC_INTENT_READ));
	if (writers)
		PreCommit_CheckForSerializationFailure();
	commit_on(writers);
	commit_on(connections_that(HWC_INTENT_LOCK));
}

static void
release_all(const char *sql)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &hwc_connections)
		hwc_connection_release(dlist_container(HwcConnection, node, iter.cur), sql);
}

static void
on_transaction_event(XactEvent event, void *argument)
{
	if (dlist_is_empty(&hwc_connections))
		return;
	if (event == XACT_EVENT_PRE_PREPARE &&
		(connections_that(HWC_INTENT_WRITE) || connections_that(HWC_INTENT_LOCK)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot PREPARE a transaction that has written to or locked rows of foreign "
					   "tables"));

	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
	{
		before_commit();
		release_all("COMMIT");
	}
	else if (event == XACT_EVENT_PARALLEL_PRE_COMMIT)
		release_all("COMMIT");
	else if (event == XACT_EVENT_ABORT || event == XACT_EVENT_PARALLEL_ABORT)
		release_all("ROLLBACK");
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

		connection->announced = HWC_INTENT_READ;
		if (!connection->in_transaction)
			continue;
		hwc_savepoints_end_level(connection, event == SUBXACT_EVENT_COMMIT_SUB);

		/* Others may be waiting for the locks, so do not put the rollback off if that can be
		 * helped. */
		if (event == SUBXACT_EVENT_ABORT_SUB && connection->transaction.undo > 0 &&
			hwc_connection_drain_briefly(connection))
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
}

static void
before_writing(HwcConnection *connection, HwcIntent intent)
{
}

void
hwc_transaction_init(void)
{
	hwc_login_hook = before_login;
	hwc_intent_hook = before_writing;
}
