/*
 * early_split.c
 *	  Expresses aggregates by those of an early grouping.
 *
 * Both stages are ordinary aggregates, so the totals travel as plain numbers, and a single row is
 * its own total.  A count becomes a sum of counts, and an average a quotient of two sums.  That is
 * exact, and gives core's digits, for integers and numerics alone.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"

#include "expr/aggregates/aggregates.h"
#include "inspect/inspect.h"
#include "node/aggrefs.h"
#include "ops/agg/early.h"
#include "ops/agg/support.h"
#include "ops/agg/totals.h"

/* The nodes in between do not know that they would depend on a parameter or a subplan. */
static bool
needs_later_input(Node *node, HwcEarlySplit *split)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return split->map[((Var *) node)->varattno] == InvalidAttrNumber;
	return IsA(node, SubPlan) || (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC) ||
		   expression_tree_walker(node, needs_later_input, split);
}

/* In a row that an outer join makes up, a total is NULL.  So its argument has to be, too. */
static bool
is_known_early(Expr *value, HwcEarlySplit *split)
{
	return !needs_later_input((Node *) value, split) &&
		   (!split->is_nullable || (value != NULL && IsA(value, Var)));
}

static bool
is_totalled_whole(Expr *value, HwcEarlySplit *split)
{
	bool is_case = value != NULL && IsA(value, CaseExpr);

	if (!is_known_early(value, split) || (is_case && split->by_branch))
		return false;
	split->has_whole_case |= is_case;
	return true;
}

static Node *
renumber_columns(Node *node, HwcEarlySplit *split)
{
	if (node == NULL)
		return NULL;
	node = expression_tree_mutator(node, renumber_columns, split);
	if (IsA(node, Var))
		((Var *) node)->varattno = split->map[((Var *) node)->varattno];
	return node;
}

/* Has the early grouping compute the aggregate, and returns the column that brings its result. */
static Expr *
total_column(Aggref *aggref, HwcEarlySplit *split)
{
	aggref = (Aggref *) renumber_columns((Node *) aggref, split);
	aggref->aggsplit = HWC_AGGSPLIT_EARLY;
	return (Expr *) makeVar(
		OUTER_VAR, split->ncolumns + hwc_number_aggregate(aggref, &split->totals)->aggno + 1,
		aggref->aggtype, -1, aggref->aggcollid, 0);
}

typedef Expr *(*Totaller)(Expr *value, HwcEarlySplit *split);

/* The rows of an early group all take the same branch, which then yields their total. */
static Expr *
total_by_branch(const CaseExpr *value, Totaller total, HwcEarlySplit *split)
{
	CaseExpr *result = (CaseExpr *) copyObject(value);
	ListCell *cell;

	foreach(cell, result->args)
		lfirst_node(CaseWhen, cell)->result = total(lfirst_node(CaseWhen, cell)->result, split);
	result->defresult = total(result->defresult, split);
	result->casetype = exprType((Node *) result->defresult);
	result->casecollid = InvalidOid;
	return (Expr *) result;
}

static bool
is_null_constant(const Expr *value)
{
	return value != NULL && IsA(value, Const) && ((const Const *) value)->constisnull;
}

/* The sum of the values that a row stands for. */
static Expr *
early_sum(Expr *value, HwcEarlySplit *split)
{
	Oid type = exprType((Node *) value);

	if (is_null_constant(value))
		return (Expr *) makeNullConst(hwc_sum_of(value)->aggtype, -1, InvalidOid);

	/* With the cast, a row's value has the form of its sum. */
	if (is_totalled_whole(value, split))
		return total_column(hwc_sum_of(type == INT8OID ? hwc_as_numeric(value) : value), split);
	if (IsA(value, CaseExpr))
		return total_by_branch((CaseExpr *) value, early_sum, split);
	split->failed = true;
	return value;
}

/*
 * How many values a row stands for, or how many rows if "value" is NULL.  The count is an integer,
 * which is quicker to sum than a bigint.  The early grouping ends its passes before one overflows.
 */
static Expr *
early_count(Expr *value, HwcEarlySplit *split)
{
	if (is_null_constant(value))
		return (Expr *) makeNullConst(INT4OID, -1, InvalidOid);
	if (value != NULL && IsA(value, Const))
		value = NULL;
	if (is_totalled_whole(value, split))
		return total_column(hwc_count_of(value, INT4OID), split);
	if (value != NULL && IsA(value, CaseExpr))
		return total_by_branch((CaseExpr *) value, early_count, split);
	split->failed = true;
	return (Expr *) makeNullConst(INT4OID, -1, InvalidOid);
}

static Expr *
final_sum(Expr *totals, HwcEarlySplit *split)
{
	return (Expr *) hwc_number_aggregate(hwc_sum_of(totals), &split->finals);
}

static Expr *
split_count(Expr *value, HwcEarlySplit *split)
{
	return hwc_zero_for_null(final_sum(early_count(value, split), split));
}

static Expr *
split_average(Expr *value, HwcEarlySplit *split)
{
	Expr *sum = final_sum(early_sum(value, split), split);
	Expr *count = final_sum(early_count(value, split), split);

	return hwc_average_of(sum, hwc_as_numeric(count));
}

/* NULL if the aggregate has no such form. */
static Expr *
split_aggregate(const Aggref *aggref, HwcEarlySplit *split)
{
	List *arguments = hwc_filtered_arguments(aggref);
	Expr *value = arguments != NIL ? linitial(arguments) : NULL;
	bool is_extreme = hwc_agg_is_extreme(aggref);
	bool is_plain = aggref->aggdistinct == NIL && aggref->aggorder == NIL;

	if ((is_extreme || (split->totals_floats && hwc_is_float_sum(aggref))) && is_plain &&
		is_known_early(value, split))
		return (Expr *) hwc_number_aggregate(
			hwc_applied_to(aggref, total_column(hwc_applied_to(aggref, value), split)),
			&split->finals);

	/* It does not matter to these how often a row comes. */
	if (is_extreme || aggref->aggdistinct != NIL)
		return (Expr *) hwc_number_aggregate((Aggref *) copyObject(aggref), &split->finals);
	if (!is_plain)
		return NULL;
	if (value == NULL)
		return aggref->aggfnoid == F_COUNT_ ? split_count(NULL, split) : NULL;
	switch (aggref->aggfnoid)
	{
		case F_COUNT_:
		case F_COUNT_ANY:
			return split_count(value, split);
		case F_SUM_INT2:
		case F_SUM_INT4:
			return hwc_as_bigint(final_sum(early_sum(value, split), split));
		case F_SUM_INT8:
		case F_SUM_NUMERIC:
			return final_sum(early_sum(value, split), split);
		case F_AVG_INT2:
		case F_AVG_INT4:
		case F_AVG_INT8:
		case F_AVG_NUMERIC:
			return split_average(value, split);
		default:
			return NULL;
	}
}

static Node *
split_aggregates(Node *node, HwcEarlySplit *split)
{
	Expr *result;

	if (node == NULL || split->failed)
		return node;
	if (!IsA(node, Aggref))
		return expression_tree_mutator(node, split_aggregates, split);
	result = split_aggregate((Aggref *) node, split);
	split->failed |= result == NULL;
	return (Node *) result;
}

List *
hwc_split_early(List *exprs, HwcEarlySplit *split)
{
	return (List *) split_aggregates((Node *) exprs, split);
}
