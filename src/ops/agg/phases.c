/*
 * phases.c
 *	  Makes the nodes of a grouping that runs in phases.
 *
 * A phase keeps every column of its input in its place, and appends its results.  So the keys, and
 * all else that the grouping reads outside its aggregates, stay as they are.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/typcache.h"

#include "inspect/inspect.h"
#include "inspect/worker_safety.h"
#include "ops/agg/early.h"
#include "ops/agg/phases.h"
#include "ops/agg/totals.h"
#include "ops/exchange/exchange.h"
#include "ops/project/project.h"
#include "ops/share/share.h"
#include "store/hash/group_table.h"
#include "types/type.h"

static List *
exprs_of(const HwcGrouping *grouping)
{
	return list_make2(grouping->plan.targetlist, grouping->plan.qual);
}

List *
hwc_grouping_aggrefs(const HwcGrouping *grouping)
{
	return hwc_find_aggrefs((Node *) exprs_of(grouping));
}

/* The place of the grouping's input. */
static HwcPlace
place_below(const HwcGrouping *grouping)
{
	HwcPlace place = *grouping->place;

	place.demand = HWC_DEMAND_ALL;
	place.all_used = false;
	place.used =
		hwc_attributes_of((Node *) lappend(exprs_of(grouping), grouping->data.keys), OUTER_VAR);
	return place;
}

static void
add_key(HwcAggPlan *data, const TargetEntry *column, Oid equality, Oid collation)
{
	data->keys = lappend(list_copy(data->keys),
						 makeVarFromTargetEntry(OUTER_VAR, unconstify(TargetEntry *, column)));
	data->operators = lappend_oid(list_copy(data->operators), equality);
	data->collations = lappend_oid(list_copy(data->collations), collation);
}

HwcSplit
hwc_split_by_keys(const HwcAggPlan *data, const List *keys)
{
	HwcSplit split = {0};
	ListCell *cell;

	foreach(cell, keys)
	{
		int k = lfirst_int(cell);

		split.columns = lappend_int(split.columns, list_nth_node(Var, data->keys, k)->varattno);
		split.operators = lappend_oid(split.operators, list_nth_oid(data->operators, k));
		split.collations = lappend_oid(split.collations, list_nth_oid(data->collations, k));
	}
	return split;
}

List *
hwc_common_keys(const HwcAggPlan *data)
{
	List *keys = NIL;
	ListCell *cell;

	for (int k = 0; k < list_length(data->keys); k++)
		keys = lappend_int(keys, k);
	foreach(cell, data->sets)
		keys = list_intersection_int(keys, lfirst(cell));
	return keys;
}

double
hwc_groups_in_process(double groups, double rows, double in_order, const HwcDivision *division)
{
	double scattered = groups * -expm1(-rows / fmax(groups, 1));

	return fmax(in_order * fmin(groups / division->processes, rows) + (1 - in_order) * scattered,
				1);
}

static List *
with_outputs(List *outputs, List *exprs)
{
	ListCell *cell;

	foreach(cell, exprs)
		outputs =
			lappend(outputs, makeTargetEntry(lfirst(cell), (AttrNumber) (list_length(outputs) + 1),
											 NULL, false));
	return outputs;
}

/*
 * Puts a node with these outputs between the grouping and its input.  The grouping has its new
 * expressions already.  False if a worker may not evaluate the outputs.
 */
static bool
insert_node(HwcGrouping *rest, const HwcOperator *op, const void *data, List *outputs, double rows,
			HwcDivision *division)
{
	Plan node = hwc_plan_above(outerPlan(&rest->plan), T_CustomScan);
	HwcPlace place = place_below(rest);
	ListCell *cell;

	if (!hwc_worker_may_evaluate((Node *) outputs, division->statement))
		return false;
	foreach(cell, outputs)
	{
		TargetEntry *entry = lfirst(cell);
		const Var *column = (const Var *) entry->expr;

		if (IsA(column, Var) && !bms_is_member(entry->resno, place.used))
			entry->expr =
				(Expr *) makeNullConst(column->vartype, column->vartypmod, column->varcollid);
	}
	node.extParam = node.allParam = bms_union(node.extParam, contain_subplans((Node *) outputs)
																 ? rest->plan.allParam
																 : pull_paramids((Expr *) outputs));
	node.targetlist = outputs;
	node.plan_rows = rows;
	outerPlan(&rest->plan) =
		hwc_enter_division(&hwc_make_node(&node, op, data, &place)->scan.plan, division);
	return true;
}

/* What is left of a grouping after a phase, given the expressions that replace its own. */
static HwcGrouping *
rest_of(const HwcGrouping *grouping, List *exprs)
{
	HwcGrouping *rest = palloc(sizeof(HwcGrouping));

	*rest = *grouping;
	rest->serial_input = NULL;
	rest->plan.targetlist = linitial(exprs);
	rest->plan.qual = lsecond(exprs);
	rest->data.phase = HWC_AGG_LAST_PHASE;
	return rest;
}

static List *
input_columns(const HwcGrouping *grouping)
{
	return hwc_references_to(outerPlan(&grouping->plan)->targetlist, OUTER_VAR);
}

/*
 * Adds keys for the columns of the input that aggregates still read after an early phase.  False if
 * equal values of one might not be the same to them.
 */
static bool
add_argument_keys(HwcAggPlan *early, const HwcGrouping *rest)
{
	List *inputs = outerPlan(&rest->plan)->targetlist;
	Bitmapset *read = hwc_attributes_of((Node *) hwc_grouping_aggrefs(rest), OUTER_VAR);

	for (int c = -1; (c = bms_next_member(read, c)) >= 0 && c <= list_length(inputs);)
	{
		const TargetEntry *column = list_nth(inputs, c - 1);
		const Node *value = (Node *) column->expr;
		Oid equality = lookup_type_cache(exprType(value), TYPECACHE_EQ_OPR)->eq_opr;

		if (!hwc_equal_means_same(equality, C_COLLATION_OID, exprTypmod(value)) ||
			!hwc_can_hash(equality, exprType(value)))
			return false;
		add_key(early, column, equality,
				OidIsValid(exprCollation(value)) ? C_COLLATION_OID : InvalidOid);
		early->groups *=
			rest->distinct_values > 0 ? rest->distinct_values : outerPlan(&rest->plan)->plan_rows;
	}
	return true;
}

HwcGrouping *
hwc_after_early_phase(const HwcGrouping *grouping, HwcDivision *division)
{
	List *outputs = input_columns(grouping);
	double rows = outerPlan(&grouping->plan)->plan_rows;
	AttrNumber *map = palloc(sizeof(AttrNumber) * (list_length(outputs) + 1));
	HwcEarlySplit split = {.ncolumns = list_length(outputs), .map = map, .totals_floats = true};
	HwcAggPlan early = grouping->data;
	HwcGrouping *rest;

	if (early.split != AGGSPLIT_SIMPLE || !hwc_may_use_totals(division->statement))
		return NULL;
	for (int c = 0; c <= split.ncolumns; c++)
		map[c] = (AttrNumber) c;
	rest = rest_of(grouping, hwc_split_early(exprs_of(grouping), &split));
	if (split.failed || !add_argument_keys(&early, rest) || early.keys == NIL ||
		list_length(early.keys) > HWC_MAX_GROUP_KEYS)
		return NULL;

	early.strategy = AGG_HASHED;
	early.split = HWC_AGGSPLIT_EARLY;
	early.phase = HWC_AGG_FIRST_PHASE;
	early.sets = NIL;
	early.groups = hwc_groups_in_process(early.groups, rows, grouping->in_order, division);
	return insert_node(rest, &hwc_agg_operator, &early, with_outputs(outputs, split.totals),
					   hwc_early_should_pay(early.groups, rows) ? early.groups : rows, division)
			   ? rest
			   : NULL;
}

/* Can GROUPING() of all keys tell the sets apart? */
static bool
has_distinct_sets(const HwcAggPlan *data)
{
	for (int s = 0; s < list_length(data->sets); s++)
		for (int earlier = 0; earlier < s; earlier++)
			if (list_difference_int(list_nth(data->sets, s), list_nth(data->sets, earlier)) ==
					NIL &&
				list_difference_int(list_nth(data->sets, earlier), list_nth(data->sets, s)) == NIL)
				return false;
	return true;
}

/* Has the first phase say which set a group is of, and makes that one more key of the last. */
static List *
replace_sets_by_key(HwcAggPlan *last, List *outputs)
{
	GroupingFunc *set = makeNode(GroupingFunc);
	ListCell *cell;

	set->args = last->keys;
	set->location = -1;
	foreach(cell, last->keys)
		set->cols = lappend_int(set->cols, lfirst_node(Var, cell)->varattno);
	outputs = with_outputs(outputs, list_make1(set));
	add_key(last, llast(outputs), Int4EqualOperator, InvalidOid);
	last->sets = NIL;
	return outputs;
}

/* "groups" is what one process is expected to return. */
static HwcGrouping *
after_phase(const HwcGrouping *grouping, double groups, HwcDivision *division)
{
	HwcAggPlan first = grouping->data;
	List *outputs = input_columns(grouping);
	List *exprs = hwc_split_in_phases(exprs_of(grouping), &outputs);
	HwcGrouping *rest;

	if (exprs == NIL || first.split != AGGSPLIT_SIMPLE || !has_distinct_sets(&first) ||
		!hwc_may_use_totals(division->statement))
		return NULL;
	rest = rest_of(grouping, exprs);
	if (first.sets != NIL)
		outputs = replace_sets_by_key(&rest->data, outputs);
	first.phase = HWC_AGG_FIRST_PHASE;
	first.groups = groups;
	return insert_node(rest, &hwc_agg_operator, &first, outputs, groups, division) ? rest : NULL;
}

HwcGrouping *
hwc_after_partial_phase(const HwcGrouping *grouping, HwcDivision *division)
{
	double rows = outerPlan(&grouping->plan)->plan_rows * Max(list_length(grouping->data.sets), 1);

	return after_phase(
		grouping, hwc_groups_in_process(grouping->data.groups, rows, grouping->in_order, division),
		division);
}

static Expr *
argument_of(const Aggref *aggref)
{
	return linitial_node(TargetEntry, aggref->args)->expr;
}

/* One of the DISTINCT aggregates, if they all have the same single argument; or NULL. */
static const Aggref *
only_distinct(const HwcGrouping *grouping)
{
	const Aggref *found = NULL;
	ListCell *cell;

	foreach(cell, hwc_grouping_aggrefs(grouping))
	{
		const Aggref *aggref = lfirst(cell);

		if (aggref->aggdistinct == NIL)
			continue;
		if (list_length(aggref->args) != 1 ||
			(found != NULL && !equal(argument_of(found), argument_of(aggref))))
			return NULL;

		/* One without a FILTER shows that the argument may be evaluated for every row. */
		if (found == NULL || aggref->aggfilter == NULL)
			found = aggref;
	}
	return found;
}

HwcGrouping *
hwc_with_distinct_column(HwcGrouping *grouping, HwcDivision *division)
{
	const Aggref *distinct = only_distinct(grouping);
	HwcGrouping *rest;
	List *outputs;
	ListCell *cell;

	if (distinct == NULL || IsA(argument_of(distinct), Var) || distinct->aggfilter != NULL)
		return grouping;
	outputs = with_outputs(input_columns(grouping), list_make1(argument_of(distinct)));
	rest = rest_of(grouping, (List *) copyObject(exprs_of(grouping)));
	rest->data.phase = grouping->data.phase;
	foreach(cell, hwc_grouping_aggrefs(rest))
		if (lfirst_node(Aggref, cell)->aggdistinct != NIL)
			linitial_node(TargetEntry, lfirst_node(Aggref, cell)->args)->expr =
				(Expr *) makeVarFromTargetEntry(OUTER_VAR, llast(outputs));
	return insert_node(rest, &hwc_project_operator, &(HwcProjectPlan){0}, outputs,
					   outerPlan(&grouping->plan)->plan_rows, division)
			   ? rest
			   : grouping;
}

static Plan *
exchanged_input(const HwcGrouping *grouping, const HwcAggPlan *keys, HwcDivision *division)
{
	HwcSplit split = hwc_split_by_keys(keys, hwc_common_keys(keys));
	HwcPlace place = place_below(grouping);

	return hwc_add_exchange(outerPlan(&grouping->plan), &place, &split, division);
}

static Plan *
shared_input(const HwcGrouping *grouping, const HwcAggPlan *keys, HwcDivision *division)
{
	HwcSplit split = hwc_split_by_keys(keys, hwc_common_keys(keys));
	HwcPlace place = place_below(grouping);

	return grouping->serial_input ? hwc_add_share(grouping->serial_input, &place, &split, division)
								  : NULL;
}

/* The column that all DISTINCT aggregates read, as the only key.  False if there is none. */
static bool
find_distinct_key(const HwcGrouping *grouping, HwcAggPlan *keys)
{
	const Aggref *distinct = grouping ? only_distinct(grouping) : NULL;
	const Var *value = distinct ? (const Var *) argument_of(distinct) : NULL;

	if (value == NULL || !IsA(value, Var))
		return false;
	*keys = (HwcAggPlan){0};
	add_key(keys, list_nth(outerPlan(&grouping->plan)->targetlist, value->varattno - 1),
			linitial_node(SortGroupClause, distinct->aggdistinct)->eqop, value->varcollid);
	return true;
}

HwcGrouping *
hwc_after_distinct_share(const HwcGrouping *grouping, HwcDivision *division)
{
	HwcGrouping shared = *grouping;
	HwcAggPlan keys;

	if (!find_distinct_key(grouping, &keys) ||
		(outerPlan(&shared.plan) = shared_input(grouping, &keys, division)) == NULL)
		return NULL;
	return hwc_after_partial_phase(&shared, division);
}

HwcGrouping *
hwc_after_distinct_phase(const HwcGrouping *grouping, HwcDivision *division)
{
	HwcGrouping exchanged;
	HwcGrouping *rest;
	HwcAggPlan keys;
	Plan *exchange;
	double partitions;

	if (!find_distinct_key(grouping, &keys) ||
		(exchange = exchanged_input(grouping, &keys, division)) == NULL)
		return NULL;
	exchanged = *grouping;
	outerPlan(&exchanged.plan) = exchange;

	/* Each partition may have rows of every group. */
	partitions = ((const HwcExchangePlan *) hwc_operator_data(exchange))->npartitions;
	rest =
		after_phase(&exchanged,
					hwc_groups_in_process(grouping->data.groups * partitions / division->processes,
										  exchange->plan_rows, 0, division),
					division);
	if (rest != NULL)
		hwc_run_by_partition(outerPlan(&rest->plan), division);
	return rest;
}

static Plan *
make_last_phase(const HwcGrouping *grouping, Plan *input)
{
	Plan node = grouping->plan;

	if (input == NULL)
		return NULL;
	outerPlan(&node) = input;
	return &hwc_make_node(&node, &hwc_agg_operator, &grouping->data, grouping->place)->scan.plan;
}

Plan *
hwc_finish_in_leader(const HwcGrouping *grouping, HwcDivision *division)
{
	HwcPlace place = place_below(grouping);

	return make_last_phase(grouping, hwc_add_gather(outerPlan(&grouping->plan), &place, division));
}

/* "input" is a part that has whole groups. */
static Plan *
make_part(const HwcGrouping *grouping, Plan *input, HwcDivision *division)
{
	HwcGrouping own = *grouping;

	own.data.groups /= division->processes;
	return input ? hwc_divided_copy(make_last_phase(&own, input), division) : NULL;
}

Plan *
hwc_finish_in_workers(const HwcGrouping *grouping, HwcDivision *division)
{
	Plan *part =
		make_part(grouping, exchanged_input(grouping, &grouping->data, division), division);

	if (part != NULL)
		hwc_run_by_partition(part, division);
	return part;
}

Plan *
hwc_group_by_shares(const HwcGrouping *grouping, HwcDivision *division)
{
	return make_part(grouping, shared_input(grouping, &grouping->data, division), division);
}
