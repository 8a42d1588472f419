/*
 * plan.c
 *	  Decides which WITH queries are stored as batches.
 *
 * All scans of one share its stored rows, so either all are replaced or none.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "ops/cte/cte.h"
#include "ops/recursion/recursion.h"
#include "ops/replace.h"
#include "ops/whole_rows.h"
#include "settings.h"

#define MAX_COPIED_COLUMNS 32
#define MAX_COPIED_WIDTH 512

typedef struct Readers
{
	const HwcPlace *place;
	Bitmapset *seen; /* by plan_id */
	Bitmapset *refused;
} Readers;

/* How a part of the plan is likely to be read. */
typedef struct Reading
{
	bool is_foreign; /* is it below another extension's node? */
	bool to_the_end;
	double saved_loops; /* so many of core's loops become one, since HwcLoopJoin keeps its rows */
} Reading;

static bool
gives_whole_batches(Plan *query)
{
	if (IsA(query, Sort))
		return true;
	if (IsA(query, Agg))
		return ((Agg *) query)->aggstrategy == AGG_HASHED &&
			   hwc_expr_is_harmless((Node *) hwc_plan_expressions(query));
	if (IsA(query, Append) && ((Append *) query)->appendplans != NIL)
		return gives_whole_batches(llast(((Append *) query)->appendplans));
	return hwc_may_give_batches(query) && hwc_streams_batches(query);
}

/* An estimate of a few rows means little if it takes long to find them. */
static bool
may_repay_setup(const Plan *query, const HwcPlace *place)
{
	return hwc_rows_repay_setup(query->plan_rows) ||
		   (hwc_dwarfs_setup(query, place) && !hwc_plan_returns_one_row(query));
}

static bool
suits_batches(CteScan *scan, Reading reading, const HwcPlace *place)
{
	Plan *plan = &scan->scan.plan;
	Plan *query = list_nth(place->statement->subplans, scan->ctePlanId - 1);

	if (IsA(query, RecursiveUnion))
		return reading.to_the_end && hwc_recursion_suits_batches((RecursiveUnion *) query, place) &&
			   (hwc_force || hwc_surveyed_loops(place->survey, plan) < 2 * reading.saved_loops);
	if (hwc_force)
		return true;

	/* Core stores a table's row with one copy, where batches take it apart and pack it again. */
	if (IsA(query, SeqScan) && (list_length(query->targetlist) > MAX_COPIED_COLUMNS ||
								query->plan_width > MAX_COPIED_WIDTH))
		return false;

	/* A scan that starts over again and again, to stop after a row or two, is cheaper in core. */
	return (gives_whole_batches(query) || (reading.to_the_end && hwc_may_give_batches(query)) ||
			hwc_may_run_ahead(query, place)) &&
		   hwc_surveyed_loops(place->survey, plan) < 2 * reading.saved_loops &&
		   may_repay_setup(query, place) &&
		   hwc_runs_in_batches((Node *) hwc_plan_expressions(plan));
}

static Reading
reading_below(const Plan *parent, const Plan *child, Reading reading, const HwcPredictor *survey)
{
	const Join *join = (const Join *) parent;

	if (IsA(parent, NestLoop) && child == innerPlan(parent))
	{
		reading.to_the_end &=
			!join->inner_unique && join->jointype != JOIN_SEMI && join->jointype != JOIN_ANTI;
		if (hwc_join_enabled && ((const NestLoop *) parent)->nestParams == NIL &&
			!IsA(child, Material))
			reading.saved_loops = reading.saved_loops * Max(hwc_surveyed_loops(survey, child), 1) /
								  Max(hwc_surveyed_loops(survey, parent), 1);
	}
	else if (IsA(parent, Hash) || hwc_has_trait(parent, HWC_READS_ALL_INPUT))
		reading.to_the_end = true;
	else if (IsA(parent, Limit) || IsA(parent, MergeJoin) ||
			 hwc_has_trait(parent, HWC_MAY_STOP_EARLY))
		reading.to_the_end = false;
	return reading;
}

static void
find_readers(Plan *plan, Reading reading, Readers *readers)
{
	ListCell *cell;

	check_stack_depth();
	reading.is_foreign |= IsA(plan, CustomScan) || IsA(plan, ForeignScan);
	if (IsA(plan, CteScan))
	{
		CteScan *scan = (CteScan *) plan;
		Plan expanded = hwc_expand_whole_rows(&scan->scan, readers->place->statement);

		readers->seen = bms_add_member(readers->seen, scan->ctePlanId);
		if (reading.is_foreign ||
			hwc_uses_record((Node *) list_make2(expanded.targetlist, expanded.qual)) ||
			!suits_batches(scan, reading, readers->place))
			readers->refused = bms_add_member(readers->refused, scan->ctePlanId);
	}
	foreach(cell, hwc_plan_children(plan))
	{
		Plan *child = *(Plan **) lfirst(cell);

		find_readers(child, reading_below(plan, child, reading, readers->place->survey), readers);
	}
}

static Bitmapset *
claim_subplans(const HwcPlace *root)
{
	Readers readers = {root};
	ListCell *cell;

	if (root->statement->subplans == NIL || !hwc_scan_enabled || root->cursor_reaches ||
		root->effects.calls > 0 || root->effects.visible)
		return NULL;
	find_readers(root->statement->planTree,
				 (Reading){.to_the_end = !hwc_may_be_stopped(root), .saved_loops = 1}, &readers);
	foreach(cell, root->statement->subplans)
		if (lfirst(cell))
			find_readers(lfirst(cell), (Reading){.saved_loops = 1}, &readers);
	return bms_del_members(readers.seen, readers.refused);
}

static Plan *
replace(Plan *plan, const HwcPlace *place)
{
	CteScan *scan = (CteScan *) plan;
	const PlannedStmt *statement = place->statement;
	Plan *query = list_nth(statement->subplans, scan->ctePlanId - 1);
	HwcCteScanPlan data;
	Plan expanded;
	CustomScan *node;
	ListCell *cell;

	if (!bms_is_member(scan->ctePlanId, place->batched_subplans))
		return hwc_refuse(plan, "the WITH query, or one of its scans, does not suit batches");

	data = (HwcCteScanPlan){
		.name = makeString(rt_fetch(scan->scan.scanrelid, statement->rtable)->ctename),
		.plan_id = scan->ctePlanId,
		.param = scan->cteParam,
		.runs_ahead = bms_is_member(scan->ctePlanId, place->eager_subplans),
		.harmless = hwc_plan_is_harmless(query),
		.copy_param = -1};
	foreach(cell, query->targetlist)
		data.columns = lappend(data.columns, makeVarFromTargetEntry(OUTER_VAR, lfirst(cell)));

	/* A recursion may have no end. */
	data.may_be_copied = hwc_kind_of(query) != T_RecursiveUnion &&
						 (data.runs_ahead || place->demand != HWC_DEMAND_SOME);
	expanded = hwc_expand_whole_rows(&scan->scan, statement);
	node = hwc_make_node(&expanded, &hwc_cte_scan_operator, &data, place);
	node->custom_relids = bms_make_singleton((int) scan->scan.scanrelid);
	return &node->scan.plan;
}

static bool
has_trait(const Plan *plan, HwcTrait trait)
{
	return trait == HWC_MAY_GIVE_BATCHES;
}

static const HwcPlanField fields[] = {
	HWC_NODE_FIELD(HwcCteScanPlan, name),
	HWC_SCALAR_FIELD(HwcCteScanPlan, plan_id),
	HWC_SCALAR_FIELD(HwcCteScanPlan, param),
	HWC_SCALAR_FIELD(HwcCteScanPlan, runs_ahead),
	HWC_SCALAR_FIELD(HwcCteScanPlan, harmless),
	HWC_NODE_FIELD(HwcCteScanPlan, columns),
	HWC_SCALAR_FIELD(HwcCteScanPlan, may_be_copied),
	HWC_SCALAR_FIELD(HwcCteScanPlan, copy_param),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_cte_scan_operator = {
	.custom_scan = {"HwcCteScan", hwc_node_create},
	.totals = "scan",
	.methods = &hwc_cte_scan_methods,
	.fields = fields,
	.data_size = sizeof(HwcCteScanPlan),
	.replaces = {T_CteScan},
	.replace = replace,
	.has_trait = has_trait,
	.prepare_statement = hwc_narrow_with_queries,
	.claim_subplans = claim_subplans,
	.divide = hwc_divide_cte_scan,
};
