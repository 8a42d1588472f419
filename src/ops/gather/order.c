/*
 * order.c
 *	  Makes an HwcGather merge the sorted rows of its processes.
 */
#include "postgres.h"

#include "inspect/harm.h"
#include "ops/gather/order.h"
#include "ops/sort/bound.h"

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
	/* A worker would hold back rows until it had a batch of them. */
	if ((place->lazy || place->limit != NULL) &&
		!hwc_has_trait(outerPlan(merge), HWC_READS_ALL_INPUT))
		return "its reader may stop early";
	if (!hwc_bound_is_repeatable(hwc_bound_of(place->limit)))
		return "its LIMIT cannot be evaluated twice";
	if (!hwc_keys_are_harmless(outerPlan(merge), merge->numCols, merge->sortColIdx,
							   merge->sortOperators, merge->collations))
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
		(gather = hwc_add_gather(part, place, division)) == NULL)
		return NULL;
	data = hwc_operator_data(gather);
	hwc_gather_in_order(data, order, place);
	hwc_update_operator_data(gather, data);
	return gather;
}
