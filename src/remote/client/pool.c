/*
 * pool.c
 *	  Keeps one connection per user mapping, with one remote transaction per local one.
 *
 * The remote transaction is read-only, so closing the connection is always a correct
 * way to end it.  That is done whenever the server is still busy: it notices within
 * client_connection_check_interval, and no fault can hold up a commit or a rollback.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "remote/client/handshake.h"
#include "remote/client/pool.h"

static dlist_head connections = DLIST_STATIC_INIT(connections);

static void
dismiss_readers(HwcConnection *connection)
{
	while (!dlist_is_empty(&connection->readers))
		hwc_reader_leave(dlist_head_element(HwcReader, node, &connection->readers));
}

static void
discard(HwcConnection *connection)
{
	dismiss_readers(connection);
	hwc_pipe_close(&connection->pipe);
	dlist_delete(&connection->node);
	MemoryContextDelete(connection->context);
}

static void
end_transaction(HwcConnection *connection)
{
	bool keep = connection->ready && !connection->stale && connection->options.keep_connections;

	if (keep && connection->in_transaction)
	{
		/* If an error brings us here again, do not try twice. */
		connection->stale = true;
		dismiss_readers(connection);
		if ((keep = hwc_connection_drain_briefly(connection)))
			hwc_connection_command(connection, "COMMIT");
		connection->stale = connection->in_transaction = connection->failed = false;
	}
	if (!keep)
		discard(connection);
}

/* A serializable transaction can fail at its commit, so this one waits for the answer. */
static void
commit_serializable(HwcConnection *connection)
{
	HwcReply *reply;

	dismiss_readers(connection);
	reply = hwc_connection_ask(connection, "COMMIT");
	connection->in_transaction = connection->failed = false;
	hwc_reply_check(reply, connection->server_name, "COMMIT");
}

static void
on_transaction_event(XactEvent event, void *argument)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &connections)
	{
		HwcConnection *connection = dlist_container(HwcConnection, node, iter.cur);

		if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		{
			if (connection->in_transaction && IsolationIsSerializable())
				commit_serializable(connection);
		}
		else if (event != XACT_EVENT_ABORT && event != XACT_EVENT_PARALLEL_ABORT &&
				 event != XACT_EVENT_PARALLEL_PRE_COMMIT)
			continue;
		end_transaction(connection);
	}
}

static void
on_catalog_change(Datum argument, int cache, uint32 hash)
{
	dlist_iter iter;

	dlist_foreach(iter, &connections)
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
	while (!dlist_is_empty(&connections))
		discard(dlist_head_element(HwcConnection, node, &connections));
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
		RegisterXactCallback(on_transaction_event, NULL);
		CacheRegisterSyscacheCallback(FOREIGNSERVEROID, on_catalog_change, 0);
		CacheRegisterSyscacheCallback(USERMAPPINGOID, on_catalog_change, 0);
		on_proc_exit(on_exit_of_process, 0);
		registered = true;
	}
	connection->context = context;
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
	dlist_push_head(&connections, &connection->node);
	return connection;
}

static HwcConnection *
find(Oid mapping)
{
	dlist_iter iter;

	dlist_foreach(iter, &connections)
		if (dlist_container(HwcConnection, node, iter.cur)->mapping == mapping)
			return dlist_container(HwcConnection, node, iter.cur);
	return NULL;
}

/* Returns false if the connection turns out to be lost. */
static bool
begin_transaction(HwcConnection *connection)
{
	bool was_stale = connection->stale;

	/* If an error or a cancel interrupts this, the connection's state is unknown. */
	connection->stale = true;
	dismiss_readers(connection);
	if (!hwc_connection_ping(connection, IsolationIsSerializable()
											 ? "BEGIN ISOLATION LEVEL SERIALIZABLE"
											 : "BEGIN ISOLATION LEVEL REPEATABLE READ"))
		return false;
	hwc_connection_command(connection, "SAVEPOINT hwc");
	connection->stale = was_stale;
	connection->in_transaction = true;
	return true;
}

HwcConnection *
hwc_connection_get(Oid server, Oid user)
{
	const UserMapping *mapping = GetUserMapping(user, server);
	bool needs_password =
		!superuser_arg(user) && hwc_remote_options(mapping->options).password_required;
	HwcConnection *connection = find(mapping->umid);

	/* The server may have gone away since the last transaction, which is no error. */
	if (connection && !connection->in_transaction &&
		(connection->stale || !connection->ready || !begin_transaction(connection)))
	{
		discard(connection);
		connection = NULL;
	}
	if (connection == NULL)
	{
		connection = create(mapping);
		hwc_connection_open(connection, needs_password);
		begin_transaction(connection);
	}
	hwc_connection_check(connection);

	/* A superuser may have opened it, through a mapping for PUBLIC. */
	if (needs_password)
		hwc_connection_check_password(connection);
	return connection;
}

HwcConnection *
hwc_connection_get_for_writing(Oid server, Oid user)
{
	return hwc_connection_get(server, user);
}

HwcConnection *
hwc_connection_get_idle(Oid server, Oid user)
{
	const UserMapping *mapping = GetUserMapping(user, server);
	bool needs_password =
		!superuser_arg(user) && hwc_remote_options(mapping->options).password_required;
	HwcConnection *connection = find(mapping->umid);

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
		connection = create(mapping);
		hwc_connection_open(connection, needs_password);
	}
	hwc_connection_check(connection);
	if (needs_password)
		hwc_connection_check_password(connection);
	return connection;
}

const HwcConnection *
hwc_connection_peek(Oid server, Oid user)
{
	const HwcConnection *connection = find(GetUserMapping(user, server)->umid);

	return connection && connection->ready && !connection->stale ? connection
																 : hwc_connection_get(server, user);
}
