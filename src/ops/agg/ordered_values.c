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

static void
find_changes(HwcOrdered *ordered, bool *changed)
{
	memset(changed, false, ordered->held.nrows);
	for (int c = 0; c <= ordered->nargs; c++)
		hwc_changes_find(&ordered->changes[c], &ordered->held.columns[c], ordered->held.nrows,
						 changed);
}

static void
drop_repeats(HwcOrdered *ordered)
{
	HwcBatch *held = &ordered->held;
	HwcRowNumber selected[HWC_BATCH_ROWS];
	bool changed[HWC_BATCH_ROWS];
	int n = 0;

	find_changes(ordered, changed);
	for (int i = 0; i < held->nrows; i++)
	{
		selected[n] = i;
		n += changed[i];
	}
	for (int c = 0; c <= ordered->nargs; c++)
		held->columns[c] = hwc_column_gather(&held->columns[c], selected, n, &ordered->scratch);
	held->nrows = n;
}

bool
hwc_ordered_hold(HwcOrdered *ordered)
{
	while (ordered->next == ordered->held.nrows)
	{
		const HwcBatch *batch = ordered->sorting ? hwc_sorter_next(ordered->sorter) : NULL;

		if (batch == NULL)
			return false;
		CHECK_FOR_INTERRUPTS();
		hwc_scratch_reset(&ordered->scratch);
		ordered->next = 0;
		ordered->held.nrows = batch->nrows;
		for (int c = 0; c <= ordered->nargs; c++)
		{
			ordered->held.columns[c] = batch->columns[c];
			hwc_column_flatten(&ordered->held.columns[c], batch->nrows, &ordered->scratch);
		}
		if (ordered->run_starts)
			find_changes(ordered, ordered->run_starts);
		else if (ordered->changes)
			drop_repeats(ordered);
	}
	return true;
}
