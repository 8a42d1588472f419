/*
 * divide.c
 *	  Plans the scans of WITH queries that run in workers.
 *
 * The leader runs such a query to its end before it starts the workers, and gives them a copy of
 * the rows.  The processes then take turns at its batches, or else each reads them all.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "inspect/inspect.h"
#include "inspect/worker_safety.h"
#include "model/walk.h"
#include "ops/cte/cte.h"
#include "ops/divide.h"

Plan *
hwc_divide_cte_scan(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	Plan *part;

	if (split->columns != NIL)
		return NULL;
	part = hwc_divided_copy(plan, division);
	part->parallel_aware = true;
	return part;
}

List *
hwc_cte_scans_in(Plan *plan, const PlannedStmt *statement)
{
	List *scans = hwc_operator_of(plan) == &hwc_cte_scan_operator ? list_make1(plan) : NIL;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, statement->subplans != NIL ? hwc_subplans_called_by(plan, statement) : NIL)
		scans = list_concat(scans, hwc_cte_scans_in(lfirst(cell), statement));
	foreach(cell, hwc_plan_children(plan))
		scans = list_concat(scans, hwc_cte_scans_in(*(Plan **) lfirst(cell), statement));
	return scans;
}

/* Any scan in workers is charged for the copy, which the leader makes alone. */
void
hwc_predict_cte_scan(HwcWork *work)
{
	const HwcCteScanPlan *data = work->data;
	const Plan *query = list_nth(work->predictor->statement->subplans, data->plan_id - 1);
	double bytes = query->plan_rows * query->plan_width;

	hwc_predict_other(work);
	if (work->request.processes <= 1)
		return;
	if (bytes > HWC_WORK_MEM_BYTES)
		hwc_formula_spill(work->formula, bytes * work->request.cores);
	else
		hwc_formula_allocate(work->formula, bytes * work->request.cores, HWC_ACCESS_DEPENDENT);
}
