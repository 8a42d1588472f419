/*
 * local.c
 *	  Collects a plan's rows into batches.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "remote/spread/local.h"

/* A batch of wide rows ends early. */
#define MAX_COPIED_BYTES ((Size) 256 << 10)

struct HwcLocalRows
{
	PlanState *plan;
	bool finished;
	int ncolumns;
	HwcStorage *types;
	HwcScratch scratch;
	HwcBatch batch;
};

HwcLocalRows *
hwc_local_rows_create(PlanState *plan)
{
	TupleDesc desc = ExecGetResultType(plan);
	HwcLocalRows *rows = palloc0(sizeof(HwcLocalRows));

	rows->plan = plan;
	rows->ncolumns = desc->natts;
	rows->types = palloc(sizeof(HwcStorage) * desc->natts);
	for (int c = 0; c < desc->natts; c++)
		rows->types[c] = hwc_storage_of(TupleDescAttr(desc, c)->atttypid);
	rows->batch.columns = palloc0(sizeof(HwcColumn) * desc->natts);
	hwc_scratch_init(&rows->scratch);
	return rows;
}

static void
append_row(HwcLocalRows *rows, TupleTableSlot *slot)
{
	int row = rows->batch.nrows++;

	slot_getallattrs(slot);
	for (int c = 0; c < rows->ncolumns; c++)
	{
		HwcColumn *column = &rows->batch.columns[c];
		HwcStorage type = rows->types[c];

		if (slot->tts_isnull[c])
		{
			if (column->nulls == NULL)
				column->nulls =
					memset(hwc_scratch_alloc(&rows->scratch, HWC_BATCH_ROWS), 0, HWC_BATCH_ROWS);
			column->nulls[row] = true;
			column->values[row] = (Datum) 0;
		}
		else if (type.by_value)
			column->values[row] = hwc_sign_extend(slot->tts_values[c], type.length);
		else
			column->values[row] = hwc_value_import(slot->tts_values[c], type, &rows->scratch);
	}
}

/* The plan may allocate what it keeps in the current context, so that has to be the query's. */
static TupleTableSlot *
next_row(PlanState *plan)
{
	MemoryContext caller = MemoryContextSwitchTo(plan->state->es_query_cxt);
	TupleTableSlot *slot = ExecProcNode(plan);

	MemoryContextSwitchTo(caller);
	return slot;
}

HwcBatch *
hwc_local_rows_next(void *argument)
{
	HwcLocalRows *rows = argument;
	Size byte_limit;

	hwc_scratch_reset(&rows->scratch);
	for (int c = 0; c < rows->ncolumns; c++)
		rows->batch.columns[c] =
			(HwcColumn){hwc_scratch_array(&rows->scratch, Datum, HWC_BATCH_ROWS)};
	byte_limit = rows->scratch.used + MAX_COPIED_BYTES;

	rows->batch.nrows = 0;
	while (!rows->finished && rows->batch.nrows < HWC_BATCH_ROWS && rows->scratch.used < byte_limit)
	{
		TupleTableSlot *slot = next_row(rows->plan);

		rows->finished = TupIsNull(slot);
		if (!rows->finished)
			append_row(rows, slot);
	}
	return rows->batch.nrows > 0 ? &rows->batch : NULL;
}
