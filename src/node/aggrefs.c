/*
 * aggrefs.c
 *	  Gives the results of a node's Aggrefs columns of their own.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "compat.h"
#include "node/aggrefs.h"

#define MAX_COMPARED_INPUTS 64

typedef struct Results
{
	int child_columns;
	List *aggrefs;
	List *groupings;
} Results;

static bool
collect_aggrefs(Node *node, List **aggrefs)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Aggref))
		return expression_tree_walker(node, collect_aggrefs, aggrefs);
	*aggrefs = lappend(*aggrefs, node);
	return false;
}

List *
hwc_find_aggrefs(Node *node)
{
	List *aggrefs = NIL;

	collect_aggrefs(node, &aggrefs);
	return aggrefs;
}

/* The planner gives equal aggregates the same number. */
static int
position_of(const List *aggrefs, const Aggref *aggref)
{
	const ListCell *cell;

	foreach(cell, aggrefs)
		if (lfirst_node(Aggref, cell)->aggno == aggref->aggno)
			return foreach_current_index(cell);
	return -1;
}

static Node *
all_outputs(HwcNode *node)
{
	return (Node *) list_make2(hwc_node_filter(node), hwc_node_plan(node)->custom_scan_tlist);
}

List *
hwc_node_aggrefs(HwcNode *node)
{
	List *aggrefs = NIL;
	ListCell *cell;

	foreach(cell, hwc_find_aggrefs(all_outputs(node)))
		if (position_of(aggrefs, lfirst(cell)) < 0)
			aggrefs = lappend(aggrefs, lfirst(cell));
	return aggrefs;
}

static bool
collect_groupings(Node *node, List **groupings)
{
	if (node == NULL)
		return false;
	if (!IsA(node, GroupingFunc))
		return expression_tree_walker(node, collect_groupings, groupings);
	*groupings = list_append_unique(*groupings, node);
	return false;
}

List *
hwc_node_groupings(HwcNode *node)
{
	List *groupings = NIL;

	collect_groupings(all_outputs(node), &groupings);
	return groupings;
}

HwcProgram *
hwc_results_program(HwcNode *node)
{
	TupleDesc child = ExecGetResultType(outerPlanState(node));
	List *results = list_concat(hwc_node_aggrefs(node), hwc_node_groupings(node));
	TupleDesc desc = CreateTemplateTupleDesc(child->natts + list_length(results));
	ListCell *cell;

	for (int a = 1; a <= child->natts; a++)
		TupleDescCopyEntry(desc, a, child, a);
	foreach(cell, results)
		TupleDescInitEntry(desc, child->natts + foreach_current_index(cell) + 1, NULL,
						   exprType(lfirst(cell)), -1, 0);
	TupleDescFinalize(desc);
	return hwc_node_program(node, desc, NULL);
}

static Node *
refer_to_results(Node *node, Results *results)
{
	int position = 0;

	if (node == NULL)
		return NULL;
	if (IsA(node, Aggref))
		position = position_of(results->aggrefs, (const Aggref *) node);
	else if (IsA(node, GroupingFunc))
	{
		while (!equal(list_nth(results->groupings, position), node))
			position++;
		position += list_length(results->aggrefs);
	}
	else
		return expression_tree_mutator(node, refer_to_results, results);
	return (Node *) makeVar(OUTER_VAR, results->child_columns + position + 1, exprType(node), -1,
							exprCollation(node), 0);
}

static int
count_child_columns(HwcNode *node)
{
	return list_length(outerPlan(hwc_node_plan(node))->targetlist);
}

Node *
hwc_refer_to_results(Node *expr, HwcNode *node)
{
	Results results = {count_child_columns(node), hwc_node_aggrefs(node), hwc_node_groupings(node)};

	return refer_to_results(expr, &results);
}

Bitmapset *
hwc_carried_columns(HwcNode *node, const HwcProgram *program)
{
	Bitmapset *columns = hwc_program_columns(
		program, hwc_refer_to_results((Node *) hwc_node_output_exprs(node), node));

	for (int c = count_child_columns(node); c < program->first_columns; c++)
		columns = bms_del_member(columns, c);
	return columns;
}

static bool
is_same_input(const Expr *a, const Expr *b)
{
	if (IsA(a, Var) && IsA(b, Var) && ((const Var *) a)->varattno != ((const Var *) b)->varattno)
		return false;
	return nodeTag(a) == nodeTag(b) && equal(a, b);
}

int
hwc_add_input(List **inputs, int first, Expr *expr)
{
	int count = list_length(*inputs);

	/* Comparing expressions is slow enough that all pairs of a wide node would show. */
	if (!IsA(expr, Var))
		first = Max(first, count - MAX_COMPARED_INPUTS);
	if (!contain_volatile_functions((Node *) expr) && !contain_subplans((Node *) expr))
		for (int i = first; i < count; i++)
			if (is_same_input(list_nth(*inputs, i), expr))
				return i;
	*inputs = lappend(*inputs, expr);
	return count;
}

Expr *
hwc_value_if(Expr *condition, Expr *value)
{
	CaseExpr *result = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	when->expr = condition;
	when->result = value;
	result->casetype = exprType((Node *) value);
	result->casecollid = exprCollation((Node *) value);
	result->args = list_make1(when);
	result->defresult =
		(Expr *) makeNullConst(result->casetype, exprTypmod((Node *) value), result->casecollid);
	return (Expr *) result;
}

List *
hwc_filtered_arguments(const Aggref *aggref)
{
	Expr *filter = DO_AGGSPLIT_COMBINE(aggref->aggsplit) ? NULL : aggref->aggfilter;
	List *arguments = NIL;
	ListCell *cell;

	if (filter && aggref->args == NIL)
		return list_make1(hwc_value_if(filter, (Expr *) makeBoolConst(true, false)));
	foreach(cell, aggref->args)
	{
		Expr *argument = lfirst_node(TargetEntry, cell)->expr;

		arguments = lappend(arguments, filter ? hwc_value_if(filter, argument) : argument);
	}
	return arguments;
}
