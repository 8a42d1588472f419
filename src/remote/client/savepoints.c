/*
 * savepoints.c
 *	  Keeps a remote transaction's savepoints in step with the local ones, and with its readers.
 *
 * The remote transaction is a stack:
 *
 *	 BEGIN
 *	 SAVEPOINT hwc_1, hwc_2, ...  one for each local subtransaction that has written or locked here
 *	 SAVEPOINT hwc                the guard, if the last request only read
 *
 * The guard is read-only, and is released before each write.  So rolling back to it, after a
 * reader's error or cancel, never undoes a write.  It is also younger than the cursors of all but
 * the current reader, which therefore survive.
 *
 * A write that fails leaves the remote transaction aborted, until the local subtransaction that
 * covers it is rolled back.  The end of a subtransaction can neither wait long nor raise an error,
 * so it is only noted, and the server may hear of it as late as the next request.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "remote/client/savepoints.h"

typedef struct Savepoint
{
	int level;				 /* the nesting level of the local subtransaction */
	HwcIntent intent_before; /* what rolling back to it leaves of the transaction's intent */
} Savepoint;

static int
innermost_level(const HwcRemoteTransaction *transaction)
{
	return transaction->savepoints ? ((Savepoint *) llast(transaction->savepoints))->level : 1;
}

static void
queue_for_savepoint(HwcConnection *connection, const char *command, int number)
{
	char sql[64];

	snprintf(sql, sizeof(sql), "%s hwc_%d", command, number);
	hwc_pipe_queue(&connection->pipe, sql);
}

bool
hwc_savepoints_suit(const HwcConnection *connection, HwcIntent intent)
{
	const HwcRemoteTransaction *transaction = &connection->transaction;

	if (transaction->undo > 0 || transaction->depth > list_length(transaction->savepoints))
		return false;
	if (intent == HWC_INTENT_READ)
		return transaction->guarded;
	return !transaction->guarded && transaction->intent >= intent &&
		   innermost_level(transaction) == GetCurrentTransactionNestLevel();
}

static void
release_guard(HwcConnection *connection)
{
	if (connection->transaction.guarded)
		hwc_pipe_queue(&connection->pipe, "RELEASE hwc");
	connection->transaction.guarded = false;
}

void
hwc_savepoints_protect_cursors(HwcConnection *connection)
{
	/* The next reader gets a new one. */
	release_guard(connection);
}

void
hwc_savepoints_catch_up(HwcConnection *connection)
{
	HwcRemoteTransaction *transaction = &connection->transaction;

	/* A rollback also undoes the settings that were made since. */
	if (transaction->undo > 0 || transaction->read_failed)
		transaction->lock_timeout = -1;

	if (transaction->undo > 0)
	{
		queue_for_savepoint(connection, "ROLLBACK TO", transaction->undo);
		transaction->depth = transaction->undo;
		transaction->guarded = false;
		transaction->write_error = NULL;
	}
	else if (transaction->read_failed)
	{
		hwc_pipe_queue(&connection->pipe, "ROLLBACK TO hwc");
		release_guard(connection);
	}
	transaction->undo = 0;
	transaction->read_failed = false;

	if (transaction->depth > list_length(transaction->savepoints) && !transaction->write_error)
	{
		transaction->depth = list_length(transaction->savepoints);
		transaction->guarded = false;
		queue_for_savepoint(connection, "RELEASE", transaction->depth + 1);
	}
}

static void
cover_current_level(HwcConnection *connection)
{
	HwcRemoteTransaction *transaction = &connection->transaction;
	MemoryContext caller;
	Savepoint *savepoint;

	if (innermost_level(transaction) == GetCurrentTransactionNestLevel())
		return;
	caller = MemoryContextSwitchTo(TopTransactionContext);
	savepoint = palloc(sizeof(Savepoint));
	*savepoint = (Savepoint){.level = GetCurrentTransactionNestLevel(),
							 .intent_before = transaction->intent};
	transaction->savepoints = lappend(transaction->savepoints, savepoint);
	MemoryContextSwitchTo(caller);
	queue_for_savepoint(connection, "SAVEPOINT", ++transaction->depth);
}

void
hwc_savepoints_arrange(HwcConnection *connection, HwcIntent intent)
{
	HwcRemoteTransaction *transaction = &connection->transaction;

	hwc_savepoints_catch_up(connection);
	if (transaction->write_error)
		ereport(ERROR, errcode(transaction->write_sqlstate),
				errmsg_internal("%s", transaction->write_error),
				errcontext("an earlier request, which has aborted the transaction on server \"%s\"",
						   connection->server_name));

	if (intent != HWC_INTENT_READ)
	{
		release_guard(connection);
		cover_current_level(connection);
		transaction->intent = Max(transaction->intent, intent);
	}
	else if (!transaction->guarded)
	{
		hwc_pipe_queue(&connection->pipe, "SAVEPOINT hwc");
		hwc_pipe_queue(&connection->pipe, "SET TRANSACTION READ ONLY");
		transaction->guarded = true;
	}
}

void
hwc_savepoints_note_error(HwcConnection *connection, const HwcRemoteError *error)
{
	HwcRemoteTransaction *transaction = &connection->transaction;

	if (transaction->guarded)
		transaction->read_failed = true;
	else if (transaction->write_error == NULL)
	{
		/* The failure must be on record even if there is no memory for its message. */
		transaction->write_sqlstate = error->sqlstate;
		transaction->write_error = "a remote write has failed";
		transaction->write_error = MemoryContextStrdup(TopTransactionContext, error->message);
	}
}

void
hwc_savepoints_end_level(HwcConnection *connection, bool committed)
{
	HwcRemoteTransaction *transaction = &connection->transaction;
	int level = GetCurrentTransactionNestLevel();
	int number = list_length(transaction->savepoints);
	Savepoint *savepoint;

	if (innermost_level(transaction) != level)
		return;
	savepoint = llast(transaction->savepoints);

	if (!committed)
	{
		transaction->undo = number;
		transaction->intent = savepoint->intent_before;
	}
	else if (level - 1 > (number > 1
							  ? ((Savepoint *) list_nth(transaction->savepoints, number - 2))->level
							  : 1))
	{
		/* The parent has no savepoint of its own, and takes this one over. */
		savepoint->level--;
		return;
	}
	transaction->savepoints = list_delete_last(transaction->savepoints);
	pfree(savepoint);
}
