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

#include "expr/shape.h"
#include "inspect/worker_safety.h"
#include "model/groups.h"
#include "ops/divide_join.h"
#include "ops/join/join.h"
#include "settings.h"

/* An outer side of at most this share of the inner rows takes its place in the table. */
#define SWAPPED_SHARE 0.25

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

/* Each run of the gather gives a process other inner rows, and so other keys for its filters. */
static Plan *
repeat_outer(Plan *plan, HwcJoinPlan data, HwcDivision *division)
{
	data.is_steady &= !hwc_site_of(plan, division)->place.effects.repeated;
	data.inner_rows /= division->processes;
	return with_data(hwc_divide_inner_side(plan, data.type, division), data);
}

/* The ways with both sides divided: one that exchanges them, and one that shares a table. */
static List *
share(Plan *plan, HwcJoinPlan data, HwcDivision *division)
{
	Plan *outer = hwc_divide(outerPlan(plan), &hwc_any_split, division);
	Plan *inner = hwc_divide(innerPlan(plan), &hwc_any_split, division);
	HwcJoinPlan exchanging;
	Plan *part;

	if (outer == NULL ||
		(inner == NULL && !hwc_one_worker_may_run(innerPlan(plan), division->statement)))
		return NIL;
	part = hwc_divided_above(plan, outer, division);
	part->parallel_aware = true;
	if (inner != NULL)
		innerPlan(part) = inner;
	data.one_reads_inner = inner == NULL;
	data.builds_on_outer &= inner != NULL;
	data.build_params = lappend_int(list_copy(data.build_params), division->rescan_param);
	exchanging = data;
	exchanging.exchanges = true;
	return list_make2(with_data(hwc_copy_node(part), exchanging), with_data(part, data));
}

static bool
may_have_frequent_key(const Plan *outer, List *clauses, const HwcDivision *division)
{
	const HwcSite *site = hwc_site_of(outer, division);
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, clauses)
	{
		const Var *key = (const Var *) hwc_strip_relabel(linitial(lfirst_node(OpExpr, cell)->args));

		if (IsA(key, Var))
			columns = bms_add_member(columns, key->varattno);
	}
	return site == NULL || hwc_estimate_largest_group(division->survey, site->original, columns) >
							   HWC_MAX_SWAPPED_ROWS_PER_KEY;
}

/* Would the serial join swap its sides, if the estimates are right?  See swap.c. */
static bool
expects_swap(const Plan *plan, const HwcJoinPlan *data, const HwcDivision *division)
{
	if (outerPlan(plan)->plan_rows > Max(data->early_outer_rows, data->inner_rows * SWAPPED_SHARE))
		return false;
	return (data->type != JOIN_SEMI && data->type != JOIN_ANTI) ||
		   !may_have_frequent_key(outerPlan(plan), data->clauses, division);
}

static Plan *
divide_batched(Plan *plan, HwcDivision *division)
{
	const HwcJoinPlan *data = hwc_operator_data(plan);
	HwcJoinPlan shared = *data;
	List *ways = NIL;

	if (data->may_skip && enable_parallel_hash)
	{
		shared.builds_on_outer = expects_swap(plan, data, division);
		ways = share(plan, shared, division);
	}
	if (ways == NIL || !hwc_force)
		ways = list_concat(ways, list_make2(repeat_inner(plan, *data, division),
											repeat_outer(plan, *data, division)));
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
