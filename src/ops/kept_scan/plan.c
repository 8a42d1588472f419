/*
 * plan.c
 *	  Puts an HwcKeptScan in place of a node whose filter compares its rows with parameters.
 *
 * No estimate is asked how often the node will be restarted: it finds that out as it runs.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "inspect/parameters.h"
#include "model/walk.h"
#include "ops/kept_scan/conditions.h"
#include "ops/kept_scan/kept_scan.h"
#include "ops/split.h"
#include "settings.h"

static bool
scans_table(const Plan *plan)
{
	return IsA(plan, SeqScan) || IsA(plan, IndexScan) || IsA(plan, IndexOnlyScan) ||
		   IsA(plan, BitmapHeapScan);
}

/* Does a second copy of it cost nothing while it is not read? */
static bool
may_be_copied(Plan *source)
{
	return (scans_table(source) || IsA(source, CteScan)) && outerPlan(source) == NULL &&
		   !contain_subplans((Node *) hwc_plan_expressions(source));
}

/* With volatile calls about, only a table is sure to stay the same, and no call may be skipped. */
static bool
is_safe_from_effects(Plan *plan, const HwcPlace *place)
{
	if (place->effects.calls == 0 && !place->effects.visible)
		return true;
	return IsA(plan, SeqScan) && !place->feeds_batches &&
		   !contain_volatile_functions((Node *) plan->qual) &&
		   !contain_subplans((Node *) hwc_plan_expressions(plan));
}

static List *
name_arms(List *arms, const Bitmapset *varying, List **columns)
{
	List *named = copyObject(arms);
	ListCell *arm;
	ListCell *term;

	foreach(arm, named)
		foreach(term, (List *) lfirst(arm))
		{
			ListCell *side = list_nth_cell(lfirst_node(OpExpr, term)->args,
										   hwc_column_side(lfirst(term), varying));

			lfirst(side) = hwc_column_for(lfirst(side), columns, OUTER_VAR);
		}
	return named;
}

static Plan *
make_source(Plan *plan, const HwcKeptConditions *conditions, List *columns, const HwcPlace *place)
{
	Plan *source = hwc_variant_of(plan, conditions->fixed, columns);
	Node *moved = (Node *) list_make2(plan->targetlist, conditions->remaining);
	Bitmapset *dropped = bms_del_members(hwc_expr_parameters(moved, place->statement),
										 hwc_node_parameters(source, place->statement));

	source->extParam = source->allParam = bms_difference(plan->allParam, dropped);
	return source;
}

static bool
is_harmless_source(Plan *source, const HwcPlace *place)
{
	if (IsA(source, CteScan))
		source = list_nth(place->statement->subplans, ((CteScan *) source)->ctePlanId - 1);
	return IsA(source, FunctionScan) || hwc_plan_is_harmless(source);
}

static double
rows_of(Plan *source, const HwcPlace *place)
{
	if (IsA(source, CteScan))
		source = list_nth(place->statement->subplans, ((CteScan *) source)->ctePlanId - 1);
	else if (IsA(source, SubqueryScan))
		source = ((SubqueryScan *) source)->subplan;
	else if (scans_table(source))
		return hwc_table_size(place->survey, ((Scan *) source)->scanrelid).tuples;
	return source->plan_rows;
}

static Plan *
make_node(Plan *plan, const HwcKeptConditions *conditions, const Bitmapset *varying,
		  const HwcPlace *place)
{
	Plan shell = *plan;
	List *columns = NIL;
	HwcKeptScanPlan data = {.arms = name_arms(conditions->arms, varying, &columns),
							.is_read_whole = place->demand == HWC_DEMAND_ALL};
	HwcPlace here = *place;
	Plan *source;

	shell.qual = (List *) hwc_name_columns((Node *) conditions->remaining, NIL, &columns);
	shell.targetlist = (List *) hwc_name_columns((Node *) plan->targetlist, NIL, &columns);
	source = make_source(plan, conditions, columns, place);

	/* The parameters of a WITH query come from further out than those of its scans. */
	if (bms_overlap(source->allParam, varying) && !IsA(source, CteScan))
		return NULL;

	source->plan_rows = rows_of(source, place);
	hwc_survey_insert(place->survey, source, plan);
	shell.lefttree = source;
	shell.righttree = NULL;
	data.pass_filter = shell.qual;
	if (may_be_copied(source))
	{
		shell.righttree = hwc_variant_of(plan, conditions->direct, columns);
		hwc_survey_insert(place->survey, shell.righttree, plan);
		data.pass_filter = (List *) hwc_name_columns(
			(Node *) list_difference_ptr(conditions->remaining, conditions->direct), NIL, &columns);
	}

	data.table_rows = scans_table(source) ? source->plan_rows : 0;
	data.harmless = !conditions->columns_may_raise && is_harmless_source(source, place);
	data.gives_rows = !place->feeds_batches &&
					  !contain_subplans((Node *) list_make2(shell.qual, shell.targetlist));
	if (data.gives_rows)
		here.demand = HWC_DEMAND_SOME;
	return &hwc_make_node(&shell, &hwc_kept_scan_operator, &data, &here)->scan.plan;
}

static Plan *
take_over(Plan *plan, const HwcPlace *place)
{
	Bitmapset *varying;
	HwcKeptConditions conditions;

	if (!hwc_replan_enabled || !hwc_scan_enabled || plan->qual == NIL ||
		bms_is_empty(plan->extParam) || plan->parallel_aware || place->serves_search ||
		!hwc_may_split(plan, place) || !is_safe_from_effects(plan, place))
		return NULL;
	varying = hwc_varying_parameters(plan, place->statement);
	conditions = hwc_divide_conditions(plan, varying, place);
	return conditions.arms ? make_node(plan, &conditions, varying, place) : NULL;
}

static void
place_child(Plan *parent, const Plan *child, const HwcPlace *above, HwcPlace *place)
{
	const HwcKeptScanPlan *data = hwc_operator_data(parent);
	bool is_only_kept = child == outerPlan(parent) && innerPlan(parent) != NULL;

	place->demand = is_only_kept ? HWC_DEMAND_ALL : above->demand;
	place->serves_search = true;
	if (child == innerPlan(parent))
		place->feeds_batches = !data->gives_rows;
}

static const HwcPlanField fields[] = {
	HWC_EXPR_FIELD(HwcKeptScanPlan, arms),
	HWC_NODE_FIELD(HwcKeptScanPlan, pass_filter),
	HWC_SCALAR_FIELD(HwcKeptScanPlan, table_rows),
	HWC_SCALAR_FIELD(HwcKeptScanPlan, harmless),
	HWC_SCALAR_FIELD(HwcKeptScanPlan, gives_rows),
	HWC_SCALAR_FIELD(HwcKeptScanPlan, is_read_whole),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_kept_scan_operator = {
	.custom_scan = {"HwcKeptScan", hwc_node_create},
	.totals = "scan",
	.methods = &hwc_kept_scan_methods,
	.fields = fields,
	.data_size = sizeof(HwcKeptScanPlan),
	.take_over = take_over,
	.place_child = place_child,
	.predict = hwc_predict_kept_scan,
};
