/*
 * import.c
 *	  IMPORT FOREIGN SCHEMA, with the options that postgres_fdw has.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "remote/client/cursor.h"
#include "remote/client/pool.h"
#include "remote/fdw/import.h"

typedef struct ImportOptions
{
	bool collate;
	bool defaults;
	bool generated;
	bool not_null;
} ImportOptions;

static ImportOptions
import_options(List *options)
{
	ImportOptions result = {.collate = true, .generated = true, .not_null = true};
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst(cell);

		if (strcmp(option->defname, "import_collate") == 0)
			result.collate = defGetBoolean(option);
		else if (strcmp(option->defname, "import_default") == 0)
			result.defaults = defGetBoolean(option);
		else if (strcmp(option->defname, "import_generated") == 0)
			result.generated = defGetBoolean(option);
		else if (strcmp(option->defname, "import_not_null") == 0)
			result.not_null = defGetBoolean(option);
		else
			ereport(ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
					errmsg("invalid option \"%s\"", option->defname),
					errhint("Valid options here are: import_collate import_default "
							"import_generated import_not_null."));
	}
	return result;
}

static void
check_schema(HwcConnection *connection, const char *schema)
{
	HwcCursor *cursor = hwc_cursor_for_text(
		connection,
		psprintf("SELECT FROM pg_namespace WHERE nspname = %s", quote_literal_cstr(schema)), 0);

	if (hwc_cursor_next(cursor) == NULL)
		ereport(ERROR, errcode(ERRCODE_FDW_SCHEMA_NOT_FOUND),
				errmsg("schema \"%s\" does not exist on server \"%s\"", schema,
					   connection->server_name));
	hwc_cursor_close(cursor);
}

/*
 * Each table's name, and the definitions of its columns.  Core applies LIMIT TO and EXCEPT.
 * Partitions are read through their parent, so they come only if they are named.  A virtual column
 * is declared as a stored one, so that its values are the server's.
 */
static char *
tables_query(const ImportForeignSchemaStmt *statement)
{
	ImportOptions options = import_options(statement->options);

	return psprintf(
		"SELECT relname::text, ("
		"  SELECT string_agg(concat("
		"    '\"', replace(attname, '\"', '\"\"'), '\" ', format_type(atttypid, atttypmod),"
		"    ' OPTIONS (column_name ', quote_literal(attname), ')',"
		"    CASE WHEN %s AND attcollation <> 0 THEN ("
		"      SELECT ' COLLATE ' || collnamespace::regnamespace || '.' || quote_ident(collname)"
		"      FROM pg_collation WHERE oid = attcollation) END,"
		"    (SELECT CASE"
		"       WHEN %s AND attgenerated = '' THEN ' DEFAULT ' || pg_get_expr(adbin, adrelid)"
		"       WHEN %s AND attgenerated <> '' THEN"
		"         ' GENERATED ALWAYS AS (' || pg_get_expr(adbin, adrelid) || ') STORED' END"
		"     FROM pg_attrdef WHERE adrelid = c.oid AND adnum = attnum),"
		"    CASE WHEN %s AND attnotnull AND NOT EXISTS ("
		"      SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'n'"
		"        AND conkey = ARRAY[attnum] AND NOT convalidated) THEN ' NOT NULL' END),"
		"    ', ' ORDER BY attnum)"
		"  FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) "
		"FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
		"WHERE nspname = %s AND relkind IN ('r', 'v', 'f', 'm', 'p') AND (%s OR NOT "
		"relispartition) "
		"ORDER BY relname",
		options.collate ? "true" : "false", options.defaults ? "true" : "false",
		options.generated ? "true" : "false", options.not_null ? "true" : "false",
		quote_literal_cstr(statement->remote_schema),
		statement->list_type == FDW_IMPORT_SCHEMA_LIMIT_TO ? "true" : "false");
}

static List *
import_schema(ImportForeignSchemaStmt *statement, Oid server)
{
	char *sql = tables_query(statement);
	HwcConnection *connection = hwc_connection_get(server, GetUserId());
	List *commands = NIL;
	const HwcBatch *batch;
	HwcCursor *cursor;

	check_schema(connection, statement->remote_schema);
	cursor = hwc_cursor_for_text(connection, sql, 2);
	while ((batch = hwc_cursor_next(cursor)) != NULL)
		for (int row = 0; row < batch->nrows; row++)
		{
			const char *name = hwc_batch_text(batch, row, 0);
			const char *columns = hwc_batch_text(batch, row, 1);

			if (name)
				commands =
					lappend(commands, psprintf("CREATE FOREIGN TABLE %s (%s) SERVER %s "
											   "OPTIONS (schema_name %s, table_name %s)",
											   quote_identifier(name), columns ? columns : "",
											   quote_identifier(statement->server_name),
											   quote_literal_cstr(statement->remote_schema),
											   quote_literal_cstr(name)));
		}
	return commands;
}

void
hwc_foreign_importing(FdwRoutine *routine)
{
	routine->ImportForeignSchema = import_schema;
}
