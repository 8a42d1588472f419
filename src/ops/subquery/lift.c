/*
 * lift.c
 *	  Takes the conditions on a call's parameters out of a plan, so that it gives the rows for
 *	  all calls.
 *
 * A condition leaves its scan, which returns the columns that it reads instead, and rises through
 * the joins above.  Applied at the top, it would give back the rows of one call.  That holds for
 * either side of an inner join, and for the side that an outer, semi or anti join preserves.
 *
 * A nested loop that was right for one call is wrong for all of them.  Its own parameters are
 * lifted out of its inner side in the same way, and their conditions become those of a hash join.
 *
 * Given "a.k = b.k AND a.k = $1", core compares both columns with $1 and joins on nothing.  So two
 * equalities with the same value that meet in a join become a condition of that join again.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "compat.h"
#include "expr/shape.h"
#include "inspect/inspect.h"
#include "model/groups.h"
#include "model/walk.h"
#include "ops/subquery/key_source.h"
#include "ops/subquery/lift.h"
#include "ops/subquery/nodes.h"
#include "ops/substitute.h"
#include "settings.h"

/* A key source is joined if it is expected to leave at most this share of a scan's rows. */
#define MAX_SOURCE_SHARE 0.5

/* A join's commonest key may make so many pairs for each row that the join is priced for. */
#define MAX_PAIRS_PER_ROW 4

static bool
finds_parameter(Node *node, HwcLift *lift)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXEC &&
			   bms_is_member(((Param *) node)->paramid, lift->parameters);
	if (IsA(node, SubPlan))
	{
		const Plan *plan =
			list_nth(lift->place->statement->subplans, ((SubPlan *) node)->plan_id - 1);

		if (bms_overlap(plan->extParam, lift->parameters))
			return true;
	}
	return expression_tree_walker(node, finds_parameter, lift);
}

bool
hwc_lift_affects(const HwcLift *lift, Node *expr)
{
	return finds_parameter(expr, unconstify(HwcLift *, lift));
}

static bool
has_columns(Node *node, void *context)
{
	return node != NULL && (IsA(node, Var) || expression_tree_walker(node, has_columns, context));
}

OpExpr *
hwc_as_key_equality(Expr *condition)
{
	OpExpr *call = (OpExpr *) condition;

	if (!hwc_is_hashed_equality(condition))
		return NULL;
	if (!IsA(linitial(call->args), Var) && (call = hwc_commute(call)) == NULL)
		return NULL;
	return IsA(linitial(call->args), Var) && !has_columns(lsecond(call->args), NULL) ? call : NULL;
}

static Node *
pass_columns_up(Node *node, Plan *plan)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
		return (Node *) hwc_output_column(plan, (Expr *) node);
	return expression_tree_mutator(node, pass_columns_up, plan);
}

/*
 * Makes the node return what one of its conditions reads, and gives the condition in those terms.
 * An operator's argument that is the same for all calls is computed here, so that a key is one
 * column.
 */
static Expr *
raise_condition(const HwcLift *lift, Plan *plan, Expr *condition)
{
	OpExpr *call;
	ListCell *cell;

	if (!IsA(condition, OpExpr))
		return (Expr *) pass_columns_up((Node *) condition, plan);
	call = (OpExpr *) copyObject(condition);
	foreach(cell, call->args)
		if (has_columns(lfirst(cell), NULL) && !hwc_lift_affects(lift, lfirst(cell)))
			lfirst(cell) = hwc_output_column(plan, lfirst(cell));
		else
			lfirst(cell) = pass_columns_up(lfirst(cell), plan);
	return (Expr *) call;
}

static HwcLiftedCondition *
make_condition(Expr *expr, double growth)
{
	HwcLiftedCondition *condition = palloc(sizeof(HwcLiftedCondition));

	*condition = (HwcLiftedCondition){.expr = expr, .growth = growth};
	return condition;
}

/* Moves the conditions that the lift affects from a list to another, and returns the first. */
static List *
take_affected(const HwcLift *lift, List *conditions, List **affected)
{
	List *others = NIL;
	ListCell *cell;

	foreach(cell, conditions)
		if (hwc_lift_affects(lift, lfirst(cell)))
			*affected = lappend(*affected, make_condition(lfirst(cell), 1 / DEFAULT_INEQ_SEL));
		else
			others = lappend(others, lfirst(cell));
	return others;
}

static double
count_values(const HwcLift *lift, const Plan *scan, const Var *output, double tuples)
{
	const Var *column = (const Var *) hwc_strip_relabel(
		list_nth_node(TargetEntry, scan->targetlist, output->varattno - 1)->expr);
	double distinct = 0;

	if (IsA(scan, SeqScan) && IsA(column, Var))
		distinct = hwc_stated_distinct(
			rt_fetch(column->varno, lift->place->statement->rtable)->relid, column->varattno);
	if (distinct == 0)
		return Min(DEFAULT_NUM_DISTINCT, tuples);
	return distinct < 0 ? -distinct * tuples : distinct;
}

/*
 * Keeps only the rows whose key some call may have, if that pays.  The join's filter does the work.
 */
static Plan *
join_key_source(HwcLift *lift, Plan *scan, HwcLiftedCondition *condition, double values,
				double tuples)
{
	OpExpr *equality = hwc_as_key_equality(condition->expr);
	const HwcKeySource *source =
		hwc_key_source_for(lift->key_sources, hwc_strip_relabel(lsecond(equality->args)));
	double share = source ? source->scan->plan_rows / Max(values, source->tuples) : 1;
	Plan like = *scan;
	Var *key;

	if (source == NULL || !enable_hashjoin ||
		(!hwc_force && (share > MAX_SOURCE_SHARE || source->tuples > tuples)) ||
		(source->needs_risk && !hwc_take_risk(lift->place)))
		return scan;

	key = makeVarFromTargetEntry(INNER_VAR, linitial(source->scan->targetlist));
	like.targetlist = hwc_references_to(scan->targetlist, OUTER_VAR);
	like.qual = NIL;
	like.plan_rows = clamp_row_est(scan->plan_rows * share);
	condition->growth *= share;
	return hwc_make_hash_join(
		&like, JOIN_SEMI, scan, copyObject(source->scan),
		list_make1(
			hwc_substitute((Node *) equality, list_make1(source->parameter), list_make1(key))));
}

/* "tuples" are the rows that the scan has before its filter. */
static Plan *
lift_filter(HwcLift *lift, Plan *scan, double tuples, List **conditions)
{
	List *lifted = NIL;
	Plan *top = scan;
	double *values;
	ListCell *cell;

	scan->qual = take_affected(lift, scan->qual, &lifted);
	values = palloc0(sizeof(double) * list_length(lifted));
	foreach(cell, lifted)
	{
		HwcLiftedCondition *condition = lfirst(cell);
		const OpExpr *equality;

		if (contain_subplans((Node *) condition->expr))
			return NULL;
		condition->expr = raise_condition(lift, scan, condition->expr);
		if ((equality = hwc_as_key_equality(condition->expr)) != NULL)
			condition->growth = values[foreach_current_index(cell)] =
				count_values(lift, scan, linitial(equality->args), tuples);
		condition->growth = Max(Min(condition->growth, tuples / scan->plan_rows), 1);
		scan->plan_rows = clamp_row_est(scan->plan_rows * condition->growth);
	}
	foreach(cell, lifted)
		if (values[foreach_current_index(cell)] > 0)
			top = join_key_source(lift, top, lfirst(cell), values[foreach_current_index(cell)],
								  tuples);
	*conditions = list_concat(*conditions, lifted);
	return top;
}

static Plan *
lift_table_scan(HwcLift *lift, Plan *original, List **conditions)
{
	double tuples = hwc_table_size(lift->place->survey, ((Scan *) original)->scanrelid).tuples;
	int nindexed;
	Plan *scan = hwc_make_sequential(original, &nindexed);

	if (!enable_seqscan)
		return NULL;
	lift->scans_for_each_call |=
		!hwc_lift_affects(lift, (Node *) list_truncate(list_copy(scan->qual), nindexed));
	return lift_filter(lift, scan, tuples, conditions);
}

static Plan *
lift_cte_scan(HwcLift *lift, CteScan *scan, List **conditions)
{
	const Plan *query = list_nth(lift->place->statement->subplans, scan->ctePlanId - 1);

	if (bms_overlap(query->extParam, lift->parameters))
		return NULL;
	lift->scans_for_each_call = true;
	return lift_filter(lift, &scan->scan.plan, query->plan_rows, conditions);
}

/*
 * If a condition of the inner side equates a column with the same value as one of the outer side
 * does, returns the equality of the two columns.  Otherwise NULL.
 */
static Expr *
equate_with_outer(Expr *inner_condition, List *outer_conditions)
{
	OpExpr *inner = hwc_as_key_equality(inner_condition);
	Oid equality;
	ListCell *cell;

	if (inner == NULL || !get_compatible_hash_operators(inner->opno, &equality, NULL))
		return NULL;
	foreach(cell, outer_conditions)
	{
		OpExpr *outer = hwc_as_key_equality(((HwcLiftedCondition *) lfirst(cell))->expr);
		OpExpr *joining;

		if (outer == NULL || outer->opno != inner->opno ||
			outer->inputcollid != inner->inputcollid ||
			!equal(lsecond(outer->args), lsecond(inner->args)))
			continue;
		joining = copyObject(outer);
		joining->opno = equality;
		joining->opfuncid = get_opcode(equality);
		lsecond(joining->args) = linitial(inner->args);
		return (Expr *) joining;
	}
	return NULL;
}

/* Lifts a join's inner side.  Its conditions come in the join's own terms. */
static Plan *
lift_inner_side(HwcLift *lift, Join *join, List **conditions)
{
	Bitmapset *outside = lift->parameters;
	List *parameters = NIL;
	List *values = NIL;
	Plan *inner;
	ListCell *cell;

	foreach(cell, IsA(join, NestLoop) ? ((NestLoop *) join)->nestParams : NIL)
	{
		const NestLoopParam *passed = lfirst(cell);
		Param *parameter = makeNode(Param);

		parameter->paramkind = PARAM_EXEC;
		parameter->paramid = passed->paramno;
		parameters = lappend(parameters, parameter);
		values = lappend(values, passed->paramval);
		lift->parameters = bms_add_member(bms_copy(lift->parameters), passed->paramno);
	}
	inner = hwc_lift_plan(lift, innerPlan(join), conditions);
	lift->parameters = outside;

	foreach(cell, *conditions)
	{
		HwcLiftedCondition *condition = lfirst(cell);

		condition->expr =
			(Expr *) hwc_substitute(hwc_swap_sides((Node *) condition->expr), parameters, values);
	}
	return inner;
}

static List *
join_conditions(Join *join)
{
	if (IsA(join, HashJoin))
		return list_concat_copy(((HashJoin *) join)->hashclauses, join->joinqual);
	if (IsA(join, MergeJoin))
		return list_concat_copy(((MergeJoin *) join)->mergeclauses, join->joinqual);
	return join->joinqual;
}

static JoinType
left_form_of(JoinType type)
{
	if (HWC_IS_RIGHT_ANTI(type))
		return JOIN_ANTI;
	if (HWC_IS_RIGHT_SEMI(type))
		return JOIN_SEMI;
	return type == JOIN_RIGHT ? JOIN_LEFT : type;
}

/* A right join is a left join with its sides swapped.  A nested loop is never one. */
static void
turn_left(Join *join)
{
	Plan *plan = &join->plan;
	Plan *outer = outerPlan(plan);

	join->joinqual = (List *) hwc_swap_sides((Node *) join->joinqual);
	plan->targetlist = (List *) hwc_swap_sides((Node *) plan->targetlist);
	plan->qual = (List *) hwc_swap_sides((Node *) plan->qual);
	outerPlan(plan) = innerPlan(plan);
	innerPlan(plan) = outer;
	join->jointype = left_form_of(join->jointype);
}

/*
 * A key that is common on both sides, such as a 0 for "none", makes a product.  The calls may never
 * ask for it, and a pass cannot be given up once it has begun.
 */
static bool
may_explode(const HwcLift *lift, const HashJoin *join)
{
	const Plan *outer = outerPlan(join);
	const Plan *hash = innerPlan(join);
	Node *keys = (Node *) join->hashclauses;

	if ((join->join.jointype == JOIN_SEMI || join->join.jointype == JOIN_ANTI) &&
		join->join.joinqual == NIL)
		return false;
	return hwc_estimate_largest_group(lift->place->survey, outer,
									  hwc_attributes_of(keys, OUTER_VAR)) *
			   hwc_estimate_largest_group(lift->place->survey, hash,
										  hwc_attributes_of(keys, INNER_VAR)) >
		   MAX_PAIRS_PER_ROW * (outer->plan_rows + hash->plan_rows + join->join.plan.plan_rows);
}

static Plan *
lift_join(HwcLift *lift, Join *join, List **conditions)
{
	Plan *plan = &join->plan;
	List *rising = NIL;
	List *from_inner = NIL;
	List *deciding = NIL; /* affected conditions that decide a match */
	List *staying;
	Plan *outer;
	Plan *inner;
	ListCell *cell;

	if (join->jointype == JOIN_FULL || !enable_hashjoin)
		return NULL;
	join->joinqual = join_conditions(join);
	if (join->jointype != left_form_of(join->jointype))
		turn_left(join);
	if ((outer = hwc_lift_plan(lift, outerPlan(plan), &rising)) == NULL ||
		(inner = lift_inner_side(lift, join, &from_inner)) == NULL)
		return NULL;

	staying = take_affected(lift, join->joinqual, &deciding);
	foreach(cell, from_inner)
	{
		HwcLiftedCondition *condition = lfirst(cell);
		Expr *joining = hwc_lift_affects(lift, (Node *) condition->expr)
							? equate_with_outer(condition->expr, rising)
							: condition->expr;

		if (joining != NULL)
			staying = lcons(joining, staying);
		else
			deciding = lappend(deciding, condition);
	}
	if (deciding != NIL && join->jointype != JOIN_INNER)
		return NULL;

	rising = list_concat(rising, deciding);
	plan->qual = take_affected(lift, plan->qual, &rising);
	foreach(cell, rising)
	{
		HwcLiftedCondition *condition = lfirst(cell);

		if (contain_subplans((Node *) condition->expr))
			return NULL;
		condition->expr = raise_condition(lift, plan, condition->expr);
		plan->plan_rows = clamp_row_est(plan->plan_rows * condition->growth);
	}
	*conditions = list_concat(*conditions, rising);
	plan = hwc_make_hash_join(plan, join->jointype, outer, inner, staying);
	return plan != NULL && (hwc_force || !may_explode(lift, (HashJoin *) plan)) ? plan : NULL;
}

/* All members must give the same conditions, as partitions do. */
static Plan *
lift_append(HwcLift *lift, Append *append, List **conditions)
{
	Plan *plan = &append->plan;
	double rows = plan->plan_rows;
	List *first = NIL;
	ListCell *cell;

	plan->plan_rows = 0;
	foreach(cell, append->appendplans)
	{
		bool is_first = foreach_current_index(cell) == 0;
		List *lifted = NIL;
		Plan *member = lfirst(cell) = hwc_lift_plan(lift, lfirst(cell), &lifted);

		if (member == NULL)
			return NULL;
		if (is_first)
		{
			first = lifted;
			plan->targetlist = hwc_references_to(member->targetlist, OUTER_VAR);
		}
		if (list_length(lifted) != list_length(first) ||
			!equal(hwc_references_to(member->targetlist, OUTER_VAR), plan->targetlist))
			return NULL;
		for (int c = 0; c < list_length(first); c++)
			if (!equal(((HwcLiftedCondition *) list_nth(lifted, c))->expr,
					   ((HwcLiftedCondition *) list_nth(first, c))->expr))
				return NULL;
		plan->plan_rows += member->plan_rows;
	}

	foreach(cell, first)
		((HwcLiftedCondition *) lfirst(cell))->growth =
			foreach_current_index(cell) == 0 ? plan->plan_rows / rows : 1;
	*conditions = list_concat(*conditions, first);
	return plan;
}

Plan *
hwc_lift_plan(HwcLift *lift, Plan *plan, List **conditions)
{
	check_stack_depth();

	/* These pass their child's columns on, and serve only the way in which the plan was joined. */
	while (IsA(plan, Hash) || IsA(plan, Material) || IsA(plan, Memoize) || IsA(plan, Sort) ||
		   IsA(plan, IncrementalSort))
		plan = outerPlan(plan);
	if (!bms_overlap(plan->allParam, lift->parameters))
		return plan;
	if (hwc_lift_affects(lift, (Node *) plan->targetlist))
		return NULL;
	plan->extParam = bms_difference(plan->extParam, lift->parameters);
	plan->allParam = bms_difference(plan->allParam, lift->parameters);

	if (hwc_is_table_scan(plan))
		return lift_table_scan(lift, plan, conditions);
	switch (nodeTag(plan))
	{
		case T_CteScan:
			return lift_cte_scan(lift, (CteScan *) plan, conditions);
		case T_NestLoop:
		case T_MergeJoin:
		case T_HashJoin:
			return lift_join(lift, (Join *) plan, conditions);
		case T_Append:
			return lift_append(lift, (Append *) plan, conditions);
		default:
			return NULL;
	}
}
