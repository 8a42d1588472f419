/*
 * scalar.c
 *	  Turns a scalar subquery into a left join above the node that calls it.
 *
 * One with LIMIT 1 gets an HwcLateralJoin, and one that collects its rows goes to aggregate.c.
 * The join sees many outer rows at once, where the subquery sees one.  It is made only for a call
 * that every row reaches which gets that far in the node, so it looks up no more keys than core.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "expr/aggregates/aggregates.h"
#include "inspect/parameters.h"
#include "model/groups.h"
#include "node/aggrefs.h"
#include "ops/lateral/plan.h"
#include "ops/split.h"
#include "ops/substitute.h"
#include "settings.h"

/* With so many calls for each key, remembering results beats computing them in batches. */
#define MIN_REPEATS 4

/* Where in its node a subquery is called. */
typedef struct Call
{
	const SubPlan *subplan;
	int nconditions; /* of the filter, that come before it */
	List *siblings;	 /* other calls in the target list, which the lower node is to make */
	Node *result;	 /* the source's column that takes its place */
} Call;

/* Lists the scalar subqueries that run whenever the expression is evaluated. */
static bool
find_unconditional(Node *node, List **subplans)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubPlan) && ((SubPlan *) node)->subLinkType == EXPR_SUBLINK)
		*subplans = lappend(*subplans, node);
	if (IsA(node, CoalesceExpr))
		return find_unconditional(linitial(((CoalesceExpr *) node)->args), subplans);
	return (IsA(node, List) || IsA(node, TargetEntry) || IsA(node, OpExpr) || IsA(node, FuncExpr) ||
			IsA(node, RelabelType) || IsA(node, CoerceViaIO) || IsA(node, NullTest)) &&
		   expression_tree_walker(node, find_unconditional, subplans);
}

static bool
has_plain_arguments(const SubPlan *subplan)
{
	ListCell *cell;

	foreach(cell, subplan->args)
		if (!hwc_is_column(lfirst(cell)))
			return false;
	return subplan->args != NIL;
}

/*
 * A subquery's results are remembered for repeated keys, and those of the join's look-ups are not.
 */
static bool
gains_from_join(const HwcPickerPlan *picker, const Plan *outer)
{
	return hwc_force || picker->batch_look_up != NULL || picker->look_up == NULL ||
		   (picker->table_rows > 0 && picker->table_rows < outer->plan_rows);
}

/* A loop that still lacks its inner side, over the node without the call. */
static NestLoop *
split_off(Plan *plan, const Call *call, const HwcPlace *place)
{
	NestLoop *loop = makeNode(NestLoop);
	Plan shell = *plan;
	List *columns = NIL;
	SubPlan *named = (SubPlan *) hwc_name_columns((Node *) call->subplan, NIL, &columns);
	Node *filter;
	Node *outputs;
	ListCell *number;
	ListCell *argument;

	forboth(number, named->parParam, argument, named->args)
		loop->nestParams =
			lappend(loop->nestParams, hwc_loop_parameter(lfirst_int(number), lfirst(argument)));
	filter =
		hwc_name_columns((Node *) list_copy_tail(plan->qual, call->nconditions), NIL, &columns);
	outputs = hwc_name_columns((Node *) plan->targetlist, call->siblings, &columns);
	shell.qual = (List *) hwc_substitute(filter, list_make1(named), list_make1(call->result));
	shell.targetlist =
		(List *) hwc_substitute(outputs, list_make1(named), list_make1(call->result));
	shell.parallel_aware = false;

	shell.lefttree =
		hwc_variant_of(plan, list_truncate(list_copy(plan->qual), call->nconditions), columns);
	hwc_survey_insert(place->survey, shell.lefttree, plan);
	loop->join.plan = shell;
	loop->join.jointype = JOIN_LEFT;
	NodeSetTag(loop, T_NestLoop);
	return loop;
}

static Plan *
join_call(Plan *plan, Call call, const HwcPlace *place)
{
	Plan *limit = list_nth(place->statement->subplans, call.subplan->plan_id - 1);
	HwcPicking picking;
	NestLoop *loop;

	if (!IsA(limit, Limit) || limit->initPlan != NIL || !has_plain_arguments(call.subplan) ||
		!hwc_may_split(plan, place) ||
		!hwc_describe_picking(limit, call.subplan->parParam, INNER_VAR, place, &picking))
		return NULL;
	call.result = (Node *) linitial_node(TargetEntry, picking.outputs)->expr;
	if (picking.picker.count != 1 || !IsA(call.result, Var) ||
		!gains_from_join(&picking.picker, plan) || !(picking.is_harmless || hwc_take_risk(place)))
		return NULL;
	loop = split_off(plan, &call, place);
	return hwc_make_lateral_join(&loop->join.plan, JOIN_LEFT, loop->nestParams, &picking, place);
}

/* Other aggregates gain more from HwcSubquery's pass, which keeps a small result for each key. */
static bool
collects_rows(const Plan *subquery)
{
	ListCell *cell;

	foreach(cell, IsA(subquery, Agg) ? hwc_find_aggrefs((Node *) subquery->targetlist) : NIL)
		if (hwc_agg_collects(lfirst(cell)))
			return true;
	return false;
}

/* A subquery's results are remembered for repeated keys. */
static bool
keys_repeat(const NestLoop *loop, const HwcPlace *place)
{
	const Plan *outer = outerPlan(loop);
	Bitmapset *keys = NULL;
	ListCell *cell;
	double groups;

	foreach(cell, loop->nestParams)
		keys = bms_add_member(keys, lfirst_node(NestLoopParam, cell)->paramval->varattno);
	groups = hwc_estimate_groups(place->survey, outer, keys);
	return groups > 0 && groups * MIN_REPEATS < outer->plan_rows;
}

static Plan *
group_call(Plan *plan, Call call, const HwcPlace *place)
{
	Plan *subquery = list_nth(place->statement->subplans, call.subplan->plan_id - 1);
	NestLoop *loop;

	/* Members of a Merge Append may share a call, and would overwrite each other's parameters. */
	if (place->statement->appendRelations != NIL)
		return NULL;
	if (!collects_rows(subquery) || !has_plain_arguments(call.subplan) ||
		!hwc_may_group_calls(plan, plan->plan_rows, place) || !hwc_may_split(plan, place))
		return NULL;
	call.result = (Node *) makeVarFromTargetEntry(INNER_VAR, linitial(subquery->targetlist));
	loop = split_off(plan, &call, place);
	innerPlan(loop) = subquery;
	return hwc_force || !keys_repeat(loop, place) ? hwc_group_calls(loop, place) : NULL;
}

/* What "replace" makes of the node for the first call that suits it, or NULL. */
static Plan *
replace_call(Plan *plan, Plan *(*replace)(Plan *, Call, const HwcPlace *), const HwcPlace *place)
{
	Plan *join = NULL;

	if (place->statement->subplans == NIL || (place->lazy && !hwc_force))
		return NULL;

	/* The last call goes first, which leaves the earlier ones to the lower node. */
	for (int c = list_length(plan->qual); join == NULL && c >= 0; c--)
	{
		bool is_output = c == list_length(plan->qual);
		List *calls = NIL;

		find_unconditional(is_output ? (Node *) plan->targetlist : list_nth(plan->qual, c), &calls);
		for (int s = 0; join == NULL && s < list_length(calls); s++)
			join = replace(
				plan,
				(Call){.subplan = list_nth(calls, s),
					   .nconditions = c,
					   .siblings = is_output ? list_delete_nth_cell(list_copy(calls), s) : NIL},
				place);
	}
	return join;
}

Plan *
hwc_join_scalar_subquery(Plan *plan, const HwcPlace *place)
{
	return replace_call(plan, join_call, place);
}

Plan *
hwc_group_scalar_subquery(Plan *plan, const HwcPlace *place)
{
	return replace_call(plan, group_call, place);
}
