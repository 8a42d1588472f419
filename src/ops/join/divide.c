/*
 * divide.c
 *	  Divides a hash join among processes, in the way that the model prefers.
 *
 * A side that is little work is repeated by each process.  Otherwise both sides are divided, and
 * the processes share one table or exchange their rows: see parallel.c.  That reads all inner rows
 * before any outer one, and meets the pairs in another order, so the join must be free to do that.
 *
 * In all these ways a process's key filters either know all keys, or go to a side that it reads for
 * itself.
 */
#include "postgres.h"

#include "optimizer/cost.h"

#include "inspect/worker_safety.h"
#include "ops/divide_join.h"
#include "ops/join/join.h"

static bool
fills_outer(JoinType type)
{
	return type == JOIN_LEFT || type == JOIN_FULL || type == JOIN_ANTI;
}

static Plan *
with_data(Plan *part, HwcJoinPlan data)
{
	if (part != NULL)
		hwc_update_operator_data(part, &data);
	return part;
}

/* Before an empty inner side ends the join, each process may have fetched an outer row. */
static Plan *
repeat_inner(Plan *plan, HwcJoinPlan data, HwcDivision *division)
{
	if (data.outer_first && !fills_outer(data.type) && !data.may_skip && !data.outer_harmless &&
		!hwc_division_takes_risk(division))
		return NULL;
	data.early_outer_rows /= division->processes;
	return with_data(hwc_divide_outer_side(plan, data.type, &hwc_any_split, division), data);
}

static Plan *
repeat_outer(Plan *plan, HwcJoinPlan data, HwcDivision *division)
{
	data.inner_rows /= division->processes;
	return with_data(hwc_divide_inner_side(plan, data.type, division), data);
}

static Plan *
share(Plan *plan, HwcJoinPlan data, bool exchanges, HwcDivision *division)
{
	Plan *part =
		hwc_divided_above(plan, hwc_divide(outerPlan(plan), &hwc_any_split, division), division);
	Plan *inner = hwc_divide(innerPlan(plan), &hwc_any_split, division);

	if (part == NULL ||
		(inner == NULL && !hwc_one_worker_may_run(innerPlan(plan), division->statement)))
		return NULL;
	if (inner != NULL)
		innerPlan(part) = inner;
	part->parallel_aware = true;
	data.exchanges = exchanges;
	data.one_reads_inner = inner == NULL;
	data.build_params = lappend_int(list_copy(data.build_params), division->rescan_param);
	return with_data(part, data);
}

/* The outer side's keys then spare the inner side most of its work, which the model overlooks. */
static bool
is_likely_to_swap(const Plan *plan, const HwcJoinPlan *data)
{
	return outerPlan(plan)->plan_rows <= data->early_outer_rows;
}

static Plan *
divide_batched(Plan *plan, HwcDivision *division)
{
	const HwcJoinPlan *data = hwc_operator_data(plan);
	List *ways =
		list_make2(repeat_inner(plan, *data, division), repeat_outer(plan, *data, division));

	if (data->may_skip && enable_parallel_hash && !is_likely_to_swap(plan, data))
		ways = list_concat(ways, list_make2(share(plan, *data, false, division),
											share(plan, *data, true, division)));
	return hwc_fastest_part(ways, plan, division);
}

static Plan *
share_core_table(Plan *repeating, Plan *serial, HwcDivision *division)
{
	Plan *hash = hwc_divide_inner_child(serial, division);
	Plan *part;

	if (repeating == NULL || hash == NULL || !enable_parallel_hash ||
		!hwc_may_read_ahead(outerPlan(innerPlan(serial)), division))
		return NULL;
	part = hwc_copy_node(repeating);
	innerPlan(part) = hash;
	((Hash *) hash)->rows_total = innerPlan(serial)->plan_rows;
	part->parallel_aware = hash->parallel_aware = true;
	return part;
}

static Plan *
divide_core(Plan *plan, HwcDivision *division)
{
	JoinType type = ((const Join *) plan)->jointype;
	Plan *repeating = NULL;

	if (fills_outer(type) || hwc_may_read_ahead(outerPlan(plan), division))
		repeating = hwc_divide_outer_side(plan, type, &hwc_any_split, division);
	return hwc_fastest_part(list_make3(repeating, hwc_divide_inner_side(plan, type, division),
									   share_core_table(repeating, plan, division)),
							plan, division);
}

Plan *
hwc_divide_join(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	/* Nothing may come between a Hash and its join. */
	if (split->in_order || IsA(plan, Hash))
		return NULL;
	return hwc_is_batched(plan) ? divide_batched(plan, division) : divide_core(plan, division);
}
