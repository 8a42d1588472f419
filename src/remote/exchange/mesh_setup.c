/*
 * mesh_setup.c
 *	  hwc_mesh() and hwc_unmesh(): copy the coordinator's definitions to the shards, or drop them.
 *
 * Each pair is a transaction of its own on the shard.  One that fails gets a row that says why, and
 * the others go on.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/tuplestore.h"

#include "remote/exchange/definition.h"
#include "remote/exchange/mesh.h"
#include "remote/exchange/neighbour.h"

/* What the connection of the role that the mesh is for has shown */
typedef struct Shard
{
	const ForeignServer *server;
	const char *problem; /* if it is set, the rest is not */
	char *role;			 /* what that role becomes there */
	char *destination;
	bool is_local; /* its address only has a meaning on this machine */
	List *options;
	List *mapping_options;
} Shard;

PG_FUNCTION_INFO_V1(hwc_mesh);
PG_FUNCTION_INFO_V1(hwc_unmesh);

static List *
servers_of_table(Oid table)
{
	List *servers = NIL;
	ListCell *cell;

	foreach(cell, find_all_inheritors(table, AccessShareLock, NULL))
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
		{
			Oid server = GetForeignTable(lfirst_oid(cell))->serverid;

			if (hwc_server_uses_hwc_fdw(server))
				servers = list_append_unique_oid(servers, server);
		}
	return servers;
}

/* The first two arguments are a table and an array of names.  Returns ForeignServers. */
static List *
chosen_servers(FunctionCallInfo fcinfo)
{
	List *ids = PG_ARGISNULL(0) ? NIL : servers_of_table(PG_GETARG_OID(0));
	List *servers = NIL;
	ListCell *cell;

	if (!PG_ARGISNULL(1))
	{
		ArrayIterator names = array_create_iterator(PG_GETARG_ARRAYTYPE_P(1), 0, NULL);
		Datum name;
		bool is_null;

		while (array_iterate(names, &name, &is_null))
			if (!is_null)
				ids = list_append_unique_oid(
					ids, get_foreign_server_oid(NameStr(*DatumGetName(name)), false));
	}
	foreach(cell, ids)
	{
		ForeignServer *server = GetForeignServer(lfirst_oid(cell));

		if (!hwc_server_uses_hwc_fdw(server->serverid))
			ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("server \"%s\" does not use hwc_fdw", server->servername));
		if (!hwc_may_use_server(server->serverid))
			aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FOREIGN_SERVER, server->servername);
		servers = lappend(servers, server);
	}
	if (list_length(servers) < 2)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("a mesh needs at least two servers of hwc_fdw"),
			errhint("Name a table that has its partitions on them, or list them in \"servers\"."));
	return servers;
}

/* The coordinator has no other use for these connections, so they end with the transaction. */
static HwcConnection *
connect_to(const ForeignServer *server, Oid user, const char **problem)
{
	HwcConnection *connection = hwc_try_connection(server->serverid, user, problem);

	if (connection)
		connection->options.keep_connections = false;
	return connection;
}

static bool
uses_public_mapping(const ForeignServer *server, Oid user)
{
	return !SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(user),
								  ObjectIdGetDatum(server->serverid));
}

/* Can "viewer" see the options of the user's mapping?  This is the rule of pg_user_mappings. */
static bool
may_see_mapping(Oid viewer, const ForeignServer *server, Oid user)
{
	if (superuser_arg(viewer))
		return true;
	return uses_public_mapping(server, user) ? has_privs_of_role(viewer, server->owner)
											 : viewer == user;
}

/*
 * Whoever has USAGE on a server with a mapping for PUBLIC can make a foreign table of the shard's
 * pg_user_mappings.  Would that show one of them a password that is hidden from them here?
 */
static bool
would_reveal_password(const Shard *shard, const Shard *peer, Oid user)
{
	HeapTuple tuple =
		SearchSysCacheCopy1(FOREIGNSERVEROID, ObjectIdGetDatum(shard->server->serverid));
	bool is_null = true;
	Datum rights;
	const Acl *acl;

	if (tuple == NULL || !uses_public_mapping(shard->server, user) ||
		(hwc_option_value(peer->mapping_options, "password", NULL) == NULL &&
		 hwc_option_value(peer->mapping_options, "sslpassword", NULL) == NULL))
		return false;
	rights = SysCacheGetAttr(FOREIGNSERVEROID, tuple, Anum_pg_foreign_server_srvacl, &is_null);
	acl = is_null ? acldefault(OBJECT_FOREIGN_SERVER, shard->server->owner) : DatumGetAclP(rights);
	for (int i = 0; i < ACL_NUM(acl); i++)
		if (ACL_DAT(acl)[i].ai_grantee == ACL_ID_PUBLIC ||
			!may_see_mapping(ACL_DAT(acl)[i].ai_grantee, peer->server, user))
			return true;
	return false;
}

/* What libpq takes from its environment here, it would take from another one on a shard. */
static List *
spell_out(List *options, char *name, const char *value)
{
	if (value == NULL || value[0] == '\0' || hwc_option_value(options, name, NULL) != NULL)
		return options;
	return lappend(options, makeDefElem(name, (Node *) makeString(pstrdup(value)), -1));
}

static Shard *
describe(const ForeignServer *server, Oid user)
{
	const char *sql = "SELECT current_user, session_user";
	Shard *shard = palloc0(sizeof(Shard));
	HwcConnection *connection = connect_to(server, user, &shard->problem);
	const HwcLogin *login;
	const HwcReply *reply;

	shard->server = server;
	if (connection == NULL)
		return shard;
	login = &connection->pipe.login;
	shard->destination = hwc_destination_of(connection);
	shard->is_local = hwc_connection_is_local(connection);
	shard->options = list_copy(server->options);
	if (hwc_option_value(server->options, "hostaddr", NULL) == NULL)
		shard->options = spell_out(shard->options, "host", login->host);
	shard->options = spell_out(shard->options, "port", login->port);
	shard->options = spell_out(shard->options, "dbname", login->database);

	reply = hwc_connection_ask(connection, sql);
	hwc_reply_check(reply, server->servername, sql);
	shard->role = pstrdup(hwc_reply_value(reply, 0) ? hwc_reply_value(reply, 0) : "");
	shard->mapping_options = spell_out(GetUserMapping(user, server->serverid)->options, "user",
									   hwc_reply_value(reply, 1));
	return shard;
}

static char *
array_of(List *options)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, options)
		accumArrayResult(array,
						 CStringGetTextDatum(psprintf("%s=%s", lfirst_node(DefElem, cell)->defname,
													  defGetString(lfirst(cell)))),
						 false, TEXTOID, CurrentMemoryContext);
	return OidOutputFunctionCall(F_ARRAY_OUT, makeArrayResult(array, CurrentMemoryContext));
}

/* Calls one of definition.c's functions.  NULL, with a reason, if that fails. */
static const HwcReply *
call(const ForeignServer *server, Oid user, const char *function, const HwcArgument *arguments,
	 int narguments, const char **problem)
{
	HwcConnection *connection = connect_to(server, user, problem);
	const HwcReply *reply;

	if (connection == NULL)
		return NULL;
	hwc_reader_leave(&connection->own);
	hwc_reader_join(&connection->own, connection);
	hwc_reader_send(&connection->own, psprintf("SELECT * FROM %s.%s", connection->schema, function),
					arguments, narguments, false);
	if (!(reply = hwc_reader_receive(&connection->own))->is_error)
		return reply;

	*problem = pstrdup(reply->error.message);
	if (reply->error.sqlstate == ERRCODE_INSUFFICIENT_PRIVILEGE)
		*problem = psprintf("%s; the remote role needs USAGE on the wrapper hwc_fdw and has to own "
							"the server, or a superuser can do this for it with \"for_role\"",
							*problem);
	return NULL;
}

/* Returns NULL, or why the shard has not been given a definition. */
static const char *
define(const Shard *shard, const Shard *peer, Oid user)
{
	const char *problem;
	const char *done;
	const HwcReply *reply;

	if (!may_see_mapping(GetUserId(), peer->server, user))
		return "only the server's owner or a superuser may copy its user mapping for PUBLIC";
	if (would_reveal_password(shard, peer, user))
		return "other roles have USAGE on the shard's server, and could read the peer's password "
			   "through its user mapping for PUBLIC";
	if (peer->is_local && !shard->is_local)
		return "the peer's address is local to the coordinator, so define it on the shard by hand";
	reply = call(shard->server, GetUserId(), "hwc_remote_define($1, $2, $3, $4)",
				 (HwcArgument[]){{.value = peer->server->servername},
								 {.value = shard->role},
								 {.value = array_of(peer->options)},
								 {.value = array_of(peer->mapping_options)}},
				 4, &problem);
	if (reply == NULL)
		return problem;
	done = hwc_reply_value(reply, 0);
	return done && done[0] == 't' ? NULL : "the shard has its own definition, which was left alone";
}

static bool
reaches(const Shard *shard, const Shard *peer, Oid user, const char **detail)
{
	const HwcReply *reply = call(shard->server, user, "hwc_remote_reach($1)",
								 &(HwcArgument){.value = peer->server->servername}, 1, detail);
	const char *destination = reply ? hwc_reply_value(reply, 0) : NULL;

	if (reply)
		*detail = pstrdup(hwc_reply_value(reply, 1) ? hwc_reply_value(reply, 1) : "");
	if (destination == NULL || strcmp(destination, peer->destination) == 0)
		return destination != NULL;
	*detail = "it leads to another server, database or role than on the coordinator";
	return false;
}

static void
report(FunctionCallInfo fcinfo, const ForeignServer *shard, const ForeignServer *peer, bool ok,
	   const char *detail)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	tuplestore_putvalues(result->setResult, result->setDesc,
						 (Datum[]){CStringGetTextDatum(shard->servername),
								   CStringGetTextDatum(peer->servername), BoolGetDatum(ok),
								   CStringGetTextDatum(detail)},
						 (bool[4]){false});
}

/* A definition that was made by hand may work, so the check is made in any case. */
static void
mesh_pair(FunctionCallInfo fcinfo, const Shard *shard, const Shard *peer, Oid user)
{
	const char *detail = shard->problem ? shard->problem : peer->problem;
	bool ok = false;

	if (detail == NULL)
	{
		const char *not_defined = define(shard, peer, user);

		ok = reaches(shard, peer, user, &detail);
		if (not_defined)
			detail = psprintf("%s (%s)", detail, not_defined);
	}
	report(fcinfo, shard->server, peer->server, ok, detail);
}

/* hwc_mesh(sharded, servers, for_role) */
Datum
hwc_mesh(PG_FUNCTION_ARGS)
{
	Oid user = PG_ARGISNULL(2) ? GetUserId() : PG_GETARG_OID(2);
	List *shards = NIL;
	ListCell *cell;
	ListCell *other;

	PreventCommandIfReadOnly("hwc_mesh()");
	if (user != GetUserId() && !superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("only a superuser may set up a mesh for another role"));
	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, chosen_servers(fcinfo))
		shards = lappend(shards, describe(lfirst(cell), user));
	foreach(cell, shards)
		foreach(other, shards)
			if (other != cell)
				mesh_pair(fcinfo, lfirst(cell), lfirst(other), user);
	hwc_mesh_forget();
	return (Datum) 0;
}

static void
unmesh_pair(FunctionCallInfo fcinfo, const ForeignServer *shard, const ForeignServer *peer)
{
	const char *problem;
	const HwcReply *reply = call(shard, GetUserId(), "hwc_remote_undefine($1)",
								 &(HwcArgument){.value = peer->servername}, 1, &problem);

	if (reply)
		problem = hwc_reply_value(reply, 0);
	report(fcinfo, shard, peer, problem == NULL, problem ? problem : "removed");
}

/* hwc_unmesh(sharded, servers) */
Datum
hwc_unmesh(PG_FUNCTION_ARGS)
{
	List *servers;
	ListCell *cell;
	ListCell *other;

	PreventCommandIfReadOnly("hwc_unmesh()");
	InitMaterializedSRF(fcinfo, 0);
	servers = chosen_servers(fcinfo);
	foreach(cell, servers)
		foreach(other, servers)
			if (other != cell)
				unmesh_pair(fcinfo, lfirst(cell), lfirst(other));
	hwc_mesh_forget();
	return (Datum) 0;
}
