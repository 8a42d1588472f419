/*
 * divide.c
 *	  Divides a sort among processes.
 *
 * Each process can sort the rows that it happens to get.  If a parent needs equal rows together, an
 * exchange hands out partitions, and each of those is sorted on its own.
 */
#include "postgres.h"

#include "ops/divide.h"
#include "ops/sort/bound.h"
#include "ops/sort/sort.h"

static bool
is_incremental(const Plan *plan, const HwcDivision *division)
{
	return IsA(hwc_site_of(plan, division)->original, IncrementalSort);
}

static Plan *
sort_own_rows(Plan *plan, HwcDivision *division)
{
	HwcSplit below = {.in_order = is_incremental(plan, division)};
	Plan *part = hwc_divided_above(plan, hwc_divide(outerPlan(plan), &below, division), division);
	Bitmapset *parameters;

	if (part == NULL || !hwc_is_batched(part))
		return part;

	/* The gather sends the workers those results of initplans that their nodes depend on. */
	parameters = hwc_bound_parameters(((const HwcSortPlan *) hwc_operator_data(plan))->bound);
	part->allParam = bms_add_members(part->allParam, parameters);
	return bms_is_subset(parameters, division->initplan_params) ? part : NULL;
}

/* The columns that HwcSort reads for these resnos of its child. */
static List *
originals_of(const HwcSortPlan *data, List *columns)
{
	List *originals = NIL;
	ListCell *cell;

	foreach(cell, columns)
		originals = lappend_int(originals, list_nth_int(data->originals, lfirst_int(cell) - 1) + 1);
	return originals;
}

static HwcPlace
place_of_input(const Plan *plan, const HwcDivision *division)
{
	const HwcSortPlan *data = hwc_operator_data(plan);
	HwcPlace place = hwc_site_of(plan, division)->place;
	List *read = list_concat(hwc_used_columns(plan, &place), data->columns);
	ListCell *cell;

	place.all_used = false;
	place.used = NULL;
	foreach(cell, originals_of(data, list_concat(read, data->sieve.columns)))
		place.used = bms_add_member(place.used, lfirst_int(cell));
	return place;
}

/* An exchange leaves its rows in no order, so an incremental sort becomes a plain one. */
static Plan *
sort_each_partition(Plan *plan, Plan *exchange, HwcDivision *division)
{
	Plan *part = hwc_divided_above(plan, exchange, division);
	HwcSortPlan *data = hwc_operator_data(plan);

	if (part == NULL)
		return NULL;
	hwc_run_by_partition(part, division);
	data->presorted = 0;
	data->sieve.groups /= hwc_common_plan(part).partitions;
	hwc_update_operator_data(part, data);
	return part;
}

static Plan *
sort_by_hash(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	const HwcSortPlan *data = hwc_operator_data(plan);
	HwcPlace place = place_of_input(plan, division);
	HwcSplit keys = {.columns = originals_of(data, split->columns),
					 .operators = split->operators,
					 .collations = split->collations};

	if (data->bound != NIL)
		return NULL;
	return sort_each_partition(
		plan,
		hwc_add_exchange(hwc_divide(outerPlan(plan), &hwc_any_split, division), &place, &keys,
						 division),
		division);
}

Plan *
hwc_divide_sort(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	HwcSplit below = *split;

	if (split->columns == NIL)
		return sort_own_rows(plan, division);
	if (hwc_is_batched(plan))
		return sort_by_hash(plan, split, division);

	/* Core's sort takes all the partitions of its process at once. */
	if (is_incremental(plan, division))
		return NULL;
	below.in_order = false;
	return hwc_divided_above(plan, hwc_divide(outerPlan(plan), &below, division), division);
}
