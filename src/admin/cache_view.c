/*
 * cache_view.c
 *	  The rows of the view hwc_cached.
 *
 * It locks no table, so any of them may go while it looks.  A column's size and pages tell about
 * all of its rows, so a role sees only the columns that it may read in full.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/syscache.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "cache/arena.h"
#include "cache/directory.h"
#include "cache/upkeep.h"

PG_FUNCTION_INFO_V1(hwc_cached_columns);

static bool
may_read(Oid table, AttrNumber column)
{
	Oid user = GetUserId();
	Oid schema = get_rel_namespace(table);
	bool is_missing = false;

	return OidIsValid(schema) && hwc_schema_aclcheck(schema, user) == ACLCHECK_OK &&
		   (pg_class_aclcheck_ext(table, user, ACL_SELECT, &is_missing) == ACLCHECK_OK ||
			pg_attribute_aclcheck_ext(table, column, user, ACL_SELECT, &is_missing) ==
				ACLCHECK_OK) &&
		   check_enable_rls(table, InvalidOid, true) != RLS_ENABLED;
}

static int
compare_columns(const ListCell *a, const ListCell *b)
{
	const HwcCacheKey *left = ((const HwcCacheListing *) lfirst(a))->key;
	const HwcCacheKey *right = ((const HwcCacheListing *) lfirst(b))->key;

	if (left->table != right->table)
		return left->table < right->table ? -1 : 1;
	return left->attribute - right->attribute;
}

/* In the order of their tables and columns, without the tables' proofs. */
static List *
visible_listings(void)
{
	List *listings = hwc_directory_list(InvalidOid);
	List *visible = NIL;
	ListCell *cell;

	AcceptInvalidationMessages();
	foreach(cell, listings)
	{
		const HwcCacheKey *key = ((const HwcCacheListing *) lfirst(cell))->key;

		CHECK_FOR_INTERRUPTS();
		if (key->database == MyDatabaseId && key->attribute != 0 && hwc_cache_key_is_current(key) &&
			may_read(key->table, (AttrNumber) key->attribute))
			visible = lappend(visible, lfirst(cell));
	}
	list_sort(visible, compare_columns);
	return visible;
}

static void
report(ReturnSetInfo *result, const HwcCacheListing *column)
{
	HeapTuple tuple = SearchSysCacheAttNum(column->key->table, (AttrNumber) column->key->attribute);

	if (HeapTupleIsValid(tuple))
	{
		Datum values[] = {ObjectIdGetDatum(column->key->table),
						  NameGetDatum(&((Form_pg_attribute) GETSTRUCT(tuple))->attname),
						  UInt64GetDatum(column->bytes), UInt64GetDatum(column->pages),
						  UInt64GetDatum(column->hits)};
		bool nulls[lengthof(values)] = {false};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
		ReleaseSysCache(tuple);
	}
}

Datum
hwc_cached_columns(PG_FUNCTION_ARGS)
{
	List *listings;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	if (!hwc_arena_attach())
		return (Datum) 0;
	hwc_cache_sweep();
	hwc_cache_trim();

	/* The expressions on a column count towards it. */
	listings = visible_listings();
	foreach(cell, listings)
	{
		const HwcCacheListing *listing = lfirst(cell);
		const ListCell *next = lnext(listings, cell);

		if (next && compare_columns(cell, next) == 0)
		{
			HwcCacheListing *sum = lfirst(next);

			sum->bytes += listing->bytes;
			sum->pages = Max(sum->pages, listing->pages);
			sum->hits += listing->hits;
		}
		else
			report((ReturnSetInfo *) fcinfo->resultinfo, listing);
	}
	return (Datum) 0;
}
