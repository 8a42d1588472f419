/*
 * sets.c
 *	  Grouping sets in one table of groups, whose last key says which set a group is of.
 */
#include "postgres.h"

#include "ops/agg/state.h"

static void
add_to_set(HwcAgg *agg, const HwcColumn *columns, int n, int set)
{
	Datum numbers[HWC_BATCH_ROWS];

	for (int i = 0; i < n; i++)
		numbers[i] = set;
	for (int c = 0; c < list_length(agg->input_exprs); c++)
		agg->slice[c] = columns && (c >= agg->nkeys || list_member_int(list_nth(agg->sets, set), c))
							? columns[c]
							: hwc_null_column;
	agg->slice[agg->nkeys - 1] = (HwcColumn){numbers};
	hwc_grouper_add_kind(&agg->grouper, set, agg->slice, n);
}

void
hwc_agg_add_to_sets(HwcAgg *agg, const HwcBatch *batch)
{
	for (int set = 0; set < list_length(agg->sets); set++)
		add_to_set(agg, batch->columns, batch->nrows, set);
}

void
hwc_agg_add_empty_sets(HwcAgg *agg)
{
	agg->only_adds_groups = true;
	for (int set = 0; set < list_length(agg->sets); set++)
		if (list_nth(agg->sets, set) == NIL)
			add_to_set(agg, NULL, 1, set);
	agg->only_adds_groups = false;
}

/* A bit for each argument, the last one's lowest, which is set unless it is a key of the set. */
static int32
grouping_in(const HwcAgg *agg, const GroupingFunc *call, const List *set)
{
	int32 bits = 0;
	ListCell *cell;

	foreach(cell, call->cols)
		bits = bits << 1 | !list_member_int(set, agg->input_of[lfirst_int(cell) - 1]);
	return bits;
}

HwcColumn
hwc_agg_grouping(const HwcAgg *agg, const GroupingFunc *call, HwcGroupBatch *groups)
{
	HwcColumn column = hwc_groups_column(&agg->grouper.table, agg->nkeys - 1, groups->first,
										 groups->batch.nrows, &groups->scratch);

	for (int i = 0; i < groups->batch.nrows; i++)
		column.values[i] = grouping_in(agg, call, list_nth(agg->sets, (int) column.values[i]));
	return column;
}
