/*
 * parameters.c
 *	  Finds the executor parameters in expressions and plans.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "inspect/inspect.h"
#include "inspect/parameters.h"

typedef struct Reads
{
	const PlannedStmt *statement; /* if NULL, subplans are not looked into */
	Bitmapset *parameters;
	bool has_columns;
} Reads;

static const Plan *
subplan_of(const PlannedStmt *statement, int plan_id)
{
	return list_nth(statement->subplans, plan_id - 1);
}

bool
hwc_is_column(const Node *node)
{
	return IsA(node, Var) || IsA(node, Aggref) || IsA(node, GroupingFunc);
}

static bool
collect_reads(Node *node, Reads *reads)
{
	if (node == NULL)
		return false;
	reads->has_columns |= hwc_is_column(node);
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC)
		reads->parameters = bms_add_member(reads->parameters, ((Param *) node)->paramid);
	if (IsA(node, SubPlan) && reads->statement != NULL)
		reads->parameters = bms_add_members(
			reads->parameters, subplan_of(reads->statement, ((SubPlan *) node)->plan_id)->extParam);
	return expression_tree_walker(node, collect_reads, reads);
}

static Reads
reads_of(Node *node, const PlannedStmt *statement)
{
	Reads reads = {.statement = statement};

	collect_reads(node, &reads);
	return reads;
}

Bitmapset *
hwc_expr_parameters(Node *node, const PlannedStmt *statement)
{
	return reads_of(node, statement).parameters;
}

Bitmapset *
hwc_node_parameters(Plan *plan, const PlannedStmt *statement)
{
	Bitmapset *parameters = hwc_expr_parameters((Node *) hwc_plan_expressions(plan), statement);
	ListCell *cell;

	foreach(cell, hwc_plan_children(plan))
		parameters = bms_add_members(parameters, (*(Plan **) lfirst(cell))->allParam);
	if (IsA(plan, CteScan))
		parameters = bms_add_members(
			parameters, subplan_of(statement, ((CteScan *) plan)->ctePlanId)->extParam);
	return parameters;
}

static Bitmapset *
drop_initplan_results(Plan *plan, Bitmapset *parameters)
{
	ListCell *cell;
	ListCell *result;

	check_stack_depth();
	if (plan == NULL)
		return parameters;
	foreach(cell, plan->initPlan)
		foreach(result, lfirst_node(SubPlan, cell)->setParam)
			parameters = bms_del_member(parameters, lfirst_int(result));
	foreach(cell, hwc_plan_children(plan))
		parameters = drop_initplan_results(*(Plan **) lfirst(cell), parameters);
	return parameters;
}

Bitmapset *
hwc_varying_parameters(const Plan *plan, const PlannedStmt *statement)
{
	Bitmapset *varying = drop_initplan_results(statement->planTree, bms_copy(plan->extParam));
	ListCell *cell;

	foreach(cell, statement->subplans)
		varying = drop_initplan_results(lfirst(cell), varying);
	return varying;
}

bool
hwc_reads_varying_parameter(Plan *plan, const PlannedStmt *statement)
{
	return !bms_is_empty(plan->extParam) && bms_overlap(hwc_varying_parameters(plan, statement),
														hwc_node_parameters(plan, statement));
}

int
hwc_column_side(Node *condition, const Bitmapset *varying)
{
	if (!IsA(condition, OpExpr) || list_length(((OpExpr *) condition)->args) != 2)
		return -1;
	for (int side = 0; side < 2; side++)
	{
		Reads column = reads_of(list_nth(((OpExpr *) condition)->args, side), NULL);
		Reads operand = reads_of(list_nth(((OpExpr *) condition)->args, !side), NULL);

		if (column.has_columns && bms_is_empty(column.parameters) && !operand.has_columns &&
			bms_overlap(operand.parameters, varying))
			return side;
	}
	return -1;
}

Var *
hwc_column_for(Node *expr, List **targetlist, int varno)
{
	ListCell *cell;

	foreach(cell, *targetlist)
		if (equal(lfirst_node(TargetEntry, cell)->expr, expr))
			return makeVarFromTargetEntry(varno, lfirst(cell));
	*targetlist = lappend(
		*targetlist,
		makeTargetEntry((Expr *) expr, (AttrNumber) (list_length(*targetlist) + 1), NULL, false));
	return makeVarFromTargetEntry(varno, llast(*targetlist));
}

Bitmapset *
hwc_loop_parameters(const NestLoop *loop)
{
	Bitmapset *parameters = NULL;
	ListCell *cell;

	foreach(cell, loop->nestParams)
		parameters = bms_add_member(parameters, lfirst_node(NestLoopParam, cell)->paramno);
	return parameters;
}
