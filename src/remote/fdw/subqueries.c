/*
 * subqueries.c
 *	  Tells the parameters that subqueries set from those that already have a value.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "remote/fdw/subqueries.h"

static bool
collect_parameters(Node *node, List **parameters)
{
	if (node && IsA(node, Param))
		*parameters = list_append_unique(*parameters, node);
	return expression_tree_walker(node, collect_parameters, parameters);
}

List *
hwc_parameters_in(Node *node)
{
	List *parameters = NIL;

	collect_parameters(node, &parameters);
	return parameters;
}

Bitmapset *
hwc_executor_parameters(Node *node)
{
	Bitmapset *numbers = NULL;
	ListCell *cell;

	foreach(cell, hwc_parameters_in(node))
		if (lfirst_node(Param, cell)->paramkind == PARAM_EXEC)
			numbers = bms_add_member(numbers, lfirst_node(Param, cell)->paramid);
	return numbers;
}

bool
hwc_uses_subquery(const PlannerInfo *root, Node *node)
{
	Bitmapset *parameters = hwc_executor_parameters(node);
	ListCell *subquery;
	ListCell *output;

	/* A condition may have been pushed down from an outer query. */
	for (; root != NULL; root = root->parent_root)
		foreach(subquery, root->init_plans)
			foreach(output, lfirst_node(SubPlan, subquery)->setParam)
				if (bms_is_member(lfirst_int(output), parameters))
					return true;
	return false;
}

bool
hwc_subquery_is_pending(const Bitmapset *parameters, const EState *estate)
{
	for (int p = -1; (p = bms_next_member(parameters, p)) >= 0;)
		if (estate->es_param_exec_vals[p].execPlan != NULL)
			return true;
	return false;
}

static bool
find_rehashed(Node *node, PlannerInfo *root)
{
	const SubPlan *subplan = (const SubPlan *) node;

	if (node == NULL)
		return false;
	if (IsA(node, RestrictInfo))
		return find_rehashed((Node *) ((RestrictInfo *) node)->clause, root);
	if (IsA(node, SubPlan) && subplan->useHashTable &&
		list_nth_node(PlannerInfo, root->glob->subroots, subplan->plan_id - 1)->outer_params)
		return true;
	return expression_tree_walker(node, find_rehashed, root);
}

bool
hwc_rehashes_subquery(PlannerInfo *root, const RelOptInfo *rel)
{
	const Query *query = root->parse;

	return root->parent_root != NULL && root->glob->subplans != NIL &&
		   find_rehashed((Node *) list_make4(query->targetList, query->jointree, query->havingQual,
											 rel ? rel->baserestrictinfo : NIL),
						 root);
}
