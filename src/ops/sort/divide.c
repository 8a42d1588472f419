/*
 * divide.c
 *	  Divides a sort among processes.
 *
 * Each process can sort the rows that it happens to get.  If a parent needs equal rows together, an
 * exchange hands out partitions, each of which is sorted on its own; or each process picks its
 * share from the whole input.
 *
 * For one order of all rows, the leader merges those of the processes.  That is the least work in
 * all, but nobody can help with it.  So where there are many, the partitions are ranges of the
 * order.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "utils/lsyscache.h"

#include "inspect/worker_safety.h"
#include "ops/exchange/exchange.h"
#include "ops/gather/order.h"
#include "ops/share/share.h"
#include "ops/sort/bound.h"
#include "ops/sort/sort.h"

static bool
is_incremental(const Plan *plan, const HwcDivision *division)
{
	return IsA(hwc_site_of(plan, division)->original, IncrementalSort);
}

static TargetEntry *
output_of(const Plan *plan, int resno)
{
	return list_nth(((const CustomScan *) plan)->custom_scan_tlist, resno - 1);
}

static Plan *
sort_own_rows(Plan *plan, HwcDivision *division)
{
	HwcSplit below = {.in_order = is_incremental(plan, division)};
	Plan *part = hwc_divided_above(plan, hwc_divide(outerPlan(plan), &below, division), division);
	const HwcSortPlan *data;
	Bitmapset *parameters;

	if (part == NULL || !hwc_is_batched(part))
		return part;
	data = hwc_operator_data(plan);

	/* Such a cutoff can be shared. */
	part->parallel_aware =
		data->has_cutoff &&
		get_typbyval(exprType((Node *) output_of(plan, linitial_int(data->columns))->expr));

	/* The gather sends the workers those results of initplans that their nodes depend on. */
	parameters = hwc_bound_parameters(data->bound);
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

/* A sort returns constants of its own, in place of its child's. */
static List *
columns_read(const Plan *plan, const HwcPlace *place)
{
	List *columns = hwc_used_columns(plan, place);
	ListCell *cell;

	foreach(cell, columns)
		if (IsA(output_of(plan, lfirst_int(cell))->expr, Const))
			columns = foreach_delete_current(columns, cell);
	return columns;
}

static HwcPlace
place_of_input(const Plan *plan, const HwcDivision *division)
{
	const HwcSortPlan *data = hwc_operator_data(plan);
	HwcPlace place = hwc_site_of(plan, division)->place;
	List *read = list_concat(columns_read(plan, &place), data->columns);
	ListCell *cell;

	place.all_used = false;
	place.used = NULL;
	foreach(cell, originals_of(data, list_concat(read, data->sieve.columns)))
		place.used = bms_add_member(place.used, lfirst_int(cell));
	return place;
}

/*
 * The sort above an input that brings it one of so many sets of whole groups at a time.  Those come
 * in no order, so an incremental sort becomes a plain one.
 */
static Plan *
sort_sets(Plan *part, double sets)
{
	HwcSortPlan *data = hwc_operator_data(part);

	data->presorted = 0;
	data->sieve.groups /= sets;
	hwc_update_operator_data(part, data);
	return part;
}

static Plan *
sort_each_partition(Plan *plan, Plan *exchange, HwcDivision *division)
{
	Plan *part = hwc_divided_above(plan, exchange, division);

	if (part == NULL)
		return NULL;
	hwc_run_by_partition(part, division);
	return sort_sets(part, hwc_common_plan(part).partitions);
}

static Plan *
sort_own_share(Plan *plan, Plan *share, HwcDivision *division)
{
	return share ? sort_sets(hwc_divided_above(plan, share, division), division->processes) : NULL;
}

static Plan *
sort_by_hash(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	const HwcSortPlan *data = hwc_operator_data(plan);
	HwcPlace place = place_of_input(plan, division);
	HwcSplit keys = {.columns = originals_of(data, split->columns),
					 .operators = split->operators,
					 .collations = split->collations};
	Plan *input = outerPlan(plan);
	Plan *exchanged;
	Plan *shared;

	if (data->bound != NIL)
		return NULL;
	place.demand = HWC_DEMAND_ALL;
	exchanged = sort_each_partition(
		plan,
		hwc_add_exchange(hwc_divide(input, &hwc_any_split, division), &place, &keys, division),
		division);
	shared = sort_own_share(plan, hwc_add_share(input, &place, &keys, division), division);
	if (exchanged == NULL || shared == NULL)
		return exchanged ? exchanged : shared;
	return hwc_predict_instead(shared, plan, division) <
				   hwc_predict_instead(exchanged, plan, division)
			   ? shared
			   : exchanged;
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

static Plan *
sort_by_ranges(Plan *plan, const HwcOrderPlan *order, HwcDivision *division)
{
	const HwcSortPlan *data = hwc_operator_data(plan);
	HwcPlace place = place_of_input(plan, division);
	HwcOrderPlan keys = *order;

	/* Most rows would be exchanged only to be dropped. */
	if (data->bound != NIL || data->sieve.rows > 0)
		return NULL;
	keys.columns = originals_of(data, order->columns);
	return sort_each_partition(
		plan,
		hwc_add_range_exchange(hwc_divide(outerPlan(plan), &hwc_any_split, division), &place, &keys,
							   division),
		division);
}

/* The first column that has the same values and type. */
static int
twin_of(const Plan *sort, int resno)
{
	const HwcSortPlan *data = hwc_operator_data(sort);
	int original = list_nth_int(data->originals, resno - 1) + 1;

	return exprType((Node *) output_of(sort, original)->expr) ==
				   exprType((Node *) output_of(sort, resno)->expr)
			   ? original
			   : resno;
}

/* Keeps constants and repeated columns from travelling, and has an HwcSort return all others. */
static void
carry_each_value_once(Plan *gather, HwcGatherPlan *data, const HwcPlace *place)
{
	Plan *sort = outerPlan(gather);
	HwcCommonPlan common = hwc_common_plan(sort);
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, data->order.columns)
		keys = lappend_int(keys, twin_of(sort, lfirst_int(cell)));
	data->order.columns = keys;
	data->columns = list_union_int(NIL, keys);
	foreach(cell, hwc_used_columns(sort, place))
	{
		int resno = lfirst_int(cell);
		TargetEntry *output = output_of(gather, resno);

		if (IsA(output_of(sort, resno)->expr, Const))
		{
			output->expr = output_of(sort, resno)->expr;
			continue;
		}
		castNode(Var, output->expr)->varattno = (AttrNumber) twin_of(sort, resno);
		data->columns = list_append_unique_int(data->columns, twin_of(sort, resno));
	}
	common.unused = list_difference_int(common.unused, data->columns);
	hwc_update_common_plan((CustomScan *) sort, &common);
}

static Plan *
gather_in_order(Plan *part, const HwcOrderPlan *order, const HwcPlace *place, HwcDivision *division)
{
	Plan *gather = hwc_add_ordered_gather(part, order, place, division);
	HwcGatherPlan *data;

	if (gather == NULL || !hwc_is_batched(part))
		return gather;
	data = hwc_operator_data(gather);
	data->has_ranges = hwc_common_plan(part).partitions > 0;
	carry_each_value_once(gather, data, place);
	hwc_update_operator_data(gather, data);
	return gather;
}

List *
hwc_gather_sort(Plan *plan, HwcDivision *division)
{
	const HwcSite *site = hwc_site_of(plan, division);
	HwcOrderPlan order = HWC_ORDER_OF((const Sort *) site->original);
	HwcSplit sorted = {.in_order = true};
	List *parts = NIL;
	List *gathers = NIL;
	ListCell *cell;

	if (!hwc_worker_may_run(plan, division->statement) || !hwc_may_produce_ahead(plan, division))
		return NIL;
	if (enable_gathermerge)
		parts = lappend(parts, hwc_divide(plan, &sorted, division));
	if (hwc_is_batched(plan))
		parts = lappend(parts, sort_by_ranges(plan, &order, division));
	foreach(cell, parts)
		gathers = lappend(gathers, gather_in_order(lfirst(cell), &order, &site->place, division));
	return gathers;
}
