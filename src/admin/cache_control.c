/*
 * cache_control.c
 *	  hwc_cache() and hwc_uncache(): filling and dropping a table's cached columns by hand.
 *
 * Neither writes anything, so both work on a standby, and neither is undone by a rollback.  As with
 * TRUNCATE, the rights on a parent count for its partitions and children.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/catalog.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "cache/arena.h"
#include "cache/key.h"
#include "cache/limit.h"
#include "cache/prefill.h"
#include "cache/upkeep.h"

PG_FUNCTION_INFO_V1(hwc_cache);
PG_FUNCTION_INFO_V1(hwc_uncache);

/* Needs no lock. */
static void
check_own_table(Oid table)
{
	char kind = get_rel_relkind(table);
	const char *name = get_rel_name(table);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", table));
	if (!hwc_owns_relation(table, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(kind), name);
	if (kind != RELKIND_RELATION && kind != RELKIND_MATVIEW && kind != RELKIND_PARTITIONED_TABLE)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a table or materialized view", name));
}

static void
check_cache_is_on(void)
{
	const char *obstacle = hwc_cache_obstacle();

	if (obstacle)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the column cache is off, because %s", obstacle));
}

static void
check_can_be_cached(Relation table)
{
	const char *refusal = hwc_cache_refusal(table);
	bool is_for_good = !RelationIsPermanent(table) || IsCatalogRelation(table);

	if (refusal && table->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
		ereport(ERROR,
				errcode(is_for_good ? ERRCODE_WRONG_OBJECT_TYPE
									: ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot cache \"%s\", because %s", RelationGetRelationName(table), refusal));
}

static bool
is_stored(Form_pg_attribute column)
{
	return !column->attisdropped &&
		   (column->attgenerated == '\0' || column->attgenerated == ATTRIBUTE_GENERATED_STORED);
}

static int
position_of(Relation table, const char *name)
{
	AttrNumber number = get_attnum(RelationGetRelid(table), name);

	if (number == InvalidAttrNumber)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" of relation \"%s\" does not exist", name,
					   RelationGetRelationName(table)));
	if (number < 0 || !is_stored(TupleDescAttr(RelationGetDescr(table), number - 1)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot cache %s column \"%s\"", number < 0 ? "system" : "virtual generated",
					   name));
	return number - 1;
}

/* Of the named columns, or for NULL of all.  They differ among a parent's members. */
static Bitmapset *
positions_of(Relation table, ArrayType *names)
{
	TupleDesc desc = RelationGetDescr(table);
	Bitmapset *positions = NULL;
	Datum *elements;
	int count;

	if (names == NULL)
	{
		for (int position = 0; position < desc->natts; position++)
			if (is_stored(TupleDescAttr(desc, position)))
				positions = bms_add_member(positions, position);
		return positions;
	}
	if (array_contains_nulls(names))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("column names must not be null"));
	deconstruct_array(names, TEXTOID, -1, false, TYPALIGN_INT, &elements, NULL, &count);
	for (int i = 0; i < count; i++)
		positions = bms_add_member(positions, position_of(table, TextDatumGetCString(elements[i])));
	return positions;
}

/* Returns false if there was no room for it.  The table is locked. */
static bool
cache_member(Oid member, ArrayType *names)
{
	Relation table = relation_open(member, NoLock);
	const char *refusal = hwc_cache_refusal(table);
	bool fits = true;

	if (refusal == NULL)
		fits = hwc_cache_prefill(table, positions_of(table, names));
	else if (table->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
		ereport(NOTICE,
				errmsg("skipping \"%s\", because %s", RelationGetRelationName(table), refusal));
	relation_close(table, NoLock);
	return fits;
}

Datum
hwc_cache(PG_FUNCTION_ARGS)
{
	Oid oid = PG_GETARG_OID(0);
	ArrayType *names = PG_ARGISNULL(1) ? NULL : PG_GETARG_ARRAYTYPE_P(1);
	Relation table;
	bool fits = true;
	ListCell *cell;

	if (PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("the table must not be null"));

	/* Others may not even queue for the lock.  The table may change while we wait for it. */
	check_own_table(oid);
	LockRelationOid(oid, AccessShareLock);
	check_own_table(oid);

	table = relation_open(oid, NoLock);
	check_can_be_cached(table);
	(void) positions_of(table, names);
	check_cache_is_on();

	hwc_cache_sweep();
	foreach(cell, find_all_inheritors(oid, AccessShareLock, NULL))
		fits &= cache_member(lfirst_oid(cell), names);
	if (!fits)
		ereport(
			WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("not all of \"%s\" fits in the column cache", RelationGetRelationName(table)),
			errdetail("The cache may take " UINT64_FORMAT " kB, and has " UINT64_FORMAT
					  " kB in use.",
					  hwc_cache_limit() >> 10, hwc_arena_used() >> 10),
			errhint("Name fewer columns, call hwc_uncache() on other tables, or see "
					"hwc_status() for how to enlarge the cache."));
	relation_close(table, NoLock);
	PG_RETURN_VOID();
}

/* Takes no lock: a scan keeps the pieces that it is reading. */
Datum
hwc_uncache(PG_FUNCTION_ARGS)
{
	Oid table = PG_GETARG_OID(0);
	ListCell *cell;

	check_own_table(table);
	foreach(cell, find_all_inheritors(table, NoLock, NULL))
		hwc_cache_drop(lfirst_oid(cell));
	PG_RETURN_VOID();
}
