/*
 * two_phase.c
 *	  The two phases of a commit on several servers.
 *
 *	 1. Each server says which backend and transaction is its part.
 *	 2. log.c records them, and the resolver is started, in case this backend dies.
 *	 3. Each server prepares.
 *	 4. The local transaction commits, which decides it.
 *	 5. Each server commits what it has prepared.
 *
 * The servers take each step at the same time.  The resolver also removes the entries of
 * transactions that went well, since nothing can be written here after step 4.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "remote/client/pool.h"
#include "remote/commit/log.h"
#include "remote/commit/two_phase.h"
#include "remote/commit/worker.h"
#include "remote/transport/wait.h"

/* The longest wait in step 5, for a server whose probe_timeout sets no limit */
#define FINISH_TIMEOUT_MS 10000

typedef struct Participant
{
	HwcConnection *connection;
	char *gid;
	bool may_be_prepared;
} Participant;

/* From step 3 on, in TopTransactionContext */
static List *participants = NIL;

void
hwc_two_phase_require(const HwcConnection *connection)
{
	const char *server = connection->server_name;

	if (!connection->can_prepare)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot write to server \"%s\" and to another database in one transaction",
					   server),
				errdetail("Committing on all or none needs prepared transactions, which are "
						  "disabled on that server."),
				errhint("Set max_prepared_transactions there.  Or set the server's option "
						"\"two_phase_commit\" to off, to commit separately as postgres_fdw does."));
}

static int64
number_in(const HwcReply *reply, int field)
{
	const char *value = hwc_reply_value(reply, field);

	return value ? strtoi64(value, NULL, 10) : 0;
}

static List *
identify(List *connections)
{
	List *entries = NIL;
	ListCell *cell;

	foreach(cell, connections)
		hwc_connection_send_final(lfirst(cell), "SELECT pg_backend_pid(), txid_current(), "
												"(EXTRACT(epoch FROM now()) * 1000000)::int8");
	foreach(cell, connections)
	{
		HwcConnection *connection = lfirst(cell);
		const HwcReply *reply = hwc_reader_receive(&connection->own);
		HwcLogEntry *entry = palloc(sizeof(HwcLogEntry));

		hwc_reply_check(reply, connection->server_name, "COMMIT");
		*entry = (HwcLogEntry){.server = connection->server,
							   .user = connection->user,
							   .remote_pid = (int32) number_in(reply, 0),
							   .remote_xid = (TransactionId) number_in(reply, 1),
							   .remote_start = number_in(reply, 2)};
		entries = lappend(entries, entry);
	}
	return entries;
}

static void
send_prepare(HwcConnection *connection, const HwcLogEntry *entry)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Participant *participant = palloc(sizeof(Participant));

	*participant = (Participant){.connection = connection, .gid = hwc_log_gid(entry)};
	participants = lappend(participants, participant);
	MemoryContextSwitchTo(caller);

	hwc_connection_send_final(connection, psprintf("PREPARE TRANSACTION '%s'", participant->gid));
	participant->may_be_prepared = true;

	/* PREPARE ends the remote transaction even if it fails. */
	connection->in_transaction = false;
}

void
hwc_two_phase_prepare(List *connections)
{
	Oid table = hwc_log_table();
	List *entries;
	ListCell *cell;

	if (!OidIsValid(table))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot commit on several servers with this version of extension \"hwc\""),
				errhint("Run ALTER EXTENSION hwc UPDATE in this database."));
	entries = identify(connections);
	hwc_log_record(table, entries);
	hwc_worker_ensure(table);

	foreach(cell, connections)
		send_prepare(lfirst(cell), list_nth(entries, foreach_current_index(cell)));

	/* Hear them all before raising an error, so that the prepared ones can be rolled back now. */
	foreach(cell, participants)
	{
		Participant *participant = lfirst(cell);
		HwcConnection *connection = participant->connection;

		if (hwc_connection_drain(connection))
			participant->may_be_prepared = !hwc_reader_receive(&connection->own)->is_error;
	}
	foreach(cell, connections)
	{
		HwcConnection *connection = lfirst(cell);

		hwc_connection_check(connection);
		hwc_reply_check(connection->own.current, connection->server_name, "PREPARE TRANSACTION");
	}
}

static void
send_outcome(const Participant *participant, bool commit)
{
	HwcConnection *connection = participant->connection;
	char sql[128];

	snprintf(sql, sizeof(sql), "%s PREPARED '%s'", commit ? "COMMIT" : "ROLLBACK",
			 participant->gid);
	hwc_connection_dismiss_readers(connection);
	if (hwc_connection_drain_briefly(connection))
		hwc_connection_command(connection, sql);
	else
		hwc_pipe_fail(&connection->pipe, "the server was still preparing");
}

static void
await_outcome(const Participant *participant, bool commit, TimestampTz start)
{
	HwcConnection *connection = participant->connection;
	int timeout = connection->options.probe_timeout;

	if (hwc_connection_drain_until(
			connection,
			TimestampTzPlusMilliseconds(start, timeout > 0 ? timeout : FINISH_TIMEOUT_MS)))
		return;
	hwc_pipe_fail(&connection->pipe, "the server did not answer in time");
	if (commit)
		ereport(WARNING, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("the transaction has committed, but server \"%s\" may not show it yet",
					   connection->server_name),
				errdetail_internal("%s", connection->pipe.problem),
				errhint("Its prepared transaction \"%s\" will be committed once it can be reached.",
						participant->gid));
}

void
hwc_two_phase_finish(bool commit)
{
	List *unfinished = participants;
	TimestampTz start;
	ListCell *cell;

	/* If an error brings us here again, do not try twice. */
	if (unfinished == NIL)
		return;
	participants = NIL;

	start = GetCurrentTimestamp();
	foreach(cell, unfinished)
		if (((Participant *) lfirst(cell))->may_be_prepared)
			send_outcome(lfirst(cell), commit);
	foreach(cell, unfinished)
		if (((Participant *) lfirst(cell))->may_be_prepared)
			await_outcome(lfirst(cell), commit, start);
}
