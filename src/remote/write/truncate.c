/*
 * truncate.c
 *	  TRUNCATE of the foreign tables of one server.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "remote/client/history.h"
#include "remote/client/pool.h"
#include "remote/fdw/table.h"
#include "remote/options.h"
#include "remote/write/target.h"
#include "remote/write/write.h"

/* A scan that was given up may have left its cursor, which would keep its table in use. */
static void
close_abandoned_cursors(HwcConnection *connection)
{
	hwc_reader_leave(&connection->own);
	if (!dlist_is_empty(&connection->readers))
		return;
	hwc_reply_check(hwc_connection_ask(connection, "CLOSE ALL"), connection->server_name,
					"CLOSE ALL");
	list_free(connection->portals);
	connection->portals = NIL;
}

static void
truncate_tables(List *tables, DropBehavior behavior, bool restarts_sequences)
{
	Oid server = GetForeignTable(RelationGetRelid((Relation) linitial(tables)))->serverid;
	HwcConnection *connection;
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	foreach(cell, tables)
	{
		Relation table = lfirst(cell);

		hwc_target_check(RelationGetRelid(table));
		if (!hwc_table_options(RelationGetRelid(table)).truncatable)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("foreign table \"%s\" does not allow truncates",
						   RelationGetRelationName(table)));
		appendStringInfo(&sql, "%s%s", sql.len > 0 ? ", " : "TRUNCATE ",
						 hwc_remote_name_of(RelationGetRelid(table)));
	}
	if (restarts_sequences)
		appendStringInfoString(&sql, " RESTART IDENTITY");
	if (behavior == DROP_CASCADE)
		appendStringInfoString(&sql, " CASCADE");

	connection = hwc_connection_get(server, GetUserId());
	hwc_history_catch_up(connection, GetCurrentCommandId(true));
	close_abandoned_cursors(connection);
	connection = hwc_connection_get_for_writing(server, GetUserId());
	hwc_reply_check(hwc_connection_ask(connection, sql.data), connection->server_name, sql.data);
}

void
hwc_foreign_truncating(FdwRoutine *routine)
{
	routine->ExecForeignTruncate = truncate_tables;
}
