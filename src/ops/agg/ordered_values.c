/*
 * ordered_values.c
 *	  The sorted values of an ordered aggregate or a percentile, on their way in and out.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ops/agg/ordered.h"

void
hwc_ordered_sort(HwcOrdered *ordered, const HwcColumn *columns, int n)
{
	if (!ordered->sorting)
		hwc_sorter_start(ordered->sorter, (HwcSortOptions){ordered->limit, HWC_SORT_UNBOUNDED});
	ordered->sorting = true;
	hwc_sorter_add(ordered->sorter, columns, 0, n);
}

static int
select_distinct(HwcOrdered *ordered, const HwcBatch *batch, HwcRowNumber *selected)
{
	bool changed[HWC_BATCH_ROWS] = {false};
	int n = 0;

	for (int c = 0; c <= ordered->nargs; c++)
		hwc_changes_find(&ordered->changes[c], &batch->columns[c], batch->nrows, changed);
	for (int i = 0; i < batch->nrows; i++)
	{
		selected[n] = i;
		n += changed[i];
	}
	return n;
}

bool
hwc_ordered_hold(HwcOrdered *ordered)
{
	HwcRowNumber selected[HWC_BATCH_ROWS];

	while (ordered->next == ordered->held.nrows)
	{
		const HwcBatch *batch = ordered->sorting ? hwc_sorter_next(ordered->sorter) : NULL;

		if (batch == NULL)
			return false;
		CHECK_FOR_INTERRUPTS();
		hwc_scratch_reset(&ordered->scratch);
		ordered->next = 0;
		ordered->held.nrows =
			ordered->changes ? select_distinct(ordered, batch, selected) : batch->nrows;
		for (int c = 0; c <= ordered->nargs; c++)
			ordered->held.columns[c] =
				hwc_column_gather(&batch->columns[c], ordered->changes ? selected : hwc_all_rows,
								  ordered->held.nrows, &ordered->scratch);
	}
	return true;
}
