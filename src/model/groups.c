/*
 * groups.c
 *	  How many combinations of values some columns of a finished plan have.
 *
 * The columns are followed down to their tables' statistics, and are taken to be independent.
 */
#include "postgres.h"

#include "parser/parsetree.h"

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
