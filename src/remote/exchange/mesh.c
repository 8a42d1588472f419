/*
 * mesh.c
 *	  Asks shards which of the others they have definitions of.
 *
 * An answer that has gone out of date does no harm to results: an exchange that finds a definition
 * missing sends its rows through the coordinator.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/plancache.h"
#include "utils/timestamp.h"

#include "remote/client/pool.h"
#include "remote/estimates/inquiry.h"
#include "remote/exchange/mesh.h"
#include "remote/exchange/neighbour.h"

#define REMEMBER_MS 2000

/* When this session last changed a mesh */
static TimestampTz last_change = 0;

/* An error in reply counts as no neighbours. */
static void
ask_for_neighbours(HwcAttempt *attempt)
{
	HwcConnection *connection = hwc_connection_get_idle(attempt->server, attempt->user);
	const char *sql = psprintf("SELECT %s.hwc_remote_neighbours()", connection->schema);
	const char *answer = hwc_reply_value(hwc_connection_ask(connection, sql), 0);
	Datum array = OidInputFunctionCall(F_ARRAY_IN, pstrdup(answer ? answer : "{}"), TEXTOID, -1);
	ArrayIterator names = array_create_iterator(DatumGetArrayTypeP(array), 0, NULL);
	MemoryContext caller = MemoryContextSwitchTo(connection->context);
	Datum name;
	bool is_null;

	list_free_deep(connection->neighbours);
	connection->neighbours = NIL;
	while (array_iterate(names, &name, &is_null))
		if (!is_null)
			connection->neighbours = lappend(connection->neighbours, TextDatumGetCString(name));
	MemoryContextSwitchTo(caller);
	connection->neighbours_heard = GetCurrentTimestamp();
	attempt->connection = connection;
}

static bool
has_neighbour(const HwcConnection *connection, const char *name)
{
	ListCell *cell;

	foreach(cell, connection->neighbours)
		if (strcmp(lfirst(cell), name) == 0)
			return true;
	return false;
}

const HwcConnection *
hwc_shard_peek(Oid server, Oid user)
{
	const HwcConnection *connection =
		hwc_has_mapping(server, user) ? hwc_reach_server(server, user) : NULL;

	return connection && connection->peer == HWC_PEER_FULL ? connection : NULL;
}

static bool
is_out_of_date(TimestampTz heard)
{
	return heard <= last_change ||
		   TimestampDifferenceExceeds(heard, GetCurrentTimestamp(), REMEMBER_MS);
}

static bool
knows_all_others(Oid server, List *servers, Oid user)
{
	const HwcConnection *connection = hwc_shard_peek(server, user);
	ListCell *cell;

	if (connection == NULL)
		return false;
	if (is_out_of_date(connection->neighbours_heard))
	{
		HwcAttempt attempt = {.server = server, .user = user};

		if (hwc_try_connecting(ask_for_neighbours, &attempt) != NULL)
			return false;
		connection = attempt.connection;
	}
	foreach(cell, servers)
		if (lfirst_oid(cell) != server &&
			!has_neighbour(connection, GetForeignServer(lfirst_oid(cell))->servername))
			return false;
	return true;
}

bool
hwc_mesh_exists(List *servers, Oid user)
{
	ListCell *cell;

	foreach(cell, servers)
		if (!knows_all_others(lfirst_oid(cell), servers, user))
			return false;
	return true;
}

void
hwc_mesh_forget(void)
{
	last_change = GetCurrentTimestamp();
	ResetPlanCache();
}
