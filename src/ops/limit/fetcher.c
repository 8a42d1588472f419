/*
 * fetcher.c
 *	  Finds rows again by their locators, and copies the wanted columns.
 *
 * The scans below have seen these rows under the same snapshot, so nothing can have removed them,
 * and they have passed row security.  A NULL locator comes from an outer join.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "access/heap/locator.h"
#include "ops/limit/fetcher.h"

/* A batch of wide rows ends early. */
#define MAX_COPIED_BYTES ((Size) 256 << 10)

typedef struct LateTable
{
	HwcLateColumns plan;
	HwcColumn *columns; /* its part of the batch's */
} LateTable;

struct HwcLateFetcher
{
	EState *estate;
	HwcBatch *batch;
	int ntables;
	LateTable *tables;
	HwcScratch scratch;
	Datum values[MaxHeapAttributeNumber];
	bool nulls[MaxHeapAttributeNumber];
};

HwcLateFetcher *
hwc_late_fetcher_create(HwcNode *node, HwcBatch *batch, int first_column)
{
	List *late = hwc_limit_plan(node)->late;
	HwcLateFetcher *fetcher = palloc(sizeof(HwcLateFetcher));

	fetcher->estate = node->css.ss.ps.state;
	fetcher->batch = batch;
	fetcher->ntables = list_length(late);
	fetcher->tables = palloc(sizeof(LateTable) * fetcher->ntables);
	for (int t = 0; t < fetcher->ntables; t++)
	{
		fetcher->tables[t] = (LateTable){.plan = hwc_late_columns(list_nth(late, t)),
										 .columns = batch->columns + first_column};
		first_column += list_length(fetcher->tables[t].plan.outputs);
	}
	hwc_scratch_init(&fetcher->scratch);
	return fetcher;
}

/* The position in the plan's lists of the scan that a row has come from. */
static int
scan_of(const HwcLateFetcher *fetcher, const HwcLateColumns *plan, int row)
{
	int position = 0;

	while (plan->scan > 0 && list_nth_int(plan->scans, position) !=
								 DatumGetInt32(fetcher->batch->columns[plan->scan - 1].values[row]))
		position++;
	return position;
}

static void
fetch_row(HwcLateFetcher *fetcher, const LateTable *table, int row)
{
	const HwcColumn *locators = &fetcher->batch->columns[table->plan.locator - 1];
	int scan;
	Relation relation;
	HeapTupleData tuple;
	Buffer buffer;
	ListCell *cell;

	if (hwc_is_null(locators, row))
		return;
	scan = scan_of(fetcher, &table->plan, row);
	relation = ExecOpenScanRelation(fetcher->estate, list_nth_int(table->plan.scans, scan), 0);
	buffer = hwc_heap_locate(relation, fetcher->estate->es_snapshot,
							 (ItemPointer) DatumGetPointer(locators->values[row]), &tuple);
	heap_deform_tuple(&tuple, RelationGetDescr(relation), fetcher->values, fetcher->nulls);
	foreach(cell, list_nth(table->plan.attributes, scan))
	{
		HwcColumn *column = &table->columns[foreach_current_index(cell)];
		int a = lfirst_int(cell) - 1;
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(relation), a);
		HwcStorage type = {.length = attribute->attlen,
						   .by_value = attribute->attbyval,
						   .align = (uint8) hwc_alignment(attribute->attalign)};

		column->nulls[row] = fetcher->nulls[a];
		if (!fetcher->nulls[a])
			column->values[row] = hwc_value_import(fetcher->values[a], type, &fetcher->scratch);
	}
	ReleaseBuffer(buffer);
}

static void
start_with_nulls(HwcLateFetcher *fetcher, const LateTable *table, int nrows)
{
	for (int c = 0; c < list_length(table->plan.outputs); c++)
		table->columns[c] = hwc_column_repeat((Datum) 0, true, nrows, &fetcher->scratch);
}

int
hwc_late_fetch(HwcLateFetcher *fetcher, int first, int end)
{
	Size byte_limit;
	int row;

	hwc_scratch_reset(&fetcher->scratch);
	for (int t = 0; t < fetcher->ntables; t++)
		start_with_nulls(fetcher, &fetcher->tables[t], end);
	byte_limit = fetcher->scratch.used + MAX_COPIED_BYTES;
	for (row = first; row < end && fetcher->scratch.used < byte_limit; row++)
	{
		CHECK_FOR_INTERRUPTS();
		for (int t = 0; t < fetcher->ntables; t++)
			fetch_row(fetcher, &fetcher->tables[t], row);
	}
	return row;
}
