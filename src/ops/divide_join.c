/*
 * divide_join.c
 *	  Divides one side of a join, and has every process repeat the other.
 */
#include "postgres.h"

#include "inspect/harm.h"
#include "inspect/worker_safety.h"
#include "ops/divide_join.h"

/* The parameters that a join sets for its inner side. */
static Bitmapset *
loop_parameters(const Plan *join)
{
	Bitmapset *parameters = NULL;
	ListCell *cell;

	foreach(cell, IsA(join, NestLoop) ? ((const NestLoop *) join)->nestParams : NIL)
		parameters = bms_add_member(parameters, lfirst_node(NestLoopParam, cell)->paramno);
	return parameters;
}

Plan *
hwc_divide_outer_side(Plan *join, JoinType type, const HwcSplit *split, HwcDivision *division)
{
	if ((type != JOIN_INNER && type != JOIN_LEFT && type != JOIN_SEMI && type != JOIN_ANTI) ||
		!hwc_workers_may_repeat_for(innerPlan(join), loop_parameters(join), division->statement))
		return NULL;
	return hwc_divide_row_by_row(join, split, division);
}

Plan *
hwc_divide_inner_child(Plan *join, HwcDivision *division)
{
	if (IsA(innerPlan(join), Hash))
		return hwc_divide_row_by_row(innerPlan(join), &hwc_any_split, division);
	return hwc_divide(innerPlan(join), &hwc_any_split, division);
}

Plan *
hwc_divide_inner_side(Plan *join, JoinType type, HwcDivision *division)
{
	Plan *inner;
	Plan *part;

	if (type == JOIN_LEFT || type == JOIN_FULL || type == JOIN_SEMI || type == JOIN_ANTI ||
		!hwc_workers_may_repeat(outerPlan(join), division->statement) ||
		(inner = hwc_divide_inner_child(join, division)) == NULL)
		return NULL;
	part = hwc_divided_copy(join, division);
	innerPlan(part) = inner;
	return part;
}

bool
hwc_may_read_ahead(const Plan *side, HwcDivision *division)
{
	const HwcSite *site = hwc_site_of(side, division);

	return site != NULL &&
		   (hwc_plan_is_harmless(site->original) || hwc_division_takes_risk(division));
}
