/*
 * plan_data.c
 *	  Packs a node's two structs into custom_private and custom_exprs.
 *
 * Each of those lists has two items: the common part, and then the operator's.
 */
#include "postgres.h"

#include "node/operator.h"
#include "node/plan_data.h"

static const HwcPlanField common_fields[] = {
	HWC_SCALAR_FIELD(HwcCommonPlan, demand),
	HWC_SCALAR_FIELD(HwcCommonPlan, hoist_stable),
	HWC_SCALAR_FIELD(HwcCommonPlan, counts_workers),
	HWC_EXPR_FIELD(HwcCommonPlan, filter),
	HWC_NODE_FIELD(HwcCommonPlan, overtakable),
	HWC_NODE_FIELD(HwcCommonPlan, unused),
	HWC_NODE_FIELD(HwcCommonPlan, fallback),
	HWC_SCALAR_FIELD(HwcCommonPlan, may_fall_back),
	HWC_SCALAR_FIELD(HwcCommonPlan, fallback_key),
	HWC_SCALAR_FIELD(HwcCommonPlan, partitions),
	HWC_END_OF_FIELDS,
};

void
hwc_update_common_plan(CustomScan *node, const HwcCommonPlan *common)
{
	List *exprs = NIL;

	linitial(node->custom_private) = hwc_pack_fields(common_fields, common, &exprs);
	linitial(node->custom_exprs) = exprs;
}

void
hwc_store_plan_data(CustomScan *node, const HwcCommonPlan *common, const void *data)
{
	const HwcOperator *op = (const HwcOperator *) node->methods;
	List *exprs = NIL;
	List *packed = op->fields ? hwc_pack_fields(op->fields, data, &exprs) : NIL;

	node->custom_private = list_make2(NIL, packed);
	node->custom_exprs = list_make2(NIL, exprs);
	hwc_update_common_plan(node, common);
}

void
hwc_update_operator_data(Plan *plan, const void *data)
{
	HwcCommonPlan common = hwc_common_plan(plan);

	hwc_store_plan_data((CustomScan *) plan, &common, data);
}

HwcCommonPlan
hwc_common_plan(const Plan *plan)
{
	const CustomScan *node = (const CustomScan *) plan;
	HwcCommonPlan common = {0};

	hwc_unpack_fields(common_fields, linitial(node->custom_private), linitial(node->custom_exprs),
					  &common);
	return common;
}

void *
hwc_operator_data(const Plan *plan)
{
	const CustomScan *node = (const CustomScan *) plan;
	const HwcOperator *op = (const HwcOperator *) node->methods;
	void *data;

	if (op->fields == NULL)
		return NULL;
	data = palloc0(op->data_size);
	hwc_unpack_fields(op->fields, lsecond(node->custom_private), lsecond(node->custom_exprs), data);
	return data;
}
