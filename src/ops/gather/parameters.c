/*
 * parameters.c
 *	  The initplans and subplans of a divided plan.
 *
 * The leader runs each initplan once, perhaps with workers of its own, and sends its result.  Any
 * other subplan is run by each process for its own rows.  Core sends the workers all subplans that
 * are marked parallel safe, and they initialise every one.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "inspect/inspect.h"
#include "inspect/worker_safety.h"
#include "ops/gather/parameters.h"

static Bitmapset *
add_parameters_in(Bitmapset *parameters, Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, hwc_plan_children(plan))
		parameters = add_parameters_in(parameters, *(Plan **) lfirst(cell));
	return bms_add_members(parameters, plan->allParam);
}

Bitmapset *
hwc_parameters_to_send(Plan *part, const HwcDivision *division)
{
	return bms_int_members(add_parameters_in(NULL, part), division->initplan_params);
}

static void
prepare_for_workers(Plan *plan, Plan *gather, const HwcDivision *division)
{
	ListCell *cell;

	check_stack_depth();
	plan->parallel_safe = true;
	if (gather != NULL && hwc_is_divided(plan, division))
	{
		gather->initPlan = list_concat(gather->initPlan, plan->initPlan);
		plan->initPlan = NIL;
		plan->extParam = plan->allParam;
	}

	/* If each process reads a whole table, its statistics count the leader's pass alone. */
	if (hwc_is_batched(plan) && (((Scan *) plan)->scanrelid == 0 || plan->parallel_aware))
	{
		HwcCommonPlan common = hwc_common_plan(plan);

		common.counts_workers = true;
		hwc_update_common_plan((CustomScan *) plan, &common);
	}
	foreach(cell, hwc_subplans_called_by(plan, division->statement))
		prepare_for_workers(lfirst(cell), NULL, division);
	foreach(cell, hwc_plan_children(plan))
		prepare_for_workers(*(Plan **) lfirst(cell), gather, division);
}

static void
supply_gathers_in(Plan *plan, const HwcDivision *division)
{
	ListCell *cell;

	check_stack_depth();
	if (hwc_planned_workers(plan) > 0)
		prepare_for_workers(outerPlan(plan), plan, division);
	else
		foreach(cell, hwc_plan_children(plan))
			supply_gathers_in(*(Plan **) lfirst(cell), division);
}

void
hwc_supply_workers(const HwcDivision *division)
{
	PlannedStmt *statement = division->statement;
	ListCell *cell;

	foreach(cell, statement->subplans)
		if (lfirst(cell) != NULL)
			((Plan *) lfirst(cell))->parallel_safe = false;
	supply_gathers_in(statement->planTree, division);
	foreach(cell, statement->subplans)
		if (lfirst(cell) != NULL)
			supply_gathers_in(lfirst(cell), division);
}
