/*
 * key.c
 *	  Makes the keys of cached columns.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/catalog.h"
#include "miscadmin.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "access/heap/reader.h"
#include "cache/key.h"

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
	if (table->rd_createSubid != InvalidSubTransactionId ||
		HWC_FIRST_NEW_FILE_SUBID(table) != InvalidSubTransactionId)
		return "this transaction has created, truncated or rewritten it";
	if (HWC_SNAPSHOTS_EXPIRE)
		return "old_snapshot_threshold is set";
	if (MaxHeapTuplesPerPage > HWC_BATCH_ROWS)
		return "the server's pages are too large";
	return NULL;
}

static void
describe_column(StringInfo bytes, TupleDesc desc, AttrNumber attribute)
{
	Form_pg_attribute column = TupleDescAttr(desc, attribute - 1);
	HwcStorage storage = {.length = column->attlen, .by_value = column->attbyval};
	bool isnull;
	Datum missing = getmissingattr(desc, attribute, &isnull);
	HwcCacheKey *key;

	if (!isnull && storage.by_value)
		appendBinaryStringInfo(bytes, (char *) &missing, sizeof(missing));
	else if (!isnull)
		appendBinaryStringInfo(bytes, DatumGetPointer(missing),
							   (int) hwc_value_size(missing, storage));
	key = (HwcCacheKey *) bytes->data;
	key->attribute = attribute;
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
		describe_column(&bytes, RelationGetDescr(table), attribute);
	if (expression)
		appendStringInfoString(&bytes, expression);
	((HwcCacheKey *) bytes.data)->size = bytes.len;
	return (HwcCacheKey *) bytes.data;
}

bool
hwc_cache_key_is_current(const HwcCacheKey *key, Relation table)
{
	HwcCacheKey *current;
	bool is_current;

	if (key->attribute > RelationGetNumberOfAttributes(table))
		return false;
	current = hwc_cache_key(table, (AttrNumber) key->attribute, NULL);
	is_current =
		current->size <= key->size && memcmp(&key->database, &current->database,
											 current->size - offsetof(HwcCacheKey, database)) == 0;
	pfree(current);
	return is_current;
}
