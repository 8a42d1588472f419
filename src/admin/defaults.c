/*
 * defaults.c
 *	  Works out the value that a setting will have in a new connection.
 *
 * This connection's own value does not tell: it dates from when the connection
 * began, and its role or its client may have overridden it.  From the weakest
 * to the strongest, a value comes from the configuration files, the server's
 * command line, ALTER ROLE ALL, ALTER DATABASE, ALTER ROLE, and ALTER ROLE IN
 * DATABASE.
 *
 * No privileges are checked here.  Results are in the current memory context,
 * and NULL means that nothing sets the value.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_db_role_setting.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "common/string.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/rel.h"

#include "admin/defaults.h"
#include "compat.h"

/* The value in "name=value", if it is this setting's. */
static char *
assigned_value(const char *assignment, const char *name)
{
	char *assigned_name;
	char *value;

	ParseLongOption(assignment, &assigned_name, &value);
	return pg_strcasecmp(assigned_name, name) == 0 ? value : NULL;
}

static char *
value_in_files(const char *name)
{
	ConfigVariable *head = NULL;
	ConfigVariable *tail = NULL;
	char *value = NULL;

	ParseConfigFile(ConfigFileName, true, NULL, 0, 0, DEBUG1, &head, &tail);
	ParseConfigFile(PG_AUTOCONF_FILENAME, false, NULL, 0, 0, DEBUG1, &head, &tail);
	for (const ConfigVariable *item = head; item != NULL; item = item->next)
	{
		if (!item->ignore && pg_strcasecmp(item->name, name) == 0)
			value = item->value;
	}
	return value;
}

/* postmaster.opts holds the arguments on one line, each in quotes, with no escapes. */
static char *
value_on_command_line(const char *name)
{
	FILE *file = AllocateFile("postmaster.opts", "r");
	StringInfoData line;
	char *value = NULL;
	char *end;

	if (file == NULL)
		return NULL;
	initStringInfo(&line);
	pg_get_line_buf(file, &line);
	FreeFile(file);
	line.len = pg_strip_crlf(line.data);
	appendStringInfoString(&line, " \"");

	for (char *argument = strchr(line.data, '"') + 1; (end = strstr(argument, "\" \"")) != NULL;
		 argument = end + 3)
	{
		char *found;

		*end = '\0';
		if (strncmp(argument, "--", 2) == 0 || strncmp(argument, "-c", 2) == 0)
			argument += 2;
		if ((found = assigned_value(argument, name)) != NULL)
			value = found;
	}
	return value;
}

static SysScanDesc
scan_for(Relation catalog, Oid database, Oid role)
{
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0], Anum_pg_db_role_setting_setdatabase, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(database));
	ScanKeyInit(&keys[1], Anum_pg_db_role_setting_setrole, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(role));
	return systable_beginscan(catalog, DbRoleSettingDatidRolidIndexId, true, NULL, 2, keys);
}

/* A number that changes with the stored settings that apply to this role.  It is never 0. */
uint64
hwc_defaults_version(Oid role)
{
	Relation catalog = table_open(DbRoleSettingRelationId, AccessShareLock);
	uint64 version = 0;

	for (int level = 0; level < 4; level++)
	{
		SysScanDesc scan =
			scan_for(catalog, level & 1 ? MyDatabaseId : InvalidOid, level & 2 ? role : InvalidOid);
		HeapTuple tuple = systable_getnext(scan);

		if (tuple != NULL)
			version =
				hash_bytes_extended((const unsigned char *) tuple->t_data + tuple->t_data->t_hoff,
									(int) tuple->t_len - tuple->t_data->t_hoff, version);
		systable_endscan(scan);
	}
	table_close(catalog, AccessShareLock);
	return version | 1;
}

/* What ALTER DATABASE or ALTER ROLE stored.  InvalidOid stands for all databases or roles. */
char *
hwc_stored_default(const char *name, Oid database, Oid role)
{
	Relation catalog = table_open(DbRoleSettingRelationId, AccessShareLock);
	SysScanDesc scan = scan_for(catalog, database, role);
	HeapTuple tuple;
	char *value = NULL;

	if ((tuple = systable_getnext(scan)) != NULL)
	{
		bool isnull;
		Datum array = heap_getattr(tuple, Anum_pg_db_role_setting_setconfig,
								   RelationGetDescr(catalog), &isnull);
		Datum *assignments = NULL;
		int count = 0;

		if (!isnull)
			deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT,
							  &assignments, NULL, &count);
		for (int i = 0; i < count && value == NULL; i++)
			value = assigned_value(TextDatumGetCString(assignments[i]), name);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return value;
}

/* The value in a database that has none of its own. */
char *
hwc_cluster_default(const char *name)
{
	char *value = hwc_stored_default(name, InvalidOid, InvalidOid);

	if (value != NULL)
		return value;
	/* The running value is best, as the files may have changed since they were loaded. */
	if (hwc_setting_source(name) <= PGC_S_ARGV)
		return pstrdup(GetConfigOption(name, false, false));
	value = value_on_command_line(name);
	return value != NULL ? value : value_in_files(name);
}

/* The value for this role, or with InvalidOid for a role that has none of its own. */
char *
hwc_connection_default(const char *name, Oid role)
{
	char *value = hwc_stored_default(name, MyDatabaseId, role);

	if (value == NULL && OidIsValid(role))
		value = hwc_stored_default(name, InvalidOid, role);
	if (value == NULL && OidIsValid(role))
		value = hwc_stored_default(name, MyDatabaseId, InvalidOid);
	return value != NULL ? value : hwc_cluster_default(name);
}

bool
hwc_has_stored_default(const char *name, Oid role)
{
	return hwc_stored_default(name, MyDatabaseId, role) != NULL ||
		   hwc_stored_default(name, InvalidOid, role) != NULL;
}

/* Did ALTER DATABASE or ALTER ROLE give this connection the value that it has? */
bool
hwc_came_from_stored_default(const char *name)
{
	GucSource source = hwc_setting_source(name);

	return source >= PGC_S_GLOBAL && source <= PGC_S_DATABASE_USER;
}

/* OIDs, in order, of the roles that have any setting of their own in this database. */
List *
hwc_roles_with_defaults(void)
{
	Relation catalog = table_open(DbRoleSettingRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	HeapTuple tuple;
	List *roles = NIL;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_db_role_setting row = (Form_pg_db_role_setting) GETSTRUCT(tuple);

		if (OidIsValid(row->setrole) &&
			(row->setdatabase == MyDatabaseId || !OidIsValid(row->setdatabase)))
			roles = lappend_oid(roles, row->setrole);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	list_sort(roles, list_oid_cmp);
	list_deduplicate_oid(roles);
	return roles;
}
