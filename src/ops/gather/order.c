/*
 * order.c
 *	  Makes an HwcGather merge the sorted rows of its processes.
 */
#include "postgres.h"

#include "inspect/harm.h"
#include "ops/gather/order.h"
#include "ops/sort/bound.h"

static bool
has_harmless_keys(const Plan *part, const HwcOrderPlan *order)
{
	for (int k = 0; k < list_length(order->columns); k++)
	{
		AttrNumber column = (AttrNumber) list_nth_int(order->columns, k);
		Oid ordering = list_nth_oid(order->operators, k);
		Oid collation = list_nth_oid(order->collations, k);

		if (!hwc_keys_are_harmless(part, 1, &column, &ordering, &collation))
			return false;
	}
	return true;
}

void
hwc_gather_in_order(HwcGatherPlan *data, const HwcOrderPlan *order, const HwcPlace *place)
{
	data->order = *order;
	data->columns = list_union_int(data->columns, order->columns);
	data->bound = copyObject(hwc_bound_of(place->limit));
}

const char *
hwc_gather_merge_refusal(GatherMerge *merge, const HwcPlace *place)
{
	HwcOrderPlan order = HWC_ORDER_OF(merge);

	/* A worker would hold back rows until it had a batch of them. */
	if ((place->lazy || place->limit != NULL) &&
		!hwc_has_trait(outerPlan(merge), HWC_READS_ALL_INPUT))
		return "its reader may stop early";
	if (!hwc_bound_is_repeatable(hwc_bound_of(place->limit)))
		return "its LIMIT cannot be evaluated twice";
	if (!has_harmless_keys(outerPlan(merge), &order))
		return "comparing its keys ahead could raise an error";
	return NULL;
}

Plan *
hwc_add_ordered_gather(Plan *part, const HwcOrderPlan *order, const HwcPlace *place,
					   HwcDivision *division)
{
	HwcGatherPlan *data;
	Plan *gather;

	if (part == NULL || !hwc_bound_is_repeatable(hwc_bound_of(place->limit)) ||
		(!has_harmless_keys(part, order) && !hwc_division_takes_risk(division)) ||
		(gather = hwc_add_gather(part, place, division)) == NULL)
		return NULL;
	data = hwc_operator_data(gather);
	hwc_gather_in_order(data, order, place);
	hwc_update_operator_data(gather, data);
	return gather;
}
