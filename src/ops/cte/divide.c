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

static bool
scans_query(const Plan *plan, int plan_id)
{
	if (hwc_operator_of(plan) == &hwc_cte_scan_operator)
		return ((const HwcCteScanPlan *) hwc_operator_data(plan))->plan_id == plan_id;
	return IsA(plan, CteScan) && ((const CteScan *) plan)->ctePlanId == plan_id;
}

/* What the scans of one WITH query have in common */
typedef struct Scans
{
	int count;
	bool use_order;
	bool need_serial_rows; /* see hwc_needs_serial_input() */
	bool are_joined;
	HwcDemand demand;
} Scans;

/*
 * A hash join promises no order.  But a user who has sorted its input may count on it, and a
 * statement that writes keeps what order there is.
 */
static bool
join_frees_order(int plan_id, const HwcDivision *division)
{
	return !hwc_division_writes(division) &&
		   hwc_kind_of(list_nth(division->statement->subplans, plan_id - 1)) != T_Sort;
}

static void
note_scans(Plan *plan, bool is_joined, int plan_id, Scans *scans, const HwcDivision *division)
{
	const HwcSite *site = hwc_site_of(plan, division);
	NodeTag kind = hwc_kind_of(plan);
	int earlier = scans->count;
	ListCell *cell;

	check_stack_depth();
	if (scans_query(plan, plan_id))
	{
		scans->count++;
		scans->demand = site ? Min(scans->demand, site->place.demand) : HWC_DEMAND_SOME;
		scans->are_joined &= is_joined;
		scans->use_order |= !(is_joined && join_frees_order(plan_id, division)) &&
							hwc_order_is_used(plan, division);
	}
	foreach(cell, hwc_plan_children(plan))
		note_scans(*(Plan **) lfirst(cell), kind == T_HashJoin || kind == T_Hash, plan_id, scans,
				   division);
	if (scans->count > earlier && site != NULL && hwc_needs_serial_input(site, division))
		scans->need_serial_rows = true;
}

static Scans
scans_of(int plan_id, const HwcDivision *division)
{
	Scans scans = {.are_joined = true, .demand = HWC_DEMAND_ALL};
	ListCell *cell;

	note_scans(division->statement->planTree, false, plan_id, &scans, division);
	foreach(cell, division->statement->subplans)
		if (lfirst(cell) != NULL)
			note_scans(lfirst(cell), false, plan_id, &scans, division);
	return scans;
}

/* A join's key filter passes through a query's only scan, and may spare the query most work. */
bool
hwc_cte_may_be_copied(const Plan *scan, const HwcDivision *division)
{
	const HwcCteScanPlan *data = hwc_operator_data(scan);
	Scans scans = scans_of(data->plan_id, division);

	return data->may_be_copied && (scans.count > 1 || !scans.are_joined);
}

static void
relax_place(Plan *plan, Scans scans, HwcDivision *division)
{
	HwcSite *site = hwc_site_of(plan, division);
	NodeTag kind = hwc_kind_of(plan);
	ListCell *cell;

	check_stack_depth();
	if (site == NULL)
		return;
	site->place.keeps_order |= scans.need_serial_rows;
	site->place.is_reordered |= !scans.use_order;
	site->place.demand = Max(site->place.demand, scans.demand);
	if (kind == T_Append || kind == T_Result || kind == T_SubqueryScan)
		foreach(cell, hwc_plan_children(plan))
			relax_place(*(Plan **) lfirst(cell), scans, division);
}

void
hwc_note_cte_scans(int plan_id, HwcDivision *division)
{
	relax_place(list_nth(division->statement->subplans, plan_id - 1), scans_of(plan_id, division),
				division);
}

void
hwc_predict_cte_copies(HwcWork *gather)
{
	const PlannedStmt *statement = gather->predictor->statement;
	Bitmapset *queries = NULL;
	ListCell *cell;

	foreach(cell, statement->subplans ? hwc_cte_scans_in(outerPlan(gather->plan), statement) : NIL)
		queries = bms_add_member(
			queries, ((const HwcCteScanPlan *) hwc_operator_data(lfirst(cell)))->plan_id);
	for (int id = -1; (id = bms_next_member(queries, id)) >= 0;)
	{
		const Plan *query = list_nth(statement->subplans, id - 1);
		double bytes = query->plan_rows * query->plan_width;

		if (bytes > HWC_WORK_MEM_BYTES)
			hwc_formula_spill(gather->formula, bytes);
		else
			hwc_formula_allocate(gather->formula, bytes, HWC_ACCESS_DEPENDENT);
	}
}
