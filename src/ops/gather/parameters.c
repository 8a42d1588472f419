/*
 * parameters.c
 *	  The initplans and subplans of a divided plan.
 *
 * The leader runs each initplan once, perhaps with workers of its own, and sends its result.  Any
 * other subplan is run by each process for its own rows.  Core sends the workers all subplans that
 * are marked parallel safe, and they initialise every one.  A WITH query is run by the leader too,
 * which sends the handle of a copy of its rows.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"

#include "inspect/inspect.h"
#include "inspect/worker_safety.h"
#include "ops/cte/cte.h"
#include "ops/gather/gather.h"
#include "ops/gather/parameters.h"

Bitmapset *
hwc_parameters_to_send(Plan *part, const HwcDivision *division)
{
	if (division->initplan_params == NULL)
		return NULL;
	return bms_int_members(hwc_parameters_read_in(part, division->statement),
						   division->initplan_params);
}

bool
hwc_may_supply(Plan *part, HwcDivision *division)
{
	List *scans = hwc_cte_scans_in(part, division->statement);
	ListCell *cell;

	foreach(cell, scans)
		if (!hwc_cte_may_be_copied(lfirst(cell), division))
			return false;

	/* They run before the workers start, although stock might never need them. */
	if (division->dear_params != NULL &&
		bms_overlap(hwc_optional_parameters_in(part), division->dear_params))
		return false;
	return (scans == NIL && bms_is_empty(hwc_parameters_to_send(part, division))) ||
		   hwc_division_takes_risk(division);
}

static List *
add_worker_subplans(List *subplans, Plan *plan, bool in_workers, const PlannedStmt *statement)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, in_workers ? hwc_subplans_called_by(plan, statement) : NIL)
		subplans =
			add_worker_subplans(lappend(subplans, lfirst(cell)), lfirst(cell), true, statement);
	foreach(cell, hwc_plan_children(plan))
		subplans = add_worker_subplans(subplans, *(Plan **) lfirst(cell),
									   in_workers || hwc_planned_workers(plan) > 0, statement);
	return subplans;
}

List *
hwc_subplans_of_workers(Plan *plan, const PlannedStmt *statement)
{
	return add_worker_subplans(NIL, plan, false, statement);
}

static void
prepare_for_workers(Plan *plan, Plan *gather, const HwcDivision *division)
{
	ListCell *cell;

	check_stack_depth();
	plan->parallel_safe = true;
	if (gather != NULL && plan->initPlan != NIL)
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

/*
 * "copy_params" has the parameter for each WITH query's copy by plan_id, or -1 until it needs one.
 */
static void
supply_with_queries(Plan *gather, int *copy_params, PlannedStmt *statement)
{
	HwcGatherPlan *data = hwc_operator_data(gather);
	ListCell *cell;

	foreach(cell, hwc_cte_scans_in(outerPlan(gather), statement))
	{
		HwcCteScanPlan *scan = hwc_operator_data(lfirst(cell));

		if (copy_params[scan->plan_id] < 0)
		{
			copy_params[scan->plan_id] = list_length(statement->paramExecTypes);
			statement->paramExecTypes = lappend_oid(statement->paramExecTypes, OIDOID);
		}
		scan->copy_param = copy_params[scan->plan_id];
		hwc_update_operator_data(lfirst(cell), scan);
		data->sent_params = list_append_unique_int(data->sent_params, scan->copy_param);
		data->with_params = list_append_unique_int(data->with_params, scan->param);
	}
	hwc_update_operator_data(gather, data);
}

static void
supply_gathers_in(Plan *plan, int *copy_params, const HwcDivision *division)
{
	ListCell *cell;

	check_stack_depth();
	if (hwc_planned_workers(plan) > 0)
	{
		prepare_for_workers(outerPlan(plan), plan, division);
		supply_with_queries(plan, copy_params, division->statement);
	}
	else
		foreach(cell, hwc_plan_children(plan))
			supply_gathers_in(*(Plan **) lfirst(cell), copy_params, division);
}

void
hwc_supply_workers(const HwcDivision *division)
{
	PlannedStmt *statement = division->statement;
	Size size = sizeof(int) * (list_length(statement->subplans) + 1);
	int *copy_params = memset(palloc(size), -1, size);
	ListCell *cell;

	foreach(cell, statement->subplans)
		if (lfirst(cell) != NULL)
			((Plan *) lfirst(cell))->parallel_safe = false;
	supply_gathers_in(statement->planTree, copy_params, division);
	foreach(cell, statement->subplans)
		if (lfirst(cell) != NULL)
			supply_gathers_in(lfirst(cell), copy_params, division);
}
