/*
 * scalar.c
 *	  Turns a scalar subquery with LIMIT 1 into a left HwcLateralJoin above the node that calls it.
 *
 * The join sees many outer rows at once, where the subquery sees one.  It is made only for a call
 * that every row reaches which gets that far in the node, so it looks up no more keys than core.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "inspect/parameters.h"
#include "ops/lateral/plan.h"
#include "ops/split.h"
#include "ops/substitute.h"
#include "settings.h"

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

static Plan *
make_join(Plan *plan, Call *call, const HwcPicking *picking, const HwcPlace *place)
{
	Plan shell = *plan;
	List *columns = NIL;
	List *parameters = NIL;
	SubPlan *named = (SubPlan *) hwc_name_columns((Node *) call->subplan, NIL, &columns);
	Node *filter;
	Node *outputs;
	ListCell *number;
	ListCell *argument;

	forboth(number, named->parParam, argument, named->args)
		parameters = lappend(parameters, hwc_loop_parameter(lfirst_int(number), lfirst(argument)));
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
	return hwc_make_lateral_join(&shell, JOIN_LEFT, parameters, picking, place);
}

static Plan *
join_call(Plan *plan, Call call, const HwcPlace *place)
{
	Plan *limit = list_nth(place->statement->subplans, call.subplan->plan_id - 1);
	HwcPicking picking;

	if (!IsA(limit, Limit) || limit->initPlan != NIL || !has_plain_arguments(call.subplan) ||
		!hwc_may_split(plan, place) ||
		!hwc_describe_picking(limit, call.subplan->parParam, INNER_VAR, place, &picking))
		return NULL;
	call.result = (Node *) linitial_node(TargetEntry, picking.outputs)->expr;
	if (picking.picker.count != 1 || !IsA(call.result, Var) ||
		!gains_from_join(&picking.picker, plan) || !(picking.is_harmless || hwc_take_risk(place)))
		return NULL;
	return make_join(plan, &call, &picking, place);
}

Plan *
hwc_join_scalar_subquery(Plan *plan, const HwcPlace *place)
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
			join = join_call(
				plan,
				(Call){.subplan = list_nth(calls, s),
					   .nconditions = c,
					   .siblings = is_output ? list_delete_nth_cell(list_copy(calls), s) : NIL},
				place);
	}
	return join;
}
