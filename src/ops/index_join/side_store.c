/*
 * side_store.c
 *	  Translates between a child's columns and the fields of kept rows.
 */
#include "postgres.h"

#include "ops/index_join/side_store.h"

void
hwc_side_store_init(HwcSideStore *store, TupleDesc desc, const Bitmapset *used)
{
	HwcStorage *types = palloc(sizeof(HwcStorage) * desc->natts);
	int nfields = 0;

	*store = (HwcSideStore){.ncolumns = desc->natts,
							.field_of = palloc(sizeof(int) * desc->natts),
							.fields = palloc(sizeof(HwcColumn) * desc->natts),
							.batch.columns = palloc(sizeof(HwcColumn) * desc->natts)};
	for (int c = 0; c < desc->natts; c++)
	{
		store->field_of[c] = bms_is_member(c, used) ? nfields : -1;
		if (store->field_of[c] >= 0)
			types[nfields++] = hwc_storage_of(TupleDescAttr(desc, c)->atttypid);
	}
	hwc_kept_init(&store->rows, types, nfields);
	store->absent = hwc_row_of_nulls(&store->rows.layout);
	hwc_scratch_init(&store->scratch);
}

void
hwc_side_store_clear(HwcSideStore *store)
{
	hwc_kept_clear(&store->rows);
	hwc_scratch_release(&store->scratch);
}

void
hwc_side_store_append(HwcSideStore *store, const HwcBatch *batch, const HwcRowNumber *selection,
					  int n)
{
	for (int c = 0; c < store->ncolumns; c++)
		if (store->field_of[c] >= 0)
			store->fields[store->field_of[c]] = batch->columns[c];
	hwc_kept_append(&store->rows, store->fields, selection, n);
}

const HwcBatch *
hwc_side_store_read(HwcSideStore *store, uint32 first)
{
	HwcBatch *batch = &store->batch;

	hwc_scratch_reset(&store->scratch);
	batch->nrows = (int) Min(store->rows.count - first,
							 (uint32) hwc_rows_per_batch(store->rows.layout.nfields));
	for (int c = 0; c < store->ncolumns; c++)
		batch->columns[c] = store->field_of[c] < 0
								? hwc_null_column
								: hwc_kept_fetch_range(&store->rows, store->field_of[c], first,
													   batch->nrows, &store->scratch);
	return batch;
}

HwcColumn
hwc_side_store_fetch(const HwcSideStore *store, int column, const uint32 *numbers, int n,
					 HwcScratch *scratch)
{
	char *rows[HWC_BATCH_ROWS];

	for (int i = 0; i < n; i++)
		rows[i] = numbers[i] == HWC_ABSENT_ROW ? store->absent : store->rows.rows[numbers[i]];
	return hwc_rows_decode(&store->rows.layout, store->field_of[column], rows, n, scratch);
}
