/*
 * plan.c
 *	  Decides whether a Subquery Scan or a Result becomes an HwcProject.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "ops/divide.h"
#include "ops/project/project.h"
#include "ops/whole_rows.h"
#include "settings.h"

static Node *
name_outer_columns(Node *node, void *context)
{
	if (node == NULL)
		return NULL;
	node = expression_tree_mutator(node, name_outer_columns, context);
	if (IsA(node, Var))
		((Var *) node)->varno = OUTER_VAR;
	return node;
}

static Plan *
child_of(const Plan *plan)
{
	return IsA(plan, SubqueryScan) ? ((const SubqueryScan *) plan)->subplan : outerPlan(plan);
}

static Plan *
replace(Plan *plan, const HwcPlace *place)
{
	Plan *child = child_of(plan);
	Plan projection = *plan;
	CustomScan *node;

	if (!hwc_scan_enabled)
		return hwc_refuse(plan, "hwc.enable_scan is off");
	if (child == NULL || !place->feeds_batches || !hwc_may_give_batches(child))
		return hwc_refuse(plan, "it does not stand between two of hwc's nodes");

	/* Core tells a sort about a LIMIT only through nodes that it knows. */
	if (place->limit || (IsA(plan, Result) && ((Result *) plan)->resconstantqual))
		return hwc_refuse(plan, "it has a LIMIT above it, or a one-time filter");

	if (IsA(plan, SubqueryScan))
		projection = hwc_expand_whole_rows((Scan *) plan, place->statement);
	projection.lefttree = child;
	projection.targetlist = (List *) name_outer_columns((Node *) projection.targetlist, NULL);
	projection.qual = (List *) name_outer_columns((Node *) projection.qual, NULL);
	node = hwc_make_node(&projection, &hwc_project_operator,
						 &(HwcProjectPlan){.harmless = hwc_plan_is_harmless(child)}, place);
	return hwc_if_faster(plan, node, place);
}

static bool
has_trait(const Plan *plan, HwcTrait trait)
{
	return trait == HWC_MAY_GIVE_BATCHES && child_of(plan) != NULL &&
		   hwc_may_give_batches(child_of(plan));
}

static void
place_child(Plan *parent, const Plan *child, const HwcPlace *above, HwcPlace *place)
{
	place->demand = above->demand;
}

static const HwcPlanField fields[] = {
	HWC_SCALAR_FIELD(HwcProjectPlan, harmless),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_project_operator = {
	.custom_scan = {"HwcProject", hwc_node_create},
	.totals = "scan",
	.methods = &hwc_project_methods,
	.fields = fields,
	.data_size = sizeof(HwcProjectPlan),
	.replaces = {T_Result, T_SubqueryScan},
	.replace = replace,
	.has_trait = has_trait,
	.place_child = place_child,
	.divide = hwc_divide_row_by_row,
};
