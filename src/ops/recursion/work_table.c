/*
 * work_table.c
 *	  A rewindable spool, followed by a collector for small batches.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ops/recursion/work_table.h"

HwcWorkTable *
hwc_work_table_create(const HwcStorage *types, int ncolumns)
{
	HwcWorkTable *table = palloc0(sizeof(HwcWorkTable));

	hwc_spool_init(&table->spool, (Size) work_mem * 1024);
	table->spool.types = types;
	table->spool.ncolumns = ncolumns;
	table->spool.rewindable = true;
	hwc_spool_add_cursor(&table->spool, &table->cursor);
	hwc_collector_init(&table->tail, types, ncolumns);
	return table;
}

void
hwc_work_table_add(HwcWorkTable *table, const HwcBatch *rows)
{
	HwcCollector *tail = &table->tail;
	bool is_small = rows->nrows <= HWC_MAX_COLLECTED_ROWS;

	if (tail->batch.nrows > 0 && (!is_small || hwc_collector_is_full(tail)))
	{
		hwc_spool_append(&table->spool, tail->batch.columns, tail->batch.nrows);
		hwc_collector_clear(tail);
	}
	if (is_small)
		hwc_collector_add(tail, rows);
	else
		hwc_spool_append(&table->spool, rows->columns, rows->nrows);
}

const HwcBatch *
hwc_work_table_read(HwcWorkTable *table)
{
	HwcSpoolCursor *cursor = &table->cursor;

	if (cursor->end < table->spool.nrows)
	{
		hwc_spool_seek(&table->spool, cursor, cursor->end);
		table->batch =
			(HwcBatch){.nrows = (int) (cursor->end - cursor->first), .columns = cursor->columns};
		return &table->batch;
	}
	if (table->tail_is_read || table->tail.batch.nrows == 0)
		return NULL;
	table->tail_is_read = true;
	return &table->tail.batch;
}

void
hwc_work_table_rewind(HwcWorkTable *table)
{
	hwc_spool_rewind(&table->cursor);
	table->tail_is_read = false;
}

void
hwc_work_table_clear(HwcWorkTable *table)
{
	if (table->spool.nrows > 0)
		hwc_spool_clear(&table->spool);
	hwc_collector_clear(&table->tail);
	table->tail_is_read = false;
}
