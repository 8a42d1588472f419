/*
 * key_series.c
 *	  Hands a series of keys to hwc's reader if they are integers, and otherwise to core's B-tree.
 */
#include "postgres.h"

#include "access/genam.h"
#include "lib/qunique.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "access/btree/key_series.h"

/* A call searches for no more keys than this, so that the caller can give up in time. */
#define KEYS_PER_CALL 64

Oid
hwc_btree_equality(Relation index, int column)
{
	Oid type = index->rd_opcintype[column];

	return get_opcode(
		get_opfamily_member(index->rd_opfamily[column], type, type, BTEqualStrategyNumber));
}

/* Integers come in the index's order.  Other values just need their copies beside them. */
static int
compare_keys(const void *first, const void *second, void *argument)
{
	const HwcKeySeries *series = argument;

	CHECK_FOR_INTERRUPTS();
	for (int c = 0; c < series->ncolumns; c++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(series->index), c);
		HwcStorage type = {.length = attribute->attlen};
		Datum a = ((const Datum *) first)[c];
		Datum b = ((const Datum *) second)[c];
		int order;

		if (attribute->attbyval)
			order = ((int64) a > (int64) b) - ((int64) a < (int64) b);
		else if ((order = (int) hwc_value_size(a, type) - (int) hwc_value_size(b, type)) == 0)
			order = memcmp(DatumGetPointer(a), DatumGetPointer(b), hwc_value_size(a, type));
		if (order != 0)
			return order;
	}
	return 0;
}

void
hwc_key_series_begin(HwcKeySeries *series)
{
	Relation index = series->index;
	Size key_size = sizeof(Datum) * series->ncolumns;

	qsort_arg(series->values, series->nkeys, key_size, compare_keys, series);
	series->nkeys =
		(int) qunique_arg(series->values, series->nkeys, key_size, compare_keys, series);

	if (hwc_btree_can_read_columns(index, series->ncolumns))
		series->reader = hwc_btree_reader_create(index, series->table, series->ncolumns);
	if (series->reader)
		return;
	series->scan = hwc_index_beginscan(series->table, index, series->snapshot, series->ncolumns);
	for (int c = 0; c < series->ncolumns; c++)
		ScanKeyEntryInitialize(&series->scan_keys[c], 0, (AttrNumber) (c + 1),
							   BTEqualStrategyNumber, InvalidOid, index->rd_indcollation[c],
							   hwc_btree_equality(index, c), (Datum) 0);
}

static const Datum *
key_at(const HwcKeySeries *series, int key)
{
	return series->values + (Size) key * series->ncolumns;
}

static bool
read_directly(HwcKeySeries *series, HwcEntries *entries)
{
	HwcEntryRequest request = {.wanted = HWC_BATCH_ROWS, .eager = true, .matches = HWC_MATCH_ALL};

	while (!hwc_btree_read(series->reader, entries, &request))
	{
		if (series->given == series->nkeys)
			return false;
		hwc_btree_reader_reset(series->reader);
		series->given_before = series->given;
		for (int i = 0; i < KEYS_PER_CALL && series->given < series->nkeys; i++)
			hwc_btree_reader_add(series->reader, i,
								 (const int64 *) key_at(series, series->given++));
	}
	series->started = entries->count < request.wanted
						  ? series->given
						  : series->given_before + entries->owners[entries->count - 1] + 1;
	return true;
}

static bool
read_through_core(HwcKeySeries *series, HwcEntries *entries)
{
	int last_key = Min(series->started + KEYS_PER_CALL, series->nkeys);

	if (!series->is_in_key && series->started == series->nkeys)
		return false;
	while (entries->count < HWC_BATCH_ROWS && (series->is_in_key || series->started < last_key))
	{
		ItemPointer tid;

		if (!series->is_in_key)
		{
			const Datum *key = key_at(series, series->started++);

			for (int c = 0; c < series->ncolumns; c++)
				series->scan_keys[c].sk_argument = key[c];
			index_rescan(series->scan, series->scan_keys, series->ncolumns, NULL, 0);
		}
		tid = index_getnext_tid(series->scan, ForwardScanDirection);
		series->is_in_key = tid != NULL;
		if (tid)
			hwc_entries_add(entries, 0, NULL, tid, 1);
	}
	return true;
}

bool
hwc_key_series_next(HwcKeySeries *series, HwcEntries *entries)
{
	CHECK_FOR_INTERRUPTS();
	hwc_entries_clear(entries);
	return series->reader ? read_directly(series, entries) : read_through_core(series, entries);
}

void
hwc_key_series_end(HwcKeySeries *series)
{
	if (series->scan)
		index_endscan(series->scan);
}
