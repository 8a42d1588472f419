/*
 * key.c
 *	  Makes the keys of cached columns.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/parallel.h"
#include "access/tupdesc_details.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "access/heap/reader.h"
#include "cache/key.h"

/* A missing value takes no room in the table, but a segment may hold a copy of it for each row. */
#define MAX_MISSING_BYTES 1024

static bool
has_large_missing_value(TupleDesc desc)
{
	const AttrMissing *missing = desc->constr ? desc->constr->missing : NULL;

	for (int i = 0; missing != NULL && i < desc->natts; i++)
	{
		HwcStorage storage = {.length = TupleDescAttr(desc, i)->attlen};

		if (missing[i].am_present && !TupleDescAttr(desc, i)->attbyval &&
			hwc_value_size(missing[i].am_value, storage) > MAX_MISSING_BYTES)
			return true;
	}
	return false;
}

/* Could the table's file be new in this transaction? */
static bool
may_have_new_file(Relation table)
{
	HeapTuple tuple;
	bool is_altered;

	if (!IsParallelWorker())
		return table->rd_createSubid != InvalidSubTransactionId ||
			   HWC_FIRST_NEW_FILE_SUBID(table) != InvalidSubTransactionId;

	/* A worker's relcache does not know, but a new file takes a new row in pg_class. */
	tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(RelationGetRelid(table)));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", RelationGetRelid(table));
	is_altered = TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data));
	ReleaseSysCache(tuple);
	return is_altered;
}

/* The cache relies on every change to a page moving its LSN; see proof.c. */
const char *
hwc_cache_refusal(Relation table)
{
	char kind = table->rd_rel->relkind;

	if ((kind != RELKIND_RELATION && kind != RELKIND_MATVIEW) || !hwc_heap_reader_supports(table))
		return "it is not a heap table or a materialized view";
	if (!RelationIsPermanent(table))
		return "it is temporary or unlogged";
	if (IsCatalogRelation(table))
		return "it is a system catalog";

	/* COPY FREEZE, TRUNCATE and wal_level = minimal all take short cuts with such a file. */
	if (may_have_new_file(table))
		return "this transaction has created, truncated or rewritten it";
	if (has_large_missing_value(RelationGetDescr(table)))
		return "a column was added to it with a default of more than 1 kB";
	if (HWC_SNAPSHOTS_EXPIRE)
		return "old_snapshot_threshold is set";
	if (MaxHeapTuplesPerPage > HWC_BATCH_ROWS)
		return "the server's pages are too large";
	return NULL;
}

static void
describe_column(StringInfo bytes, Form_pg_attribute column, Datum missing, bool isnull)
{
	HwcStorage storage = {.length = column->attlen, .by_value = column->attbyval};
	HwcCacheKey *key;

	if (!isnull && storage.by_value)
		appendBinaryStringInfo(bytes, (char *) &missing, sizeof(missing));
	else if (!isnull)
		appendBinaryStringInfo(bytes, DatumGetPointer(missing),
							   (int) hwc_value_size(missing, storage));
	key = (HwcCacheKey *) bytes->data;
	key->attribute = column->attnum;
	key->type = column->atttypid;
	key->typmod = column->atttypmod;
	key->collation = column->attcollation;
	key->missing_size = bytes->len - offsetof(HwcCacheKey, definition);
}

HwcCacheKey *
hwc_cache_key(Relation table, AttrNumber attribute, const char *expression)
{
	HwcCacheKey start = {.database = MyDatabaseId,
						 .table = RelationGetRelid(table),
						 .tablespace = HWC_FILE_TABLESPACE(table),
						 .file = HWC_FILE_NUMBER(table)};
	StringInfoData bytes;

	initStringInfo(&bytes);
	appendBinaryStringInfo(&bytes, (char *) &start, offsetof(HwcCacheKey, definition));
	if (attribute != 0)
	{
		bool isnull;
		Datum missing = getmissingattr(RelationGetDescr(table), attribute, &isnull);

		describe_column(&bytes, TupleDescAttr(RelationGetDescr(table), attribute - 1), missing,
						isnull);
	}
	if (expression)
		appendStringInfoString(&bytes, expression);
	((HwcCacheKey *) bytes.data)->size = bytes.len;
	return (HwcCacheKey *) bytes.data;
}

static bool
names_present_file(const HwcCacheKey *key)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(key->table));
	Form_pg_class table;
	bool is_present;

	if (!HeapTupleIsValid(tuple))
		return false;
	table = (Form_pg_class) GETSTRUCT(tuple);
	is_present = key->file == table->relfilenode &&
				 key->tablespace == (OidIsValid(table->reltablespace) ? table->reltablespace
																	  : MyDatabaseTableSpace);
	ReleaseSysCache(tuple);
	return is_present;
}

static bool
names_present_column(const HwcCacheKey *key)
{
	HeapTuple tuple = SearchSysCacheAttNum(key->table, (AttrNumber) key->attribute);
	Form_pg_attribute column;
	StringInfoData bytes;
	Datum missing;
	bool isnull;
	bool is_present;

	if (!HeapTupleIsValid(tuple))
		return false;
	column = (Form_pg_attribute) GETSTRUCT(tuple);
	missing = SysCacheGetAttr(ATTNUM, tuple, Anum_pg_attribute_attmissingval, &isnull);
	if (!isnull)
		missing = array_get_element(missing, 1, (int[]){1}, -1, column->attlen, column->attbyval,
									column->attalign, &isnull);

	initStringInfo(&bytes);
	appendBinaryStringInfo(&bytes, (const char *) key, offsetof(HwcCacheKey, definition));
	describe_column(&bytes, column, missing, isnull);
	is_present = (uint32) bytes.len <= key->size && memcmp(key, bytes.data, bytes.len) == 0;
	pfree(bytes.data);
	ReleaseSysCache(tuple);
	return is_present;
}

bool
hwc_cache_key_is_current(const HwcCacheKey *key)
{
	return names_present_file(key) && (key->attribute == 0 || names_present_column(key));
}
