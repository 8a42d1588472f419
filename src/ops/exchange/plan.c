/*
 * plan.c
 *	  Makes an HwcExchange above a divided plan.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "exchange/exchange.h"
#include "inspect/harm.h"
#include "ops/divide.h"
#include "ops/exchange/exchange.h"
#include "types/type.h"

/* A record or an array may hold a type that has equality but no hash function. */
static bool
can_partition_by(const Plan *part, AttrNumber column, Oid equality, Oid collation)
{
	const TargetEntry *key = list_nth(part->targetlist, column - 1);

	return hwc_can_hash(equality, exprType((Node *) key->expr)) &&
		   hwc_keys_are_harmless(part, 1, &column, &equality, &collation);
}

static Plan *
make_exchange(Plan *part, const HwcPlace *place, HwcExchangePlan data, HwcDivision *division)
{
	HwcPlace here = *place;
	Plan like;

	data.columns =
		list_union_int(hwc_used_columns(part, place), data.keys ? data.keys : data.order.columns);
	data.npartitions = hwc_exchange_fanout(part->plan_rows * division->processes *
											   hwc_width_of_columns(part, data.columns),
										   division->workers + 1, get_hash_memory_limit());
	data.workers = division->workers;

	like = hwc_plan_above(part, T_CustomScan);
	like.parallel_aware = true;
	here.demand = HWC_DEMAND_ALL;
	return hwc_enter_division(
		&hwc_make_node(&like, &hwc_exchange_operator, &data, &here)->scan.plan, division);
}

Plan *
hwc_add_exchange(Plan *part, const HwcPlace *place, const HwcSplit *split, HwcDivision *division)
{
	HwcExchangePlan data = {.partition_param = -1};

	if (part == NULL)
		return NULL;

	/* Rows that are equal in all keys are equal in some, so the others can be left out. */
	for (int k = 0; k < list_length(split->columns); k++)
	{
		int column = list_nth_int(split->columns, k);
		Oid equality = list_nth_oid(split->operators, k);
		Oid collation = list_nth_oid(split->collations, k);

		if (!can_partition_by(part, (AttrNumber) column, equality, collation))
			continue;
		data.keys = lappend_int(data.keys, column);
		data.operators = lappend_oid(data.operators, equality);
		data.collations = lappend_oid(data.collations, collation);
	}
	if (data.keys == NIL)
		return NULL;

	return make_exchange(part, place, data, division);
}

Plan *
hwc_add_range_exchange(Plan *part, const HwcPlace *place, const HwcOrderPlan *order,
					   HwcDivision *division)
{
	HwcExchangePlan data = {.order = *order, .partition_param = -1};

	return part ? make_exchange(part, place, data, division) : NULL;
}

void
hwc_run_by_partition(Plan *consumer, const HwcDivision *division)
{
	Plan *exchanges[] = {outerPlan(consumer), innerPlan(consumer)};
	HwcCommonPlan common = hwc_common_plan(consumer);

	for (int e = 0; e < lengthof(exchanges) && exchanges[e] != NULL; e++)
		common.partitions = Max(common.partitions,
								((HwcExchangePlan *) hwc_operator_data(exchanges[e]))->npartitions);
	for (int e = 0; e < lengthof(exchanges) && exchanges[e] != NULL; e++)
	{
		HwcExchangePlan *data = hwc_operator_data(exchanges[e]);

		data->npartitions = common.partitions;
		data->partition_param = division->partition_param;
		hwc_update_operator_data(exchanges[e], data);
	}
	hwc_update_common_plan((CustomScan *) consumer, &common);
}

static const HwcPlanField fields[] = {
	HWC_NODE_FIELD(HwcExchangePlan, columns),
	HWC_NODE_FIELD(HwcExchangePlan, keys),
	HWC_NODE_FIELD(HwcExchangePlan, operators),
	HWC_NODE_FIELD(HwcExchangePlan, collations),
	HWC_STRUCT_FIELD(HwcExchangePlan, order, hwc_order_fields),
	HWC_SCALAR_FIELD(HwcExchangePlan, npartitions),
	HWC_SCALAR_FIELD(HwcExchangePlan, workers),
	HWC_SCALAR_FIELD(HwcExchangePlan, partition_param),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_exchange_operator = {
	.custom_scan = {"HwcExchange", hwc_node_create},
	.totals = HWC_EXCHANGE_TOTALS,
	.methods = &hwc_exchange_methods,
	.fields = fields,
	.data_size = sizeof(HwcExchangePlan),
	.predict = hwc_predict_exchange,
};
