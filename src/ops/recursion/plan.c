/*
 * plan.c
 *	  Judges a recursive WITH query, and replaces its Recursive Union and its WorkTable Scan.
 *
 * hwc's nodes take longer than core's to start over, and no estimate says how many iterations there
 * will be, or how many rows they have.  So a recursion runs in batches only if core's plan makes
 * each iteration slow however few rows it has, or if it is sure to start with many rows.  In that
 * case core's plan is kept for the iterations that turn out to have few.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "inspect/inspect.h"
#include "model/scarcity.h"
#include "model/walk.h"
#include "ops/recursion/recursion.h"
#include "ops/replace.h"
#include "settings.h"
#include "store/hash/group_table.h"
#include "types/type.h"

/* Scanning so many rows takes longer than restarting several of hwc's nodes. */
#define MIN_RESCANNED_ROWS (5 * HWC_BATCH_RESTART_ROWS)

/* The scan of the working table, if the walk will get to it from this plan; or NULL. */
static Plan *
find_scan(Plan *plan, int param)
{
	Plan *scan = NULL;
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, WorkTableScan) && ((WorkTableScan *) plan)->wtParam == param)
		return plan;
	if (IsA(plan, CustomScan) || IsA(plan, ForeignScan))
		return NULL;
	foreach(cell, hwc_plan_children(plan))
		if ((scan = find_scan(*(Plan **) lfirst(cell), param)) != NULL)
			break;
	return scan;
}

static bool
can_run(RecursiveUnion *recursion)
{
	List *columns = recursion->plan.targetlist;
	Plan *scan = find_scan(innerPlan(recursion), recursion->wtParam);

	if (scan == NULL || columns == NIL || recursion->numCols > HWC_MAX_GROUP_KEYS ||
		hwc_uses_special_columns((Node *) hwc_plan_expressions(scan)) ||
		hwc_uses_record((Node *) columns))
		return false;
	for (int k = 0; k < recursion->numCols; k++)
		if (!hwc_can_hash(recursion->dupOperators[k],
						  exprType((Node *) list_nth_node(TargetEntry, columns, k)->expr)))
			return false;
	return true;
}

static bool
starts_with_many_rows(const RecursiveUnion *recursion, const HwcPlace *root)
{
	const Plan *start = outerPlan(recursion);

	return hwc_rows_repay_setup(start->plan_rows) &&
		   hwc_rows_repay_setup(start->plan_rows *
								hwc_find_scarcity(root->statement)->shares[start->plan_node_id]);
}

/* Does each iteration go through all of a table? */
static bool
rescans_table(Plan *plan, const HwcPlace *root)
{
	ListCell *cell;

	check_stack_depth();

	/* Below these, each process counts as a loop. */
	if ((IsA(plan, Gather) || IsA(plan, GatherMerge)) &&
		hwc_surveyed_loops(root->survey, plan) <= 1)
		return false;
	if (IsA(plan, SeqScan))
		return hwc_surveyed_loops(root->survey, plan) > 1 &&
			   hwc_table_size(root->survey, ((Scan *) plan)->scanrelid).tuples >=
				   MIN_RESCANNED_ROWS;
	foreach(cell, hwc_plan_children(plan))
		if (rescans_table(*(Plan **) lfirst(cell), root))
			return true;
	return false;
}

/* Or through many other rows that stay the same?  Core is spared that only by a hash table. */
static bool
rereads_many_rows(Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	if (bms_is_empty(plan->extParam))
		return !IsA(plan, Hash) && plan->plan_rows >= MIN_RESCANNED_ROWS;
	foreach(cell, hwc_plan_children(plan))
		if (rereads_many_rows(*(Plan **) lfirst(cell)))
			return true;
	return false;
}

static bool
needs_row_step(Plan *step, const HwcPlace *place)
{
	return !rescans_table(step, place) && !rereads_many_rows(step) &&
		   hwc_may_copy_step(step, place->statement);
}

static double
rows_read(Plan *plan, const HwcPlace *place)
{
	double rows = 0;
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, SeqScan))
		return hwc_table_size(place->survey, ((Scan *) plan)->scanrelid).tuples;
	foreach(cell, hwc_plan_children(plan))
		rows += rows_read(*(Plan **) lfirst(cell), place);
	return Max(rows, plan->plan_rows);
}

/* The rows that are read for hash tables which serve all iterations. */
static double
rows_hashed_once(Plan *plan, int param, const HwcPlace *place)
{
	double rows = 0;
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, Hash) && !bms_is_member(param, plan->allParam))
		return rows_read(plan, place);
	foreach(cell, hwc_plan_children(plan))
		rows += rows_hashed_once(*(Plan **) lfirst(cell), param, place);
	return rows;
}

static bool
runs_in_batches(Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, hwc_plan_children(plan))
		if (!runs_in_batches(*(Plan **) lfirst(cell)))
			return false;
	return hwc_runs_in_batches((Node *) hwc_plan_expressions(plan));
}

bool
hwc_recursion_suits_batches(RecursiveUnion *recursion, const HwcPlace *root)
{
	if (!can_run(recursion))
		return false;
	if (hwc_force)
		return true;

	/* Unless it may run ahead, a lazy reader would get other expressions' results one by one. */
	return (root->risk->is_allowed || runs_in_batches(&recursion->plan)) &&
		   (rescans_table(innerPlan(recursion), root) ||
			(starts_with_many_rows(recursion, root) &&
			 hwc_may_copy_step(innerPlan(recursion), root->statement)));
}

/* A WITH query is still core's in the statement while the walk is inside it. */
static bool
is_batched(int param, const HwcPlace *place)
{
	for (int id = -1; (id = bms_next_member(place->batched_subplans, id)) >= 0;)
	{
		const RecursiveUnion *query = list_nth(place->statement->subplans, id - 1);

		if (IsA(query, RecursiveUnion) && query->wtParam == param)
			return true;
	}
	return false;
}

/* Both nodes are taken over, since the walk must not refuse one of them for reasons of its own. */
static Plan *
take_over_union(Plan *plan, const HwcPlace *place)
{
	const RecursiveUnion *recursion = (const RecursiveUnion *) plan;
	HwcRecursionPlan data = {0};

	if (!IsA(plan, RecursiveUnion) || !is_batched(recursion->wtParam, place))
		return NULL;
	data.param = recursion->wtParam;
	if (needs_row_step(innerPlan(plan), place))
	{
		data.row_step = hwc_copy_step(innerPlan(plan), place);
		data.hashed_rows = hwc_force ? 0 : rows_hashed_once(innerPlan(plan), data.param, place);
	}
	for (int k = 0; k < recursion->numCols; k++)
	{
		data.operators = lappend_oid(data.operators, recursion->dupOperators[k]);
		data.collations = lappend_oid(data.collations, recursion->dupCollations[k]);
	}
	return &hwc_make_node(plan, &hwc_recursive_union_operator, &data, place)->scan.plan;
}

static Plan *
take_over_scan(Plan *plan, const HwcPlace *place)
{
	const WorkTableScan *scan = (const WorkTableScan *) plan;
	HwcWorkTableScanPlan data;
	CustomScan *node;

	if (!IsA(plan, WorkTableScan) || !is_batched(scan->wtParam, place))
		return NULL;
	data = (HwcWorkTableScanPlan){
		.name = makeString(rt_fetch(scan->scan.scanrelid, place->statement->rtable)->ctename),
		.param = scan->wtParam};
	node = hwc_make_node(plan, &hwc_work_table_scan_operator, &data, place);
	node->custom_relids = bms_make_singleton((int) scan->scan.scanrelid);
	return &node->scan.plan;
}

static Plan *
refuse(Plan *plan, const HwcPlace *place)
{
	return hwc_refuse(plan, "the recursion may be stopped early, or have few rows at a time");
}

/* "parent" is hwc's node here if it has been taken over. */
static void
place_child(Plan *parent, const Plan *child, const HwcPlace *above, HwcPlace *place)
{
	place->demand = above->demand;
	place->effects.repeated |= child == innerPlan(parent);
}

static bool
scan_has_trait(const Plan *plan, HwcTrait trait)
{
	return trait == HWC_MAY_GIVE_BATCHES || trait == HWC_WORKS_HARMLESSLY;
}

static const HwcPlanField union_fields[] = {
	HWC_SCALAR_FIELD(HwcRecursionPlan, param),		 HWC_NODE_FIELD(HwcRecursionPlan, operators),
	HWC_NODE_FIELD(HwcRecursionPlan, collations),	 HWC_NODE_FIELD(HwcRecursionPlan, row_step),
	HWC_SCALAR_FIELD(HwcRecursionPlan, hashed_rows), HWC_END_OF_FIELDS,
};

const HwcOperator hwc_recursive_union_operator = {
	.custom_scan = {"HwcRecursiveUnion", hwc_node_create},
	.totals = "scan",
	.methods = &hwc_recursive_union_methods,
	.fields = union_fields,
	.data_size = sizeof(HwcRecursionPlan),
	.replaces = {T_RecursiveUnion},
	.replace = refuse,
	.predict_core = hwc_predict_recursion,
	.place_child = place_child,
	.take_over = take_over_union,
	.predict = hwc_predict_recursion,
	.is_indivisible = true,
};

static const HwcPlanField scan_fields[] = {
	HWC_NODE_FIELD(HwcWorkTableScanPlan, name),
	HWC_SCALAR_FIELD(HwcWorkTableScanPlan, param),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_work_table_scan_operator = {
	.custom_scan = {"HwcWorkTableScan", hwc_node_create},
	.totals = "scan",
	.methods = &hwc_work_table_scan_methods,
	.fields = scan_fields,
	.data_size = sizeof(HwcWorkTableScanPlan),
	.replaces = {T_WorkTableScan},
	.replace = refuse,
	.has_trait = scan_has_trait,
	.take_over = take_over_scan,
	.is_indivisible = true,
};
