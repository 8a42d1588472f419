/*
 * conditions.c
 *	  Spares a WITH query the rows that none of its scans would keep.
 *
 * Where every scan has conditions on one column, a row has to pass those of some scan.  That test
 * is added to the scans of tables from which the column comes, by way of joins, groupings, sorts
 * and Appends.  The scans of the WITH query keep their conditions, and get the same rows as
 * before.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "compat.h"
#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "ops/cte/cte.h"
#include "ops/replace.h"
#include "settings.h"
#include "types/type.h"

static void
find_scans(Plan *plan, int plan_id, List **scans)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, CteScan) && ((CteScan *) plan)->ctePlanId == plan_id)
		*scans = lappend(*scans, plan);
	foreach(cell, hwc_plan_children(plan))
		find_scans(*(Plan **) lfirst(cell), plan_id, scans);
}

static Node *
put_column(Node *node, Var *column)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
		return (Node *) copyObject(column);
	return expression_tree_mutator(node, put_column, column);
}

/* The scan's harmless conditions that read this column and no other. */
static List *
conditions_on(const Scan *scan, int column)
{
	List *conditions = NIL;
	ListCell *cell;

	foreach(cell, scan->plan.qual)
	{
		Node *condition = lfirst(cell);
		int read;

		if (bms_get_singleton_member(hwc_attributes_of(condition, (int) scan->scanrelid), &read) &&
			read == column && hwc_expr_is_harmless(condition))
			conditions = lappend(conditions, condition);
	}
	return conditions;
}

/* NULL if some scan takes any value of the column.  The Vars are those of the scans. */
static Expr *
condition_of_any(List *scans, int column)
{
	List *choices = NIL;
	ListCell *cell;

	foreach(cell, scans)
	{
		List *conditions = conditions_on(lfirst(cell), column);

		if (conditions == NIL)
			return NULL;
		choices = lappend(choices, make_ands_explicit(conditions));
	}
	return list_length(choices) > 1 ? make_orclause(choices) : linitial(choices);
}

/* Does dropping rows by this column drop whole groups, and nothing else? */
static bool
is_exact_key(const Agg *agg, const Var *column)
{
	for (int k = 0; agg->groupingSets == NIL && k < agg->numCols; k++)
		if (agg->grpColIdx[k] == column->varattno)
			return hwc_equal_means_same(agg->grpOperators[k], agg->grpCollations[k],
										column->vartypmod);
	return false;
}

/* Without a row of that side, an outer join might make one up. */
static bool
may_be_made_up(const Join *join, const Var *column)
{
	return join->jointype == JOIN_FULL ||
		   (column->varno == OUTER_VAR
				? join->jointype == JOIN_RIGHT || HWC_IS_RIGHT_ANTI(join->jointype)
				: join->jointype == JOIN_LEFT || join->jointype == JOIN_ANTI);
}

static void
add_condition(Plan *plan, Expr *condition, Var *column)
{
	Expr *test = (Expr *) put_column((Node *) condition, column);

	if (is_orclause(test))
	{
		List *choices = list_concat_unique(NIL, ((BoolExpr *) test)->args);

		test = list_length(choices) > 1 ? make_orclause(choices) : linitial(choices);
	}
	plan->qual = list_concat_unique(list_copy(plan->qual), make_ands_implicit(test));
}

/* Applies the condition to the source of one of the node's outputs, if that is within reach. */
static void
push_down(Plan *plan, int output, Expr *condition)
{
	Var *column = (Var *) list_nth_node(TargetEntry, plan->targetlist, output - 1)->expr;
	ListCell *cell;

	check_stack_depth();
	if (!IsA(column, Var) || column->varattno <= 0)
		return;
	switch (nodeTag(plan))
	{
		case T_SeqScan:
		case T_IndexScan:
		case T_IndexOnlyScan:
		case T_BitmapHeapScan:
			add_condition(plan, condition, column);
			return;
		case T_HashJoin:
		case T_MergeJoin:
		case T_NestLoop:
			if (!may_be_made_up((Join *) plan, column))
				push_down(column->varno == OUTER_VAR ? outerPlan(plan) : innerPlan(plan),
						  column->varattno, condition);
			return;
		case T_Agg:
			if (is_exact_key((Agg *) plan, column))
				push_down(outerPlan(plan), column->varattno, condition);
			return;
		case T_Append:
		case T_Gather:
		case T_GatherMerge:
		case T_Hash:
		case T_Material:
		case T_MergeAppend:
		case T_Result:
		case T_Sort:
		case T_SubqueryScan:
			foreach(cell, hwc_plan_children(plan))
				push_down(*(Plan **) lfirst(cell), column->varattno, condition);
			return;
		default:
			return;
	}
}

static bool
has_harmless_expressions(Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, hwc_plan_children(plan))
		if (!has_harmless_expressions(*(Plan **) lfirst(cell)))
			return false;
	return hwc_expr_is_harmless_in((Node *) hwc_plan_expressions(plan), plan);
}

static void
narrow_query(const HwcPlace *root, int plan_id)
{
	PlannedStmt *statement = root->statement;
	Plan *query = list_nth(statement->subplans, plan_id - 1);
	List *scans = NIL;
	ListCell *cell;

	find_scans(statement->planTree, plan_id, &scans);
	foreach(cell, statement->subplans)
		if (lfirst(cell))
			find_scans(lfirst(cell), plan_id, &scans);
	for (int column = 1; scans != NIL && column <= list_length(query->targetlist); column++)
	{
		Expr *condition = condition_of_any(scans, column);

		/* A node that looks one row ahead may now get further than stock would. */
		if (condition != NULL && (has_harmless_expressions(query) || hwc_take_risk(root)))
			push_down(query, column, condition);
	}
}

static void
find_queries(Plan *plan, Bitmapset **queries)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, CteScan) && plan->qual != NIL)
		*queries = bms_add_member(*queries, ((CteScan *) plan)->ctePlanId);
	foreach(cell, hwc_plan_children(plan))
		find_queries(*(Plan **) lfirst(cell), queries);
}

bool
hwc_narrow_with_queries(const HwcPlace *root)
{
	PlannedStmt *statement = root->statement;
	Bitmapset *queries = NULL;
	ListCell *cell;

	if (statement->subplans == NIL || !hwc_replan_enabled || root->effects.calls > 0)
		return false;
	find_queries(statement->planTree, &queries);
	foreach(cell, statement->subplans)
		if (lfirst(cell))
			find_queries(lfirst(cell), &queries);
	for (int plan_id = -1; (plan_id = bms_next_member(queries, plan_id)) >= 0;)
		narrow_query(root, plan_id);

	/* The estimates stay as they were. */
	return false;
}
