/*
 * collector.c
 *	  Copies the rows of small batches into one flat batch.
 *
 * The arrays last as long as the collector.  By-reference values are in its scratch.
 */
#include "postgres.h"

#include "ops/recursion/collector.h"

/* A batch of wide rows ends early. */
#define MAX_COPIED_BYTES ((Size) 64 << 10)

void
hwc_collector_init(HwcCollector *collector, const HwcStorage *types, int ncolumns)
{
	*collector = (HwcCollector){.types = types,
								.ncolumns = ncolumns,
								.batch.columns = palloc(sizeof(HwcColumn) * ncolumns),
								.nulls = palloc(sizeof(bool) * HWC_BATCH_ROWS * ncolumns)};
	for (int c = 0; c < ncolumns; c++)
		collector->batch.columns[c] = (HwcColumn){palloc(sizeof(Datum) * HWC_BATCH_ROWS)};
	hwc_scratch_init(&collector->scratch);
}

void
hwc_collector_add(HwcCollector *collector, const HwcBatch *rows)
{
	int first = collector->batch.nrows;

	Assert(rows->nrows <= HWC_MAX_COLLECTED_ROWS && !hwc_collector_is_full(collector));
	for (int c = 0; c < collector->ncolumns; c++)
	{
		HwcColumn source = rows->columns[c];
		HwcColumn *column = &collector->batch.columns[c];
		bool *nulls = collector->nulls + (Size) c * HWC_BATCH_ROWS;
		HwcStorage type = collector->types[c];

		hwc_column_flatten(&source, rows->nrows, &collector->scratch);
		for (int i = 0; i < rows->nrows; i++)
		{
			Datum value = 0;

			if ((nulls[first + i] = hwc_is_null(&source, i)))
				column->nulls = nulls;
			else if (type.by_value)
				value = source.values[i];
			else
				value = hwc_value_import(source.values[i], type, &collector->scratch);
			column->values[first + i] = value;
		}
	}
	collector->batch.nrows += rows->nrows;
}

bool
hwc_collector_is_full(const HwcCollector *collector)
{
	return collector->batch.nrows > HWC_BATCH_ROWS - HWC_MAX_COLLECTED_ROWS ||
		   collector->scratch.used > MAX_COPIED_BYTES;
}

void
hwc_collector_clear(HwcCollector *collector)
{
	collector->batch.nrows = 0;
	for (int c = 0; c < collector->ncolumns; c++)
		collector->batch.columns[c] = (HwcColumn){collector->batch.columns[c].values};
	hwc_scratch_reset(&collector->scratch);
}
