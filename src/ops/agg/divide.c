/*
 * divide.c
 *	  Divides a grouping among processes.
 */
#include "postgres.h"

#include "ops/agg/agg.h"
#include "ops/divide.h"

Plan *
hwc_divide_agg(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	HwcAggPlan *data = hwc_is_batched(plan) ? hwc_operator_data(plan) : NULL;
	HwcSplit groups = {0};
	Plan *part;
	ListCell *cell;

	if (data == NULL || data->strategy != AGG_HASHED || data->sets != NIL || split->columns != NIL)
		return NULL;
	groups.operators = data->operators;
	groups.collations = data->collations;
	foreach(cell, data->keys)
		groups.columns = lappend_int(groups.columns, lfirst_node(Var, cell)->varattno);
	part = hwc_divided_above(plan, hwc_divide(outerPlan(plan), &groups, division), division);
	if (part == NULL)
		return NULL;
	data->groups /= division->processes;
	hwc_update_operator_data(part, data);
	hwc_run_by_partition(part, division);
	return part;
}
