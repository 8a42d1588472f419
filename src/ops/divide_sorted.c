/*
 * divide_sorted.c
 *	  Divides a sorted Agg, a Group or a Unique, by asking its child for whole groups in order.
 */
#include "postgres.h"

#include "ops/divide_sorted.h"

static bool
has_key(const HwcSplit *keys, const HwcSplit *other, int position)
{
	for (int k = 0; k < list_length(keys->columns); k++)
		if (list_nth_int(keys->columns, k) == list_nth_int(other->columns, position) &&
			list_nth_oid(keys->operators, k) == list_nth_oid(other->operators, position) &&
			list_nth_oid(keys->collations, k) == list_nth_oid(other->collations, position))
			return true;
	return false;
}

Plan *
hwc_divide_sorted_groups(Plan *plan, const HwcSplit *keys, const HwcSplit *split,
						 HwcDivision *division)
{
	HwcSplit below = *keys;

	/* The groups come in no order, apart from those that are equal in the columns of a split. */
	if (split->in_order && !hwc_split_for_outer_child(plan, split, &below))
		return NULL;
	if (below.columns == NIL)
		return NULL;
	for (int c = 0; c < list_length(below.columns); c++)
		if (!has_key(keys, &below, c))
			return NULL;
	below.in_order = true;
	return hwc_divided_above(plan, hwc_divide(outerPlan(plan), &below, division), division);
}
