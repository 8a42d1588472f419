/*
 * serial.c
 *	  Takes the Gather nodes out of a plan.
 *
 * Any parallel plan also runs without workers, if none is free.  This is that run, but without the
 * nodes that would make rows of batches.  It evaluates the same expressions on the same rows, so
 * it is safe whatever those might raise.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/tlist.h"

#include "inspect/inspect.h"
#include "model/predict.h"
#include "node/operator.h"
#include "plan/serial.h"

/* An aggregate that leaves this share of its rows is taken to find other groups in each process. */
#define MANY_GROUPS 0.5

/* Clears the flags of a node that shares its work, or returns false if it is of another kind. */
static bool
stop_sharing(Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_BitmapIndexScan:
			((BitmapIndexScan *) plan)->isshared = false;
			return true;
		case T_BitmapOr:
			((BitmapOr *) plan)->isshared = false;
			return true;
		case T_Append:
		case T_BitmapHeapScan:
		case T_Hash:
		case T_HashJoin:
		case T_IndexOnlyScan:
		case T_IndexScan:
		case T_SeqScan:
			plan->parallel_aware = false;
			return true;
		default:
			return !plan->parallel_aware;
	}
}

/* Does the node return only one process's part of its rows? */
static bool
is_partial(Plan *plan)
{
	List *children = hwc_plan_children(plan);

	check_stack_depth();
	return plan->parallel_aware || (children != NIL && is_partial(*(Plan **) linitial(children)));
}

/* Gives one process all the rows of the nodes below a Gather. */
static bool
take_over(Plan *plan, double processes)
{
	bool has_few_groups =
		IsA(plan, Agg) && plan->plan_rows < MANY_GROUPS * outerPlan(plan)->plan_rows;
	ListCell *cell;

	if (is_partial(plan) && !has_few_groups)
	{
		plan->plan_rows *= processes;
		if (IsA(plan, Agg) && ((Agg *) plan)->numCols > 0)
			((Agg *) plan)->numGroups = (long) Min(plan->plan_rows, PG_INT32_MAX);
	}
	foreach(cell, hwc_plan_children(plan))
		if (!take_over(*(Plan **) lfirst(cell), processes))
			return false;
	return stop_sharing(plan);
}

/* The child, or a Result if the Gather does more than pass on its rows. */
static Plan *
stand_in_for(Plan *gather)
{
	Plan *child = outerPlan(gather);
	Result *result;

	if (gather->initPlan == NIL && hwc_keeps_columns(gather) &&
		list_length(gather->targetlist) == list_length(child->targetlist))
	{
		apply_tlist_labeling(child->targetlist, gather->targetlist);
		return child;
	}
	result = makeNode(Result);
	result->plan = *gather;
	NodeSetTag(result, T_Result);
	return &result->plan;
}

static bool
remove_gathers(Plan **link)
{
	Plan *plan = *link;
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, Gather) || IsA(plan, GatherMerge))
	{
		/* debug_parallel_query asks for such a Gather. */
		if ((IsA(plan, Gather) && ((Gather *) plan)->single_copy) || plan->qual != NIL ||
			!take_over(outerPlan(plan), hwc_processes_in_estimates(hwc_planned_workers(plan))))
			return false;
		*link = stand_in_for(plan);
		return true;
	}

	/* Another extension's node may count on what is below it. */
	if (IsA(plan, CustomScan) || IsA(plan, ForeignScan))
		return false;
	foreach(cell, hwc_plan_children(plan))
		if (!remove_gathers(lfirst(cell)))
			return false;
	return true;
}

bool
hwc_remove_workers(PlannedStmt *statement)
{
	ListCell *cell;

	statement->parallelModeNeeded = false;
	foreach(cell, statement->subplans)
		if (lfirst(cell) && !remove_gathers((Plan **) &lfirst(cell)))
			return false;
	return remove_gathers(&statement->planTree);
}

static bool
may_stop_a_scan(Plan *plan, bool may_stop, bool under_gather)
{
	List *children = hwc_plan_children(plan);
	ListCell *cell;

	check_stack_depth();
	if (hwc_has_trait(plan, HWC_READS_ALL_INPUT))
		return false;
	under_gather |= IsA(plan, Gather) || IsA(plan, GatherMerge);
	foreach(cell, children)
		if (may_stop_a_scan(*(Plan **) lfirst(cell), may_stop || IsA(plan, Limit), under_gather))
			return true;
	return may_stop && under_gather && children == NIL;
}

bool
hwc_workers_may_be_stopped(const PlannedStmt *statement)
{
	return may_stop_a_scan(statement->planTree, hwc_reader_may_stop(), false);
}

bool
hwc_scans_may_be_stopped(const PlannedStmt *statement)
{
	return may_stop_a_scan(statement->planTree, hwc_reader_may_stop(), true);
}
