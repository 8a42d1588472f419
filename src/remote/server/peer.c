/*
 * peer.c
 *	  hwc_remote_version(), hwc_remote_locale(), hwc_remote_shape() and hwc_remote_is_stopped().
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_database.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "kernel/frame.h"
#include "remote/server/peer.h"

PG_FUNCTION_INFO_V1(hwc_remote_version);
PG_FUNCTION_INFO_V1(hwc_remote_locale);
PG_FUNCTION_INFO_V1(hwc_remote_shape);
PG_FUNCTION_INFO_V1(hwc_remote_is_stopped);

char *
hwc_database_locale(void)
{
	/* No version of PostgreSQL has all of these. */
	static const char *const columns[] = {"datlocprovider", "datcollate", "datctype",
										  "daticulocale",	"datlocale",  "daticurules",
										  "datcollversion"};
	Relation catalog = table_open(DatabaseRelationId, AccessShareLock);
	HeapTuple database = SearchSysCacheCopy1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
	StringInfoData locale;

	if (database == NULL)
		elog(ERROR, "cache lookup failed for database %u", MyDatabaseId);
	initStringInfo(&locale);
	for (int i = 0; i < (int) lengthof(columns); i++)
	{
		int column = SPI_fnumber(RelationGetDescr(catalog), columns[i]);
		char *value = column > 0 ? SPI_getvalue(database, RelationGetDescr(catalog), column) : NULL;

		if (value)
			appendStringInfo(&locale, "%s;", value);
	}
	table_close(catalog, AccessShareLock);
	return locale.data;
}

Datum
hwc_remote_version(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(HWC_FRAME_VERSION);
}

Datum
hwc_remote_locale(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(hwc_database_locale()));
}

/* A hash of the names, types and collations of a table's columns, which anyone may look up */
Datum
hwc_remote_shape(PG_FUNCTION_ARGS)
{
	uint64 hash = 0;
	HeapTuple tuple;

	for (AttrNumber a = 1; (tuple = SearchSysCache2(ATTNUM, PG_GETARG_DATUM(0), Int16GetDatum(a)));
		 a++)
	{
		Form_pg_attribute column = (Form_pg_attribute) GETSTRUCT(tuple);
		uint32 type[] = {column->atttypid, (uint32) column->atttypmod, column->attcollation};

		hash = hash_bytes_extended((const unsigned char *) type, sizeof(type), hash);
		hash = hash_bytes_extended((const unsigned char *) NameStr(column->attname),
								   (int) strlen(NameStr(column->attname)), hash);
		ReleaseSysCache(tuple);
	}
	PG_RETURN_INT64((int64) (hash >> 1));
}

/* Has a signal or a debugger stopped this backend of the caller's role?  NULL if unknown. */
Datum
hwc_remote_is_stopped(PG_FUNCTION_ARGS)
{
	int pid = PG_GETARG_INT32(0);
	const PGPROC *backend = BackendPidGetProc(pid);
	char line[256];
	const char *name_end = NULL;
	FILE *file;

	if (backend == NULL || backend->roleId != GetAuthenticatedUserId() ||
		(file = AllocateFile(psprintf("/proc/%d/stat", pid), "r")) == NULL)
		PG_RETURN_NULL();
	if (fgets(line, sizeof(line), file))
		name_end = strrchr(line, ')');
	FreeFile(file);
	if (name_end == NULL || name_end[1] != ' ')
		PG_RETURN_NULL();
	PG_RETURN_BOOL(name_end[2] == 'T' || name_end[2] == 't');
}
