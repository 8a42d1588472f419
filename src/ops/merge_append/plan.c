/*
 * plan.c
 *	  Decides whether a Merge Append becomes an HwcMergeAppend, and prices that.
 */
#include "postgres.h"

#include <math.h>

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "model/walk.h"
#include "ops/merge_append/merge_append.h"
#include "ops/replace.h"
#include "settings.h"

/* Each member has a batch in flight. */
#define MAX_MEMBERS 100

static bool
is_index_scan(Plan *member)
{
	return IsA(member, IndexScan) || IsA(member, IndexOnlyScan);
}

static bool
all_members(List *members, bool (*holds)(Plan *member))
{
	ListCell *cell;

	foreach(cell, members)
		if (!holds(lfirst(cell)))
			return false;
	return true;
}

static bool
gives_whole_batches(Plan *member)
{
	return hwc_may_give_batches(member) && hwc_streams_batches(member);
}

static const char *
refusal_of(MergeAppend *merge, const HwcPlace *place)
{
	Plan *plan = &merge->plan;
	List *members = merge->mergeplans;

	if (!hwc_sort_enabled)
		return "hwc.enable_sort is off";
	if (hwc_plan_reads_foreign_table(plan))
		return "it merges foreign tables";
	if (!hwc_node_is_harmless(plan))
		return "comparing its keys ahead could raise an error";

	/* Core tells a sort about a LIMIT only through nodes that it knows. */
	if (place->limit && !all_members(members, is_index_scan))
		return "a LIMIT above it may bound a sort";
	if (list_length(members) > MAX_MEMBERS)
		return "it has too many members";
	if (hwc_force)
		return NULL;
	if (place->effects.repeated ||
		!hwc_rows_repay_setup(hwc_surveyed_rows(place->survey, plan) / list_length(members)))
		return "for the estimated rows, core should be as fast";
	if (place->lazy && !all_members(members, gives_whole_batches))
		return "its rows would come one at a time";
	return NULL;
}

static Plan *
make_append(const MergeAppend *merge, const HwcPlace *place)
{
	Append *append = makeNode(Append);

	append->plan = merge->plan;
	NodeSetTag(append, T_Append);
	append->plan.initPlan = NIL;
	append->plan.extParam = append->plan.allParam;
	append->apprelids = merge->apprelids;
	append->appendplans = merge->mergeplans;
	append->first_partial_plan = list_length(merge->mergeplans);
	HWC_PRUNING(append) = HWC_PRUNING(merge);
	hwc_survey_insert(place->survey, &append->plan, &merge->plan);
	return &append->plan;
}

static Plan *
replace(Plan *plan, const HwcPlace *place)
{
	MergeAppend *merge = (MergeAppend *) plan;
	const char *refusal = refusal_of(merge, place);
	HwcMergeAppendPlan data = {0};
	Plan shell = *plan;

	if (refusal != NULL)
		return hwc_refuse(plan, refusal);
	data.order = HWC_ORDER_OF(merge);
	data.harmless = all_members(merge->mergeplans, hwc_plan_is_harmless);
	shell.lefttree = make_append(merge, place);
	return &hwc_make_node(&shell, &hwc_merge_append_operator, &data, place)->scan.plan;
}

static bool
has_trait(const Plan *plan, HwcTrait trait)
{
	return trait == HWC_MAY_GIVE_BATCHES &&
		   list_length(((const MergeAppend *) plan)->mergeplans) <= MAX_MEMBERS;
}

static void
predict(HwcWork *work)
{
	double rows = hwc_predict_streaming_child(work);
	double members = list_length(castNode(Append, outerPlan(work->plan))->appendplans);

	hwc_formula_execute(work->formula, rows * log2(members), "comparisons", HWC_FIG_COMPARISON);
	hwc_formula_execute(work->formula, rows * list_length(hwc_work_outputs(work)), "values",
						HWC_FIG_BATCH_COLUMN);
}

static const HwcPlanField fields[] = {
	HWC_STRUCT_FIELD(HwcMergeAppendPlan, order, hwc_order_fields),
	HWC_SCALAR_FIELD(HwcMergeAppendPlan, harmless),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_merge_append_operator = {
	.custom_scan = {"HwcMergeAppend", hwc_node_create},
	.totals = "sort",
	.methods = &hwc_merge_append_methods,
	.fields = fields,
	.data_size = sizeof(HwcMergeAppendPlan),
	.replaces = {T_MergeAppend},
	.replace = replace,
	.has_trait = has_trait,
	.predict = predict,
};
