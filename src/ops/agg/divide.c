/*
 * divide.c
 *	  Lists the ways to divide a grouping among processes.
 *
 * Each process can reduce its own rows first, in one of the phases of phases.h.  What is left is
 * finished in the leader, which suits few groups, or behind an exchange by the keys.  If a phase
 * would not reduce the rows, or an aggregate has to see all of its group, the rows themselves go
 * through the exchange, unless it is quicker for each process to read them all and keep its share.
 * The model chooses.
 */
#include "postgres.h"

#include "optimizer/cost.h"

#include "expr/aggregates/aggregates.h"
#include "inspect/inspect.h"
#include "model/groups.h"
#include "model/walk.h"
#include "ops/agg/early.h"
#include "ops/agg/grouping_sets.h"
#include "ops/agg/phases.h"
#include "ops/agg/support.h"
#include "ops/divide_sorted.h"

/* A grouping of the serial plan, whether it is core's or hwc's. */
typedef struct Serial
{
	Plan *plan;
	const HwcSite *site;
	const Agg *original;
	HwcAggPlan data;
	List *aggrefs;
	bool is_sorted; /* does it rely on the order of its input? */
	bool has_distinct;
	bool shows_order; /* does an aggregate depend on the order in which its rows happen to come? */
} Serial;

/* False if it has to stay in one process. */
static bool
describe(Plan *plan, const HwcDivision *division, Serial *serial)
{
	const HwcSite *site = hwc_site_of(plan, division);
	ListCell *cell;

	if (!IsA(site->original, Agg))
		return false;
	*serial = (Serial){.plan = plan, .site = site, .original = (const Agg *) site->original};
	serial->data = hwc_is_batched(plan) ? *(HwcAggPlan *) hwc_operator_data(plan)
										: hwc_describe_agg(serial->original);
	serial->aggrefs = hwc_find_aggrefs((Node *) hwc_plan_expressions(site->original));
	serial->is_sorted = serial->data.strategy == AGG_SORTED;
	foreach(cell, serial->aggrefs)
	{
		serial->is_sorted |=
			serial->data.strategy == AGG_PLAIN && HWC_IS_PRESORTED(lfirst_node(Aggref, cell));
		serial->has_distinct |= lfirst_node(Aggref, cell)->aggdistinct != NIL;
		serial->shows_order |= hwc_agg_shows_row_order(lfirst(cell));
	}

	/* Where stock runs in one process, a sum of floats is the same in every run.  It stays so. */
	if (serial->shows_order && !division->core_has_workers)
		return false;
	if (serial->data.keys == NIL && serial->data.sets != NIL)
		return false;
	if (!hwc_is_batched(plan) && serial->data.sets != NIL)
		serial->is_sorted = hwc_grouping_sets(serial->original).need_order;
	return serial->data.keys != NIL || hwc_is_batched(plan) || serial->data.strategy == AGG_PLAIN;
}

/* The rows that the node could hash in any order, without a sort that only serves it; or NULL. */
static Plan *
unordered_input(const Serial *serial, HwcDivision *division)
{
	Plan *child = outerPlan(serial->plan);
	const HwcSite *site = hwc_site_of(child, division);

	if (site == NULL)
		return NULL;
	if (!serial->is_sorted)
		return serial->shows_order && hwc_order_is_used(child, division) ? NULL : child;
	if (!enable_hashagg || serial->shows_order ||
		(serial->data.keys != NIL && !hwc_may_produce_ahead(serial->plan, division)))
		return NULL;

	/* A sorted rollup gets all its sets for one comparison, and hashing them pays only for few. */
	if (serial->data.sets != NIL && serial->data.groups > child->plan_rows)
		return NULL;
	return IsA(site->original, Sort) && child->initPlan == NIL ? outerPlan(child) : child;
}

static double
order_of_keys(const Serial *serial, const Plan *input, const HwcDivision *division)
{
	const Var *key = serial->data.keys ? linitial(serial->data.keys) : NULL;

	if (key == NULL || serial->has_distinct || serial->data.sets != NIL)
		return 0;
	return hwc_column_order(division->survey, input,
							list_nth_node(TargetEntry, input->targetlist, key->varattno - 1)->expr);
}

/* 0 unless the DISTINCT aggregates read just one column, and that has statistics. */
static double
count_distinct_values(const Serial *serial, const Plan *input, const HwcDivision *division)
{
	Bitmapset *columns = NULL;
	double values;
	ListCell *cell;

	foreach(cell, serial->aggrefs)
	{
		const Aggref *aggref = lfirst(cell);
		const Var *value =
			aggref->aggdistinct ? (Var *) linitial_node(TargetEntry, aggref->args)->expr : NULL;

		if (value != NULL)
			columns = bms_add_member(columns, IsA(value, Var) ? value->varattno : 0);
	}
	if (bms_num_members(columns) != 1 || bms_is_member(0, columns))
		return 0;
	values = hwc_estimate_groups(division->survey, hwc_site_of(input, division)->original, columns);
	return values < input->plan_rows ? values : 0;
}

/* The node as an HwcAgg that hashes a part, or NULL. */
static HwcGrouping *
as_grouping(const Serial *serial, HwcDivision *division)
{
	HwcGrouping *grouping;
	Plan *input;
	Plan *part;

	if ((!hwc_is_batched(serial->plan) && !hwc_agg_is_supported(serial->original)) ||
		(input = unordered_input(serial, division)) == NULL ||
		(part = hwc_divide(input, &hwc_any_split, division)) == NULL)
		return NULL;
	grouping = palloc(sizeof(HwcGrouping));
	*grouping = (HwcGrouping){.plan = *serial->plan,
							  .data = serial->data,
							  .place = &serial->site->place,
							  .serial_input = input,
							  .in_order = order_of_keys(serial, input, division),
							  .distinct_values = count_distinct_values(serial, input, division)};
	grouping->plan.targetlist = serial->original->plan.targetlist;
	grouping->plan.qual = serial->original->plan.qual;
	outerPlan(&grouping->plan) = part;
	grouping->data.params = hwc_parameter_list(serial->plan->allParam);
	grouping->data.harmless = false;
	if (serial->is_sorted)
		grouping->data.strategy = AGG_HASHED;
	return grouping;
}

/* Statistics know how many values a column has, but not an expression or several columns. */
static bool
knows_groups(const Serial *serial, const HwcGrouping *grouping)
{
	if (serial->has_distinct)
		return serial->data.keys == NIL && grouping->distinct_values > 0;
	return list_length(serial->data.keys) == 1 && !hwc_has_computed_key(serial->original);
}

/*
 * What may be left to do after each process has worked on its own rows.  Some may be NULL.  Guessed
 * groups are often far too many, so unreduced rows are exchanged only if no phase can reduce them.
 */
static List *
ways_to_reduce(const Serial *serial, HwcGrouping *whole, HwcDivision *division,
			   bool *may_exchange_rows)
{
	HwcGrouping *early;
	HwcGrouping *partial = NULL;

	*may_exchange_rows = false;
	if (whole == NULL)
		return NIL;
	whole = hwc_with_distinct_column(whole, division);
	early = hwc_after_early_phase(whole, division);
	if (!serial->has_distinct && (early == NULL || serial->data.sets != NIL))
		partial = hwc_after_partial_phase(whole, division);
	*may_exchange_rows = (early == NULL && partial == NULL) || knows_groups(serial, whole);
	return list_make5(early, partial, hwc_after_distinct_phase(early, division),
					  hwc_after_distinct_phase(*may_exchange_rows ? whole : NULL, division),
					  hwc_after_distinct_share(whole, division));
}

/* An early or a partial stage may return a group any number of times, so it needs no exchange. */
static Plan *
divide_first_stage(const Serial *serial, const HwcSplit *split, HwcDivision *division)
{
	Plan *child = outerPlan(serial->plan);
	HwcSplit below = {.in_order = serial->data.strategy == AGG_SORTED};
	HwcAggPlan data = serial->data;
	Plan *part;

	if (data.sets != NIL || split->columns != NIL ||
		(!below.in_order && unordered_input(serial, division) == NULL) ||
		(part = hwc_divided_above(serial->plan, hwc_divide(child, &below, division), division)) ==
			NULL)
		return NULL;
	data.groups = hwc_groups_in_process(data.groups, outerPlan(part)->plan_rows,
										order_of_keys(serial, child, division), division);
	if (data.split != HWC_AGGSPLIT_EARLY)
		part->plan_rows = data.groups;
	if (hwc_is_batched(part))
		hwc_update_operator_data(part, &data);
	else
		((Agg *) part)->numGroups = (long) data.groups;
	return part;
}

/* The node stays as it is, and gets whole groups from its child. */
static Plan *
divide_by_groups(const Serial *serial, const HwcSplit *split, HwcDivision *division)
{
	HwcSplit keys = hwc_split_by_keys(&serial->data, hwc_common_keys(&serial->data));
	HwcAggPlan data = serial->data;
	Plan *part = NULL;

	if (data.sets != NIL && !hwc_is_batched(serial->plan))
		return NULL;
	if (serial->is_sorted)
		part = hwc_divide_sorted_groups(serial->plan, &keys, split, division);
	else if (keys.columns != NIL && unordered_input(serial, division) != NULL)
		part = hwc_divided_above(serial->plan, hwc_divide(outerPlan(serial->plan), &keys, division),
								 division);
	if (part == NULL)
		return NULL;
	data.groups = Max(data.groups / division->processes, 1);
	if (hwc_is_batched(part))
		hwc_update_operator_data(part, &data);
	else
		((Agg *) part)->numGroups = (long) data.groups;
	return part;
}

static bool
is_first_stage(const Serial *serial)
{
	return serial->data.split == HWC_AGGSPLIT_EARLY ||
		   serial->data.split == AGGSPLIT_INITIAL_SERIAL;
}

Plan *
hwc_divide_agg(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	HwcGrouping *whole;
	bool may_exchange_rows;
	List *parts = NIL;
	bool has_group_each;
	Serial serial;
	ListCell *cell;

	if (!describe(plan, division, &serial))
		return NULL;
	if (is_first_stage(&serial))
		return divide_first_stage(&serial, split, division);
	if (serial.data.keys == NIL)
		return NULL;
	if (split->in_order && serial.is_sorted)
		return divide_by_groups(&serial, split, division);
	if (split->columns != NIL)
		return NULL;

	if ((whole = as_grouping(&serial, division)) != NULL)
		parts = list_make1(hwc_group_by_shares(whole, division));
	foreach(cell, ways_to_reduce(&serial, whole, division, &may_exchange_rows))
		if (lfirst(cell) != NULL)
			parts = lappend(parts, hwc_finish_in_workers(lfirst(cell), division));

	/* The model takes it that all processes get the same share of the rows. */
	has_group_each = serial.data.groups >= division->processes;
	if (has_group_each && may_exchange_rows)
		parts = lappend(parts, hwc_finish_in_workers(whole, division));
	if (has_group_each && (whole == NULL || serial.is_sorted))
		parts = lappend(parts, divide_by_groups(&serial, split, division));
	return hwc_fastest_part(parts, plan, division);
}

List *
hwc_gather_agg(Plan *plan, HwcDivision *division)
{
	bool may_exchange_rows;
	List *ways = NIL;
	Serial serial;
	ListCell *cell;

	if (!describe(plan, division, &serial) || is_first_stage(&serial) ||
		(serial.is_sorted && hwc_order_is_used(plan, division)))
		return NIL;
	foreach(cell,
			ways_to_reduce(&serial, as_grouping(&serial, division), division, &may_exchange_rows))
		if (lfirst(cell) != NULL)
			ways = lappend(ways, hwc_finish_in_leader(lfirst(cell), division));
	return ways;
}
