/*
 * mode.c
 *	  mode(): the first of the longest runs among a group's sorted values.
 */
#include "postgres.h"

#include "ops/agg/ordered.h"

/* Reads a group's values, of which there is at least one. */
static Datum
find_mode(HwcOrdered *ordered, int64 count, HwcStorage type, HwcScratch *scratch)
{
	Datum mode = (Datum) 0;
	int64 longest = 0;
	int64 length = 0;
	bool is_ahead = false; /* is the current run the longest? */

	while (count > 0 && hwc_ordered_hold(ordered))
	{
		int end = ordered->next + (int) Min(count, ordered->held.nrows - ordered->next);
		int winner = -1;

		count -= end - ordered->next;
		for (int row = ordered->next; row < end; row++)
		{
			if (ordered->run_starts[row])
			{
				length = 0;
				is_ahead = false;
			}
			if (++length <= longest)
				continue;
			winner = is_ahead ? winner : row;
			is_ahead = true;
			longest = length;
		}
		if (winner >= 0)
			mode = hwc_value_import(ordered->held.columns[1].values[winner], type, scratch);
		ordered->next = end;
	}
	return mode;
}

HwcColumn
hwc_mode_results(HwcOrdered *ordered, const HwcAggRows *groups, uint32 first, int n,
				 HwcScratch *scratch)
{
	HwcStorage type = hwc_sorter_keys(ordered->sorter)->keys[1].type;
	HwcColumn modes = {.values = hwc_scratch_array(scratch, Datum, n),
					   .nulls = hwc_scratch_array(scratch, bool, n)};

	for (int i = 0; i < n; i++)
	{
		int64 count = *hwc_ordered_count(ordered, groups, first + i);

		modes.nulls[i] = count == 0;
		modes.values[i] = find_mode(ordered, count, type, scratch);
	}
	return modes;
}
