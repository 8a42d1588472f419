/*
 * divide.c
 *	  Divides a Unique or a Group, whether it is core's or hwc's.
 */
#include "postgres.h"

#include "ops/divide_sorted.h"
#include "ops/unique/unique.h"

Plan *
hwc_divide_unique(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	HwcUniquePlan data = hwc_describe_unique(hwc_site_of(plan, division)->original);
	HwcSplit keys = {.operators = data.operators, .collations = data.collations};
	ListCell *cell;

	foreach(cell, data.keys)
		keys.columns = lappend_int(keys.columns, lfirst_node(Var, cell)->varattno);
	return hwc_divide_sorted_groups(plan, &keys, split, division);
}
