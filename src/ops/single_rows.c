/*
 * single_rows.c
 *	  Looks for expressions without a kernel in the streaming part of a plan.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"

#include "inspect/inspect.h"
#include "ops/replace.h"
#include "ops/single_rows.h"
#include "ops/subquery/nodes.h"

static Node *
aggregates_as_columns(Node *node, void *context)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Aggref))
		return (Node *) makeVar(OUTER_VAR, 1, exprType(node), -1, exprCollation(node), 0);
	return expression_tree_mutator(node, aggregates_as_columns, context);
}

/* A subquery answers for batches only after a pass for all keys, which few rows do not repay. */
bool
hwc_takes_single_rows(Node *expressions)
{
	expressions = aggregates_as_columns(expressions, NULL);
	return contain_subplans(expressions) || !hwc_runs_in_batches(expressions);
}

bool
hwc_gives_single_rows(Plan *plan)
{
	Node *outputs = (Node *) list_make2(plan->targetlist, plan->qual);
	ListCell *cell;

	check_stack_depth();
	if (hwc_is_table_scan(plan))
		return hwc_takes_single_rows(outputs);
	if (IsA(plan, Hash) || IsA(plan, Gather) || IsA(plan, GatherMerge) ||
		hwc_has_trait(plan, HWC_READS_ALL_INPUT))
		return false;
	if ((IsA(plan, NestLoop) || IsA(plan, MergeJoin) || IsA(plan, HashJoin)) &&
		hwc_takes_single_rows((Node *) list_make2(outputs, ((Join *) plan)->joinqual)))
		return true;
	foreach(cell, hwc_plan_children(plan))
		if (hwc_gives_single_rows(*(Plan **) lfirst(cell)))
			return true;
	return false;
}
