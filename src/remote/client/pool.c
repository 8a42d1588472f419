/*
 * pool.c
 *	  Keeps one connection per user mapping, with one remote transaction per local one.
 *
 * Closing a connection is always a correct way to roll its transaction back.  That is done whenever
 * the server is still busy: it notices within client_connection_check_interval, and no fault can
 * hold up a rollback.
 */
#include "postgres.h"

#include <sys/socket.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "remote/client/handshake.h"
#include "remote/client/pool.h"
#include "remote/client/savepoints.h"

#define RECENTLY_MS 50

dlist_head hwc_connections = DLIST_STATIC_INIT(hwc_connections);

void (*hwc_login_hook)(void);
void (*hwc_intent_hook)(HwcConnection *connection, HwcIntent intent);

static void
discard(HwcConnection *connection)
{
	hwc_connection_dismiss_readers(connection);
	hwc_pipe_close(&connection->pipe);
	dlist_delete(&connection->node);
	MemoryContextDelete(connection->context);
}

/* Returns false if the server is busy, or the connection is lost. */
static bool
end_transaction(HwcConnection *connection, const char *sql)
{
	hwc_connection_dismiss_readers(connection);
	if (!hwc_connection_drain_briefly(connection))
		return false;

	/* Writes that a local savepoint has undone may not have been undone there yet. */
	if (connection->transaction.undo > 0)
		hwc_savepoints_catch_up(connection);
	hwc_connection_command(connection, sql);
	connection->in_transaction = false;

	/* The application may count on its locks being free from now on. */
	return connection->transaction.intent == HWC_INTENT_READ ||
		   hwc_connection_drain_briefly(connection);
}

void
hwc_connection_release(HwcConnection *connection, const char *sql)
{
	bool keep = connection->ready && !connection->stale && connection->options.keep_connections;

	/* If an error brings us here again, do not try twice. */
	connection->stale = true;
	if (keep && (!connection->in_transaction || end_transaction(connection, sql)) &&
		!hwc_pipe_is_broken(&connection->pipe))
		connection->stale = false;
	else
		discard(connection);
}

void
hwc_connections_close(void)
{
	while (!dlist_is_empty(&hwc_connections))
		discard(dlist_head_element(HwcConnection, node, &hwc_connections));
}

static void
on_catalog_change(Datum argument, int cache, uint32 hash)
{
	dlist_iter iter;

	dlist_foreach(iter, &hwc_connections)
	{
		HwcConnection *connection = dlist_container(HwcConnection, node, iter.cur);

		if (hash == 0 || hash == (cache == FOREIGNSERVEROID ? connection->server_hash
															: connection->mapping_hash))
			connection->stale = true;
	}
}

/* Logs out properly, so that the remote servers do not log a broken connection. */
static void
on_exit_of_process(int status, Datum argument)
{
	hwc_connections_close();
}

static HwcConnection *
create(const UserMapping *mapping)
{
	static bool registered = false;
	const ForeignServer *server = GetForeignServer(mapping->serverid);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hwc connection", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HwcConnection *connection = palloc0(sizeof(HwcConnection));

	if (!registered)
	{
		CacheRegisterSyscacheCallback(FOREIGNSERVEROID, on_catalog_change, 0);
		CacheRegisterSyscacheCallback(USERMAPPINGOID, on_catalog_change, 0);
		on_proc_exit(on_exit_of_process, 0);
		registered = true;
	}
	connection->context = context;
	connection->server = server->serverid;
	connection->mapping = mapping->umid;
	connection->server_hash =
		GetSysCacheHashValue1(FOREIGNSERVEROID, ObjectIdGetDatum(server->serverid));
	connection->mapping_hash =
		GetSysCacheHashValue1(USERMAPPINGOID, ObjectIdGetDatum(mapping->umid));
	connection->server_name = pstrdup(server->servername);
	connection->options =
		hwc_remote_options(copyObject(list_concat_copy(server->options, mapping->options)));
	dlist_init(&connection->readers);
	MemoryContextSwitchTo(caller);

	MemoryContextSetParent(context, TopMemoryContext);
	dlist_push_head(&hwc_connections, &connection->node);
	return connection;
}

static HwcConnection *
find_of_kind(Oid mapping, bool only_sends)
{
	dlist_iter iter;

	dlist_foreach(iter, &hwc_connections)
	{
		HwcConnection *connection = dlist_container(HwcConnection, node, iter.cur);

		if (connection->mapping == mapping && connection->only_sends == only_sends)
			return connection;
	}
	return NULL;
}

static HwcConnection *
find(Oid mapping)
{
	return find_of_kind(mapping, false);
}

/*
 * A serializable transaction that is read-only when it takes its snapshot is watched less closely
 * from then on.  One that may write later must take it before the readers' savepoint is set.
 */
static const char *
last_to_begin(void)
{
	if (!IsolationIsSerializable())
		return "BEGIN ISOLATION LEVEL REPEATABLE READ";
	return XactReadOnly && !IsSubTransaction() ? "SET TRANSACTION READ ONLY" : "SELECT";
}

/*
 * Waiting for BEGIN shows whether an idle connection is still alive.  That would be a third of a
 * short write, so a writer does without it if the connection was in use just now, and is silent.
 */
static bool
may_begin_unanswered(const HwcConnection *connection, HwcIntent intent, TimestampTz now)
{
	char byte;

	return intent == HWC_INTENT_WRITE && !IsolationIsSerializable() &&
		   !TimestampDifferenceExceeds(connection->began, now, RECENTLY_MS) &&
		   recv(connection->pipe.login.socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0 &&
		   errno == EAGAIN;
}

/* Returns false if the connection turns out to be lost. */
static bool
begin_transaction(HwcConnection *connection, HwcIntent intent)
{
	bool was_stale = connection->stale;
	TimestampTz now = GetCurrentTimestamp();

	/* If an error or a cancel interrupts this, the connection's state is unknown. */
	connection->stale = true;
	hwc_connection_dismiss_readers(connection);
	if (!hwc_connection_drain(connection))
		return false;
	if (connection->nprepared > 0)
		hwc_connection_command(connection, "DEALLOCATE ALL");
	connection->nprepared = 0;
	if (IsolationIsSerializable())
		hwc_pipe_queue(&connection->pipe, "BEGIN ISOLATION LEVEL SERIALIZABLE");
	if (may_begin_unanswered(connection, intent, now))
		hwc_pipe_queue(&connection->pipe, last_to_begin());
	else if (!hwc_connection_ping(connection, last_to_begin()))
		return false;
	connection->began = now;
	connection->transaction = (HwcRemoteTransaction){.intent = HWC_INTENT_READ};
	connection->stale = was_stale;
	connection->in_transaction = true;
	list_free(connection->portals);
	connection->portals = NIL;
	return true;
}

static bool
must_give_password(const UserMapping *mapping)
{
	return !superuser_arg(mapping->userid) &&
		   hwc_remote_options(mapping->options).password_required;
}

static HwcConnection *
get_in_transaction(Oid server, Oid user, HwcIntent intent)
{
	const UserMapping *mapping = GetUserMapping(user, server);
	bool needs_password = must_give_password(mapping);
	HwcConnection *connection = find(mapping->umid);

	/* The server may have gone away since the last transaction, which is no error. */
	if (connection && !connection->in_transaction &&
		(connection->stale || !connection->ready || !begin_transaction(connection, intent)))
	{
		discard(connection);
		connection = NULL;
	}
	if (connection == NULL)
	{
		hwc_login_hook();
		connection = create(mapping);
		hwc_connection_open(connection, needs_password);
		begin_transaction(connection, intent);
	}
	hwc_connection_check(connection);

	/* A superuser may have opened it, through a mapping for PUBLIC. */
	if (needs_password)
		hwc_connection_check_password(connection);
	connection->announced = HWC_INTENT_READ;
	return connection;
}

HwcConnection *
hwc_connection_get(Oid server, Oid user)
{
	return get_in_transaction(server, user, HWC_INTENT_READ);
}

static HwcConnection *
get_for(HwcIntent intent, Oid server, Oid user)
{
	HwcConnection *connection;

	/* On a standby, every transaction is read-only. */
	PreventCommandIfReadOnly(intent == HWC_INTENT_WRITE ? "a remote write" : "a remote row lock");
	PreventCommandIfParallelMode("a remote write");
	connection = get_in_transaction(server, user, intent);
	hwc_intent_hook(connection, intent);
	connection->user = user;
	connection->announced = intent;
	return connection;
}

HwcConnection *
hwc_connection_get_for_writing(Oid server, Oid user)
{
	return get_for(HWC_INTENT_WRITE, server, user);
}

HwcConnection *
hwc_connection_get_for_locking(Oid server, Oid user)
{
	return get_for(HWC_INTENT_LOCK, server, user);
}

HwcConnection *
hwc_connection_get_private(Oid server, Oid user)
{
	const UserMapping *mapping = GetUserMapping(user, server);
	HwcConnection *connection;

	hwc_login_hook();
	connection = create(mapping);
	connection->mapping = InvalidOid;
	connection->options.keep_connections = false;
	connection->options.transport = HWC_TRANSPORT_TCP;
	connection->options.use_remote_hwc = false;
	hwc_connection_open(connection, must_give_password(mapping));
	return connection;
}

static HwcConnection *
get_without_transaction(Oid server, Oid user, bool only_sends)
{
	const UserMapping *mapping = GetUserMapping(user, server);
	bool needs_password = must_give_password(mapping);
	HwcConnection *connection = find_of_kind(mapping->umid, only_sends);

	if (connection && !connection->in_transaction)
	{
		hwc_reader_leave(&connection->own);
		if (dlist_is_empty(&connection->readers) &&
			(connection->stale || !connection->ready || !hwc_connection_ping(connection, "")))
		{
			discard(connection);
			connection = NULL;
		}
	}
	if (connection == NULL)
	{
		hwc_login_hook();
		connection = create(mapping);
		connection->only_sends = only_sends;
		hwc_connection_open(connection, needs_password);
	}
	hwc_connection_check(connection);
	if (needs_password)
		hwc_connection_check_password(connection);
	return connection;
}

HwcConnection *
hwc_connection_borrow(Oid server, Oid user, int login_timeout)
{
	const UserMapping *mapping = GetUserMapping(user, server);
	bool needs_password = must_give_password(mapping);
	HwcConnection *connection = find(mapping->umid);

	if (connection && !connection->in_transaction)
	{
		hwc_reader_leave(&connection->own);
		if (dlist_is_empty(&connection->readers) &&
			(connection->stale || !connection->ready || hwc_pipe_is_broken(&connection->pipe)))
		{
			discard(connection);
			connection = NULL;
		}
	}
	if (connection == NULL)
	{
		hwc_login_hook();
		connection = create(mapping);
		connection->login_timeout = login_timeout;
		hwc_connection_open(connection, needs_password);
	}
	if (needs_password)
		hwc_connection_check_password(connection);
	return connection;
}

HwcConnection *
hwc_connection_get_idle(Oid server, Oid user)
{
	return get_without_transaction(server, user, false);
}

HwcConnection *
hwc_connection_get_for_sending(Oid server, Oid user)
{
	return get_without_transaction(server, user, true);
}

const HwcConnection *
hwc_connection_at_hand(Oid server, Oid user)
{
	const HwcConnection *connection = find(GetUserMapping(user, server)->umid);

	return connection && connection->ready && !connection->stale ? connection : NULL;
}

const HwcConnection *
hwc_connection_peek(Oid server, Oid user)
{
	const HwcConnection *connection = hwc_connection_at_hand(server, user);

	return connection ? connection : hwc_connection_get(server, user);
}
