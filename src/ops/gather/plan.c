/*
 * plan.c
 *	  Makes an HwcGather, in place of a Gather or a Gather Merge, or above a plan that hwc has
 *	  divided.
 */
#include "postgres.h"

#include "inspect/inspect.h"
#include "model/predict.h"
#include "ops/divide.h"
#include "ops/gather/order.h"
#include "ops/gather/parameters.h"
#include "settings.h"

static List *
columns_read_by(Plan *gather, const HwcPlace *place)
{
	Bitmapset *read = NULL;
	ListCell *cell;

	foreach(cell, gather->targetlist)
	{
		const TargetEntry *entry = lfirst(cell);

		if (place->all_used || bms_is_member(entry->resno, place->used) || !IsA(entry->expr, Var))
			read = bms_join(read, hwc_attributes_of((Node *) entry->expr, OUTER_VAR));
	}
	return hwc_parameter_list(read);
}

static const char *
gather_refusal(const Gather *gather, const HwcPlace *place)
{
	if (gather->single_copy)
		return "it runs all of its plan in one worker";

	/* Core also tells its workers about a LIMIT. */
	return place->lazy || place->limit != NULL ? "its reader may stop early" : NULL;
}

static const char *
refusal_of(Plan *gather, const HwcPlace *place)
{
	const char *refusal = IsA(gather, Gather)
							  ? gather_refusal((Gather *) gather, place)
							  : hwc_gather_merge_refusal((GatherMerge *) gather, place);

	if (!hwc_parallel_enabled)
		return "hwc.enable_parallel is off";
	if (refusal != NULL)
		return refusal;
	if (hwc_uses_special_columns((Node *) gather->targetlist) ||
		hwc_uses_record((Node *) gather->targetlist))
		return "it returns a record";
	if (!hwc_force && !hwc_may_give_batches(outerPlan(gather)))
		return "its input would come a row at a time";
	return NULL;
}

static Plan *
replace(Plan *plan, const HwcPlace *place)
{
	const char *refusal = refusal_of(plan, place);
	HwcGatherPlan data = {.workers = hwc_planned_workers(plan)};

	if (refusal != NULL)
		return hwc_refuse(plan, refusal);
	data.columns = columns_read_by(plan, place);
	if (IsA(plan, Gather))
	{
		data.sent_params = hwc_parameter_list(((Gather *) plan)->initParam);
		data.rescan_param = ((Gather *) plan)->rescan_param;
	}
	else
	{
		GatherMerge *merge = castNode(GatherMerge, plan);
		HwcOrderPlan order = HWC_ORDER_OF(merge);

		data.sent_params = hwc_parameter_list(merge->initParam);
		data.rescan_param = merge->rescan_param;
		hwc_gather_in_order(&data, &order, place);
	}
	return hwc_if_faster(plan, hwc_make_node(plan, &hwc_gather_operator, &data, place), place);
}

Plan *
hwc_add_gather(Plan *part, const HwcPlace *place, HwcDivision *division)
{
	HwcGatherPlan data = {.workers = division->workers, .rescan_param = division->rescan_param};
	Plan like;

	if (part == NULL || hwc_uses_record((Node *) part->targetlist) ||
		!hwc_may_supply(part, division))
		return NULL;

	data.sent_params = hwc_parameter_list(hwc_parameters_to_send(part, division));
	data.columns = hwc_used_columns(part, place);

	like = hwc_plan_above(part, T_CustomScan);
	like.plan_node_id = division->next_id++;
	like.startup_cost = part->startup_cost;
	like.plan_rows *= division->processes;
	like.parallel_safe = false;
	like.extParam = like.allParam = bms_del_member(bms_copy(part->allParam), data.rescan_param);
	return &hwc_make_node(&like, &hwc_gather_operator, &data, place)->scan.plan;
}

static bool
has_trait(const Plan *plan, HwcTrait trait)
{
	return trait == HWC_LEAVES_ROWS_PACKED ||
		   (trait == HWC_MAY_GIVE_BATCHES && hwc_parallel_enabled &&
			!(IsA(plan, Gather) && ((const Gather *) plan)->single_copy) &&
			hwc_may_give_batches(outerPlan(plan)));
}

static int
planned_workers(const Plan *plan)
{
	return ((const HwcGatherPlan *) hwc_operator_data(plan))->workers;
}

static void
add_actuals(const HwcNodeStats *stats, HwcActual *actual)
{
	actual->workers = (int) stats->maxima[HWC_GATHER_LAUNCHED];
}

static const HwcPlanField fields[] = {
	HWC_SCALAR_FIELD(HwcGatherPlan, workers),
	HWC_NODE_FIELD(HwcGatherPlan, columns),
	HWC_NODE_FIELD(HwcGatherPlan, sent_params),
	HWC_NODE_FIELD(HwcGatherPlan, with_params),
	HWC_SCALAR_FIELD(HwcGatherPlan, rescan_param),
	HWC_STRUCT_FIELD(HwcGatherPlan, order, hwc_order_fields),
	HWC_SCALAR_FIELD(HwcGatherPlan, has_ranges),
	HWC_NODE_FIELD(HwcGatherPlan, bound),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_gather_operator = {
	.custom_scan = {"HwcGather", hwc_node_create},
	.totals = HWC_EXCHANGE_TOTALS,
	.methods = &hwc_gather_methods,
	.fields = fields,
	.data_size = sizeof(HwcGatherPlan),
	.replaces = {T_Gather, T_GatherMerge},
	.replace = replace,
	.has_trait = has_trait,
	.predict = hwc_predict_batch_gather,
	.planned_workers = planned_workers,
	.add_actuals = add_actuals,
};

const HwcOperator hwc_sender_operator = {
	.custom_scan = {"HwcSender", hwc_node_create},
	.totals = HWC_EXCHANGE_TOTALS,
	.methods = &hwc_sender_methods,
	.fields = fields,
	.data_size = sizeof(HwcGatherPlan),
};
