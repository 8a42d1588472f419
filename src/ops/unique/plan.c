/*
 * plan.c
 *	  Decides whether a Unique or a Group becomes an HwcUnique.
 *
 * Where hashing is better than the sort below them, ops/agg/regroup.c has already made an Agg.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "ops/replace.h"
#include "ops/unique/unique.h"
#include "settings.h"

static HwcUniquePlan
describe_keys(const Plan *child, int count, const AttrNumber *columns, const Oid *operators,
			  const Oid *collations)
{
	HwcUniquePlan data = {0};

	for (int k = 0; k < count; k++)
	{
		TargetEntry *column = list_nth(child->targetlist, columns[k] - 1);

		data.keys = lappend(data.keys, makeVarFromTargetEntry(OUTER_VAR, column));
		data.operators = lappend_oid(data.operators, operators[k]);
		data.collations = lappend_oid(data.collations, collations[k]);
	}
	return data;
}

HwcUniquePlan
hwc_describe_unique(const Plan *plan)
{
	const Unique *unique = (const Unique *) plan;
	const Group *group = (const Group *) plan;

	if (IsA(plan, Unique))
		return describe_keys(outerPlan(plan), unique->numCols, unique->uniqColIdx,
							 unique->uniqOperators, unique->uniqCollations);
	return describe_keys(outerPlan(plan), group->numCols, group->grpColIdx, group->grpOperators,
						 group->grpCollations);
}

static Plan *
replace(Plan *plan, const HwcPlace *place)
{
	Plan *child = outerPlan(plan);
	bool may_be_stopped = place->lazy || hwc_may_be_stopped(place);
	HwcUniquePlan data;

	if (!hwc_agg_enabled)
		return hwc_refuse(plan, "hwc.enable_agg is off");
	if (hwc_uses_special_columns((Node *) hwc_plan_expressions(plan)))
		return hwc_refuse(plan, "it has a whole-row column");
	if (may_be_stopped && !hwc_node_is_harmless(plan))
		return hwc_refuse(plan, "working ahead could raise an error that core would not");
	if (!hwc_force && (!hwc_may_give_batches(child) || (place->lazy && !IsA(child, Sort))))
		return hwc_refuse(plan, "its input would come a row at a time");

	data = hwc_describe_unique(plan);
	data.harmless = hwc_plan_is_harmless(child);
	return hwc_if_faster(plan, hwc_make_node(plan, &hwc_unique_operator, &data, place), place);
}

static bool
has_trait(const Plan *plan, HwcTrait trait)
{
	return trait == HWC_RESTARTS_SLOWLY ||
		   (trait == HWC_MAY_GIVE_BATCHES && hwc_may_give_batches(outerPlan(plan)));
}

static void
place_child(Plan *parent, const Plan *child, const HwcPlace *above, HwcPlace *place)
{
	place->demand = above->demand;
}

static const HwcPlanField fields[] = {
	HWC_EXPR_FIELD(HwcUniquePlan, keys),
	HWC_NODE_FIELD(HwcUniquePlan, operators),
	HWC_NODE_FIELD(HwcUniquePlan, collations),
	HWC_SCALAR_FIELD(HwcUniquePlan, harmless),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_unique_operator = {
	.custom_scan = {"HwcUnique", hwc_node_create},
	.totals = "agg",
	.methods = &hwc_unique_methods,
	.fields = fields,
	.data_size = sizeof(HwcUniquePlan),
	.replaces = {T_Unique, T_Group},
	.replace = replace,
	.has_trait = has_trait,
	.predict_core = hwc_predict_unique,
	.place_child = place_child,
	.divide = hwc_divide_unique,
	.predict = hwc_predict_unique,
};
