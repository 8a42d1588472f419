/*
 * plan.c
 *	  Decides whether a Hash Join, with its Hash node, becomes an HwcRadixJoin.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "utils/lsyscache.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "model/walk.h"
#include "ops/join/join.h"
#include "ops/join/state.h"
#include "ops/loop_join/loop_join.h"
#include "ops/replace.h"
#include "settings.h"

/* Packing so many inner values takes the time that HwcRadixJoin saves on one row of either side. */
#define VALUES_PER_PROBE 20
#define VALUES_PER_INSERTION 8

/* Batches of wider rows are so short that the work for each column outweighs all gain. */
#define MAX_COLUMNS 256

/*
 * Core skips the build if the outer side is empty.  Finding that out would start the outer side
 * without the key filters, so the build comes first unless it costs so many times as much.
 */
#define MAX_WASTED_BUILD 2

/* Of the rows that the inner side is expected to work on; see early_outer_rows(). */
#define EARLY_OUTER_SHARE (1.0 / 64)
#define MIN_EARLY_OUTER_ROWS 256

/* Reading them is cheap at this share of the inner side's cost. */
#define EARLY_OUTER_COST_SHARE 0.05

static bool
can_run(HashJoin *join)
{
	ListCell *cell;

	/* An operator that is not strict could match NULLs. */
	foreach(cell, join->hashclauses)
		if (!func_strict(((OpExpr *) lfirst(cell))->opfuncid))
			return false;
	return innerPlan(join)->initPlan == NIL &&
		   !hwc_uses_special_columns((Node *) hwc_plan_expressions(&join->join.plan));
}

static bool
suits_batches(HashJoin *join, const HwcPlace *place)
{
	Plan *plan = &join->join.plan;

	/* Where pairs go through the conditions one at a time, core does that faster. */
	if (HWC_IS_RIGHT_SEMI(join->join.jointype) &&
		!hwc_runs_in_batches((Node *) join->join.joinqual))
		return false;
	return !place->lazy || (hwc_streams_batches(outerPlan(plan)) &&
							hwc_runs_in_batches((Node *) hwc_plan_expressions(plan)));
}

/* Could many outer rows pass the key filter, if there is one, and still not be returned? */
static bool
may_drop_extracted_rows(const HashJoin *join)
{
	JoinType type = join->join.jointype;
	ListCell *cell;

	if (type == JOIN_ANTI || join->join.plan.qual != NIL)
		return true;
	if (type == JOIN_LEFT || type == JOIN_FULL)
		return false;
	foreach(cell, join->hashkeys)
	{
		const Node *key = lfirst(cell);

		if (!IsA(IsA(key, RelabelType) ? (const Node *) ((const RelabelType *) key)->arg : key,
				 Var))
			return true;
	}
	return join->join.joinqual != NIL;
}

/*
 * Core takes a whole tuple apart only once it has a match, while hwc does so first.  Could the join
 * drop enough wide rows, on either side, for that to be a loss?
 */
static bool
may_unpack_in_vain(const HashJoin *join, const HwcPredictor *survey)
{
	const Plan *outer = outerPlan(join);
	const Plan *inner = outerPlan(innerPlan(join));
	int inner_columns = list_length(inner->targetlist);

	if (hwc_join_returns_wide_rows(&join->join.plan) && may_drop_extracted_rows(join) &&
		hwc_returns_whole_tuples(survey, outer))
		return true;
	return join->join.jointype != JOIN_RIGHT && join->join.jointype != JOIN_FULL &&
		   inner_columns > VALUES_PER_INSERTION &&
		   inner->plan_rows * inner_columns > VALUES_PER_PROBE * outer->plan_rows &&
		   hwc_returns_whole_tuples(survey, inner);
}

static CustomScan *
make_node(HashJoin *join, const HwcJoinPlan *data, const HwcPlace *place)
{
	CustomScan *node = hwc_make_node(&join->join.plan, &hwc_join_operator, data, place);

	/* The Hash node passes on its child's columns unchanged. */
	innerPlan(node) = outerPlan(innerPlan(join));
	return node;
}

static bool
may_skip_work(HashJoin *join, const HwcPlace *place)
{
	Plan *plan = &join->join.plan;

	if (place->effects.calls > 0)
		return false;
	return (hwc_expr_is_harmless_in((Node *) list_make2(join->hashclauses, join->join.joinqual),
									plan) &&
			hwc_plan_cannot_fail(outerPlan(plan)) && hwc_plan_cannot_fail(innerPlan(plan))) ||
		   hwc_take_risk(place);
}

/* The most rows that any node reads or returns. */
static double
most_rows_in(Plan *plan, const HwcPlace *place)
{
	double rows = plan->plan_rows;
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, SeqScan))
		return hwc_table_size(place->survey, ((Scan *) plan)->scanrelid).tuples;
	foreach(cell, hwc_plan_children(plan))
		rows = fmax(rows, most_rows_in(*(Plan **) lfirst(cell), place));
	return rows;
}

/*
 * An inner side that is much work gains most from the outer's keys if it has them from the start.
 * It would otherwise have finished its scans, its groupings and its own tables.  So the first outer
 * rows are read before it, if they may well be all, or if that costs next to nothing.
 */
static double
early_outer_rows(Plan *plan, bool builds_first, const HwcPlace *place)
{
	const Plan *outer = outerPlan(plan);
	double rows = EARLY_OUTER_SHARE * most_rows_in(innerPlan(plan), place);
	Cost cost = outer->startup_cost +
				(outer->total_cost - outer->startup_cost) * hwc_share(rows, outer->plan_rows);

	if (place->effects.repeated || rows < MIN_EARLY_OUTER_ROWS)
		return 0;
	if (!builds_first && outer->plan_rows <= 2 * rows)
		return rows;
	return cost < EARLY_OUTER_COST_SHARE * innerPlan(plan)->total_cost ? rows : 0;
}

/* Does the inner side depend on a parameter that the outer rows and their keys do not? */
static bool
has_steadier_outer_side(const HashJoin *join)
{
	return !join->join.plan.parallel_aware &&
		   !bms_is_subset(innerPlan(join)->extParam, outerPlan(join)->extParam) &&
		   !contain_subplans((Node *) join->hashkeys) &&
		   bms_is_empty(pull_paramids((Expr *) join->hashkeys));
}

static Plan *
replace_join(HashJoin *join, const HwcPlace *place)
{
	Plan *plan = &join->join.plan;
	Hash *hash = castNode(Hash, innerPlan(plan));
	HwcJoinPlan data;
	Plan *searching;

	if (!hwc_join_enabled)
		return hwc_refuse(plan, "hwc.enable_join is off");
	if (!can_run(join))
		return hwc_refuse(plan, "it has a non-strict operator, an initplan or a system column");
	if ((searching = hwc_search_in_place_of_hash(join, place)) != NULL)
		return searching;
	if (!hwc_force && !suits_batches(join, place))
		return hwc_refuse(plan, "its conditions would run a row at a time");
	if (!hwc_force && list_length(plan->targetlist) > MAX_COLUMNS)
		return hwc_refuse(plan, "its rows have too many columns to gain from batches");
	if (!hwc_force && may_unpack_in_vain(join, place->survey))
		return hwc_refuse(plan, "core reads only the keys of the wide rows that it drops");

	data =
		(HwcJoinPlan){.type = join->join.jointype,
					  .inner_unique = join->join.inner_unique,
					  .outer_first = outerPlan(plan)->startup_cost < hash->plan.total_cost,
					  .outer_harmless = hwc_plan_is_harmless(outerPlan(plan)),
					  .is_read_through = !place->lazy,
					  .is_steady = !place->effects.repeated || bms_is_empty(hash->plan.allParam),
					  .inner_rows = plan->parallel_aware ? hash->rows_total : hash->plan.plan_rows,
					  .build_params = hwc_parameter_list(hash->plan.allParam),
					  .clauses = join->hashclauses,
					  .conditions = join->join.joinqual};
	if (hwc_if_faster(plan, make_node(join, &data, place), place) == NULL)
		return NULL;

	data.may_skip = may_skip_work(join, place);
	data.builds_first =
		data.may_skip && hash->plan.total_cost <= MAX_WASTED_BUILD * outerPlan(plan)->total_cost;
	if (data.may_skip)
		data.early_outer_rows = early_outer_rows(plan, data.builds_first, place);
	data.may_keep_outer = data.may_skip && !data.is_steady && has_steadier_outer_side(join);
	return &make_node(join, &data, place)->scan.plan;
}

static Plan *
replace(Plan *plan, const HwcPlace *place)
{
	if (IsA(plan, Hash))
		return hwc_refuse(plan, "it is part of the Hash Join");
	return replace_join((HashJoin *) plan, place);
}

static bool
has_trait(const Plan *plan, HwcTrait trait)
{
	switch (trait)
	{
		case HWC_MAY_GIVE_BATCHES:
		case HWC_RESTARTS_SLOWLY:
			return IsA(plan, HashJoin);
		case HWC_LEAVES_ROWS_PACKED:
			return IsA(plan, Hash) || hwc_join_returns_wide_rows(plan);
		default:
			return false;
	}
}

/* Will the join fetch one outer row to see if there is any, and perhaps no more? */
static bool
may_abandon_outer(const Join *join)
{
	return join->jointype != JOIN_LEFT && join->jointype != JOIN_FULL &&
		   join->jointype != JOIN_ANTI;
}

static void
place_child(Plan *parent, const Plan *child, const HwcPlace *above, HwcPlace *place)
{
	bool is_outer = child == outerPlan(parent);

	if (IsA(parent, Hash) || !is_outer)
		place->demand = HWC_DEMAND_ALL;
	else if (!may_abandon_outer((const Join *) parent))
		place->demand = above->demand;
	if (IsA(parent, HashJoin))
		hwc_find_used_columns(parent, is_outer ? OUTER_VAR : INNER_VAR, place);
}

static void
add_actuals(const HwcNodeStats *stats, HwcActual *actual)
{
	actual->rejected_pairs = (double) stats->sums[HWC_JOIN_STAT_CONDITION_REMOVED];
}

static const HwcPlanField fields[] = {
	HWC_SCALAR_FIELD(HwcJoinPlan, type),
	HWC_SCALAR_FIELD(HwcJoinPlan, inner_unique),
	HWC_SCALAR_FIELD(HwcJoinPlan, outer_first),
	HWC_SCALAR_FIELD(HwcJoinPlan, builds_first),
	HWC_SCALAR_FIELD(HwcJoinPlan, outer_harmless),
	HWC_SCALAR_FIELD(HwcJoinPlan, may_skip),
	HWC_SCALAR_FIELD(HwcJoinPlan, is_read_through),
	HWC_SCALAR_FIELD(HwcJoinPlan, is_steady),
	HWC_SCALAR_FIELD(HwcJoinPlan, may_keep_outer),
	HWC_SCALAR_FIELD(HwcJoinPlan, exchanges),
	HWC_SCALAR_FIELD(HwcJoinPlan, one_reads_inner),
	HWC_SCALAR_FIELD(HwcJoinPlan, builds_on_outer),
	HWC_SCALAR_FIELD(HwcJoinPlan, early_outer_rows),
	HWC_SCALAR_FIELD(HwcJoinPlan, inner_rows),
	HWC_NODE_FIELD(HwcJoinPlan, build_params),
	HWC_EXPR_FIELD(HwcJoinPlan, clauses),
	HWC_EXPR_FIELD(HwcJoinPlan, conditions),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_join_operator = {
	.custom_scan = {"HwcRadixJoin", hwc_node_create},
	.totals = "join",
	.methods = &hwc_join_methods,
	.fields = fields,
	.data_size = sizeof(HwcJoinPlan),
	.replaces = {T_HashJoin, T_Hash},
	.replace = replace,
	.has_trait = has_trait,
	.predict_core = hwc_predict_core_join,
	.place_child = place_child,
	.divide = hwc_divide_join,
	.predict = hwc_predict_join,
	.add_actuals = add_actuals,
};
