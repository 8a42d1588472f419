/*
 * neighbour.c
 *	  Decides which servers the current user may send rows to, and connects to them.
 *
 * The coordinator gives only a name.  No foreign table stands between the user and the server here,
 * so it takes USAGE on the server, as creating one would.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "remote/client/pool.h"
#include "remote/exchange/neighbour.h"

PG_FUNCTION_INFO_V1(hwc_remote_neighbours);

bool
hwc_has_mapping(Oid server, Oid user)
{
	return SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(user),
								 ObjectIdGetDatum(server)) ||
		   SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(InvalidOid),
								 ObjectIdGetDatum(server));
}

/* This loads no other wrapper's library, and minds those that have no handler, such as dblink's. */
bool
hwc_server_uses_hwc_fdw(Oid server)
{
	Oid handler = GetForeignDataWrapper(GetForeignServer(server)->fdwid)->fdwhandler;

	return OidIsValid(handler) && strcmp(get_func_name(handler), "hwc_fdw_handler") == 0;
}

bool
hwc_may_use_server(Oid server)
{
	return DatumGetBool(DirectFunctionCall2(has_server_privilege_id, ObjectIdGetDatum(server),
											CStringGetTextDatum("USAGE")));
}

/* NULL if the catalogs let the current user connect. */
static const char *
problem_of_definition(Oid server, const char *name)
{
	const char *user = GetUserNameFromId(GetUserId(), false);

	if (!OidIsValid(server))
		return psprintf("server \"%s\" is not defined", name);
	if (!hwc_server_uses_hwc_fdw(server))
		return psprintf("server \"%s\" does not use hwc_fdw", name);
	if (!hwc_may_use_server(server))
		return psprintf("role \"%s\" lacks USAGE on server \"%s\"", user, name);
	if (!hwc_has_mapping(server, GetUserId()))
		return psprintf("role \"%s\" has no user mapping for server \"%s\"", user, name);
	return NULL;
}

/* These errors leave nothing behind but a connection that the pool will discard. */
static bool
is_failure_to_connect(int code)
{
	return ERRCODE_TO_CATEGORY(code) == ERRCODE_CONNECTION_EXCEPTION ||
		   code == ERRCODE_FDW_UNABLE_TO_ESTABLISH_CONNECTION ||
		   code == ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED;
}

const char *
hwc_try_connecting(void (*step)(HwcAttempt *attempt), HwcAttempt *attempt)
{
	MemoryContext caller = CurrentMemoryContext;

	PG_TRY();
	{
		step(attempt);
	}
	PG_CATCH();
	{
		const ErrorData *error;

		if (!is_failure_to_connect(geterrcode()))
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		attempt->problem =
			error->detail ? psprintf("%s: %s", error->message, error->detail) : error->message;
	}
	PG_END_TRY();
	return attempt->problem;
}

static void
connect_for_sending(HwcAttempt *attempt)
{
	attempt->connection = hwc_connection_get_for_sending(attempt->server, attempt->user);
	if (attempt->connection->peer < HWC_PEER_FULL)
		attempt->problem = psprintf("server \"%s\" needs extension \"hwc\" 1.1 or later",
									attempt->connection->server_name);
}

HwcConnection *
hwc_try_connection(Oid server, Oid user, const char **problem)
{
	HwcAttempt attempt = {.server = server, .user = user};

	*problem = hwc_try_connecting(connect_for_sending, &attempt);
	return *problem ? NULL : attempt.connection;
}

HwcConnection *
hwc_neighbour_connect(const char *name, const char **problem)
{
	Oid server = strlen(name) < NAMEDATALEN ? get_foreign_server_oid(name, true) : InvalidOid;

	if ((*problem = problem_of_definition(server, name)) != NULL)
		return NULL;
	return hwc_try_connection(server, GetUserId(), problem);
}

/* hwc_remote_neighbours() returns the names of the servers that the caller may send rows to. */
Datum
hwc_remote_neighbours(PG_FUNCTION_ARGS)
{
	ArrayBuildState *names = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	Relation catalog = table_open(ForeignServerRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_foreign_server server = (Form_pg_foreign_server) GETSTRUCT(tuple);

		if (problem_of_definition(server->oid, NameStr(server->srvname)) == NULL)
			accumArrayResult(names, CStringGetTextDatum(NameStr(server->srvname)), false, TEXTOID,
							 CurrentMemoryContext);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	PG_RETURN_DATUM(makeArrayResult(names, CurrentMemoryContext));
}
