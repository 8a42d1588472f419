/*
 * core_nodes.c
 *	  Predicts core's nodes that no operator describes, apart from scans.
 *
 * predict.c calls these functions, and they call it for their children: that is the walk.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"

#include "cost/flow.h"
#include "inspect/inspect.h"
#include "model/walk.h"

void
hwc_predict_material(HwcWork *work)
{
	Plan *child = outerPlan(work->plan);
	double passes = hwc_predict_rebuilds(work, child);
	double fraction = passes < work->request.loops ? 1 : work->request.fraction;
	HwcMaterialFigures material = {
		.stored = hwc_predict_child(work, child, hwc_request(work, passes, fraction)),
		.passes = passes,
		.read = work->rows,
		.width = work->plan->plan_width,
		.memory = HWC_WORK_MEM_BYTES};

	hwc_cost_material(work->formula, &material);
}

void
hwc_predict_memoize(HwcWork *work)
{
	HwcMemoizeFigures cache = {.calls = work->request.loops,
							   .entries = ((const Memoize *) work->plan)->est_entries,
							   .rows_per_entry = work->plan->plan_rows,
							   .width = work->plan->plan_width,
							   .processes = work->request.processes,
							   .memory = HWC_HASH_MEM_BYTES};
	HwcRequest request = hwc_request(work, hwc_memoize_misses(&cache), work->request.fraction);

	hwc_cost_memoize(work->formula, &cache, hwc_predict_child(work, outerPlan(work->plan), request),
					 work->rows);
}

/* This is get_parallel_divisor(). */
double
hwc_processes_in_estimates(int workers)
{
	return workers + (parallel_leader_participation ? Max(1 - 0.3 * workers, 0) : 0);
}

HwcGatherFigures
hwc_predict_workers(HwcWork *work, int planned, bool leader_may_work)
{
	int workers = work->actual ? work->actual->workers : Min(planned, max_parallel_workers);
	double leader = workers == 0 || (parallel_leader_participation && leader_may_work);
	HwcRequest request = hwc_request(work, 0, work->request.fraction);

	request.cores = Min(workers + leader, work->formula->figures[HWC_FIG_CORES]);
	request.processes = workers + (work->actual ? leader : leader * Max(1 - 0.3 * workers, 0));
	request.loops = work->request.loops * request.processes;
	request.bounded = work->request.bounded;
	return (HwcGatherFigures){.launches = work->request.loops,
							  .rows = hwc_predict_child(work, outerPlan(work->plan), request),
							  .workers = workers,
							  .processes = request.processes};
}

void
hwc_predict_gather(HwcWork *work)
{
	bool merges = IsA(work->plan, GatherMerge);
	HwcGatherFigures gather = hwc_predict_workers(work, hwc_planned_workers(work->plan),
												  merges || !((Gather *) work->plan)->single_copy);

	hwc_cost_gather(work->formula, &gather);
	if (merges)
		hwc_cost_merge(work->formula, gather.rows, gather.processes);
}

void
hwc_predict_append(HwcWork *work)
{
	bool merges = IsA(work->plan, MergeAppend);
	List *members =
		merges ? ((MergeAppend *) work->plan)->mergeplans : ((Append *) work->plan)->appendplans;
	double servers = hwc_predict_servers(work, members);
	ListCell *cell;

	foreach(cell, members)
	{
		HwcRequest request = hwc_request(work, work->request.loops, work->request.fraction);

		/* One process runs each member that cannot be divided. */
		if (!merges && work->plan->parallel_aware &&
			foreach_current_index(cell) < ((Append *) work->plan)->first_partial_plan)
			request.loops /= request.processes;
		request.bounded = work->request.bounded;
		request.kept = work->request.kept;
		request.filtered_columns = work->request.filtered_columns;
		request.servers = servers;
		hwc_predict_child(work, lfirst(cell), request);
	}
	if (!hwc_gives_batches(work->plan))
		hwc_formula_execute(work->formula, work->rows, "rows passed on", HWC_FIG_OPERATOR);
	if (merges)
		hwc_cost_merge(work->formula, work->rows, list_length(members));
}

void
hwc_predict_bitmap_combination(HwcWork *work)
{
	List *members = IsA(work->plan, BitmapAnd) ? ((BitmapAnd *) work->plan)->bitmapplans
											   : ((BitmapOr *) work->plan)->bitmapplans;
	ListCell *cell;

	foreach(cell, members)
		hwc_formula_execute(
			work->formula,
			hwc_predict_child(work, lfirst(cell), hwc_request(work, work->request.loops, 1)),
			"entries combined", HWC_FIG_OPERATOR);
}

void
hwc_predict_write(HwcWork *work)
{
	hwc_formula_execute(work->formula, hwc_predict_streaming_child(work), "rows written",
						HWC_FIG_WRITE_ROW);
}

/* Result, Subquery Scan and any node that has no formula of its own. */
void
hwc_predict_other(HwcWork *work)
{
	Plan *plan = work->plan;
	List *children = hwc_plan_children(plan);
	double rows = 0;
	ListCell *cell;

	foreach(cell, children)
	{
		HwcRequest request = hwc_request(work, work->request.loops, work->request.fraction);

		request.bounded = work->request.bounded && (IsA(plan, Result) || IsA(plan, SubqueryScan));
		rows += hwc_predict_child(work, *(Plan **) lfirst(cell), request);
	}
	if (IsA(plan, LockRows))
		hwc_formula_execute(work->formula, rows, "rows locked", HWC_FIG_WRITE_ROW);
	else if (children != NIL)
	{
		hwc_formula_execute(work->formula, work->batched ? 0 : rows, "rows read", HWC_FIG_ROW);
		hwc_predict_output(work, rows);
	}
	else if (IsA(plan, ForeignScan) || (IsA(plan, CustomScan) && !work->batched))
		/* All we have is the owner's estimate, in units that price a row at cpu_tuple_cost. */
		hwc_formula_execute(work->formula,
							work->request.loops * plan->total_cost / Max(cpu_tuple_cost, 1e-6) *
								hwc_share(work->rows, work->request.loops * plan->plan_rows),
							"rows' worth of planner cost", HWC_FIG_SCAN_ROW);
	else
	{
		rows = hwc_predict_examined(work);
		hwc_formula_execute(work->formula, rows, "rows read",
							work->batched ? HWC_FIG_BATCH_BUILD_ROW : HWC_FIG_STORE_ROW);
		hwc_predict_output(work, rows);
	}
	list_free(children);
}
