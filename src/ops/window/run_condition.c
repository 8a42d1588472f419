/*
 * run_condition.c
 *	  What a WindowAgg's run condition, such as "rank <= 10", says about the rows that it uses.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "inspect/harm.h"
#include "ops/window/run_condition.h"
#include "vector/keys.h"

static Node *
expand_outputs(Node *node, List *targetlist)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
		return (Node *) list_nth_node(TargetEntry, targetlist, ((Var *) node)->varattno - 1)->expr;
	return expression_tree_mutator(node, expand_outputs, targetlist);
}

List *
hwc_expanded_run_condition(const WindowAgg *window)
{
	return (List *) expand_outputs((Node *) window->runCondition, window->plan.targetlist);
}

List *
hwc_run_condition(const WindowAgg *window)
{
	return window->topWindow ? hwc_expanded_run_condition(window) : NIL;
}

bool
hwc_window_may_stop(const WindowAgg *window)
{
	return window->runCondition != NIL && window->topWindow && window->partNumCols == 0;
}

static bool
is_call_of(const Node *node, Oid function)
{
	return IsA(node, WindowFunc) && ((const WindowFunc *) node)->winfnoid == function;
}

/* Ranks depend on no later row. */
static bool
has_other_than_ranks(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, WindowFunc))
		return !is_call_of(node, F_ROW_NUMBER) && !is_call_of(node, F_RANK_) &&
			   !is_call_of(node, F_DENSE_RANK_);
	return expression_tree_walker(node, has_other_than_ranks, context);
}

/* The last number that "rank < constant" and its like let through, or 0. */
static int64
last_rank(const OpExpr *test, bool *with_ties)
{
	bool rank_is_left = IsA(linitial(test->args), WindowFunc);
	const Node *rank = rank_is_left ? linitial(test->args) : llast(test->args);
	const Const *limit = rank_is_left ? llast(test->args) : linitial(test->args);

	*with_ties = is_call_of(rank, F_RANK_);
	if ((!*with_ties && !is_call_of(rank, F_ROW_NUMBER)) || !IsA(limit, Const) ||
		limit->constisnull)
		return 0;
	switch (get_opcode(rank_is_left ? test->opno : get_commutator(test->opno)))
	{
		case F_INT8LE:
		case F_INT84LE:
		case F_INT82LE:
			return (int64) hwc_sign_extend(limit->constvalue, limit->constlen);
		case F_INT8LT:
		case F_INT84LT:
		case F_INT82LT:
			return Max((int64) hwc_sign_extend(limit->constvalue, limit->constlen), 1) - 1;
		default:
			return 0;
	}
}

HwcFirstRows *
hwc_window_first_rows(const WindowAgg *window)
{
	ListCell *cell;

	if (window->runCondition == NIL ||
		has_other_than_ranks((Node *) list_make2(window->plan.targetlist, window->plan.qual), NULL))
		return NULL;
	foreach(cell, hwc_run_condition(window))
	{
		HwcFirstRows first = {.nkeys = window->partNumCols,
							  .columns = window->partColIdx,
							  .operators = window->partOperators,
							  .collations = window->partCollations,
							  .norder = window->ordNumCols,
							  .order = window->ordColIdx};

		if (!IsA(lfirst(cell), OpExpr) ||
			(first.rows = last_rank(lfirst(cell), &first.with_ties)) <= 0 ||
			first.rows == PG_INT64_MAX)
			continue;

		/* Core evaluates the target list for the first row that fails, too. */
		if (!hwc_expr_is_harmless((Node *) window->plan.targetlist))
		{
			if (first.with_ties)
				continue;
			first.rows++;
		}
		return memcpy(palloc(sizeof(first)), &first, sizeof(first));
	}
	return NULL;
}
