/*
 * operands.c
 *	  Finds the operands that have one value throughout a scan.
 *
 * Such an operand may raise an error, but then it does so the first time.  Wherever core is known
 * to have evaluated it, hwc can evaluate it again for any row.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "inspect/operands.h"

bool
hwc_operand_is_stable(Node *operand)
{
	return !IsA(operand, Const) && !contain_var_clause(operand) && !contain_subplans(operand) &&
		   !contain_agg_clause(operand) && !contain_window_function(operand) &&
		   !contain_volatile_functions(operand);
}

static bool
find_parameter(Node *node, void *context)
{
	return node != NULL &&
		   (IsA(node, Param) || expression_tree_walker(node, find_parameter, context));
}

bool
hwc_has_parameter(Node *node)
{
	return find_parameter(node, NULL);
}

static List *
operands_of(const Node *condition)
{
	if (IsA(condition, OpExpr))
		return ((const OpExpr *) condition)->args;
	return IsA(condition, ScalarArrayOpExpr) ? ((const ScalarArrayOpExpr *) condition)->args : NIL;
}

List *
hwc_stable_operands(List *conditions)
{
	List *operands = NIL;
	ListCell *condition;
	ListCell *operand;

	foreach(condition, conditions)
		foreach(operand, operands_of(lfirst(condition)))
			if (hwc_operand_is_stable(lfirst(operand)))
				operands = lappend(operands, lfirst(operand));
	return operands;
}

/* An intersection stops once it is empty, which only the bitmap of a row that is found is not. */
static List *
bitmap_operands(const Plan *bitmap, bool has_entries)
{
	bool is_union = IsA(bitmap, BitmapOr);
	List *operands = NIL;
	ListCell *cell;

	check_stack_depth();
	if (IsA(bitmap, BitmapIndexScan))
		return hwc_stable_operands(((const BitmapIndexScan *) bitmap)->indexqualorig);
	foreach(cell, is_union ? ((const BitmapOr *) bitmap)->bitmapplans
						   : ((const BitmapAnd *) bitmap)->bitmapplans)
		if (is_union || has_entries || foreach_current_index(cell) == 0)
			operands =
				list_concat(operands, bitmap_operands(lfirst(cell), has_entries && !is_union));
	return operands;
}

List *
hwc_key_operands(const Plan *scan)
{
	switch (nodeTag(scan))
	{
		case T_IndexScan:
			return hwc_stable_operands(((const IndexScan *) scan)->indexqualorig);
		case T_IndexOnlyScan:
			return hwc_stable_operands(((const IndexOnlyScan *) scan)->indexqual);
		case T_BitmapHeapScan:
			return bitmap_operands(outerPlan(scan), true);
		default:
			return NIL;
	}
}
