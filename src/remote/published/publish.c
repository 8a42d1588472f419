/*
 * publish.c
 *	  hwc_publish(), hwc_unpublish() and the rows of hwc_published.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/catalog.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_inherits.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "remote/published/build.h"
#include "remote/published/catalog.h"
#include "remote/published/registry.h"
#include "remote/published/rights.h"

PG_FUNCTION_INFO_V1(hwc_publish);
PG_FUNCTION_INFO_V1(hwc_unpublish);
PG_FUNCTION_INFO_V1(hwc_published_images);
PG_FUNCTION_INFO_V1(hwc_remote_image_rows);

static Relation
open_own_table(Oid oid)
{
	Relation table = try_relation_open(oid, AccessShareLock);

	if (table == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", oid));
	if (!hwc_owns_relation(oid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(table->rd_rel->relkind),
					   RelationGetRelationName(table));
	return table;
}

/* What views and foreign tables return depends on who asks. */
static void
check_member(Relation table, Oid member)
{
	char kind = get_rel_relkind(member);
	const char *problem = NULL;

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE && kind != RELKIND_MATVIEW)
		problem = "is neither a table nor a materialized view";
	else if (get_rel_persistence(member) == RELPERSISTENCE_TEMP)
		problem = "is temporary";
	else if (IsCatalogRelationOid(member))
		problem = "is a system catalog";
	if (problem)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot publish \"%s\"", RelationGetRelationName(table)),
				errdetail("\"%s\" %s.", get_rel_name(member), problem));
}

Datum
hwc_publish(PG_FUNCTION_ARGS)
{
	Relation table = open_own_table(PG_GETARG_OID(0));
	ListCell *cell;

	foreach(cell, find_all_inheritors(RelationGetRelid(table), AccessShareLock, NULL))
		check_member(table, lfirst_oid(cell));
	hwc_refuse_protected(RelationGetRelid(table));
	hwc_image_sweep();
	hwc_image_build(table);
	relation_close(table, NoLock);
	PG_RETURN_VOID();
}

Datum
hwc_unpublish(PG_FUNCTION_ARGS)
{
	relation_close(open_own_table(PG_GETARG_OID(0)), NoLock);
	hwc_image_sweep();
	PG_RETURN_BOOL(hwc_registry_withdraw(PG_GETARG_OID(0)));
}

Datum
hwc_published_images(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, hwc_image_sweep())
	{
		const HwcImageLabel *label = lfirst(cell);
		Datum values[] = {ObjectIdGetDatum(label->table), UInt64GetDatum(label->size),
						  UInt64GetDatum(label->nrows), TimestampTzGetDatum(label->snapshot_time)};
		bool nulls[lengthof(values)] = {false};

		if (hwc_may_know_of_image(label->table))
			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	PG_RETURN_NULL();
}

/* For a reader's planner.  A stale image is left for the scan, which can then say what is wrong. */
Datum
hwc_remote_image_rows(PG_FUNCTION_ARGS)
{
	Oid table = PG_GETARG_OID(0);
	ListCell *cell;

	foreach(cell, hwc_registry_list())
	{
		const HwcImageLabel *label = lfirst(cell);

		if (label->database == MyDatabaseId && label->table == table &&
			label->fingerprint == hwc_table_fingerprint(table) && hwc_may_know_of_image(table))
			PG_RETURN_INT64((int64) label->nrows);
	}
	PG_RETURN_NULL();
}
