/*
 * run_condition.c
 *	  Finds the nodes that use only the first rows of each group of their sorted input.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "inspect/harm.h"
#include "ops/replace.h"
#include "ops/sort/groups.h"
#include "ops/sort/sort.h"
#include "store/hash/group_table.h"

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

static HwcFirstRows *
first_rows_of_window(const WindowAgg *window)
{
	ListCell *cell;

	if (has_other_than_ranks((Node *) list_make2(window->plan.targetlist, window->plan.qual), NULL))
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

static bool
keeps_columns(const Plan *plan)
{
	ListCell *cell;

	foreach(cell, plan->targetlist)
	{
		const TargetEntry *entry = lfirst(cell);

		if (!IsA(entry->expr, Var) || ((const Var *) entry->expr)->varattno != entry->resno)
			return false;
	}
	return true;
}

const HwcFirstRows *
hwc_first_rows_below(const Plan *parent, const HwcFirstRows *above)
{
	const Unique *unique = (const Unique *) parent;
	HwcFirstRows *first;

	if (IsA(parent, WindowAgg))
		return ((const WindowAgg *) parent)->runCondition
				   ? first_rows_of_window((const WindowAgg *) parent)
				   : NULL;
	if (!IsA(parent, Unique))
		return above && IsA(parent, GatherMerge) && keeps_columns(parent) ? above : NULL;
	first = palloc(sizeof(HwcFirstRows));
	*first = (HwcFirstRows){1,
							false,
							unique->numCols,
							unique->uniqColIdx,
							unique->uniqOperators,
							unique->uniqCollations,
							.groups = parent->plan_rows};
	return first;
}

static bool
is_among(AttrNumber column, const AttrNumber *columns, int n)
{
	for (int c = 0; c < n; c++)
		if (columns[c] == column)
			return true;
	return false;
}

HwcSievePlan
hwc_plan_sieve(const Sort *sort, const HwcFirstRows *first)
{
	List *columns = NIL;
	List *operators = NIL;
	List *collations = NIL;

	if (first == NULL || first->nkeys == 0 || first->nkeys > HWC_MAX_GROUP_KEYS ||
		first->rows > HWC_MAX_ROWS_PER_GROUP || IsA(sort, IncrementalSort))
		return (HwcSievePlan){0};

	/* Rows must tie in the sort exactly if they do in the window. */
	for (int k = 0; first->with_ties && k < sort->numCols; k++)
		if (!is_among(sort->sortColIdx[k], first->columns, first->nkeys) &&
			!is_among(sort->sortColIdx[k], first->order, first->norder))
			return (HwcSievePlan){0};

	for (int k = 0; k < first->nkeys; k++)
	{
		const TargetEntry *key = list_nth(sort->plan.targetlist, first->columns[k] - 1);

		if (!op_hashjoinable(first->operators[k], exprType((Node *) key->expr)))
			return (HwcSievePlan){0};
		columns = lappend_int(columns, first->columns[k]);
		operators = lappend_oid(operators, first->operators[k]);
		collations = lappend_oid(collations, first->collations[k]);
	}
	return (HwcSievePlan){.rows = (int) first->rows,
						  .with_ties = first->with_ties,
						  .columns = columns,
						  .operators = operators,
						  .collations = collations,
						  .groups = first->groups};
}
