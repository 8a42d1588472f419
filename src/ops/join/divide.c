/*
 * divide.c
 *	  Divides a hash join among processes.
 */
#include "postgres.h"

#include "inspect/worker_safety.h"
#include "ops/divide.h"
#include "ops/join/join.h"

Plan *
hwc_divide_join(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	JoinType type;

	if (!hwc_is_batched(plan) || split->in_order)
		return NULL;
	type = ((const HwcJoinPlan *) hwc_operator_data(plan))->type;
	if ((type != JOIN_INNER && type != JOIN_LEFT && type != JOIN_SEMI && type != JOIN_ANTI) ||
		!hwc_workers_may_repeat(innerPlan(plan), division->statement))
		return NULL;
	return hwc_divide_row_by_row(plan, split, division);
}
