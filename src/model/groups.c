/*
 * groups.c
 *	  How many combinations of values some columns of a finished plan have, and how often.
 *
 * The columns are followed down to their tables' statistics, and are taken to be independent.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "parser/parsetree.h"

#include "expr/shape.h"
#include "inspect/inspect.h"
#include "model/groups.h"
#include "model/walk.h"

static double
distinct_in_scan(const HwcPredictor *predictor, const Plan *plan, AttrNumber column)
{
	Index scanrelid = ((const Scan *) plan)->scanrelid;
	HwcRelationSize table;
	double distinct;

	if (rt_fetch(scanrelid, predictor->statement->rtable)->rtekind != RTE_RELATION)
		return plan->plan_rows;
	table = hwc_table_size(predictor, scanrelid);
	distinct = hwc_stated_distinct(table.id, column);
	if (distinct == 0)
		return plan->plan_rows;
	if (distinct < 0)
		distinct *= -table.tuples;

	/* A condition on the column itself removes whole values. */
	if (bms_is_member(column, hwc_attributes_of((Node *) plan->qual, (int) scanrelid)))
		distinct *= hwc_share(plan->plan_rows, table.tuples);
	return Max(distinct, 1);
}

double
hwc_estimate_groups(const HwcPredictor *predictor, const Plan *plan, const Bitmapset *columns)
{
	List *exprs = NIL;
	double groups = 1;
	ListCell *cell;

	check_stack_depth();

	/* The members of an Append tend to have the same values. */
	if (IsA(plan, Append))
	{
		foreach(cell, ((const Append *) plan)->appendplans)
		{
			double own = hwc_estimate_groups(predictor, lfirst(cell), columns);

			groups = Max(groups, own);
		}
		return groups;
	}

	for (int c = -1; (c = bms_next_member(columns, c)) >= 0;)
		exprs = lappend(exprs, list_nth(plan->targetlist, c - 1));
	if (exprs == NIL)
		return 1;
	if (hwc_uses_special_columns((Node *) exprs))
		return plan->plan_rows;

	if (IsA(plan, SeqScan) || IsA(plan, IndexScan) || IsA(plan, BitmapHeapScan))
	{
		int varno = (int) ((const Scan *) plan)->scanrelid;
		const Bitmapset *read = hwc_attributes_of((Node *) exprs, varno);

		for (int c = -1; (c = bms_next_member(read, c)) >= 0;)
			groups *= distinct_in_scan(predictor, plan, (AttrNumber) c);
	}
	else if (outerPlan(plan) == NULL || IsA(plan, CustomScan) || IsA(plan, ForeignScan) ||
			 IsA(plan, Agg) || IsA(plan, WindowAgg) || IsA(plan, ProjectSet))
		return plan->plan_rows;
	else
	{
		groups = hwc_estimate_groups(predictor, outerPlan(plan),
									 hwc_attributes_of((Node *) exprs, OUTER_VAR));
		if (innerPlan(plan) != NULL)
			groups *= hwc_estimate_groups(predictor, innerPlan(plan),
										  hwc_attributes_of((Node *) exprs, INNER_VAR));
	}
	return Min(groups, plan->plan_rows);
}

static double
commonest_share_in_scan(const HwcPredictor *predictor, Index scanrelid, AttrNumber column)
{
	HwcRelationSize table;
	double distinct;

	if (rt_fetch(scanrelid, predictor->statement->rtable)->rtekind != RTE_RELATION)
		return 1;
	table = hwc_table_size(predictor, scanrelid);
	distinct = hwc_stated_distinct(table.id, column);
	if (distinct < 0)
		distinct *= -table.tuples;
	return Max(1 / Max(distinct, 1), hwc_share_of_commonest_value(table.id, column));
}

/* The share of a node's rows that have an output's commonest value; 1 if unknown. */
static double
commonest_share(const HwcPredictor *predictor, const Plan *plan, int output)
{
	const Var *column = (const Var *) hwc_strip_relabel(
		list_nth_node(TargetEntry, plan->targetlist, output - 1)->expr);
	double share = 0;
	ListCell *cell;

	check_stack_depth();
	if (!IsA(column, Var) || column->varattno <= 0)
		return 1;
	if (IsA(plan, IndexOnlyScan))
		column = (const Var *) list_nth_node(
					 TargetEntry, ((const IndexOnlyScan *) plan)->indextlist, column->varattno - 1)
					 ->expr;
	else if (hwc_is_batched(plan) && column->varno == INDEX_VAR &&
			 hwc_operator_of(plan)->replaces[0] != T_Agg)
		column = (const Var *) hwc_strip_relabel(
			list_nth_node(TargetEntry, ((const CustomScan *) plan)->custom_scan_tlist,
						  column->varattno - 1)
				->expr);
	if (!IsA(column, Var) || column->varno == INDEX_VAR || column->varattno <= 0)
		return 1;

	if (IsA(plan, Append))
	{
		foreach(cell, ((const Append *) plan)->appendplans)
		{
			double own = commonest_share(predictor, lfirst(cell), column->varattno);

			share = Max(share, own);
		}
		return share;
	}
	if (!IS_SPECIAL_VARNO(column->varno) && !IsA(plan, CteScan))
		return commonest_share_in_scan(predictor, column->varno, column->varattno);
	if (IsA(plan, CteScan))
		plan = list_nth(predictor->statement->subplans, ((const CteScan *) plan)->ctePlanId - 1);
	else
		plan = column->varno == INNER_VAR ? innerPlan(plan) : outerPlan(plan);
	return plan ? commonest_share(predictor, plan, column->varattno) : 1;
}

double
hwc_estimate_largest_group(const HwcPredictor *predictor, const Plan *plan,
						   const Bitmapset *columns)
{
	double share = 1;

	for (int c = -1; (c = bms_next_member(columns, c)) >= 0;)
	{
		double own = commonest_share(predictor, plan, c);

		share = Min(share, own);
	}
	return Max(share * plan->plan_rows, 1);
}
