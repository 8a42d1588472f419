/*
 * plan.c
 *	  Decides whether a scan of functions or VALUES, a Nested Loop over one, or a ProjectSet is
 *	  replaced.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "pgstat.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "expr/sets/set_call.h"
#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "inspect/parameters.h"
#include "model/walk.h"
#include "ops/divide.h"
#include "ops/expand/expand.h"
#include "ops/replace.h"
#include "ops/substitute.h"
#include "settings.h"

/* Each input is a column of a batch. */
#define MAX_INPUTS 256

/* The memo of an expression is sure to have room for so many results. */
#define FEW_DISTINCT_INPUTS 1000

bool (*hwc_function_scan_is_taken)(const Plan *plan);

static Node *
source_of(RangeTblFunction *entry)
{
	FuncExpr *call = (FuncExpr *) entry->funcexpr;

	/* Any expression with a single value may stand there, and is like a VALUES list of one item. */
	if (!expression_returns_set(entry->funcexpr) && !type_is_rowtype(exprType(entry->funcexpr)))
		return (Node *) list_make1(list_make1(call));
	return IsA(call, FuncExpr) && hwc_set_columns((Node *) entry) ? (Node *) entry : NULL;
}

static void
add_scan_column(HwcExpandPlan *data, const Scan *scan, Oid type, int32 typmod, Oid collation)
{
	data->columns = lappend(data->columns, makeVar((int) scan->scanrelid,
												   (AttrNumber) (list_length(data->columns) + 1),
												   type, typmod, collation, 0));
}

static bool
describe_scan(Scan *scan, HwcExpandPlan *data)
{
	ListCell *cell;

	if (IsA(scan, ValuesScan))
		data->calls = list_make1(((ValuesScan *) scan)->values_lists);
	else
	{
		data->has_ordinality = ((FunctionScan *) scan)->funcordinality;
		foreach(cell, ((FunctionScan *) scan)->functions)
			data->calls = lappend(data->calls, source_of(lfirst(cell)));
	}
	if (list_member_ptr(data->calls, NULL))
		return false;
	foreach(cell, data->calls)
	{
		TupleDesc desc = hwc_set_columns(lfirst(cell));

		for (int c = 0; c < desc->natts; c++)
			add_scan_column(data, scan, TupleDescAttr(desc, c)->atttypid,
							TupleDescAttr(desc, c)->atttypmod,
							TupleDescAttr(desc, c)->attcollation);
	}
	if (data->has_ordinality)
		add_scan_column(data, scan, INT8OID, -1, InvalidOid);
	return true;
}

/* Core evaluates the other entries for each result, and once for a row that has none. */
static bool
describe_target_list(List *targetlist, HwcExpandPlan *data)
{
	ListCell *cell;

	foreach(cell, targetlist)
	{
		Node *expr = (Node *) lfirst_node(TargetEntry, cell)->expr;

		if (!expression_returns_set(expr))
			data->carried = lappend(data->carried, expr);
		else if (IsA(expr, FuncExpr))
			data->calls = lappend(data->calls, expr);
		else
			return false;
	}
	data->columns = data->calls;
	return true;
}

static List *
inputs_of(const HwcExpandPlan *data)
{
	List *inputs = NIL;
	ListCell *cell;

	foreach(cell, data->calls)
		inputs = list_concat(inputs, hwc_set_inputs(lfirst(cell)));
	return inputs;
}

static bool
has_kernels(const HwcExpandPlan *data)
{
	ListCell *cell;

	foreach(cell, data->calls)
		if (hwc_set_kernel(lfirst(cell)) == NULL)
			return false;
	return true;
}

static HwcSetCost
cost_of_sets(const HwcExpandPlan *data)
{
	HwcSetCost cost = HWC_SET_TRIVIAL;
	ListCell *cell;

	foreach(cell, data->calls)
	{
		const HwcSetKernel *kernel = hwc_set_kernel(lfirst(cell));

		cost = Max(cost, kernel ? kernel->cost : HWC_SET_DEAR);
	}
	return cost;
}

/* Core evaluates a row of VALUES only when it gets there, and all arguments of a call at once. */
static bool
evaluates_ahead(const HwcExpandPlan *data, const HwcPlace *place)
{
	List *rows = linitial(data->calls);

	return IsA(rows, List) && list_length(rows) > 1 && place->demand != HWC_DEMAND_ALL &&
		   !hwc_expr_is_harmless((Node *) inputs_of(data));
}

/* "expressions" are all that the replaced nodes evaluate apart from the calls. */
static const char *
common_refusal(const HwcExpandPlan *data, Node *expressions, const HwcPlace *place)
{
	List *inputs = inputs_of(data);

	expressions = (Node *) list_make2(expressions, inputs);
	if (hwc_uses_special_columns(expressions) || hwc_uses_record(expressions))
		return "it reads a whole row, a system column or a record";
	if (list_length(inputs) > MAX_INPUTS)
		return "it has too many items that are not constants";
	if (place->effects.calls > 0 &&
		(contain_volatile_functions((Node *) data->calls) || contain_subplans((Node *) inputs)))
		return "it would change when a volatile function is called";
	if (evaluates_ahead(data, place) && !place->risk->is_allowed)
		return "working ahead could raise an error that core would not";

	/* Core stores the results in tuples, which shortens their headers. */
	if (hwc_statement_calls(place->statement, F_PG_COLUMN_SIZE))
		return "the statement calls pg_column_size()";
	return NULL;
}

static Plan *
unless_slower(Plan *plan, CustomScan *node, const HwcExpandPlan *data, const HwcPlace *place)
{
	if (hwc_if_faster(plan, node, place) == NULL)
		return NULL;
	if (evaluates_ahead(data, place))
		hwc_take_risk(place);
	return &node->scan.plan;
}

static const char *
scan_refusal(Plan *plan, HwcExpandPlan *data, const HwcPlace *place)
{
	if (!hwc_scan_enabled)
		return "hwc.enable_scan is off";
	if (place->cursor_reaches && place->may_scroll)
		return "a cursor may scroll it";

	/* Core keeps a function's rows for the next scan, and starts over faster. */
	if (place->effects.repeated && !hwc_force)
		return "it may be started over";
	if (!describe_scan((Scan *) plan, data) || !has_kernels(data))
		return "its function has no kernel";
	return common_refusal(data, (Node *) list_make2(plan->targetlist, plan->qual), place);
}

static Plan *
replace_scan(Plan *plan, const HwcPlace *place)
{
	HwcExpandPlan data = {.type = JOIN_INNER};
	const char *refusal = scan_refusal(plan, &data, place);
	CustomScan *node;

	if (refusal != NULL)
		return hwc_refuse(plan, refusal);
	node = hwc_make_node(plan, hwc_operator_for(plan), &data, place);
	node->custom_relids = bms_make_singleton((int) ((Scan *) plan)->scanrelid);
	return unless_slower(plan, node, &data, place);
}

/* For a node with a child.  "shell" has the filter and the target list that it is to get. */
static const char *
expansion_refusal(Plan *plan, const Plan *shell, const HwcExpandPlan *data, const HwcPlace *place)
{
	List *computed = list_make4(inputs_of(data), data->carried, data->conditions, shell->qual);

	if (hwc_plan_may_call(plan, place->effects))
		return "it would change when a volatile function is called";
	if (!hwc_force && place->lazy &&
		!(has_kernels(data) && hwc_streams_batches(outerPlan(plan)) &&
		  hwc_runs_in_batches((Node *) computed)))
		return "its rows would come one at a time";
	return common_refusal(data, (Node *) list_make2(computed, shell->targetlist), place);
}

/* Calls that the statistics count must all be made. */
static void
plan_child(const Plan *plan, HwcExpandPlan *data)
{
	data->outer_harmless = hwc_plan_is_harmless(outerPlan(plan));
	data->has_cache =
		cost_of_sets(data) != HWC_SET_TRIVIAL &&
		(has_kernels(data) || data->replaces_memoize || pgstat_track_functions == TRACK_FUNC_OFF);
}

static Plan *
replace_project_set(Plan *plan, const HwcPlace *place)
{
	HwcExpandPlan data = {.type = JOIN_INNER};
	const char *refusal;

	if (!hwc_scan_enabled)
		return hwc_refuse(plan, "hwc.enable_scan is off");
	if (!describe_target_list(plan->targetlist, &data))
		return hwc_refuse(plan, "an operator returns its set");
	if (place->effects.repeated && !hwc_force)
		return hwc_refuse(plan, "it may be started over");
	if ((refusal = expansion_refusal(plan, plan, &data, place)) != NULL)
		return hwc_refuse(plan, refusal);
	plan_child(plan, &data);
	return unless_slower(plan, hwc_make_node(plan, &hwc_project_set_operator, &data, place), &data,
						 place);
}

/* Is it a subquery without FROM, such as (SELECT unnest(t.tags))? */
static bool
is_bare_project_set(const Plan *plan)
{
	const Plan *child = outerPlan(plan);

	return IsA(plan, ProjectSet) && IsA(child, Result) && outerPlan(child) == NULL &&
		   child->targetlist == NIL && child->qual == NIL && child->initPlan == NIL &&
		   ((const Result *) child)->resconstantqual == NULL;
}

static bool
describe_inner(Plan *inner, HwcExpandPlan *data)
{
	ListCell *cell;

	if (IsA(inner, ProjectSet))
		return describe_target_list(inner->targetlist, data) && data->carried == NIL;
	foreach(cell, inner->targetlist)
		if (!IsA(lfirst_node(TargetEntry, cell)->expr, Var))
			return false;
	return describe_scan((Scan *) inner, data);
}

/* Puts the outer row's columns for the loop's parameters, and the sets' for the inner side's. */
static List *
in_one_node(List *exprs, const NestLoop *loop, const Plan *inner)
{
	List *from = NIL;
	List *to = NIL;
	ListCell *cell;

	foreach(cell, inner->targetlist)
	{
		from = lappend(from, makeVarFromTargetEntry(INNER_VAR, lfirst(cell)));
		to = lappend(to, lfirst_node(TargetEntry, cell)->expr);
	}
	exprs = (List *) hwc_substitute((Node *) exprs, from, to);
	from = to = NIL;
	foreach(cell, loop->nestParams)
	{
		Param *parameter = makeNode(Param);

		parameter->paramkind = PARAM_EXEC;
		parameter->paramid = lfirst_node(NestLoopParam, cell)->paramno;
		from = lappend(from, parameter);
		to = lappend(to, lfirst_node(NestLoopParam, cell)->paramval);
	}
	return (List *) hwc_substitute((Node *) exprs, from, to);
}

/*
 * The node's cache holds whole sets by the calls' inputs.  Core's Memoize also spares computing
 * those inputs and filtering the sets, so that must be cheap.
 */
static bool
does_without_memoize(const Memoize *memoize, const Plan *inner, const HwcExpandPlan *data)
{
	bool has_few_keys = memoize->est_entries > 0 && memoize->est_entries <= FEW_DISTINCT_INPUTS;

	if (inner->qual != NIL && cost_of_sets(data) == HWC_SET_TRIVIAL)
		return false;
	return has_few_keys || hwc_runs_in_batches((Node *) list_make2(inputs_of(data), inner->qual));
}

/* Core calls a function only once if it does not depend on the outer row. */
static bool
repeats_constant_call(const HwcExpandPlan *data)
{
	ListCell *cell;

	foreach(cell, data->calls)
		if (hwc_set_kernel(lfirst(cell)) == NULL && !hwc_attributes_of(lfirst(cell), OUTER_VAR))
			return true;
	return false;
}

static const char *
describe_join(NestLoop *loop, Plan *inner, Plan *shell, HwcExpandPlan *data)
{
	List *conditions = list_concat_copy(inner->qual, loop->join.joinqual);
	ListCell *cell;

	if ((data->type != JOIN_INNER && data->type != JOIN_LEFT) || loop->join.inner_unique)
		return "it stops at an outer row's first match";
	if (inner->initPlan != NIL || innerPlan(loop)->initPlan != NIL ||
		contain_subplans((Node *) list_make2(hwc_plan_expressions(inner),
											 hwc_plan_expressions(&loop->join.plan))))
		return "it has a subquery";
	if (!describe_inner(inner, data))
		return "its inner side returns a named row type, or computes more than its sets";

	data->calls = in_one_node(data->calls, loop, inner);
	data->columns = in_one_node(data->columns, loop, inner);
	if (data->type == JOIN_LEFT)
		data->conditions = in_one_node(conditions, loop, inner);
	else
		shell->qual = list_concat(conditions, shell->qual);
	shell->qual = in_one_node(shell->qual, loop, inner);
	shell->targetlist = in_one_node(shell->targetlist, loop, inner);
	shell->righttree = NULL;
	foreach(cell, outerPlan(loop)->targetlist)
		data->carried = lappend(data->carried, makeVarFromTargetEntry(OUTER_VAR, lfirst(cell)));
	return repeats_constant_call(data) ? "one of its functions is the same for each row" : NULL;
}

static Plan *
replace_loop(Plan *plan, const HwcPlace *place)
{
	NestLoop *loop = (NestLoop *) plan;
	const Memoize *memoize = IsA(innerPlan(plan), Memoize) ? (Memoize *) innerPlan(plan) : NULL;
	Plan *inner = memoize ? outerPlan(memoize) : innerPlan(plan);
	HwcExpandPlan data = {.type = loop->join.jointype};
	Plan shell = *plan;
	const char *refusal;
	CustomScan *node;

	if (loop->nestParams == NIL ||
		!(IsA(inner, FunctionScan) || IsA(inner, ValuesScan) || is_bare_project_set(inner)))
		return NULL;
	if (!hwc_join_enabled)
		return hwc_refuse(plan, "hwc.enable_join is off");
	if ((refusal = describe_join(loop, inner, &shell, &data)) != NULL ||
		(refusal = expansion_refusal(plan, &shell, &data, place)) != NULL)
		return hwc_refuse(plan, refusal);
	if (memoize != NULL)
	{
		if (!hwc_force && !does_without_memoize(memoize, inner, &data))
			return hwc_refuse(plan, "its inner side is cached");
		data.distinct_inputs = memoize->est_entries;
		data.replaces_memoize = cost_of_sets(&data) == HWC_SET_DEAR;
	}
	plan_child(plan, &data);

	node = hwc_make_node(&shell, &hwc_function_join_operator, &data, place);
	if (!IsA(inner, ProjectSet))
		node->custom_relids = bms_make_singleton((int) ((Scan *) inner)->scanrelid);
	return unless_slower(plan, node, &data, place);
}

static bool
has_trait(const Plan *plan, HwcTrait trait)
{
	HwcExpandPlan data = {0};

	if (trait != HWC_MAY_GIVE_BATCHES)
		return false;
	if (IsA(plan, ProjectSet) || hwc_function_scan_is_taken(plan))
		return true;
	return plan->plan_rows >= HWC_BATCH_ROWS && describe_scan((Scan *) plan, &data) &&
		   has_kernels(&data);
}

static const HwcPlanField fields[] = {
	HWC_EXPR_FIELD(HwcExpandPlan, calls),
	HWC_SCALAR_FIELD(HwcExpandPlan, has_ordinality),
	HWC_NODE_FIELD(HwcExpandPlan, columns),
	HWC_NODE_FIELD(HwcExpandPlan, carried),
	HWC_SCALAR_FIELD(HwcExpandPlan, type),
	HWC_EXPR_FIELD(HwcExpandPlan, conditions),
	HWC_SCALAR_FIELD(HwcExpandPlan, outer_harmless),
	HWC_SCALAR_FIELD(HwcExpandPlan, has_cache),
	HWC_SCALAR_FIELD(HwcExpandPlan, replaces_memoize),
	HWC_SCALAR_FIELD(HwcExpandPlan, distinct_inputs),
	HWC_END_OF_FIELDS,
};

#define EXPANSION                                                                                  \
	.methods = &hwc_expand_methods, .fields = fields, .data_size = sizeof(HwcExpandPlan),          \
	.predict = hwc_predict_expansion

const HwcOperator hwc_function_scan_operator = {
	.custom_scan = {"HwcFunctionScan", hwc_node_create},
	.totals = "scan",
	.replaces = {T_FunctionScan},
	.replace = replace_scan,
	.has_trait = has_trait,
	.is_indivisible = true,
	EXPANSION,
};

const HwcOperator hwc_values_scan_operator = {
	.custom_scan = {"HwcValuesScan", hwc_node_create},
	.totals = "scan",
	.replaces = {T_ValuesScan},
	.replace = replace_scan,
	.has_trait = has_trait,
	.predict_core = hwc_predict_values_scan,
	.is_indivisible = true,
	EXPANSION,
};

const HwcOperator hwc_project_set_operator = {
	.custom_scan = {"HwcProjectSet", hwc_node_create},
	.totals = "scan",
	.replaces = {T_ProjectSet},
	.replace = replace_project_set,
	.has_trait = has_trait,
	.predict_core = hwc_predict_project_set,
	.divide = hwc_divide_row_by_row,
	EXPANSION,
};

/* HwcIndexJoin describes all Nested Loops. */
const HwcOperator hwc_function_join_operator = {
	.custom_scan = {"HwcFunctionJoin", hwc_node_create},
	.totals = "join",
	.replaces = {T_NestLoop},
	.replace = replace_loop,
	.divide = hwc_divide_row_by_row,
	EXPANSION,
};
