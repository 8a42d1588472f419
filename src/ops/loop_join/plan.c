/*
 * plan.c
 *	  Decides whether a Nested Loop, a Merge Join or a Hash Join becomes an HwcLoopJoin.
 *
 * Core picks a Nested Loop where it expects a row or two, and that is the estimate which is most
 * often wrong.  So the model is asked only where a side is certain to be small.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "cost/joins.h"
#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "model/walk.h"
#include "ops/index_scan/plan.h"
#include "ops/loop_join/loop_join.h"
#include "ops/loop_join/state.h"
#include "ops/loop_join/terms.h"
#include "ops/single_rows.h"
#include "settings.h"

/* A join that is started over more often is judged by the model, which prices its restarts. */
#define FEW_LOOPS 16

/* Core expects a third of all pairs to pass an inequality. */
#define PAIRS_PER_PASSING 3

/* With so many pairs of equal keys for each row of its inputs, a Hash Join gains from a search. */
#define MANY_PAIRS_PER_ROW 16

static bool
stops_at_first_match(const Join *join)
{
	return join->inner_unique || join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI;
}

static bool
fills_inner(JoinType type)
{
	return type == JOIN_RIGHT || type == JOIN_FULL || HWC_IS_RIGHT_ANTI(type);
}

/* The node keeps its inner rows itself. */
static Plan *
without_material(Plan *inner)
{
	return IsA(inner, Material) && inner->initPlan == NIL ? outerPlan(inner) : inner;
}

static const char *
refusal_of_any(Plan *plan, const HwcPlace *place)
{
	if (!hwc_join_enabled)
		return "hwc.enable_join is off";
	if (hwc_uses_special_columns((Node *) hwc_plan_expressions(plan)))
		return "it reads a system column or a whole row";
	if (hwc_plan_may_call(plan, place->effects))
		return "it would change how often a volatile function is called";
	return NULL;
}

static bool
has_at_most_one_row(Plan *plan, const HwcPlace *place)
{
	HwcIndexAccess access;

	if (IsA(plan, IndexScan) || IsA(plan, IndexOnlyScan))
		return hwc_describe_index_access(plan, place, &access) == NULL && access.finds_one;
	if (IsA(plan, SubqueryScan))
		return has_at_most_one_row(((SubqueryScan *) plan)->subplan, place);
	if (IsA(plan, CteScan))
		return has_at_most_one_row(
			list_nth(place->statement->subplans, ((CteScan *) plan)->ctePlanId - 1), place);
	if (IsA(plan, Result) || IsA(plan, Material))
		return outerPlan(plan) == NULL || has_at_most_one_row(outerPlan(plan), place);
	if (IsA(plan, NestLoop))
		return has_at_most_one_row(outerPlan(plan), place) &&
			   (stops_at_first_match((Join *) plan) || has_at_most_one_row(innerPlan(plan), place));
	return hwc_plan_returns_one_row(plan);
}

static bool
has_small_side(Plan *join, const HwcPlace *place)
{
	return has_at_most_one_row(outerPlan(join), place) ||
		   has_at_most_one_row(innerPlan(join), place);
}

static int
count_terms(List *arms, bool is_hashed)
{
	int count = 0;
	ListCell *arm;
	ListCell *term;

	foreach(arm, arms)
		foreach(term, (List *) lfirst(arm))
			count += ((HwcJoinTerm *) lfirst(term))->is_hashed == is_hashed;
	return count;
}

/* Would taking a risk let the join search for more of its conditions? */
static bool
has_risky_terms(List *conditions)
{
	List *safe = hwc_find_arms(conditions, false);
	List *all = hwc_find_arms(conditions, true);

	return count_terms(all, true) > count_terms(safe, true) ||
		   count_terms(all, false) > count_terms(safe, false);
}

static HwcLoopJoinPlan
data_of(const Join *join, List *clauses, Plan *inner, const HwcPlace *place)
{
	return (HwcLoopJoinPlan){.type = join->jointype,
							 .inner_unique = join->inner_unique,
							 .keeps_order = !place->ignores_order && !fills_inner(join->jointype),
							 .conditions = list_concat_copy(clauses, join->joinqual),
							 .outer_harmless = hwc_plan_is_harmless(outerPlan(join)),
							 .inner_harmless = hwc_plan_is_harmless(inner)};
}

static bool
take_risk(HwcLoopJoinPlan *data, const HwcPlace *place)
{
	if (!hwc_take_risk(place))
		return false;
	return data->takes_risk = data->outer_harmless = data->inner_harmless = true;
}

static CustomScan *
make_node(Plan *plan, const HwcLoopJoinPlan *data, Plan *inner, const HwcPlace *place)
{
	CustomScan *node = hwc_make_node(plan, &hwc_loop_join_operator, data, place);

	innerPlan(node) = inner;
	return node;
}

static Plan *
unless_slower(Plan *plan, CustomScan *node, bool may_be_brief, const HwcPlace *place)
{
	if (may_be_brief || hwc_surveyed_loops(place->survey, plan) > FEW_LOOPS)
		return hwc_if_faster(plan, node, place);
	return &node->scan.plan;
}

static Plan *
replace_loop(NestLoop *loop, const HwcPlace *place)
{
	Plan *plan = &loop->join.plan;
	Plan *inner = without_material(innerPlan(plan));
	HwcLoopJoinPlan data = data_of(&loop->join, NIL, inner, place);
	bool may_stop = place->lazy || stops_at_first_match(&loop->join);
	bool gets_single_rows = (may_stop && !hwc_streams_batches(inner)) ||
							(place->lazy && !hwc_streams_batches(outerPlan(plan)));
	bool is_small = has_small_side(plan, place);
	bool can_search;

	if (!is_small && (gets_single_rows || has_risky_terms(data.conditions)) &&
		take_risk(&data, place))
		gets_single_rows = false;
	can_search = !is_small && hwc_find_arms(data.conditions, data.takes_risk) != NIL;
	if (!hwc_force && !can_search &&
		(gets_single_rows || (may_stop && !hwc_runs_in_batches((Node *) data.conditions))))
		return hwc_refuse(plan, "its pairs would come one at a time");

	return unless_slower(plan, make_node(plan, &data, inner, place), is_small, place);
}

static bool
is_column(const Expr *key)
{
	return IsA(key, RelabelType) ? is_column(((const RelabelType *) key)->arg) : IsA(key, Var);
}

/* Returns false unless every clause compares two columns, and can be searched for. */
static bool
describe_order(const MergeJoin *join, HwcMergeOrder *order)
{
	ListCell *cell;

	foreach(cell, join->mergeclauses)
	{
		OpExpr *clause = lfirst(cell);
		int k = foreach_current_index(cell);
		Oid left;
		Oid right;
		int strategy;

		if (!is_column(linitial(clause->args)) || !is_column(lsecond(clause->args)) ||
			clause->inputcollid != join->mergeCollations[k] ||
			hwc_find_arms(list_make1(clause), true) == NIL)
			return false;
		get_op_opfamily_properties(clause->opno, join->mergeFamilies[k], false, &strategy, &left,
								   &right);
		order->comparators =
			lappend_oid(order->comparators,
						get_opfamily_proc(join->mergeFamilies[k], left, right, BTORDER_PROC));
		order->descending = lappend_int(order->descending, HWC_MERGE_DESCENDS(join, k));
		order->nulls_first = lappend_int(order->nulls_first, join->mergeNullsFirst[k]);
	}
	return order->comparators != NIL && !list_member_oid(order->comparators, InvalidOid);
}

static Plan *
replace_merge(MergeJoin *join, const HwcPlace *place)
{
	Plan *plan = &join->join.plan;
	Plan *inner = without_material(innerPlan(plan));
	HwcLoopJoinPlan data = data_of(&join->join, join->mergeclauses, inner, place);
	List *evaluated_ahead = hwc_may_be_stopped(place) ? data.conditions : join->mergeclauses;

	if (!describe_order(join, &data.merge))
		return hwc_refuse(plan, "its keys are computed, or cannot be searched for");
	if (!hwc_force && place->lazy && hwc_gives_single_rows(plan))
		return hwc_refuse(plan, "its rows would come one at a time");
	if (!(data.outer_harmless && data.inner_harmless &&
		  hwc_expr_is_harmless((Node *) evaluated_ahead)) &&
		!take_risk(&data, place))
		return hwc_refuse(plan, "working ahead could raise an error that core would not");
	return unless_slower(plan, make_node(plan, &data, inner, place),
						 place->lazy || has_small_side(plan, place), place);
}

static Plan *
replace(Plan *plan, const HwcPlace *place)
{
	const char *refusal;

	if (IsA(plan, NestLoop) && ((NestLoop *) plan)->nestParams != NIL)
		return NULL;
	if ((refusal = refusal_of_any(plan, place)) != NULL)
		return hwc_refuse(plan, refusal);
	return IsA(plan, NestLoop) ? replace_loop((NestLoop *) plan, place)
							   : replace_merge((MergeJoin *) plan, place);
}

/* Does the join look for an interval, among so many pairs with equal keys that a search pays? */
static bool
searches_many_pairs(const HashJoin *join)
{
	const Plan *outer = outerPlan(join);
	const Hash *hash = (const Hash *) innerPlan(join);
	List *arms = hwc_find_arms(join->join.joinqual, true);
	double inner_rows = hash->plan.parallel_aware ? hash->rows_total : hash->plan.plan_rows;
	double passes = hwc_search_join_passes(&(HwcSearchFigures){.outer_rows = outer->plan_rows,
															   .inner_rows = inner_rows,
															   .outer_width = outer->plan_width,
															   .inner_width = hash->plan.plan_width,
															   .memory = HWC_HASH_MEM_BYTES});

	return list_length(arms) == 1 && count_terms(arms, false) >= 2 &&
		   join->join.plan.plan_rows * PAIRS_PER_PASSING * PAIRS_PER_PASSING >
			   MANY_PAIRS_PER_ROW * (outer->plan_rows + passes * inner_rows);
}

/* The Hash's rows, all of them in each process; or NULL if they can only be had in shares. */
static Plan *
whole_input(const Hash *hash)
{
	Plan *input = outerPlan(hash);

	if (!hash->plan.parallel_aware)
		return input;
	if (!IsA(input, SeqScan))
		return NULL;
	input = copyObject(input);
	input->parallel_aware = false;
	input->plan_rows = hash->rows_total;
	return input;
}

static HwcInnerTiming
timing_of(const HashJoin *join)
{
	JoinType type = join->join.jointype;

	if (fills_inner(type) || join->join.plan.parallel_aware)
		return HWC_INNER_FIRST;
	return type == JOIN_LEFT || type == JOIN_ANTI ||
				   outerPlan(join)->startup_cost < innerPlan(join)->total_cost
			   ? HWC_INNER_AFTER_FIRST_ROW
			   : HWC_INNER_FIRST;
}

Plan *
hwc_search_in_place_of_hash(HashJoin *join, const HwcPlace *place)
{
	Plan *plan = &join->join.plan;
	JoinType type = join->join.jointype;
	HwcLoopJoinPlan data;
	CustomScan *node;
	Plan *inner;

	/* Each process would return the inner rows that have no match among its own outer rows. */
	if (!searches_many_pairs(join) || HWC_IS_RIGHT_SEMI(type) ||
		(plan->parallel_aware && fills_inner(type)) || refusal_of_any(plan, place) != NULL ||
		(inner = whole_input(castNode(Hash, innerPlan(plan)))) == NULL)
		return NULL;

	data = data_of(&join->join, join->hashclauses, inner, place);
	data.keeps_order = false;
	data.inner_timing = timing_of(join);

	/* Core meets an outer row's candidates in an order of its own, and might stop among them. */
	if ((has_risky_terms(data.conditions) ||
		 ((stops_at_first_match(&join->join) || hwc_may_be_stopped(place)) &&
		  !hwc_expr_is_harmless((Node *) data.conditions))) &&
		!take_risk(&data, place))
		return NULL;
	node = make_node(plan, &data, inner, place);
	node->scan.plan.parallel_aware = false;
	return &node->scan.plan;
}

/* This and place_child() are asked about Merge Joins.  HwcIndexJoin describes all Nested Loops. */
static bool
has_trait(const Plan *plan, HwcTrait trait)
{
	return trait == HWC_MAY_GIVE_BATCHES ||
		   (trait == HWC_LEAVES_ROWS_PACKED && hwc_join_returns_wide_rows(plan));
}

static void
place_child(Plan *parent, const Plan *child, const HwcPlace *above, HwcPlace *place)
{
	hwc_find_used_columns(parent, child == outerPlan(parent) ? OUTER_VAR : INNER_VAR, place);
}

static const HwcPlanField merge_fields[] = {
	HWC_NODE_FIELD(HwcMergeOrder, comparators),
	HWC_NODE_FIELD(HwcMergeOrder, descending),
	HWC_NODE_FIELD(HwcMergeOrder, nulls_first),
	HWC_END_OF_FIELDS,
};

static void
add_actuals(const HwcNodeStats *stats, HwcActual *actual)
{
	actual->rejected_pairs = (double) stats->sums[HWC_LOOP_STAT_REMOVED];
}

static const HwcPlanField fields[] = {
	HWC_SCALAR_FIELD(HwcLoopJoinPlan, type),
	HWC_SCALAR_FIELD(HwcLoopJoinPlan, inner_unique),
	HWC_SCALAR_FIELD(HwcLoopJoinPlan, keeps_order),
	HWC_SCALAR_FIELD(HwcLoopJoinPlan, inner_timing),
	HWC_EXPR_FIELD(HwcLoopJoinPlan, conditions),
	HWC_STRUCT_FIELD(HwcLoopJoinPlan, merge, merge_fields),
	HWC_SCALAR_FIELD(HwcLoopJoinPlan, outer_harmless),
	HWC_SCALAR_FIELD(HwcLoopJoinPlan, inner_harmless),
	HWC_SCALAR_FIELD(HwcLoopJoinPlan, takes_risk),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_loop_join_operator = {
	.custom_scan = {"HwcLoopJoin", hwc_node_create},
	.totals = "join",
	.methods = &hwc_loop_join_methods,
	.fields = fields,
	.data_size = sizeof(HwcLoopJoinPlan),
	.replaces = {T_NestLoop, T_MergeJoin},
	.replace = replace,
	.has_trait = has_trait,
	.predict_core = hwc_predict_merge_join,
	.place_child = place_child,
	.prepare = hwc_hash_in_place_of_merge,
	.divide = hwc_divide_loop_join,
	.predict = hwc_predict_loop_join,
	.add_actuals = add_actuals,
};
