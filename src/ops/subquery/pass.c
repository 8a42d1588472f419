/*
 * pass.c
 *	  Derives from a subquery's plan the one that computes it for all keys.
 *
 * The conditions on the call's parameters are lifted out of a copy of the plan.  All of them have
 * to be equalities, whose columns become the keys.  An aggregate at the top is then grouped by
 * those.
 *
 * The pass sees rows that no call would have, so it must be harmless, or else the statement must be
 * one that can start over.
 */
#include "postgres.h"

#include <float.h>

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "expr/aggregates/aggregates.h"
#include "expr/shape.h"
#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "node/aggrefs.h"
#include "ops/agg/support.h"
#include "ops/subquery/lift.h"
#include "ops/subquery/nodes.h"
#include "ops/subquery/pass.h"
#include "ops/substitute.h"
#include "store/hash/group_table.h"

typedef struct Derivation
{
	const SubPlan *subplan;
	HwcLift lift;
	HwcSubqueryPlan *data;
	double keys; /* estimated */
} Derivation;

static Plan *
plan_of(const HwcPlace *place, int plan_id)
{
	return list_nth(place->statement->subplans, plan_id - 1);
}

/*
 * Makes a copy of a plan fit to run beside the original, and says whether it could.  An initplan
 * stays the original's, which is right if it never has to run again.
 */
static bool
detach(Plan *copy, const HwcPlace *place)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(copy, CustomScan) || IsA(copy, ForeignScan) || IsA(copy, SampleScan) ||
		IsA(copy, WorkTableScan) || IsA(copy, MergeAppend) ||
		(hwc_is_table_scan(copy) &&
		 HWC_MAY_STAY_CLOSED(place->statement, ((Scan *) copy)->scanrelid)))
		return false;
	if (IsA(copy, Append))
		hwc_stop_pruning((Append *) copy);
	foreach(cell, copy->initPlan)
		if (!bms_is_empty(plan_of(place, lfirst_node(SubPlan, cell)->plan_id)->extParam))
			return false;
	copy->initPlan = NIL;
	foreach(cell, hwc_plan_children(copy))
		if (!detach(*(Plan **) lfirst(cell), place))
			return false;
	return true;
}

/*
 * A scan may list all of its table's columns, and the join with a key source passes those on.  They
 * would be read for it, so the ones that nobody uses become NULLs.
 */
static void
drop_unused_outputs(Plan *plan, const Bitmapset *used)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, Hash) || IsA(plan, Append))
		foreach(cell, hwc_plan_children(plan))
			drop_unused_outputs(*(Plan **) lfirst(cell), used);
	if (!IsA(plan, HashJoin))
		return;

	foreach(cell, plan->targetlist)
	{
		TargetEntry *entry = lfirst(cell);
		const Var *column = (const Var *) entry->expr;

		if (IsA(column, Var) && !bms_is_member(entry->resno, used))
			entry->expr =
				(Expr *) makeNullConst(column->vartype, column->vartypmod, column->varcollid);
	}
	drop_unused_outputs(outerPlan(plan),
						hwc_attributes_of((Node *) hwc_plan_expressions(plan), OUTER_VAR));
	drop_unused_outputs(innerPlan(plan),
						hwc_attributes_of((Node *) hwc_plan_expressions(plan), INNER_VAR));
}

static bool
is_harmless(Plan *plan, const HwcPlace *place)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, CteScan) && !is_harmless(plan_of(place, ((CteScan *) plan)->ctePlanId), place))
		return false;
	foreach(cell, hwc_plan_children(plan))
		if (!is_harmless(*(Plan **) lfirst(cell), place))
			return false;
	return hwc_node_is_harmless(plan);
}

/* A recursion or a function's set may have no end, and leave it to the reader to stop. */
static bool
may_be_endless(Plan *plan, const HwcPlace *place)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, CteScan))
		return may_be_endless(plan_of(place, ((CteScan *) plan)->ctePlanId), place);
	foreach(cell, hwc_plan_children(plan))
		if (may_be_endless(*(Plan **) lfirst(cell), place))
			return true;
	return IsA(plan, RecursiveUnion) || IsA(plan, ProjectSet);
}

/* Is it one scan without an index, with at most an aggregate and a sort above it? */
static bool
is_one_full_scan(const Plan *plan)
{
	while (IsA(plan, Agg) || IsA(plan, Sort))
		plan = outerPlan(plan);
	return IsA(plan, SeqScan) || IsA(plan, CteScan);
}

/* Calls are looked up among the column's values as they are, so both must be stored alike. */
static bool
add_key(HwcSubqueryPlan *data, const OpExpr *equality, Expr *column)
{
	Oid left;
	Oid right;

	if (!hwc_is_hashed_equality((const Expr *) equality) ||
		!get_compatible_hash_operators(equality->opno, &left, &right) ||
		(left != right && !hwc_is_integer_equality(equality->opfuncid)) ||
		list_length(data->operators) == HWC_MAX_GROUP_KEYS)
		return false;
	data->columns = lappend(data->columns, column);
	data->operators =
		lappend_oid(data->operators, column == linitial(equality->args) ? left : right);
	data->collations = lappend_oid(data->collations, equality->inputcollid);
	return true;
}

static List *
columns_like(List *exprs, int first)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, exprs)
		columns =
			lappend(columns, makeVarFromTargetEntry(
								 OUTER_VAR,
								 makeTargetEntry(lfirst(cell),
												 (AttrNumber) (first + foreach_current_index(cell)),
												 NULL, false)));
	return columns;
}

static bool
add_correlating_keys(Derivation *derivation, List *conditions)
{
	HwcSubqueryPlan *data = derivation->data;
	ListCell *cell;

	foreach(cell, conditions)
	{
		const HwcLiftedCondition *condition = lfirst(cell);
		OpExpr *equality = hwc_as_key_equality(condition->expr);

		if (equality == NULL || !add_key(data, equality, linitial(equality->args)))
			return false;
		data->call_keys =
			lappend(data->call_keys, hwc_substitute(lsecond(equality->args), data->parameters,
													columns_like(data->parameters, 1)));
		derivation->keys *= condition->growth;
	}
	return true;
}

static Param *
make_parameter(int id, const Node *like)
{
	Param *parameter = makeNode(Param);

	parameter->paramkind = PARAM_EXEC;
	parameter->paramid = id;
	parameter->paramtype = exprType(like);
	parameter->paramtypmod = exprTypmod(like);
	parameter->paramcollid = exprCollation(like);
	return parameter;
}

/* The test of an ANY or ALL reads the subquery's columns as parameters. */
static bool
add_sought_keys(Derivation *derivation, const Plan *pass)
{
	const SubPlan *subplan = derivation->subplan;
	List *tests = hwc_subquery_tests(subplan);
	HwcLift outputs = {.place = derivation->lift.place};
	List *parameters = NIL;
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, subplan->paramIds)
	{
		columns = lappend(columns,
						  makeVarFromTargetEntry(
							  OUTER_VAR, list_nth(pass->targetlist, foreach_current_index(cell))));
		parameters = lappend(parameters, make_parameter(lfirst_int(cell), llast(columns)));
		outputs.parameters = bms_add_member(outputs.parameters, lfirst_int(cell));
	}
	foreach(cell, tests)
	{
		OpExpr *test = copyObject(lfirst(cell));

		if (subplan->subLinkType == ALL_SUBLINK)
		{
			if (list_length(tests) > 1 || !op_strict(test->opno) ||
				!OidIsValid(test->opno = get_negator(test->opno)))
				return false;
			test->opfuncid = get_opcode(test->opno);
		}

		/* A function that was inlined may have mixed the two sides. */
		if (hwc_lift_affects(&outputs, linitial(test->args)) ||
			contain_var_clause(lsecond(test->args)) ||
			!add_key(derivation->data, test,
					 (Expr *) hwc_substitute(lsecond(test->args), parameters, columns)))
			return false;
	}
	return true;
}

static bool
depends_on_row_order(const Aggref *aggref)
{
	return aggref->aggorder == NIL && aggref->aggdistinct == NIL && hwc_agg_order_matters(aggref);
}

/*
 * We have to know what an aggregate gives for no rows, and its states must be able to spill.  That
 * leaves core's own, and of those that collect their input only the ones that sort it.
 */
static bool
can_group(const Aggref *aggref, const Plan *input)
{
	if (aggref->aggfnoid >= FirstGenbkiObjectId || aggref->aggkind == AGGKIND_HYPOTHETICAL ||
		aggref->aggdirectargs != NIL)
		return false;
	return !depends_on_row_order(aggref) ||
		   (hwc_agg_has_kernel(aggref) && (IsA(input, SeqScan) || IsA(input, CteScan)));
}

/* A key without rows has NULL for each aggregate, which is right for all but the counts. */
static Expr *
result_of(const Aggref *aggref, Expr *column)
{
	CoalesceExpr *count;

	if (aggref->aggfnoid != F_COUNT_ && aggref->aggfnoid != F_COUNT_ANY &&
		aggref->aggfnoid != F_REGR_COUNT)
		return column;
	count = makeNode(CoalesceExpr);
	count->coalescetype = INT8OID;
	count->args = list_make2(column, makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
											   Int64GetDatum(0), false, FLOAT8PASSBYVAL));
	return (Expr *) count;
}

/*
 * The aggregate's first output, or NULL if HAVING rejects its row.  An AND would not do, since it
 * goes on after a NULL, to a condition that may raise an error.
 */
static Expr *
scalar_of(const Plan *agg)
{
	Expr *output = linitial_node(TargetEntry, agg->targetlist)->expr;

	for (int c = list_length(agg->qual) - 1; c >= 0; c--)
		output = hwc_value_if(list_nth(agg->qual, c), output);
	return output;
}

/* Makes the aggregate return the keys and its bare Aggrefs for each group. */
static void
group_by_keys(Derivation *derivation, Agg *agg, List *aggrefs)
{
	HwcSubqueryPlan *data = derivation->data;
	int nkeys = list_length(data->operators);
	Plan *plan = &agg->plan;
	List *results = NIL;
	ListCell *cell;

	foreach(cell, columns_like(aggrefs, list_length(data->parameters) + 1))
		results = lappend(results,
						  result_of(list_nth(aggrefs, foreach_current_index(cell)), lfirst(cell)));
	data->result = (Expr *) hwc_substitute((Node *) scalar_of(plan),
										   list_concat_copy(data->parameters, aggrefs),
										   list_concat(columns_like(data->parameters, 1), results));

	agg->aggstrategy = AGG_HASHED;
	agg->numCols = nkeys;
	agg->grpColIdx = palloc(sizeof(AttrNumber) * nkeys);
	agg->grpOperators = palloc(sizeof(Oid) * nkeys);
	agg->grpCollations = palloc(sizeof(Oid) * nkeys);
	for (int k = 0; k < nkeys; k++)
	{
		agg->grpColIdx[k] = list_nth_node(Var, data->columns, k)->varattno;
		agg->grpOperators[k] = list_nth_oid(data->operators, k);
		agg->grpCollations[k] = list_nth_oid(data->collations, k);
	}
	plan->plan_rows = clamp_row_est(Min(derivation->keys, outerPlan(plan)->plan_rows));
	agg->numGroups = (long) Min(plan->plan_rows, INT_MAX);
	plan->extParam = bms_difference(plan->extParam, derivation->lift.parameters);
	plan->allParam = bms_difference(plan->allParam, derivation->lift.parameters);

	/* A hashed Agg keeps its groups through a rescan unless one of these has changed. */
	agg->aggParams = plan->allParam;

	plan->targetlist = plan->qual = NIL;
	data->columns = list_concat(data->columns, aggrefs);
	foreach(cell, data->columns)
		lfirst(cell) = hwc_output_column(plan, lfirst(cell));
}

static Plan *
lift_keys(Derivation *derivation, Plan *plan)
{
	List *conditions = NIL;

	plan = hwc_lift_plan(&derivation->lift, plan, &conditions);
	if (plan == NULL || (conditions == NIL) != (derivation->subplan->parParam == NIL))
		return NULL;
	return add_correlating_keys(derivation, conditions) ? plan : NULL;
}

static Plan *
derive_from_aggregate(Derivation *derivation, Agg *agg)
{
	Node *expressions = (Node *) hwc_plan_expressions(&agg->plan);
	List *aggrefs = list_concat_unique(NIL, hwc_find_aggrefs(expressions));
	ListCell *cell;

	if (agg->groupingSets != NIL || agg->aggsplit != AGGSPLIT_SIMPLE || !enable_hashagg ||
		hwc_lift_affects(&derivation->lift, (Node *) aggrefs) ||
		contain_subplans(hwc_substitute(expressions, aggrefs, columns_like(aggrefs, 1))))
		return NULL;
	foreach(cell, aggrefs)
	{
		if (!can_group(lfirst(cell), outerPlan(agg)))
			return NULL;

		/* A join need not keep the order of its rows. */
		if (depends_on_row_order(lfirst(cell)))
			derivation->lift.key_sources = NIL;
	}
	if ((outerPlan(agg) = lift_keys(derivation, outerPlan(agg))) == NULL)
		return NULL;
	group_by_keys(derivation, agg, aggrefs);
	drop_unused_outputs(outerPlan(agg),
						hwc_attributes_of((Node *) agg->plan.targetlist, OUTER_VAR));
	return hwc_agg_is_supported(agg) ? &agg->plan : NULL;
}

static Plan *
derive_from_rows(Derivation *derivation, Plan *plan)
{
	HwcSubqueryPlan *data = derivation->data;

	if ((plan = lift_keys(derivation, plan)) == NULL || !add_sought_keys(derivation, plan))
		return NULL;
	if (data->type == EXPR_SUBLINK)
	{
		Var *value = makeVarFromTargetEntry(OUTER_VAR, linitial(plan->targetlist));

		data->columns = lappend(data->columns, value);
		data->result = linitial(columns_like(list_make1(value), list_length(data->parameters) + 1));
	}
	drop_unused_outputs(plan, hwc_attributes_of((Node *) data->columns, OUTER_VAR));
	return plan;
}

/*
 * On several columns, NULLs can make core's SubPlan fill its own table too.  It would not learn
 * that a parameter has changed, if we had seen that first.
 */
static Plan *
adopt_hashed(Derivation *derivation, Plan *plan)
{
	const SubPlan *subplan = derivation->subplan;

	if (list_length(subplan->paramIds) > 1 && !subplan->unknownEqFalse &&
		!bms_is_empty(plan->extParam))
		return NULL;
	return add_sought_keys(derivation, plan) ? plan : NULL;
}

/*
 * Core's SubPlan does not tell its plan what an ANY seeks.  So that becomes one more argument,
 * where a match can be shown to core by returning the value itself.
 */
static void
pass_sought_value(SubPlan *subplan, HwcSubqueryPlan *data, HwcPredictor *survey)
{
	List *tests = hwc_subquery_tests(subplan);
	Node *value = list_length(tests) == 1 ? linitial(linitial_node(OpExpr, tests)->args) : NULL;

	if (value == NULL || !hwc_expr_is_harmless(value) || contain_agg_clause(value) ||
		contain_window_function(value) ||
		!IsA(hwc_strip_relabel(lsecond(linitial_node(OpExpr, tests)->args)), Param))
		return;
	data->sought = make_parameter(hwc_survey_new_parameter(survey, exprType(value)), value);
	subplan->parParam = lappend_int(list_copy(subplan->parParam), data->sought->paramid);
	subplan->args = lappend(list_copy(subplan->args), value);
}

/* How many different calls there can be, as far as the key sources tell. */
static double
count_possible_calls(List *sources, List *parameters)
{
	double calls = list_length(sources) == list_length(parameters) && sources != NIL ? 1 : DBL_MAX;
	ListCell *cell;

	foreach(cell, sources)
		calls *= ((const HwcKeySource *) lfirst(cell))->scan->plan_rows;
	return calls;
}

Plan *
hwc_derive_pass(const HwcMention *mention, const HwcPlace *place, HwcSubqueryPlan *data)
{
	const SubPlan *subplan = mention->subplan;
	Derivation derivation = {.subplan = subplan, .lift.place = place, .data = data, .keys = 1};
	Plan *plan = plan_of(place, subplan->plan_id);
	bool call_scans_all = subplan->parParam == NIL || is_one_full_scan(plan);
	ListCell *id;
	ListCell *argument;

	*data = (HwcSubqueryPlan){.type = subplan->subLinkType,
							  .null_is_false =
								  subplan->unknownEqFalse && subplan->subLinkType == ANY_SUBLINK};
	if (subplan->useHashTable)
		return adopt_hashed(&derivation, plan);

	/* An EXISTS or an ANY over a join can end without having read either side whole. */
	data->may_be_endless = may_be_endless(plan, place);
	if (data->may_be_endless && !call_scans_all && data->type != EXPR_SUBLINK)
		return NULL;

	forboth(id, subplan->parParam, argument, subplan->args)
	{
		data->parameters =
			lappend(data->parameters, make_parameter(lfirst_int(id), lfirst(argument)));
		derivation.lift.parameters = bms_add_member(derivation.lift.parameters, lfirst_int(id));
	}
	plan = copyObject(plan);
	if (!detach(plan, place))
		return NULL;
	derivation.lift.key_sources = hwc_find_key_sources(mention, data->parameters, place);
	data->expected_calls = Min(hwc_surveyed_loops(place->survey, plan),
							   count_possible_calls(derivation.lift.key_sources, data->parameters));
	if (data->type == EXPR_SUBLINK && IsA(plan, Agg) && ((Agg *) plan)->aggstrategy == AGG_PLAIN)
		plan = derive_from_aggregate(&derivation, (Agg *) plan);
	else
		plan = derive_from_rows(&derivation, plan);
	if (plan == NULL || data->operators == NIL)
		return NULL;

	data->is_indexed = subplan->parParam != NIL && !derivation.lift.scans_for_each_call;
	data->call_reads_all = subplan->parParam == NIL || (call_scans_all && is_one_full_scan(plan));
	if (!(is_harmless(plan, place) &&
		  hwc_expr_is_harmless((Node *) list_make2(data->columns, data->call_keys))) &&
		!hwc_take_risk(place))
		return NULL;
	pass_sought_value(mention->subplan, data, place->survey);
	return plan;
}
