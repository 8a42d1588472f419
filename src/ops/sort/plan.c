/*
 * plan.c
 *	  Decides whether a Sort or an Incremental Sort becomes an HwcSort.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "cost/sorts.h"
#include "inspect/harm.h"
#include "model/walk.h"
#include "ops/limit/columns.h"
#include "ops/replace.h"
#include "ops/sort/bound.h"
#include "ops/sort/sieve.h"
#include "ops/sort/sort.h"
#include "settings.h"
#include "store/hash/group_table.h"
#include "types/type.h"

/* With little sorting to save, copying a wider row once more than core does is a loss. */
#define MAX_INCREMENTAL_COLUMNS 11
#define MAX_INCREMENTAL_WIDTH 128

static List *
bound_expressions(const HwcPlace *place)
{
	const HwcFirstRows *first = place->first_rows;

	if (first && first->nkeys == 0 && !first->with_ties)
		return list_make1(makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
									Int64GetDatum(first->rows), false, true));
	return hwc_bound_of(place->limit);
}

/* Will the sort get the same values from these as the Limit did?  A worker may lack parameters. */
static bool
can_evaluate_again(List *bound, const HwcPlace *place)
{
	return hwc_bound_is_repeatable(bound) &&
		   (!place->under_gather || bms_is_empty(hwc_bound_parameters(bound)));
}

/* The rows that the Limit lets through or skips.  Its own estimate covers a parameter. */
static double
estimate_bound(const Limit *limit)
{
	const Const *offset = (const Const *) limit->limitOffset;

	if (offset != NULL && IsA(offset, Const) && !offset->constisnull)
		return limit->plan.plan_rows + Max((double) DatumGetInt64(offset->constvalue), 0);
	return limit->plan.plan_rows;
}

/* Can it be compared in rows that core's sort would never see? */
static bool
first_key_is_harmless(const Sort *sort)
{
	return hwc_keys_are_harmless(&sort->plan, 1, sort->sortColIdx, sort->sortOperators,
								 sort->collations);
}

static const Node *
without_relabeling(const Node *expr)
{
	while (IsA(expr, RelabelType))
		expr = (const Node *) ((const RelabelType *) expr)->arg;
	return expr;
}

/* Is the plan made of sequential scans, in which this column of its result is a table's? */
static bool
scans_column(const Plan *plan, AttrNumber column)
{
	ListCell *cell;

	if (!IsA(plan, Append))
		return IsA(plan, SeqScan) &&
			   IsA(without_relabeling(
					   (Node *) list_nth_node(TargetEntry, plan->targetlist, column - 1)->expr),
				   Var);
	foreach(cell, ((const Append *) plan)->appendplans)
		if (!scans_column(lfirst(cell), column))
			return false;
	return true;
}

/* Will a Limit take many rows, which come and go in batches? */
static bool
is_read_far(const Sort *sort, const HwcPlace *place)
{
	return place->limit != NULL && place->feeds_batches &&
		   estimate_bound(place->limit) >= HWC_BATCH_ROWS && hwc_streams_batches(outerPlan(sort));
}

static bool
suits_batches(const Sort *sort, int presorted, const HwcPlace *place)
{
	double rows = sort->plan.lefttree->plan_rows;
	double kept = place->limit ? Min(estimate_bound(place->limit), rows) : rows;
	bool cramped =
		work_mem < HWC_SORT_MIN_AMPLE_KB && kept * sort->plan.plan_width > work_mem * 1024.0;

	/* Core's incremental sort reads no further than it must, and its groups are small. */
	if (presorted > 0)
		return (!place->lazy || is_read_far(sort, place)) &&
			   list_length(sort->plan.targetlist) <= MAX_INCREMENTAL_COLUMNS &&
			   sort->plan.plan_width <= MAX_INCREMENTAL_WIDTH;

	/*
	 * A top-N or cramped sort by a key that needs its comparison function is faster in core.  But a
	 * scan that applies the cutoff itself has no other columns to fetch for most rows.
	 */
	if (hwc_ordering(get_opcode(sort->sortOperators[0]), sort->collations[0]).kind !=
		HWC_KIND_OPAQUE)
		return true;
	return !cramped && (kept >= rows / 2 || (scans_column(outerPlan(sort), sort->sortColIdx[0]) &&
											 first_key_is_harmless(sort)));
}

static void
describe_keys(const Sort *sort, HwcSortPlan *data)
{
	for (int k = 0; k < sort->numCols; k++)
	{
		data->columns = lappend_int(data->columns, sort->sortColIdx[k]);
		data->operators = lappend_oid(data->operators, sort->sortOperators[k]);
		data->collations = lappend_oid(data->collations, sort->collations[k]);
		data->nulls_first = lappend_int(data->nulls_first, sort->nullsFirst[k]);
	}
}

/* ORDER BY name COLLATE "C" has the child return the name twice.  It need be kept only once. */
static List *
find_originals(const List *targetlist)
{
	List *originals = NIL;
	const ListCell *cell;

	foreach(cell, targetlist)
	{
		const Node *expr = (const Node *) lfirst_node(TargetEntry, cell)->expr;
		const Node *source = without_relabeling(expr);
		int original = source != expr && IsA(source, Var) ? 0 : foreach_current_index(cell);

		while (original < foreach_current_index(cell) &&
			   !equal(list_nth_node(TargetEntry, targetlist, original)->expr, source))
			original++;
		originals = lappend_int(originals, original);
	}
	return originals;
}

static bool
is_among(AttrNumber column, const AttrNumber *columns, int n)
{
	for (int c = 0; c < n; c++)
		if (columns[c] == column)
			return true;
	return false;
}

/* The planner keeps no estimate of a window's partitions.  0 if the statistics have none either. */
static double
estimate_groups(const Sort *sort, const HwcFirstRows *first, const HwcPlace *place)
{
	double groups = 1;

	for (int k = 0; k < first->nkeys; k++)
	{
		List *origins = hwc_origins_of(outerPlan(sort), first->columns[k]);
		const HwcColumnOrigin *origin = origins ? linitial(origins) : NULL;
		HwcRelationSize table;
		double distinct;

		if (list_length(origins) != 1)
			return 0;
		table = hwc_table_size(place->survey, origin->scan->scanrelid);
		distinct = hwc_stated_distinct(table.id, origin->column->varattno);
		groups *= distinct < 0 ? -distinct * table.tuples : distinct;
	}
	return Min(groups, outerPlan(sort)->plan_rows);
}

static HwcSievePlan
plan_sieve(const Sort *sort, const HwcFirstRows *first, const HwcPlace *place)
{
	List *columns = NIL;
	List *operators = NIL;
	List *collations = NIL;

	if (first == NULL || first->nkeys == 0 || first->nkeys > HWC_MAX_GROUP_KEYS ||
		first->rows > HWC_MAX_ROWS_PER_GROUP || IsA(sort, IncrementalSort))
		return (HwcSievePlan){0};

	/* Rows must tie in the sort exactly if they do in the window. */
	for (int k = 0; first->with_ties && k < sort->numCols; k++)
		if (!is_among(sort->sortColIdx[k], first->columns, first->nkeys) &&
			!is_among(sort->sortColIdx[k], first->order, first->norder))
			return (HwcSievePlan){0};

	for (int k = 0; k < first->nkeys; k++)
	{
		const TargetEntry *key = list_nth(sort->plan.targetlist, first->columns[k] - 1);

		if (!hwc_can_hash(first->operators[k], exprType((Node *) key->expr)))
			return (HwcSievePlan){0};
		columns = lappend_int(columns, first->columns[k]);
		operators = lappend_oid(operators, first->operators[k]);
		collations = lappend_oid(collations, first->collations[k]);
	}
	return (HwcSievePlan){.rows = (int) first->rows,
						  .with_ties = first->with_ties,
						  .columns = columns,
						  .operators = operators,
						  .collations = collations,
						  .groups = first->groups > 0 ? first->groups
													  : estimate_groups(sort, first, place)};
}

static Plan *
replace(Plan *plan, const HwcPlace *place)
{
	Sort *sort = (Sort *) plan;
	int presorted = IsA(sort, IncrementalSort) ? ((IncrementalSort *) sort)->nPresortedCols : 0;
	List *bound = bound_expressions(place);
	HwcSortPlan data;
	CustomScan *node;

	if (!hwc_sort_enabled)
		return hwc_refuse(plan, "hwc.enable_sort is off");

	/* Core's Sort lets a cursor move backwards, even without SCROLL. */
	if (place->cursor_reaches && place->may_scroll)
		return hwc_refuse(plan, "a cursor may scroll it");
	if (!hwc_force && !suits_batches(sort, presorted, place))
		return hwc_refuse(plan, "core sorts such rows or keys as fast");
	if (!can_evaluate_again(bound, place))
		return hwc_refuse(plan, "its LIMIT cannot be evaluated twice");

	data = (HwcSortPlan){.presorted = presorted,
						 .originals = find_originals(outerPlan(sort)->targetlist),
						 .bound = copyObject(bound),
						 .sieve = plan_sieve(sort, place->first_rows, place)};
	data.has_cutoff =
		bound != NIL && presorted == 0 && data.sieve.rows == 0 && first_key_is_harmless(sort);
	data.child_is_harmless = data.has_cutoff && hwc_plan_is_harmless(outerPlan(sort));
	describe_keys(sort, &data);
	node = hwc_make_node(plan, &hwc_sort_operator, &data, place);
	node->flags = presorted == 0 ? CUSTOMPATH_SUPPORT_MARK_RESTORE : 0;
	return hwc_if_faster(plan, node, place);
}

static bool
has_trait(const Plan *plan, HwcTrait trait)
{
	const Sort *sort = (const Sort *) plan;

	switch (trait)
	{
		case HWC_MAY_GIVE_BATCHES:
		case HWC_READS_ALL_INPUT:
		case HWC_IGNORES_INPUT_ORDER:
			return IsA(plan, Sort);
		case HWC_LEAVES_ROWS_PACKED:
		case HWC_RESTARTS_SLOWLY:
			return true;
		case HWC_WORKS_HARMLESSLY:
			return hwc_keys_are_harmless(plan, sort->numCols, sort->sortColIdx, sort->sortOperators,
										 sort->collations);
		default:
			return false;
	}
}

static void
place_child(Plan *parent, const Plan *child, const HwcPlace *above, HwcPlace *place)
{
	if (IsA(parent, IncrementalSort))
		place->demand = above->demand;
}

static const HwcPlanField sieve_fields[] = {
	HWC_SCALAR_FIELD(HwcSievePlan, rows),
	HWC_SCALAR_FIELD(HwcSievePlan, with_ties),
	HWC_NODE_FIELD(HwcSievePlan, columns),
	HWC_NODE_FIELD(HwcSievePlan, operators),
	HWC_NODE_FIELD(HwcSievePlan, collations),
	HWC_SCALAR_FIELD(HwcSievePlan, groups),
	HWC_END_OF_FIELDS,
};

static const HwcPlanField fields[] = {
	HWC_NODE_FIELD(HwcSortPlan, columns),
	HWC_NODE_FIELD(HwcSortPlan, operators),
	HWC_NODE_FIELD(HwcSortPlan, collations),
	HWC_NODE_FIELD(HwcSortPlan, nulls_first),
	HWC_SCALAR_FIELD(HwcSortPlan, presorted),
	HWC_NODE_FIELD(HwcSortPlan, originals),
	HWC_EXPR_FIELD(HwcSortPlan, bound),
	HWC_SCALAR_FIELD(HwcSortPlan, has_cutoff),
	HWC_SCALAR_FIELD(HwcSortPlan, child_is_harmless),
	HWC_STRUCT_FIELD(HwcSortPlan, sieve, sieve_fields),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_sort_operator = {
	.custom_scan = {"HwcSort", hwc_node_create},
	.totals = "sort",
	.methods = &hwc_sort_methods,
	.fields = fields,
	.data_size = sizeof(HwcSortPlan),
	.replaces = {T_Sort, T_IncrementalSort},
	.replace = replace,
	.has_trait = has_trait,
	.predict_core = hwc_predict_core_sort,
	.place_child = place_child,
	.divide = hwc_divide_sort,
	.gather = hwc_gather_sort,
	.predict = hwc_predict_sort,
};
