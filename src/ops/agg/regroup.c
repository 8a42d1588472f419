/*
 * regroup.c
 *	  Removes a Sort that only feeds a grouping.
 *
 * Core sorts for GROUP BY, DISTINCT and ordered aggregates where it expects hashing to
 * be slow, or cannot hash at all.  HwcAgg can, so where there are far fewer groups
 * than rows it hashes the rows and sorts the groups.  The result is made of core's
 * nodes, which the planner's walk then replaces like any others.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "utils/lsyscache.h"

#include "expr/aggregates/aggregates.h"
#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "machine/figures.h"
#include "ops/agg/agg.h"
#include "ops/agg/regroup.h"
#include "ops/agg/support.h"
#include "settings.h"

#define MIN_ROWS_PER_GROUP 2
#define MIN_ROWS_PER_GATHERED_GROUP 16
#define MAX_NARROW_ROW_BYTES 128
#define MIN_SHARE_BYTES ((Size) 256 << 10)
#define BYTES_PER_VALUE 32

/* Work that takes less than this share of the time below it goes unnoticed. */
#define UNNOTICED_SHARE 0.01

static bool
is_removable_sort(const Plan *plan)
{
	return IsA(plan, Sort) && plan->initPlan == NIL;
}

/*
 * The unsorted rows under a Sort, or NULL.  Passing every row of a simple scan through
 * Gather Merge costs the leader more than scanning them itself.
 */
static Plan *
unsorted_input(Plan *plan)
{
	SeqScan *scan;

	if (is_removable_sort(plan))
		return outerPlan(plan);
	if (!IsA(plan, GatherMerge) || plan->initPlan != NIL || !is_removable_sort(outerPlan(plan)) ||
		!IsA(outerPlan(outerPlan(plan)), SeqScan))
		return NULL;

	scan = (SeqScan *) copyObject(outerPlan(outerPlan(plan)));
	if (!hwc_runs_in_batches((Node *) hwc_plan_expressions(&scan->scan.plan)) ||
		!equal(plan->targetlist, outerPlan(plan)->targetlist))
		return NULL;
	scan->scan.plan.parallel_aware = false;
	scan->scan.plan.plan_rows = plan->plan_rows;
	return &scan->scan.plan;
}

/*
 * The same rows from the workers, through a Gather, or NULL.  That leaves all of the grouping to
 * the leader, which is safe only if it has few groups and no values to sort.
 */
static Plan *
gathered_input(const Agg *agg, List *aggrefs)
{
	const GatherMerge *merge = (const GatherMerge *) outerPlan(agg);
	Gather *gather;
	ListCell *cell;

	if (!IsA(merge, GatherMerge) || !is_removable_sort(outerPlan(merge)) ||
		(double) agg->numGroups * MIN_ROWS_PER_GATHERED_GROUP > merge->plan.plan_rows ||
		agg->aggsplit != AGGSPLIT_SIMPLE)
		return NULL;
	foreach(cell, aggrefs)
		if (hwc_agg_sorts_values(lfirst(cell), AGG_HASHED))
			return NULL;

	gather = makeNode(Gather);
	*gather = (Gather){.plan = merge->plan,
					   .num_workers = merge->num_workers,
					   .rescan_param = merge->rescan_param,
					   .initParam = merge->initParam};
	NodeSetTag(gather, T_Gather);
	gather->plan.lefttree = outerPlan(outerPlan(merge));
	return &gather->plan;
}

static const Sort *
sort_under(const Plan *grouping)
{
	const Plan *child = outerPlan(grouping);

	return (const Sort *) (IsA(child, GatherMerge) ? outerPlan(child) : child);
}

/* The node as an Agg, which the caller may change.  NULL if it is no sorted grouping. */
static Agg *
as_agg(Plan *plan)
{
	Agg *agg = makeNode(Agg);

#define COPY_GROUPING(Type, columns, operators, collations)                                        \
	*agg = (Agg)                                                                                   \
	{                                                                                              \
		.plan = *plan, .aggstrategy = AGG_SORTED, .numCols = ((Type *) plan)->numCols,             \
		.grpColIdx = ((Type *) plan)->columns, .grpOperators = ((Type *) plan)->operators,         \
		.grpCollations = ((Type *) plan)->collations,                                              \
		.numGroups = (long) Min(plan->plan_rows, (double) PG_INT32_MAX)                            \
	}

	if (IsA(plan, Agg))
		*agg = *(Agg *) plan;
	else if (IsA(plan, Group))
		COPY_GROUPING(Group, grpColIdx, grpOperators, grpCollations);
	else
		COPY_GROUPING(Unique, uniqColIdx, uniqOperators, uniqCollations);
#undef COPY_GROUPING

	NodeSetTag(agg, T_Agg);
	if (agg->chain != NIL)
		return NULL;
	if (agg->aggstrategy == AGG_PLAIN || (agg->aggstrategy == AGG_SORTED && agg->numCols > 0))
		return agg;
	return NULL;
}

/* Does the sort's order matter to the result, other than by forming the groups? */
static bool
depends_on_order(const Plan *plan, const Agg *agg, List *aggrefs)
{
	ListCell *cell;

	/* DISTINCT ON keeps the first row by the further sort keys. */
	if (IsA(plan, Unique))
		return sort_under(plan)->numCols != agg->numCols;
	foreach(cell, aggrefs)
		if (hwc_agg_order_matters(lfirst(cell)) &&
			!hwc_agg_sorts_values(lfirst(cell), AGG_HASHED) &&
			(sort_under(plan)->numCols != agg->numCols || !hwc_agg_has_kernel(lfirst(cell))))
			return true;
	return false;
}

static int
key_number(const Agg *agg, AttrNumber column)
{
	for (int k = 0; k < agg->numCols; k++)
		if (agg->grpColIdx[k] == column)
			return k;
	return -1;
}

static AttrNumber
output_of(const Agg *agg, AttrNumber column)
{
	ListCell *cell;

	foreach(cell, agg->plan.targetlist)
	{
		const TargetEntry *entry = lfirst(cell);

		if (IsA(entry->expr, Var) && ((const Var *) entry->expr)->varattno == column)
			return entry->resno;
	}
	return InvalidAttrNumber;
}

/* Does the aggregate's result contain its input values, and can those be long? */
static bool
collects_long_values(const Aggref *aggref, const Plan *input)
{
	ListCell *cell;

	if (aggref->aggkind != AGGKIND_NORMAL || get_typlen(aggref->aggtype) != -1 ||
		hwc_agg_has_kernel(aggref) || !hwc_agg_order_matters(aggref))
		return false;

	/* Distinct values are usually few.  The width of a toasted one says little about its length. */
	if (aggref->aggdistinct != NIL)
		return input->plan_width > MAX_NARROW_ROW_BYTES;
	foreach(cell, aggref->aggargtypes)
		if (get_typlen(lfirst_oid(cell)) == -1)
			return true;
	return input->plan_width > MAX_NARROW_ROW_BYTES;
}

/* Would sorting the groups move all of the input's bytes again, and expanded at that? */
static bool
has_long_results(const Agg *agg)
{
	ListCell *entry;
	ListCell *cell;

	foreach(entry, agg->plan.targetlist)
	{
		Node *output = (Node *) lfirst_node(TargetEntry, entry)->expr;

		foreach(cell, hwc_find_aggrefs(output))
			if (get_typlen(exprType(output)) == -1 &&
				collects_long_values(lfirst(cell), outerPlan(agg)))
				return true;
	}
	return false;
}

/*
 * Hashing keeps the DISTINCT and ordered values of all groups at once, and sorting those
 * of one.  Would so many aggregates share the memory that each spills in tiny pieces?
 */
static bool
crowds_memory(List *aggrefs, double rows)
{
	Bitmapset *inputs = NULL;
	ListCell *cell;
	Size share;

	foreach(cell, aggrefs)
	{
		const Aggref *aggref = lfirst(cell);

		if (aggref->aggdistinct != NIL || aggref->aggorder != NIL)
			inputs = bms_add_member(inputs, aggref->aggtransno);
	}
	share = get_hash_memory_limit() / (bms_num_members(inputs) + 1);
	return bms_num_members(inputs) > 1 && share < MIN_SHARE_BYTES &&
		   rows * BYTES_PER_VALUE > (double) share;
}

/*
 * Should each row prove a group, hashing them was a waste.  That is little beside a costly input if
 * they are as few as estimated, and such estimates are often far too low.
 */
static bool
hashing_is_cheap(const Agg *agg, const HwcPlace *place)
{
	const Plan *input = outerPlan(agg);
	const double *figures = hwc_figures()->values;

	return input->plan_rows *
			   (figures[HWC_FIG_BATCH_BUILD_ROW] + agg->numCols * figures[HWC_FIG_BATCH_TEXT]) <
		   UNNOTICED_SHARE * hwc_surveyed_ns(place->survey, input);
}

Sort *
hwc_sort_groups(const Sort *old, Agg *agg)
{
	Sort *sort = makeNode(Sort);
	Bitmapset *keys = NULL;

	*sort = *old;
	sort->sortColIdx = palloc(sizeof(AttrNumber) * old->numCols);
	for (sort->numCols = 0; sort->numCols < old->numCols; sort->numCols++)
	{
		AttrNumber column = old->sortColIdx[sort->numCols];

		if (key_number(agg, column) < 0)
			break;
		if ((sort->sortColIdx[sort->numCols] = output_of(agg, column)) == InvalidAttrNumber)
			return NULL;
		keys = bms_add_member(keys, column);
	}
	if (sort->numCols < old->numCols && bms_num_members(keys) < agg->numCols)
		return NULL;

	sort->plan = agg->plan;
	NodeSetTag(sort, T_Sort);
	sort->plan.plan_node_id = old->plan.plan_node_id;
	sort->plan.startup_cost = agg->plan.startup_cost = agg->plan.total_cost;
	sort->plan.targetlist = hwc_references_to(agg->plan.targetlist, OUTER_VAR);
	sort->plan.qual = sort->plan.initPlan = NIL;
	sort->plan.lefttree = &agg->plan;
	return sort;
}

/* Such a Result stands in for a Gather Merge that dropped the Sort's computed keys. */
static bool
only_hides_sort(const Plan *plan)
{
	return IsA(plan, Result) && outerPlan(plan) != NULL && is_removable_sort(outerPlan(plan)) &&
		   plan->qual == NIL && plan->initPlan == NIL &&
		   ((const Result *) plan)->resconstantqual == NULL && hwc_keeps_columns(plan);
}

Plan *
hwc_group_without_sort(Plan *plan, const HwcPlace *place)
{
	bool any_distinct = false;
	List *aggrefs;
	ListCell *cell;
	Plan *input;
	Plan *result;
	Agg *agg;

	if (IsA(plan, Agg) && only_hides_sort(outerPlan(plan)))
		outerPlan(plan) = outerPlan(outerPlan(plan));
	if (!(IsA(plan, Agg) || IsA(plan, Group) || IsA(plan, Unique)) || !enable_hashagg ||
		!(IsA(outerPlan(plan), Sort) || IsA(outerPlan(plan), GatherMerge)) ||
		(agg = as_agg(plan)) == NULL || !hwc_agg_is_supported(agg))
		return plan;

	aggrefs = hwc_find_aggrefs((Node *) hwc_plan_expressions(plan));
	if ((input = unsorted_input(outerPlan(plan))) == NULL &&
		(input = gathered_input(agg, aggrefs)) == NULL)
		return plan;
	foreach(cell, aggrefs)
		any_distinct |= lfirst_node(Aggref, cell)->aggdistinct != NIL;
	if (depends_on_order(plan, agg, aggrefs) || (agg->numCols == 0 && !any_distinct))
		return plan;

	agg->plan.lefttree = input;
	agg->aggstrategy = AGG_HASHED;
	agg->aggParams = plan->allParam;

	/* Few rows leave nothing to gain.  Above a costly input that may be wrong, and costs little. */
	if (!hwc_force && !hwc_rows_repay_setup(input->plan_rows) && !hwc_dwarfs_setup(input, place))
		return plan;
	if (agg->numCols == 0)
		return &agg->plan;
	if (!hwc_force && any_distinct && hwc_loops_may_be_brief(place->survey, plan))
		return plan;

	/* A sorted grouping cannot scroll. */
	if (place->may_scroll && place->cursor_reaches)
		return plan;
	if (!hwc_force && hwc_rows_repay_setup(input->plan_rows) &&
		(double) agg->numGroups * MIN_ROWS_PER_GROUP > input->plan_rows &&
		!hwc_has_computed_key(agg) && !hashing_is_cheap(agg, place))
		return plan;
	if (!hwc_force && (has_long_results(agg) || crowds_memory(aggrefs, input->plan_rows)))
		return plan;
	result = place->is_reordered || place->ignores_order
				 ? &agg->plan
				 : (Plan *) hwc_sort_groups(sort_under(plan), agg);

	/* A sorted grouping evaluates a group only when it is asked for. */
	if (result == NULL || ((hwc_may_be_stopped(place) || place->lazy) &&
						   !hwc_expr_is_harmless_in((Node *) hwc_plan_expressions(plan), plan) &&
						   !hwc_take_risk(place)))
		return plan;
	return result;
}
