/*
 * cost.c
 *	  The figures of Unique, Group and HwcUnique.
 */
#include "postgres.h"

#include "model/walk.h"
#include "ops/unique/unique.h"

void
hwc_predict_unique(HwcWork *work)
{
	List *keys = work->batched ? ((const HwcUniquePlan *) work->data)->keys
							   : hwc_describe_unique(work->plan).keys;
	double rows = hwc_predict_streaming_child(work);
	double groups = Min(hwc_predict_examined(work), rows);
	HwcKeyCounts counts = {0};
	ListCell *cell;

	foreach(cell, keys)
		hwc_count_key(&counts, lfirst(cell));
	hwc_cost_keys(work->formula, &counts, rows, work->batched);
	if (!work->batched)
		hwc_formula_execute(work->formula, rows, "rows read", HWC_FIG_ROW);
	hwc_predict_output(work, groups);
}
