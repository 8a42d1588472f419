/*
 * divide.c
 *	  Divides an HwcLoopJoin or a Merge Join among processes, which each repeat one side.
 */
#include "postgres.h"

#include "ops/divide_join.h"
#include "ops/loop_join/loop_join.h"

/*
 * A merge needs its outer rows in order, and leaves the rest of them when the inner side ends.  By
 * then each process has fetched one more.
 */
static Plan *
divide_merge(Plan *plan, JoinType type, const HwcSplit *split, HwcDivision *division)
{
	HwcSplit ordered = {.in_order = true};

	if (split->columns != NIL || !hwc_may_read_ahead(outerPlan(plan), division))
		return NULL;
	return hwc_divide_outer_side(plan, type, &ordered, division);
}

Plan *
hwc_divide_loop_join(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	const HwcLoopJoinPlan *data;
	List *ways = NIL;

	if (!hwc_is_batched(plan))
		return divide_merge(plan, ((const Join *) plan)->jointype, split, division);
	data = hwc_operator_data(plan);
	if (split->in_order && !data->keeps_order)
		return NULL;
	if (data->merge.comparators != NIL)
		return divide_merge(plan, data->type, split, division);

	/* In place of a Hash Join, it reads no further outer row if there is no inner one. */
	if (data->inner_timing != HWC_INNER_AFTER_FIRST_ROW || data->outer_harmless ||
		hwc_division_takes_risk(division))
		ways = lappend(ways, hwc_divide_outer_side(plan, data->type, split, division));

	/* An outer row's only match does not stop the processes that have the other inner rows. */
	if (!split->in_order && (!data->inner_unique || hwc_division_takes_risk(division)))
		ways = lappend(ways, hwc_divide_inner_side(plan, data->type, division));
	return hwc_fastest_part(ways, plan, division);
}
