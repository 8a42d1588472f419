/*
 * plan.c
 *	  Puts an HwcFirstRows in place of a correlated Limit, or an HwcLateralJoin in place of its
 *	  loop.
 *
 * Both begin with what core's plan does, so no estimate is asked whether they pay.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "inspect/parameters.h"
#include "node/aggrefs.h"
#include "inspect/worker_safety.h"
#include "ops/divide_join.h"
#include "ops/index_scan/plan.h"
#include "ops/lateral/plan.h"
#include "ops/lateral/state.h"
#include "settings.h"

/* The Vars that name a child's outputs, and the expressions that are to stand for them. */
typedef struct Lifting
{
	int varno;
	List *targetlist;
} Lifting;

static Node *
lift(Node *node, Lifting *lifting)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var) && ((Var *) node)->varno == lifting->varno)
		return (Node *) get_tle_by_resno(lifting->targetlist, ((Var *) node)->varattno)->expr;
	return expression_tree_mutator(node, lift, lifting);
}

/* Puts the outer row's Vars in place of the loop's parameters. */
static Node *
name_outer_row(Node *node, List *parameters)
{
	ListCell *cell;

	if (node == NULL)
		return NULL;
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC)
		foreach(cell, parameters)
			if (lfirst_node(NestLoopParam, cell)->paramno == ((Param *) node)->paramid)
				return (Node *) lfirst_node(NestLoopParam, cell)->paramval;
	return expression_tree_mutator(node, name_outer_row, parameters);
}

bool
hwc_may_pick_at(const Plan *plan, const HwcPlace *place)
{
	return hwc_replan_enabled && hwc_sort_enabled && place->effects.calls == 0 &&
		   !place->effects.visible && !place->cursor_reaches &&
		   (HWC_DISABLED_NODES(plan) == 0 || hwc_force);
}

static Plan *
take_over_limit(Plan *plan, const HwcPlace *place)
{
	Plan shell = *plan;
	HwcPlace here = *place;
	HwcFirstRowsPlan data = {.gives_rows = !place->feeds_batches};
	HwcPicking picking;

	if (!IsA(plan, Limit) || bms_is_empty(plan->extParam) || !hwc_may_pick_at(plan, place) ||
		!hwc_describe_picking(plan,
							  hwc_parameter_list(hwc_varying_parameters(plan, place->statement)),
							  OUTER_VAR, place, &picking) ||
		picking.picker.table_rows == 0 || !(picking.is_harmless || hwc_take_risk(place)))
		return NULL;
	shell.lefttree = picking.source;
	shell.targetlist = picking.outputs;
	data.picker = picking.picker;

	/* That has the node asked for single rows, of which it evaluates none ahead. */
	here.demand = HWC_DEMAND_SOME;
	return &hwc_make_node(&shell, &hwc_first_rows_operator, &data, &here)->scan.plan;
}

/* A column of the source that is not NULL in a match, or NULL if none is known. */
static Expr *
find_witness(const HwcPickerPlan *picker)
{
	ListCell *cell;
	ListCell *operand;

	foreach(cell, list_concat_copy(picker->equalities, picker->bounds))
		foreach(operand, lfirst_node(OpExpr, cell)->args)
			if (IsA(lfirst(operand), Var) && op_strict(lfirst_node(OpExpr, cell)->opno))
				return lfirst(operand);
	return NULL;
}

/* Makes the outputs NULL for an outer row without a match, as the source's columns are. */
static bool
guard_outputs(List *outputs, Expr *witness)
{
	ListCell *cell;

	foreach(cell, outputs)
	{
		TargetEntry *output = lfirst(cell);
		NullTest *matched;

		if (IsA(output->expr, Var) && ((Var *) output->expr)->varno == INNER_VAR)
			continue;
		if (witness == NULL || exprType((Node *) output->expr) == RECORDOID)
			return false;
		matched = makeNode(NullTest);
		matched->arg = witness;
		matched->nulltesttype = IS_NOT_NULL;
		matched->location = -1;
		output->expr = hwc_value_if((Expr *) matched, output->expr);
	}
	return true;
}

/* The inner side without a Subquery Scan, which the join can stand in for.  NULL if it cannot. */
static Plan *
bare_inner_side(const NestLoop *loop, SubqueryScan **subquery)
{
	Plan *inner = innerPlan(loop);
	Plan *below = IsA(inner, Memoize) ? outerPlan(inner) : inner;
	Plan *limit = IsA(below, SubqueryScan) ? ((SubqueryScan *) below)->subplan : below;

	*subquery = limit != below ? (SubqueryScan *) below : NULL;
	if (!IsA(limit, Limit) || inner->initPlan != NIL || below->initPlan != NIL ||
		limit->initPlan != NIL || hwc_uses_special_columns((Node *) hwc_plan_expressions(below)) ||
		contain_subplans((Node *) hwc_plan_expressions(below)))
		return NULL;
	if (inner == below)
		return limit;
	inner = copyObject(inner);
	outerPlan(inner) = limit;
	return inner;
}

/* Makes the join's expressions name the source's columns.  False if they would not be the same. */
static bool
merge_expressions(const NestLoop *loop, const SubqueryScan *subquery, const HwcPicking *picking,
				  Plan *shell)
{
	List *outputs = (List *) name_outer_row((Node *) picking->outputs, loop->nestParams);
	Lifting lifting;
	List *conditions = NIL;

	if (subquery != NULL)
	{
		const Plan *scan = &subquery->scan.plan;

		lifting = (Lifting){.varno = (int) subquery->scan.scanrelid, .targetlist = outputs};
		conditions = (List *) lift(name_outer_row((Node *) scan->qual, loop->nestParams), &lifting);
		outputs =
			(List *) lift(name_outer_row((Node *) scan->targetlist, loop->nestParams), &lifting);
	}
	if (loop->join.jointype == JOIN_LEFT && !guard_outputs(outputs, find_witness(&picking->picker)))
		return false;
	lifting = (Lifting){.varno = INNER_VAR, .targetlist = outputs};
	conditions = list_concat(conditions, (List *) lift((Node *) loop->join.joinqual, &lifting));
	shell->qual = list_concat_copy(conditions, (List *) lift((Node *) shell->qual, &lifting));
	shell->targetlist = (List *) lift((Node *) shell->targetlist, &lifting);

	/* A loop over a unique side would not evaluate its conditions beyond the first match. */
	if (loop->join.jointype == JOIN_INNER)
		return !loop->join.inner_unique || hwc_expr_is_harmless((Node *) conditions);
	return conditions == NIL;
}

Plan *
hwc_make_lateral_join(Plan *shell, JoinType type, List *parameters, const HwcPicking *picking,
					  const HwcPlace *place)
{
	HwcLateralJoinPlan data = {.type = type,
							   .outer_harmless = hwc_plan_is_harmless(outerPlan(shell)),
							   .picker = picking->picker};
	ListCell *cell;

	foreach(cell, parameters)
		data.arguments = lappend(data.arguments, lfirst_node(NestLoopParam, cell)->paramval);
	data.picker.shown = (List *) name_outer_row((Node *) data.picker.shown, parameters);
	shell->righttree = picking->source;
	return &hwc_make_node(shell, &hwc_lateral_join_operator, &data, place)->scan.plan;
}

static Plan *
join_loop(NestLoop *loop, const HwcPlace *place)
{
	Plan *plan = &loop->join.plan;
	Plan shell = *plan;
	List *parameters = NIL;
	SubqueryScan *subquery;
	Plan *inner = bare_inner_side(loop, &subquery);
	HwcPicking picking;
	ListCell *cell;

	if (inner == NULL || (loop->join.jointype != JOIN_INNER && loop->join.jointype != JOIN_LEFT) ||
		hwc_uses_special_columns((Node *) hwc_plan_expressions(plan)) ||
		(!hwc_force && place->lazy && !hwc_streams_batches(outerPlan(plan))))
		return NULL;
	foreach(cell, loop->nestParams)
		parameters = lappend_int(parameters, lfirst_node(NestLoopParam, cell)->paramno);
	if (!hwc_describe_picking(inner, parameters, INNER_VAR, place, &picking) ||
		!merge_expressions(loop, subquery, &picking, &shell) ||
		!(picking.is_harmless || hwc_take_risk(place)))
		return NULL;
	return hwc_make_lateral_join(&shell, loop->join.jointype, loop->nestParams, &picking, place);
}

/*
 * ORMs ask for LIMIT 1 of a row that they find by its key.  A loop that stops at its first match
 * does the same, and can become an HwcIndexJoin.  Returns that loop, or NULL.
 */
static Plan *
loop_without_limit(Plan *plan, const HwcPlace *place)
{
	Plan *inner = IsA(plan, NestLoop) ? innerPlan(plan) : NULL;
	Plan *limit = inner && IsA(inner, Memoize) ? outerPlan(inner) : inner;
	HwcIndexAccess access;
	NestLoop *loop;

	if (limit == NULL || !IsA(limit, Limit) || !hwc_plan_returns_one_row(limit) ||
		((Limit *) limit)->limitOffset != NULL || limit->initPlan != NIL ||
		((NestLoop *) plan)->join.joinqual != NIL || !hwc_index_enabled ||
		!(IsA(outerPlan(limit), IndexScan) || IsA(outerPlan(limit), IndexOnlyScan)) ||
		hwc_describe_index_access(outerPlan(limit), place, &access) != NULL || !access.finds_one)
		return NULL;

	loop = makeNode(NestLoop);
	*loop = *(NestLoop *) plan;
	loop->join.inner_unique = true;
	innerPlan(loop) = outerPlan(limit);
	if (inner != limit)
	{
		Memoize *cache = (Memoize *) copyObject(inner);

		/* An entry is complete without the scan's end, which the loop no longer asks for. */
		cache->singlerow = true;
		outerPlan(cache) = outerPlan(limit);
		innerPlan(loop) = &cache->plan;
	}
	return &loop->join.plan;
}

static Plan *
take_over_caller(Plan *plan, const HwcPlace *place)
{
	Plan *join;

	if (!hwc_join_enabled || !hwc_may_pick_at(plan, place))
		return NULL;
	join = hwc_join_scalar_subquery(plan, place);
	if (join == NULL && IsA(plan, NestLoop) && ((NestLoop *) plan)->nestParams != NIL &&
		loop_without_limit(plan, place) == NULL)
		join = join_loop((NestLoop *) plan, place);
	return join;
}

static Plan *
prepare(Plan *plan, const HwcPlace *place)
{
	Plan *other = hwc_group_scalar_subquery(plan, place);

	if (other == NULL && IsA(plan, NestLoop) && ((NestLoop *) plan)->nestParams != NIL)
	{
		if (hwc_join_enabled && hwc_may_pick_at(plan, place))
			other = loop_without_limit(plan, place);
		if ((IsA(innerPlan(plan), Agg) || IsA(innerPlan(plan), SubqueryScan)) &&
			hwc_may_group_calls(plan, outerPlan(plan)->plan_rows, place))
			other = hwc_group_calls((NestLoop *) plan, place);
	}
	return other ? other : plan;
}

static void
place_source(Plan *parent, const Plan *child, const HwcPlace *above, HwcPlace *place)
{
	place->demand = HWC_DEMAND_ALL;
}

static void
place_child_of_join(Plan *parent, const Plan *child, const HwcPlace *above, HwcPlace *place)
{
	const CustomScan *join = (const CustomScan *) parent;

	if (child == innerPlan(parent))
	{
		place_source(parent, child, above, place);
		return;
	}
	place->demand = above->demand;
	place->all_used = false;
	place->used = hwc_attributes_of(
		(Node *) list_make2(join->custom_scan_tlist, join->custom_exprs), OUTER_VAR);
}

static bool
workers_may_look_up(Plan *look_up, const HwcDivision *division)
{
	return look_up == NULL || hwc_one_worker_may_run(look_up, division->statement);
}

static Plan *
divide_join(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	const HwcLateralJoinPlan *data = hwc_operator_data(plan);

	if (!workers_may_look_up(data->picker.look_up, division) ||
		!workers_may_look_up(data->picker.batch_look_up, division))
		return NULL;
	return hwc_divide_outer_side(plan, data->type, split, division);
}

static void
add_actuals(const HwcNodeStats *stats, HwcActual *actual)
{
	actual->look_ups = (double) stats->sums[HWC_PICKED_BY_LOOK_UP];
	actual->searches =
		(double) (stats->sums[HWC_PICKED_BY_PASS] + stats->sums[HWC_PICKED_FROM_KEPT]);
}

static const HwcPlanField picker_fields[] = {
	HWC_SCALAR_FIELD(HwcPickerPlan, count),		 HWC_NODE_FIELD(HwcPickerPlan, equalities),
	HWC_NODE_FIELD(HwcPickerPlan, bounds),		 HWC_NODE_FIELD(HwcPickerPlan, others),
	HWC_EXPR_FIELD(HwcPickerPlan, shown),		 HWC_NODE_FIELD(HwcPickerPlan, order),
	HWC_NODE_FIELD(HwcPickerPlan, operators),	 HWC_NODE_FIELD(HwcPickerPlan, collations),
	HWC_NODE_FIELD(HwcPickerPlan, nulls_first),	 HWC_SCALAR_FIELD(HwcPickerPlan, reverses_ties),
	HWC_NODE_FIELD(HwcPickerPlan, look_up),		 HWC_NODE_FIELD(HwcPickerPlan, batch_look_up),
	HWC_SCALAR_FIELD(HwcPickerPlan, index),		 HWC_NODE_FIELD(HwcPickerPlan, parameters),
	HWC_SCALAR_FIELD(HwcPickerPlan, table_rows), HWC_END_OF_FIELDS,
};

static const HwcPlanField first_rows_fields[] = {
	HWC_SCALAR_FIELD(HwcFirstRowsPlan, gives_rows),
	HWC_STRUCT_FIELD(HwcFirstRowsPlan, picker, picker_fields),
	HWC_END_OF_FIELDS,
};

static const HwcPlanField join_fields[] = {
	HWC_SCALAR_FIELD(HwcLateralJoinPlan, type),
	HWC_SCALAR_FIELD(HwcLateralJoinPlan, outer_harmless),
	HWC_EXPR_FIELD(HwcLateralJoinPlan, arguments),
	HWC_STRUCT_FIELD(HwcLateralJoinPlan, picker, picker_fields),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_first_rows_operator = {
	.custom_scan = {"HwcFirstRows", hwc_node_create},
	.totals = "scan",
	.methods = &hwc_first_rows_methods,
	.fields = first_rows_fields,
	.data_size = sizeof(HwcFirstRowsPlan),
	.take_over = take_over_limit,
	.place_child = place_source,
	.predict = hwc_predict_first_rows,
	.add_actuals = add_actuals,
};

const HwcOperator hwc_lateral_join_operator = {
	.custom_scan = {"HwcLateralJoin", hwc_node_create},
	.totals = "join",
	.methods = &hwc_lateral_join_methods,
	.fields = join_fields,
	.data_size = sizeof(HwcLateralJoinPlan),
	.take_over = take_over_caller,
	.prepare = prepare,
	.place_child = place_child_of_join,
	.divide = divide_join,
	.predict = hwc_predict_lateral_join,
	.add_actuals = add_actuals,
};
