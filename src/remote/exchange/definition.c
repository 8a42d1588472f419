/*
 * definition.c
 *	  What hwc_mesh() and hwc_unmesh() call on a shard: defining, checking and dropping a neighbour.
 *
 * These run ordinary commands with the caller's rights.  Options are put into the parsed command,
 * so that no password shows in a command's text or an error's context.  A comment marks the servers
 * that were made here, and no other is changed or given a password.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_foreign_table.h"
#include "commands/comment.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "remote/exchange/definition.h"
#include "remote/exchange/neighbour.h"

#define MARK "made by hwc_mesh()"

PG_FUNCTION_INFO_V1(hwc_remote_define);
PG_FUNCTION_INFO_V1(hwc_remote_undefine);
PG_FUNCTION_INFO_V1(hwc_remote_reach);

static void
run(const char *sql, List *options)
{
	PlannedStmt *statement = makeNode(PlannedStmt);
	Node *command = linitial_node(RawStmt, pg_parse_query(sql))->stmt;

	if (IsA(command, CreateForeignServerStmt))
		((CreateForeignServerStmt *) command)->options = options;
	else if (IsA(command, AlterForeignServerStmt))
		((AlterForeignServerStmt *) command)->options = options;
	else if (IsA(command, CreateUserMappingStmt))
		((CreateUserMappingStmt *) command)->options = options;
	statement->commandType = CMD_UTILITY;
	statement->utilityStmt = command;
	ProcessUtility(statement, sql, false, PROCESS_UTILITY_QUERY, NULL, NULL, None_Receiver, NULL);
	CommandCounterIncrement();
}

static List *
options_of(Datum array)
{
	List *options;
	ListCell *cell;

	if (array_contains_nulls(DatumGetArrayTypeP(array)))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("options must not be null"));
	options = untransformRelOptions(array);
	foreach(cell, options)
		if (lfirst_node(DefElem, cell)->arg == NULL)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("options must have the form name=value"));
	return options;
}

static bool
is_marked(const ForeignServer *server)
{
	const char *comment = GetComment(server->serverid, ForeignServerRelationId, 0);

	return comment && strcmp(comment, MARK) == 0;
}

static void
replace_options(const ForeignServer *server, List *options)
{
	List *changes = NIL;
	ListCell *cell;

	foreach(cell, server->options)
		changes = lappend(changes, makeDefElemExtended(NULL, lfirst_node(DefElem, cell)->defname,
													   NULL, DEFELEM_DROP, -1));
	run(psprintf("ALTER SERVER %s OPTIONS (DROP host)", quote_identifier(server->servername)),
		list_concat(changes, options));
}

/*
 * hwc_remote_define(server, role, options, mapping_options) returns false if it leaves somebody
 * else's server alone.  An owner could lead the password elsewhere, so the mark is not enough.
 */
Datum
hwc_remote_define(PG_FUNCTION_ARGS)
{
	const char *name = NameStr(*PG_GETARG_NAME(0));
	const char *quoted = quote_identifier(name);
	Oid role = get_role_oid(NameStr(*PG_GETARG_NAME(1)), false);
	const char *quoted_role = quote_identifier(NameStr(*PG_GETARG_NAME(1)));
	List *options = options_of(PG_GETARG_DATUM(2));
	const ForeignServer *server = GetForeignServerByName(name, true);
	Oid id;

	if (server == NULL)
	{
		run(psprintf("CREATE SERVER %s FOREIGN DATA WRAPPER hwc_fdw", quoted), options);
		run(psprintf("COMMENT ON SERVER %s IS '" MARK "'", quoted), NIL);
	}
	else if (!is_marked(server) || !(server->owner == GetUserId() || server->owner == role ||
									 superuser_arg(server->owner)))
		PG_RETURN_BOOL(false);
	else if (!equal(server->options, options))
		replace_options(server, options);

	id = get_foreign_server_oid(name, false);
	if (!DatumGetBool(DirectFunctionCall3(has_server_privilege_id_id, ObjectIdGetDatum(role),
										  ObjectIdGetDatum(id), CStringGetTextDatum("USAGE"))))
		run(psprintf("GRANT USAGE ON FOREIGN SERVER %s TO %s", quoted, quoted_role), NIL);

	/* An unchanged mapping is replaced too, or a caller could test guesses at its password. */
	if (SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(role), ObjectIdGetDatum(id)))
		run(psprintf("DROP USER MAPPING FOR %s SERVER %s", quoted_role, quoted), NIL);
	run(psprintf("CREATE USER MAPPING FOR %s SERVER %s", quoted_role, quoted),
		options_of(PG_GETARG_DATUM(3)));
	PG_RETURN_BOOL(true);
}

static bool
has_foreign_tables(Oid server)
{
	Relation catalog = table_open(ForeignTableRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	bool found;

	ScanKeyInit(&key, Anum_pg_foreign_table_ftserver, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(server));
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 1, &key);
	found = systable_getnext(scan) != NULL;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

/* hwc_remote_undefine(server) drops it with its mappings.  Returns NULL, or why it has stayed. */
Datum
hwc_remote_undefine(PG_FUNCTION_ARGS)
{
	const ForeignServer *server = GetForeignServerByName(NameStr(*PG_GETARG_NAME(0)), true);

	if (server && !is_marked(server))
		PG_RETURN_TEXT_P(cstring_to_text("hwc_mesh() did not make this server, so it stays"));
	if (server && has_foreign_tables(server->serverid))
		PG_RETURN_TEXT_P(cstring_to_text("foreign tables use this server, so it stays"));
	if (server)
		run(psprintf("DROP SERVER %s CASCADE", quote_identifier(server->servername)), NIL);
	PG_RETURN_NULL();
}

char *
hwc_destination_of(HwcConnection *connection)
{
	const char *sql = "SELECT ROW(pg_postmaster_start_time(), current_database(), current_user)";
	const HwcReply *reply = hwc_connection_ask(connection, sql);

	hwc_reply_check(reply, connection->server_name, sql);
	return pstrdup(hwc_reply_value(reply, 0) ? hwc_reply_value(reply, 0) : "");
}

/* hwc_remote_reach(server) connects, and returns (destination, detail).  The first may be NULL. */
Datum
hwc_remote_reach(PG_FUNCTION_ARGS)
{
	const char *problem;
	HwcConnection *connection = hwc_neighbour_connect(NameStr(*PG_GETARG_NAME(0)), &problem);
	char *values[2] = {NULL, unconstify(char *, problem)};
	TupleDesc desc;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	if (connection)
	{
		values[0] = hwc_destination_of(connection);
		values[1] = psprintf("%s: %s", connection->pipe.push_ready ? "rdma" : "tcp",
							 connection->transport_reason);
	}
	return HeapTupleGetDatum(BuildTupleFromCStrings(TupleDescGetAttInMetadata(desc), values));
}
