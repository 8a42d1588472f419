/*
 * row_plan.c
 *	  Keeps core's plan of a recursive term beside hwc's, for row_step.c.
 *
 * The copy is plan data and no child, since EXPLAIN can describe core's WorkTable Scan only below
 * core's Recursive Union.  Both plans run in one executor, so they share the statement's subplans.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "inspect/inspect.h"
#include "ops/cte/cte.h"
#include "ops/recursion/recursion.h"
#include "ops/replace.h"

static bool
has_parameters(const SubPlan *call, const PlannedStmt *statement)
{
	return !bms_is_empty(((Plan *) list_nth(statement->subplans, call->plan_id - 1))->extParam);
}

/* Only one of two hash tables of a subplan would hear that its parameters have changed. */
static bool
hashes_changing_rows(Node *node, void *statement)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubPlan) && ((SubPlan *) node)->useHashTable &&
		has_parameters((SubPlan *) node, statement))
		return true;
	return expression_tree_walker(node, hashes_changing_rows, statement);
}

/* The executor has room for just one state of each node's pruning. */
static bool
prunes_partitions(const Plan *plan)
{
	Append unpruned;

	hwc_stop_pruning(&unpruned);
	if (IsA(plan, MergeAppend))
		return HWC_PRUNING((const MergeAppend *) plan) != HWC_PRUNING(&unpruned);
	return IsA(plan, Append) && HWC_PRUNING((const Append *) plan) != HWC_PRUNING(&unpruned);
}

bool
hwc_may_copy_step(Plan *plan, PlannedStmt *statement)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, CustomScan) || IsA(plan, ForeignScan) || IsA(plan, SampleScan) ||
		prunes_partitions(plan) ||
		hashes_changing_rows((Node *) hwc_plan_expressions(plan), statement))
		return false;
	foreach(cell, plan->initPlan)
		if (has_parameters(lfirst(cell), statement))
			return false;
	foreach(cell, hwc_plan_children(plan))
		if (!hwc_may_copy_step(*(Plan **) lfirst(cell), statement))
			return false;
	return true;
}

static Plan *
share_subplans(Plan *plan, const HwcPlace *place)
{
	ListCell *cell;

	check_stack_depth();

	/* The original sets their results, whichever plan first needs them. */
	plan->initPlan = NIL;

	/* A WITH query that is stored in batches has no other rows to read. */
	if (IsA(plan, CteScan) && bms_is_member(((CteScan *) plan)->ctePlanId, place->batched_subplans))
		return hwc_cte_scan_operator.replace(plan, place);
	foreach(cell, hwc_plan_children(plan))
	{
		Plan **child = lfirst(cell);

		*child = share_subplans(*child, place);
	}
	return plan;
}

Plan *
hwc_copy_step(Plan *step, const HwcPlace *place)
{
	HwcPlace inside = *place;

	inside.demand = HWC_DEMAND_SOME;
	inside.all_used = true;
	return share_subplans(copyObject(step), &inside);
}
