/*
 * divide.c
 *	  Divides an HwcSetOp, by sending equal rows of both operands to the same partition.
 */
#include "postgres.h"

#include "ops/divide.h"
#include "ops/exchange/exchange.h"
#include "ops/set_op/set_op.h"

static List *
keys_of(const Plan *exchange)
{
	return ((const HwcExchangePlan *) hwc_operator_data(exchange))->keys;
}

Plan *
hwc_divide_set_op(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	HwcSetOpPlan *data = hwc_is_batched(plan) ? hwc_operator_data(plan) : NULL;
	HwcSplit rows = {0};
	Plan *outer;
	Plan *inner;
	Plan *part;

	if (data == NULL || split->columns != NIL)
		return NULL;
	rows.operators = data->operators;
	rows.collations = data->collations;
	for (int k = 0; k < list_length(data->operators); k++)
		rows.columns = lappend_int(rows.columns, k + 1);
	if ((outer = hwc_divide(outerPlan(plan), &rows, division)) == NULL ||
		(inner = hwc_divide(innerPlan(plan), &rows, division)) == NULL ||
		!equal(keys_of(outer), keys_of(inner)))
		return NULL;

	part = hwc_divided_above(plan, outer, division);
	innerPlan(part) = inner;
	data->groups /= division->processes;
	hwc_update_operator_data(part, data);
	hwc_run_by_partition(part, division);
	return part;
}
