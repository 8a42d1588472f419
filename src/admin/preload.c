/*
 * preload.c
 *	  hwc_enable() and hwc_disable(): hwc's entry in session_preload_libraries.
 *
 * A database's list replaces the cluster's instead of adding to it.  So it
 * starts as a copy of the cluster's, and is removed once it no longer differs.
 * An empty list is never stored: ALTER DATABASE cannot express one, so it
 * would not survive a dump.
 *
 * Lists of libraries hold C strings, in the current memory context.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_db_role_setting.h"
#include "catalog/pg_extension.h"
#include "commands/dbcommands.h"
#include "commands/extension.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "admin/defaults.h"
#include "admin/preload.h"
#include "admin/rollback.h"

#define PRELOAD "session_preload_libraries"

PG_FUNCTION_INFO_V1(hwc_enable);
PG_FUNCTION_INFO_V1(hwc_disable);
PG_FUNCTION_INFO_V1(hwc_enable_role);
PG_FUNCTION_INFO_V1(hwc_disable_role);

/* The server ignores a malformed list as a whole, and so does this. */
static List *
parse_libraries(const char *setting)
{
	List *libraries = NIL;

	if (setting == NULL || !SplitDirectoriesString(pstrdup(setting), ',', &libraries))
		return NIL;
	return libraries;
}

/* The list as SQL literals. */
static char *
format_libraries(List *libraries)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	foreach(cell, libraries)
		appendStringInfo(&sql, "%s%s", sql.len > 0 ? ", " : "", quote_literal_cstr(lfirst(cell)));
	return sql.data;
}

static List *
without_hwc(List *libraries)
{
	List *others = NIL;
	ListCell *cell;

	foreach(cell, libraries)
	{
		const char *path = lfirst(cell);
		const char *slash = last_dir_separator(path);
		const char *file = slash != NULL ? slash + 1 : path;

		if (strcmp(file, "hwc") != 0 && strcmp(file, "hwc" DLSUFFIX) != 0)
			others = lappend(others, lfirst(cell));
	}
	return others;
}

static bool
includes_hwc(List *libraries)
{
	return list_length(without_hwc(libraries)) < list_length(libraries);
}

static List *
preloaded_libraries(Oid role)
{
	return parse_libraries(hwc_connection_default(PRELOAD, role));
}

static bool
are_same(List *libraries, List *others)
{
	return strcmp(format_libraries(libraries), format_libraries(others)) == 0;
}

/* Stores a setting for this database, or for one role in it.  NIL removes it. */
static void
store_setting(Oid role, const char *name, List *values)
{
	VariableSetStmt *statement = makeNode(VariableSetStmt);
	ListCell *cell;

	statement->kind = values == NIL ? VAR_RESET : VAR_SET_VALUE;
	statement->name = pstrdup(name);
	foreach(cell, values)
	{
		A_Const *constant = makeNode(A_Const);

		constant->val.sval = *makeString(lfirst(cell));
		constant->location = -1;
		statement->args = lappend(statement->args, constant);
	}
	AlterSetting(MyDatabaseId, role, statement);
	CommandCounterIncrement();
}

/* Makes the list this database's, or that of one role in this database. */
static void
store_libraries(Oid role, List *libraries)
{
	if (!OidIsValid(role) && are_same(libraries, parse_libraries(hwc_cluster_default(PRELOAD))))
		libraries = NIL;
	store_setting(role, PRELOAD, libraries);
}

/* Makes concurrent changes to hwc's entry wait until this transaction ends. */
static void
lock_preloads(void)
{
	LockSharedObject(DbRoleSettingRelationId, MyDatabaseId, 0, ExclusiveLock);
}

static void
begin_change(const char *function)
{
	if (!superuser())
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be superuser to call %s", function)));
	PreventCommandIfReadOnly(function);
	lock_preloads();
	/* Fail if the extension was dropped during the wait, or nothing would ever remove the entry. */
	(void) get_extension_oid("hwc", false);
}

/* Whether this role's new connections load hwc.  InvalidOid: a role without settings. */
bool
hwc_is_preloaded(Oid role)
{
	return includes_hwc(parse_libraries(shared_preload_libraries_string)) ||
		   includes_hwc(preloaded_libraries(role));
}

static Oid
extension_schema(void)
{
	Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
	HeapTuple tuple =
		get_catalog_object_by_oid(catalog, Anum_pg_extension_oid, get_extension_oid("hwc", false));

	if (tuple == NULL)
		elog(ERROR, "extension \"hwc\" was dropped concurrently");
	table_close(catalog, AccessShareLock);
	return ((Form_pg_extension) GETSTRUCT(tuple))->extnamespace;
}

/* The statement that calls hwc_enable(), wherever the extension is. */
const char *
hwc_enable_command(void)
{
	Oid schema = extension_schema();

	if (list_member_oid(fetch_search_path(true), schema))
		return "SELECT hwc_enable();";
	return psprintf("SELECT %s.hwc_enable();", quote_identifier(get_namespace_name(schema)));
}

static bool
is_switched_off(Oid role)
{
	const char *setting = hwc_connection_default("hwc.enable", role);
	bool enabled;

	return setting != NULL && parse_bool(setting, &enabled) && !enabled;
}

bool
hwc_is_active_for(Oid role)
{
	return hwc_is_preloaded(role) && !is_switched_off(role);
}

/* The OIDs of the roles that have settings of their own, and get hwc. */
List *
hwc_active_roles(void)
{
	List *roles = hwc_roles_with_defaults();
	ListCell *cell;

	foreach(cell, roles)
		if (!hwc_is_active_for(lfirst_oid(cell)))
			roles = foreach_delete_current(roles, cell);
	return roles;
}

bool
hwc_has_lost_preload(Oid role)
{
	return hwc_came_from_stored_default(PRELOAD) &&
		   includes_hwc(parse_libraries(session_preload_libraries_string)) &&
		   !hwc_is_preloaded(role);
}

/* A change to the configuration files needs no help to reach this connection. */
bool
hwc_is_switched_off_by_stored_default(Oid role)
{
	return (hwc_came_from_stored_default("hwc.enable") ||
			hwc_has_stored_default("hwc.enable", role) ||
			hwc_has_stored_default("hwc.enable", InvalidOid)) &&
		   is_switched_off(role);
}

static List *
add_obstacle(List *obstacles, const char *reason, const char *remedy)
{
	HwcObstacle *obstacle = palloc(sizeof(HwcObstacle));

	*obstacle = (HwcObstacle){.reason = reason, .remedy = remedy};
	return lappend(obstacles, obstacle);
}

/* The HwcObstacles that keep hwc from some or all new connections to this database. */
List *
hwc_obstacles(void)
{
	const char *database = quote_identifier(get_database_name(MyDatabaseId));
	List *roles = hwc_roles_with_defaults();
	List *obstacles = NIL;
	ListCell *cell;

	if (!hwc_is_preloaded(InvalidOid))
		obstacles =
			add_obstacle(obstacles, "this database's " PRELOAD " lacks hwc", hwc_enable_command());
	if (is_switched_off(InvalidOid))
		obstacles = add_obstacle(obstacles, "hwc.enable is off in this database",
								 psprintf("ALTER DATABASE %s SET hwc.enable = on;", database));

	foreach(cell, roles)
	{
		Oid role = lfirst_oid(cell);
		const char *name = GetUserNameFromId(role, true);
		const char *alter;

		if (name == NULL)
			continue; /* dropped meanwhile */
		name = quote_identifier(name);
		alter = psprintf("ALTER ROLE %s IN DATABASE %s SET", name, database);
		if (hwc_has_stored_default(PRELOAD, role) && !hwc_is_preloaded(role))
			obstacles = add_obstacle(
				obstacles, psprintf("role %s has its own " PRELOAD ", which lacks hwc", name),
				psprintf("%s " PRELOAD " = %s;", alter,
						 format_libraries(lappend(preloaded_libraries(role), "hwc"))));
		if (hwc_has_stored_default("hwc.enable", role) && is_switched_off(role))
			obstacles = add_obstacle(obstacles, psprintf("hwc.enable is off for role %s", name),
									 psprintf("%s hwc.enable = on;", alter));
	}
	return obstacles;
}

/* Takes hwc out of every list that is stored for this database, its roles' included. */
void
hwc_remove_preloads(void)
{
	Oid user;
	int security_context;
	List *roles;
	ListCell *cell;

	/* The owner of the extension's schema can drop it, and need not be a superuser. */
	GetUserIdAndSecContext(&user, &security_context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, security_context | SECURITY_LOCAL_USERID_CHANGE);

	lock_preloads();
	roles = lcons_oid(InvalidOid, hwc_roles_with_defaults());
	foreach(cell, roles)
	{
		Oid role = lfirst_oid(cell);
		List *libraries = parse_libraries(hwc_stored_default(PRELOAD, MyDatabaseId, role));

		if (includes_hwc(libraries))
			store_libraries(role, without_hwc(libraries));
	}
	SetUserIdAndSecContext(user, security_context);
}

static int
hint_at_way_back_in(void)
{
	return errhint("If hwc's library is ever missing, they will fail. To get back in, "
				   "connect as a superuser with PGOPTIONS='-c " PRELOAD "='.");
}

Datum
hwc_enable(PG_FUNCTION_ARGS)
{
	List *libraries;
	List *obstacles;
	ListCell *cell;

	begin_change("hwc_enable()");
	libraries = preloaded_libraries(InvalidOid);
	if (!includes_hwc(libraries))
		store_libraries(InvalidOid, lappend(libraries, "hwc"));
	hwc_order_resumption(InvalidOid);

	ereport(NOTICE,
			(errmsg("new connections to this database will load hwc"), hint_at_way_back_in()));
	obstacles = hwc_obstacles();
	foreach(cell, obstacles)
	{
		const HwcObstacle *obstacle = lfirst(cell);

		ereport(WARNING, (errmsg("hwc will not be active in some new connections, because %s",
								 obstacle->reason),
						  errhint("Run: %s", obstacle->remedy)));
	}
	PG_RETURN_VOID();
}

Datum
hwc_disable(PG_FUNCTION_ARGS)
{
	List *libraries;
	List *roles;
	bool still_loaded;
	ListCell *cell;

	begin_change("hwc_disable()");
	libraries = preloaded_libraries(InvalidOid);
	if (includes_hwc(libraries))
		store_libraries(InvalidOid, without_hwc(libraries));
	hwc_order_stop(InvalidOid);

	still_loaded = hwc_is_preloaded(InvalidOid);
	roles = hwc_roles_with_defaults();
	foreach(cell, roles)
		still_loaded |= hwc_is_preloaded(lfirst_oid(cell));

	if (still_loaded)
		ereport(WARNING, (errmsg("the server's configuration or a role's settings still load hwc"),
						  errdetail("Open connections stop using it, but new ones will use it."),
						  errhint("To switch it off in this database, run: ALTER DATABASE %s SET "
								  "hwc.enable = off;",
								  quote_identifier(get_database_name(MyDatabaseId)))));
	else
		ereport(NOTICE, (errmsg("new connections to this database will not load hwc"),
						 errdetail("Open connections stop using it at their next statement.")));
	PG_RETURN_VOID();
}

/* A regrole may be any number, so this also makes sure that the role exists, and stays. */
static Oid
role_argument(FunctionCallInfo fcinfo)
{
	Oid role;

	if (PG_ARGISNULL(0))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("role must not be null")));
	role = PG_GETARG_OID(0);
	LockSharedObject(AuthIdRelationId, role, 0, AccessShareLock);
	(void) GetUserNameFromId(role, false);
	return role;
}

Datum
hwc_enable_role(PG_FUNCTION_ARGS)
{
	Oid role;

	begin_change("hwc_enable()");
	role = role_argument(fcinfo);
	if (!hwc_is_preloaded(role))
		store_libraries(role, lappend(preloaded_libraries(role), "hwc"));
	if (is_switched_off(role))
		store_setting(role, "hwc.enable", NIL);
	if (is_switched_off(role))
		store_setting(role, "hwc.enable", list_make1("on"));
	hwc_order_resumption(role);

	ereport(NOTICE, (errmsg("new connections of role \"%s\" to this database will load hwc",
							GetUserNameFromId(role, false)),
					 hint_at_way_back_in()));
	PG_RETURN_VOID();
}

Datum
hwc_disable_role(PG_FUNCTION_ARGS)
{
	List *libraries;
	Oid role;

	begin_change("hwc_disable()");
	role = role_argument(fcinfo);
	libraries = parse_libraries(hwc_stored_default(PRELOAD, MyDatabaseId, role));
	if (includes_hwc(libraries))
	{
		/* The role keeps a list of its own only if that differs from the one it would inherit. */
		store_libraries(role, NIL);
		if (!are_same(without_hwc(libraries), preloaded_libraries(role)))
			store_libraries(role, without_hwc(libraries));
	}
	if (hwc_is_active_for(role))
		store_setting(role, "hwc.enable", NIL);
	if (hwc_is_active_for(role))
		store_setting(role, "hwc.enable", list_make1("off"));
	hwc_order_stop(role);

	ereport(NOTICE, (errmsg("connections of role \"%s\" to this database will not use hwc",
							GetUserNameFromId(role, false)),
					 errdetail("Open connections stop using it at their next statement.")));
	PG_RETURN_VOID();
}
