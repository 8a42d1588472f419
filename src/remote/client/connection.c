/*
 * connection.c
 *	  Shares a connection among readers.
 *
 * Readers take turns.  Before a reader may send, all replies that the previous one has asked for
 * are received and put on that one's list.
 *
 * savepoints.c keeps an error in one reader's request from ending the others' cursors, losing the
 * snapshot or undoing a write.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "portability/instr_time.h"
#include "storage/proc.h"
#include "utils/memutils.h"

#include "remote/client/connection.h"
#include "remote/client/savepoints.h"
#include "remote/transport/wait.h"

/* The requests of a reader that has left may run this long before they are cancelled. */
#define PATIENCE_MS 40
#define PATIENCE_ROUND_TRIPS 4

/* While waiting for several servers, each gets a look this often. */
#define GLANCE_MS 10

static double
nanoseconds_since(instr_time start)
{
	instr_time now;

	INSTR_TIME_SET_CURRENT(now);
	INSTR_TIME_SUBTRACT(now, start);
	return INSTR_TIME_GET_DOUBLE(now) * 1e9;
}

static int64
patience(const HwcConnection *connection)
{
	return PATIENCE_MS + (int64) (PATIENCE_ROUND_TRIPS * connection->round_trip_ns / 1e6);
}

static void
deliver_piece(HwcReader *reader, HwcReply *piece)
{
	volatile bool is_listed = false;

	PG_TRY();
	{
		if ((is_listed = !reader->set_aside(reader, piece)))
			dlist_push_tail(&reader->replies, &piece->node);
	}
	PG_FINALLY();
	{
		if (!is_listed)
			hwc_reply_free(piece);
	}
	PG_END_TRY();
}

/*
 * Receives one reply, and hands it to the reader that asked for it, if there still is one.
 * Returns false at the deadline, or if the pipe broke.
 */
static bool
collect(HwcConnection *connection, TimestampTz deadline)
{
	HwcReader *reader = connection->ncommands > 0 ? NULL : connection->turn;
	HwcReply *reply = hwc_pipe_receive(&connection->pipe, deadline, reader != NULL);

	if (reply == NULL)
		return false;
	if (connection->ncommands > 0)
	{
		connection->ncommands--;
		if (reply->is_error)
			hwc_pipe_fail(&connection->pipe, reply->error.report);
	}
	else if (connection->in_transaction && reply->is_error)
	{
		hwc_savepoints_note_error(connection, &reply->error);

		/* The extension may have been dropped or moved, which a new handshake would find. */
		connection->stale |= reply->error.sqlstate == ERRCODE_UNDEFINED_FUNCTION ||
							 reply->error.sqlstate == ERRCODE_UNDEFINED_SCHEMA;
	}

	/* This is how a server says that it has closed its end of an RDMA link. */
	connection->stale |= reply->is_error && reply->error.sqlstate == ERRCODE_CONNECTION_FAILURE;

	if (reader && reply->is_piece)
		deliver_piece(reader, reply);
	else if (reader)
		dlist_push_tail(&reader->replies, &reply->node);
	else
		hwc_reply_free(reply);
	return !hwc_pipe_is_broken(&connection->pipe);
}

static List *
append_option(List *options, char *name, const char *value)
{
	return lappend(options, makeDefElem(name, (Node *) makeString(pstrdup(value)), -1));
}

/*
 * SQL that says whether the backend is stopped.  Without hwc, all that shows is a backend that
 * claims to be waiting for us.
 */
static char *
stopped_condition(const HwcConnection *connection)
{
	if (connection->peer == HWC_PEER_PLAIN)
		return "wait_event_type OPERATOR(pg_catalog.=) 'Client'";
	return psprintf("%s.hwc_remote_is_stopped(pid)", connection->schema);
}

/* Such a claim may also mean that data is on its way, in either direction. */
static bool
stays_silent(HwcConnection *connection)
{
	int timeout = connection->options.probe_timeout;

	return connection->peer != HWC_PEER_PLAIN ||
		   (timeout > 0 && !hwc_pipe_stirs(&connection->pipe, hwc_deadline_in(timeout)));
}

/*
 * Silence may be a slow query or a frozen server, and a second connection can tell.  It
 * also does the cancelling, since before PostgreSQL 17 libpq's own cancel would block for
 * good on a frozen server.  If it is turned away, the server is alive.
 */
static void
probe(HwcConnection *connection, bool cancel)
{
	const HwcLogin *login = &connection->pipe.login;
	TimestampTz deadline = hwc_deadline_in(connection->options.probe_timeout);
	List *options = list_copy(connection->options.libpq);
	char *sql =
		psprintf("SELECT %s, %s %s", stopped_condition(connection),
				 cancel ? "pg_catalog.pg_cancel_backend(pid)" : "NULL", connection->identity);
	HwcPipe *side = palloc0(sizeof(HwcPipe));

	options = append_option(options, "host", login->host);
	options = append_option(options, "hostaddr", login->address);
	options = append_option(options, "port", login->port);
	PG_TRY();
	{
		HwcReply *reply;
		const char *stopped;

		hwc_pipe_connect(side, options, deadline);
		hwc_pipe_send(side, sql, NULL, 0, false);
		reply = hwc_pipe_receive(side, deadline, true);
		stopped = reply ? hwc_reply_value(reply, 0) : NULL;
		if (stopped && stopped[0] == 't' && stays_silent(connection))
			hwc_pipe_fail(&connection->pipe, "the remote backend is stopped");
		else if (side->timed_out || (reply == NULL && !hwc_pipe_is_broken(side)))
			hwc_pipe_fail(&connection->pipe,
						  "the server is silent, and did not answer a second connection either");
		hwc_reply_free(reply);
	}
	PG_FINALLY();
	{
		hwc_pipe_close(side);
	}
	PG_END_TRY();
	pfree(side);
}

/* Cancelling a write would abort the transaction, so only one that is to be undone is unwanted. */
static bool
is_unwanted(const HwcConnection *connection)
{
	return connection->ncommands == 0 && connection->turn == NULL &&
		   (!connection->in_transaction || connection->transaction.guarded ||
			connection->transaction.undo > 0);
}

/*
 * Waits for one reply, for as long as the server lives.  Each time that the wait times out, a probe
 * checks on the server.  If the reader has left, the probe also cancels its request, and the next
 * wait is twice as long.
 */
static bool
await(HwcConnection *connection)
{
	HwcPipe *pipe = &connection->pipe;
	bool unwanted = is_unwanted(connection);
	int64 timeout = unwanted ? patience(connection) : connection->options.probe_timeout;

	if (!connection->identified && connection->login_timeout > 0)
		timeout = timeout > 0 ? Min(timeout, connection->login_timeout) : connection->login_timeout;
	while (!collect(connection, hwc_deadline_in(timeout)) && !hwc_pipe_is_broken(pipe))
	{
		if (!connection->identified)
			hwc_pipe_fail(pipe, "the server did not answer in time");
		else if (pipe->has_result)
			hwc_pipe_fail(pipe, "data that was sent over RDMA did not arrive");
		else
			probe(connection, unwanted);
		if (unwanted)
			timeout *= 2;
	}
	return !hwc_pipe_is_broken(pipe);
}

bool
hwc_connection_await(HwcConnection *connection)
{
	return await(connection);
}

bool
hwc_connection_drain(HwcConnection *connection)
{
	while (hwc_pipe_pending(&connection->pipe) > 0 && await(connection))
		;
	return !hwc_pipe_is_broken(&connection->pipe);
}

bool
hwc_connection_drain_briefly(HwcConnection *connection)
{
	return hwc_connection_drain_briefly_since(connection, GetCurrentTimestamp());
}

bool
hwc_connection_drain_briefly_since(HwcConnection *connection, TimestampTz start)
{
	return hwc_connection_drain_until(connection,
									  TimestampTzPlusMilliseconds(start, patience(connection)));
}

bool
hwc_connection_drain_until(HwcConnection *connection, TimestampTz deadline)
{
	while (hwc_pipe_pending(&connection->pipe) > 0)
		if (!collect(connection, deadline))
			return false;
	return !hwc_pipe_is_broken(&connection->pipe);
}

bool
hwc_connection_poll(HwcConnection *connection)
{
	while (hwc_pipe_pending(&connection->pipe) > 0 && collect(connection, GetCurrentTimestamp()))
		;
	return !hwc_pipe_is_broken(&connection->pipe);
}

void
hwc_connection_check(HwcConnection *connection)
{
	bool was_reported = connection->pipe.pg == NULL;

	if (!hwc_pipe_is_broken(&connection->pipe))
		return;
	hwc_pipe_close(&connection->pipe);
	ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
			errmsg("lost the connection to server \"%s\"", connection->server_name),
			errdetail_internal("%s", connection->pipe.problem),
			was_reported ? errhint("Its snapshot is lost too, so start a new transaction.") : 0);
}

void
hwc_connection_command(HwcConnection *connection, const char *sql)
{
	Assert(hwc_pipe_pending(&connection->pipe) == connection->ncommands);
	connection->ncommands++;
	hwc_pipe_send(&connection->pipe, sql, NULL, 0, false);
}

bool
hwc_connection_ping(HwcConnection *connection, const char *sql)
{
	instr_time start;
	double elapsed;

	if (!hwc_connection_drain(connection))
		return false;
	INSTR_TIME_SET_CURRENT(start);
	hwc_connection_command(connection, sql);
	if (!hwc_connection_drain(connection))
		return false;
	elapsed = nanoseconds_since(start);
	if (connection->round_trip_ns == 0 || elapsed < connection->round_trip_ns)
		connection->round_trip_ns = elapsed;
	return true;
}

bool
hwc_connection_is_local(const HwcConnection *connection)
{
	const char *address = connection->pipe.login.address;

	/* A Unix socket has no address. */
	return address[0] == '\0' || strncmp(address, "127.", 4) == 0 || strcmp(address, "::1") == 0 ||
		   strncmp(address, "::ffff:127.", 11) == 0 || strcmp(address, "0.0.0.0") == 0;
}

void
hwc_reader_join(HwcReader *reader, HwcConnection *connection)
{
	dlist_node *before = &connection->readers.head;
	dlist_iter iter;

	/* Take the lowest free number, so that the server replaces any cursor that was abandoned. */
	*reader = (HwcReader){.connection = connection, .wait_ns = reader->wait_ns};
	dlist_foreach(iter, &connection->readers)
	{
		if (dlist_container(HwcReader, node, iter.cur)->number != reader->number)
			break;
		reader->number++;
		before = iter.cur;
	}
	dlist_insert_after(before, &reader->node);
}

void
hwc_reader_leave(HwcReader *reader)
{
	if (reader->connection == NULL)
		return;
	if (reader->connection->turn == reader)
		reader->connection->turn = NULL;
	dlist_delete(&reader->node);
	reader->connection = NULL;

	while (!dlist_is_empty(&reader->replies))
		hwc_reply_free(dlist_container(HwcReply, node, dlist_pop_head_node(&reader->replies)));
	hwc_reply_free(reader->current);
	reader->current = NULL;
}

bool
hwc_reader_may_send(const HwcReader *reader)
{
	const HwcConnection *connection = reader->connection;

	return !hwc_pipe_is_broken(&connection->pipe) &&
		   (connection->turn == reader || hwc_connection_is_idle(connection));
}

/* No server sees a deadlock that spans servers, so only a limit on the wait can end one. */
static int
wanted_lock_timeout(const HwcConnection *connection)
{
	return LockTimeout > 0 ? LockTimeout : connection->transaction.max_lock_wait;
}

static void
pass_on_lock_timeout(HwcConnection *connection)
{
	int timeout = wanted_lock_timeout(connection);
	char sql[64] = "SET LOCAL lock_timeout TO DEFAULT";

	if (timeout == connection->transaction.lock_timeout)
		return;
	if (timeout > 0)
		snprintf(sql, sizeof(sql), "SET LOCAL lock_timeout TO %d", timeout);
	hwc_pipe_queue(&connection->pipe, sql);
	connection->transaction.lock_timeout = timeout;
}

static void
send_owed(HwcConnection *connection)
{
	ListCell *cell;

	foreach(cell, connection->transaction.owed)
		hwc_pipe_queue(&connection->pipe, lfirst(cell));
	list_free_deep(connection->transaction.owed);
	connection->transaction.owed = NIL;
}

static void
wait_for_earlier_requests(HwcReader *reader)
{
	HwcConnection *connection = reader->connection;
	instr_time start;

	INSTR_TIME_SET_CURRENT(start);
	if (!hwc_connection_is_idle(connection))
		hwc_connection_drain(connection);
	reader->wait_ns += nanoseconds_since(start);
	hwc_connection_check(connection);
}

/* Waits out the previous reader, and arranges the savepoints that this one's request needs. */
static void
take_turn(HwcReader *reader)
{
	HwcConnection *connection = reader->connection;

	reader->intent = Max(reader->intent, connection->announced);
	connection->announced = HWC_INTENT_READ;
	connection->writes += reader->intent == HWC_INTENT_WRITE;
	if (connection->turn == reader &&
		(!connection->in_transaction || hwc_savepoints_suit(connection, reader->intent)))
		return;

	wait_for_earlier_requests(reader);
	if (connection->in_transaction)
	{
		hwc_savepoints_catch_up(connection);
		if (connection->turn && connection->turn != reader && !connection->turn->protected)
		{
			hwc_savepoints_protect_cursors(connection);
			connection->turn->protected = true;
		}
		hwc_savepoints_arrange(connection, reader->intent);
		pass_on_lock_timeout(connection);
		send_owed(connection);
	}
	connection->turn = reader;
}

uint64
hwc_reader_next_request(HwcReader *reader)
{
	const HwcPipe *pipe = &reader->connection->pipe;

	/* Taking the turn may send commands. */
	take_turn(reader);
	return pipe->rdma_ready ? pipe->sent + 1 : 0;
}

void
hwc_reader_send(HwcReader *reader, const char *sql, const HwcArgument *arguments, int narguments,
				bool for_packet)
{
	take_turn(reader);
	hwc_pipe_send(&reader->connection->pipe, sql, arguments, narguments, for_packet);
}

HwcReply *
hwc_reader_receive(HwcReader *reader)
{
	instr_time start;

	hwc_reply_free(reader->current);
	reader->current = NULL;

	INSTR_TIME_SET_CURRENT(start);
	while (dlist_is_empty(&reader->replies))
		if (!await(reader->connection))
			hwc_connection_check(reader->connection);
	reader->wait_ns += nanoseconds_since(start);

	reader->current = dlist_container(HwcReply, node, dlist_pop_head_node(&reader->replies));
	return reader->current;
}

static bool
has_failed(HwcReader *reader)
{
	return hwc_pipe_is_broken(&reader->connection->pipe) ||
		   (!dlist_is_empty(&reader->replies) &&
			dlist_head_element(HwcReply, node, &reader->replies)->is_error);
}

/* Sleeps on the first connection that still owes a reply, and looks at the others in between. */
int
hwc_readers_await(HwcReader **readers, int nreaders)
{
	TimestampTz last_probe = GetCurrentTimestamp();
	bool is_waiting;

	do
	{
		bool has_probed = false;

		is_waiting = false;
		for (int r = 0; r < nreaders; r++)
		{
			HwcReader *reader = readers[r];
			HwcConnection *connection = reader->connection;
			int timeout = connection->options.probe_timeout;
			TimestampTz deadline = is_waiting ? GetCurrentTimestamp() : hwc_deadline_in(GLANCE_MS);

			while (dlist_is_empty(&reader->replies) && collect(connection, deadline))
				;

			/* A server that has answered may yet die while the others work. */
			if (hwc_pipe_pending(&connection->pipe) == 0 && !has_failed(reader))
				hwc_pipe_stirs(&connection->pipe, GetCurrentTimestamp());
			if (!has_failed(reader) && timeout > 0 &&
				TimestampDifferenceExceeds(last_probe, GetCurrentTimestamp(), timeout))
			{
				probe(connection, false);
				has_probed = true;
			}
			if (has_failed(reader))
				return r;
			is_waiting |= dlist_is_empty(&reader->replies);
		}
		if (has_probed)
			last_probe = GetCurrentTimestamp();
	} while (is_waiting);
	return -1;
}

void
hwc_reader_leave_with(HwcReader *reader, const char *sql)
{
	HwcConnection *connection = reader->connection;

	if (hwc_reader_may_send(reader))
		hwc_reader_send(reader, sql, NULL, 0, false);
	else if (connection->turn == NULL && connection->transaction.guarded)
		hwc_pipe_send(&connection->pipe, sql, NULL, 0, false);
	else
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		connection->transaction.owed = lappend(connection->transaction.owed, pstrdup(sql));
		MemoryContextSwitchTo(caller);
	}
	hwc_reader_leave(reader);
}

HwcReply *
hwc_connection_ask(HwcConnection *connection, const char *sql)
{
	hwc_reader_leave(&connection->own);
	hwc_reader_join(&connection->own, connection);
	hwc_reader_send(&connection->own, sql, NULL, 0, false);
	return hwc_reader_receive(&connection->own);
}

void
hwc_connection_dismiss_readers(HwcConnection *connection)
{
	while (!dlist_is_empty(&connection->readers))
		hwc_reader_leave(dlist_head_element(HwcReader, node, &connection->readers));
}

void
hwc_connection_settle(HwcConnection *connection)
{
	hwc_connection_dismiss_readers(connection);
	hwc_reader_join(&connection->own, connection);

	/* What follows must not run under the readers' savepoint, since deferred triggers may write. */
	connection->announced = HWC_INTENT_LOCK;
	take_turn(&connection->own);
}

void
hwc_connection_send_final(HwcConnection *connection, const char *sql)
{
	hwc_connection_settle(connection);
	hwc_reader_send(&connection->own, sql, NULL, 0, false);
}

void
hwc_reply_check(const HwcReply *reply, const char *server, const char *sql)
{
	const HwcRemoteError *error = &reply->error;

	if (reply->is_error)
		ereport(ERROR, errcode(error->sqlstate), errmsg_internal("%s", error->message),
				error->detail ? errdetail_internal("%s", error->detail) : 0,
				error->hint ? errhint("%s", error->hint) : 0,
				error->context ? errcontext("%s", error->context) : 0,
				sql ? errcontext("remote SQL on server \"%s\": %s", server, sql) : 0);
}
