/*
 * parts.c
 *	  Totals over the parts of a batch, with which a state is updated once for many rows.
 *
 * Everything here lives in the scratch of the rows.
 */
#include "postgres.h"

#include "expr/aggregates/aggregates.h"
#include "kernel/group.h"

/* Runs are parts if they have so many rows on average, or far more if the groups are few. */
#define RUN_ROWS 2
#define LONG_RUN_ROWS 32

static void
divide_into_runs(const HwcAggRows *rows, HwcAggParts *parts)
{
	HwcRowNumber *starts = hwc_scratch_array(rows->scratch, HwcRowNumber, rows->n + 1);
	uint32 *groups = hwc_scratch_array(rows->scratch, uint32, parts->count);
	int32 *sizes = hwc_scratch_array(rows->scratch, int32, parts->count);

	starts[0] = 0;
	starts[1] = rows->n;
	if (parts->count > 1)
		hwc_find_runs(rows->groups, rows->n, starts);
	for (int r = 0; r < parts->count; r++)
	{
		groups[r] = rows->groups ? rows->groups[starts[r]] : 0;
		sizes[r] = starts[r + 1] - starts[r];
	}
	parts->starts = starts;
	parts->groups = groups;
	parts->sizes = sizes;
}

static void
divide_by_group(const HwcAggRows *rows, HwcAggParts *parts)
{
	uint32 *groups = hwc_scratch_array(rows->scratch, uint32, rows->ngroups);
	int32 *sizes = hwc_scratch_array(rows->scratch, int32, rows->ngroups);

	for (uint32 g = 0; g < rows->ngroups; g++)
		groups[g] = g;
	hwc_count_by_group(rows->groups, rows->n, rows->ngroups, sizes);
	*parts = (HwcAggParts){.count = (int) rows->ngroups, .groups = groups, .sizes = sizes};
}

void
hwc_agg_divide(HwcAggRows *rows)
{
	HwcAggParts *parts = hwc_scratch_array(rows->scratch, HwcAggParts, 1);
	bool are_few = rows->ngroups <= HWC_FEW_GROUPS && rows->ngroups * RUN_ROWS <= (uint32) rows->n;

	parts->count = rows->groups ? hwc_count_runs(rows->groups, rows->n) : 1;
	if (parts->count * (are_few ? LONG_RUN_ROWS : RUN_ROWS) <= rows->n || parts->count == 1)
		divide_into_runs(rows, parts);
	else if (are_few)
		divide_by_group(rows, parts);
	else
		return;
	rows->parts = parts;
}

static bool
sum_parts(const HwcAggRows *rows, const int64 *values, int64 *sums)
{
	const HwcAggParts *parts = rows->parts;

	return parts->starts ? hwc_sum_runs(values, parts->starts, parts->count, sums)
						 : hwc_sum_by_group(values, rows->groups, rows->n, parts->count, sums);
}

const int32 *
hwc_agg_count_parts(const HwcAggRows *rows, const bool *nulls)
{
	const uint8 *flags = (const uint8 *) nulls;
	int64 missing[HWC_BATCH_ROWS];
	int64 sums[HWC_BATCH_ROWS];
	int32 *counts;

	if (nulls == NULL)
		return rows->parts->sizes;
	for (int i = 0, n = rows->n; i < n; i++)
		missing[i] = flags[i];
	sum_parts(rows, missing, sums);

	counts = hwc_scratch_array(rows->scratch, int32, rows->parts->count);
	for (int p = 0; p < rows->parts->count; p++)
		counts[p] = rows->parts->sizes[p] - (int32) sums[p];
	return counts;
}

const int64 *
hwc_agg_sum_parts(const HwcAggRows *rows, const int64 *values, const bool *nulls)
{
	const uint8 *flags = (const uint8 *) nulls;
	int64 present[HWC_BATCH_ROWS];
	int64 *sums;

	if (rows->parts == NULL)
		return NULL;
	for (int i = 0, n = nulls ? rows->n : 0; i < n; i++)
		present[i] = values[i] & ((int64) flags[i] - 1);
	sums = hwc_scratch_array(rows->scratch, int64, rows->parts->count);
	return sum_parts(rows, nulls ? present : values, sums) ? sums : NULL;
}

const HwcRowNumber *
hwc_agg_present_rows(const HwcTransition *transition, const HwcAggRows *rows, HwcRowNumber *room,
					 int *count)
{
	const bool *nulls = transition->nargs > 0 ? rows->columns[transition->args[0]].nulls : NULL;
	Size npresent = 0;

	*count = rows->n;
	if (nulls == NULL)
		return hwc_all_rows;
	for (int i = 0, n = rows->n; i < n; i++)
	{
		room[npresent] = i;
		npresent += !nulls[i];
	}
	*count = (int) npresent;
	return room;
}
