/*
 * blocking.c
 *	  Formulas for nodes that keep rows: Materialize, sorts and aggregates.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "model/walk.h"
#include "ops/agg/agg.h"
#include "ops/agg/grouping_sets.h"
#include "ops/sort/sort.h"

/* Core's array of keys and pointers, for each row. */
#define SORT_ENTRY_BYTES 24

/* The planner's guess at the size of an Incremental Sort's groups is not in the plan. */
#define INCREMENTAL_GROUP_ROWS 32

/* Nor is the number of a window's partitions: the share of rows that are among their first. */
#define SIFTED_SHARE 0.25

/* What a sort has to do, in one process and one pass over its input. */
typedef struct Sorting
{
	double rows; /* in all passes */
	double kept; /* that a bound does not discard at once */
	double size; /* of one sorted set */
} Sorting;

/* Reads the child to its end as often as needed, and returns its rows. */
static double
read_whole_child(HwcWork *work, double *passes)
{
	Plan *child = outerPlan(work->plan);
	double loops = hwc_predict_rebuilds(work, child);

	*passes = Max(loops, 1);
	return hwc_predict_child(work, child, hwc_request(work, loops, 1));
}

static Oid
type_of_column(const Plan *plan, int resno)
{
	return exprType((Node *) list_nth_node(TargetEntry, plan->targetlist, resno - 1)->expr);
}

void
hwc_predict_material(HwcWork *work)
{
	Plan *child = outerPlan(work->plan);
	double passes = hwc_predict_rebuilds(work, child);
	double fraction = passes < work->request.loops ? 1 : work->request.fraction;
	double rows = hwc_predict_child(work, child, hwc_request(work, passes, fraction));
	double bytes = rows * (work->plan->plan_width + HWC_TUPLE_OVERHEAD);

	hwc_formula_execute(work->formula, rows, "rows stored", HWC_FIG_STORE_ROW);
	hwc_formula_execute(work->formula, work->rows, "rows read", HWC_FIG_ROW);
	if (bytes > Max(passes, 1) * HWC_WORK_MEM_BYTES && work->rows > 2 * rows)
		hwc_formula_read(work->formula, work->rows * (work->plan->plan_width + sizeof(Datum)));
}

static Sorting
read_sort_input(HwcWork *work, bool incremental)
{
	Sorting sorting;
	double passes = 1;

	sorting.rows =
		incremental ? hwc_predict_streaming_child(work) : read_whole_child(work, &passes);
	sorting.kept = sorting.rows;
	sorting.size = sorting.rows / passes;
	if (incremental)
		sorting.size = Min(sorting.size, INCREMENTAL_GROUP_ROWS);
	else if (work->request.bounded && 2 * work->rows < sorting.rows)
	{
		/* Of rows in random order, this many are among the best so far when they arrive. */
		sorting.size = Max(work->rows / passes, 1);
		sorting.kept = Min(passes * sorting.size * (1 + log(sorting.rows / passes / sorting.size)),
						   sorting.rows);
	}
	sorting.size = Max(sorting.size, 2);
	return sorting;
}

static bool
is_collated(Oid collation)
{
	return OidIsValid(collation) && !hwc_collation_is_c(collation);
}

static bool
arrives_sorted(const HwcWork *work, int resno)
{
	const Plan *child = outerPlan(work->plan);

	return hwc_column_order(work->predictor, child,
							list_nth_node(TargetEntry, child->targetlist, resno - 1)->expr) == 1;
}

void
hwc_predict_sort(HwcWork *work)
{
	const Sort *sort = (const Sort *) work->plan;
	Sorting sorting = read_sort_input(work, IsA(sort, IncrementalSort));
	bool sorted = sort->numCols == 1 && arrives_sorted(work, sort->sortColIdx[0]);
	double levels = sorted ? 0 : log2(sorting.size);
	double comparisons = sorting.rows + sorting.kept * levels;
	double row_bytes = MAXALIGN(sort->plan.plan_width) + HWC_TUPLE_OVERHEAD;
	double bytes = Min(sorting.size * (row_bytes + SORT_ENTRY_BYTES), HWC_WORK_MEM_BYTES);
	double ties = 0;

	hwc_formula_execute(work->formula, sorting.rows, "rows stored", HWC_FIG_STORE_ROW);
	hwc_formula_execute(work->formula, comparisons, "comparisons", HWC_FIG_COMPARISON);
	hwc_formula_mispredict(work->formula, sorting.kept * levels / 2);

	/* Further keys exist because the first has ties, and those need the rows themselves. */
	if (sort->numCols > 1)
		ties = sorting.kept * levels / 3;
	hwc_formula_execute(work->formula, ties, "ties", HWC_FIG_ROW);
	if (is_collated(sort->collations[0]))
		hwc_formula_execute(work->formula, comparisons, "collated comparisons", HWC_FIG_COLLATION);
	else if (OidIsValid(sort->collations[0]))
		hwc_predict_key(work, TEXTOID, ties + comparisons / 3);

	/* The rows are read back in an order that is not that of their addresses. */
	hwc_formula_random(work->formula, sorted ? 0 : Min(work->rows, sorting.kept), bytes,
					   HWC_ACCESS_DEPENDENT);
	hwc_formula_allocate(work->formula, bytes, HWC_ACCESS_DEPENDENT);
	if (bytes >= HWC_WORK_MEM_BYTES)
	{
		hwc_formula_execute(work->formula, sorting.rows, "rows stored", HWC_FIG_STORE_ROW);
		hwc_formula_spill(work->formula,
						  sorting.rows * (sort->plan.plan_width + 2 * sizeof(Datum)));
	}
}

/* The table of a hashed aggregate.  Returns the rows that go to disk first. */
static double
hash_groups(HwcWork *work, double rows, double table_bytes, const Expr *key, HwcAccess access)
{
	double limit = (double) get_hash_memory_limit();
	double spilled = rows * (1 - hwc_share(limit, table_bytes));
	double in_order = key ? hwc_column_order(work->predictor, work->plan, key) : 0;

	/* The bucket and the group. */
	hwc_formula_random(work->formula, 2 * rows * (1 - in_order * 0.75), Min(table_bytes, limit),
					   access);
	hwc_formula_allocate(work->formula, Min(table_bytes, limit), access);
	hwc_formula_spill(work->formula, spilled * outerPlan(work->plan)->plan_width);
	return spilled;
}

/* Leaves in "sorting" the rows that reach the sorter. */
static void
sift_groups(HwcWork *work, const HwcSievePlan *sieve, Sorting *sorting)
{
	double groups = sieve->groups;
	double expected = groups > 0 ? groups * sieve->rows : sorting->size * SIFTED_SHARE;
	double share =
		work->actual ? hwc_share(work->rows, sorting->rows) : hwc_share(expected, sorting->size);
	double row_bytes = work->plan->plan_width + HWC_TUPLE_OVERHEAD;
	double spilled = hash_groups(work, sorting->rows, share * sorting->size * row_bytes, NULL,
								 HWC_ACCESS_PREFETCHED);

	hwc_formula_execute(work->formula, sorting->rows + spilled, "rows grouped",
						HWC_FIG_BATCH_GROUP_ROW);
	hwc_formula_execute(work->formula, sqrt(share) * sorting->rows, "rows stored",
						HWC_FIG_STORE_ROW);
	*sorting =
		(Sorting){share * sorting->rows, share * sorting->kept, Max(share * sorting->size, 2)};
	work->rows = Min(work->rows, sorting->rows);
}

void
hwc_predict_batch_sort(HwcWork *work)
{
	List *keys = ((const HwcSortPlan *) work->data)->columns;
	Oid collation = linitial_oid(((const HwcSortPlan *) work->data)->collations);
	Sorting sorting = read_sort_input(work, ((const HwcSortPlan *) work->data)->presorted > 0);
	const HwcSievePlan *sieve = &((const HwcSortPlan *) work->data)->sieve;
	bool sorted = list_length(keys) == 1 && arrives_sorted(work, linitial_int(keys));
	double columns = list_length(work->plan->targetlist);
	double row_bytes = work->plan->plan_width + 2 * sizeof(Datum);
	double bytes;
	bool cramped;
	ListCell *cell;

	if (sieve->rows > 0)
		sift_groups(work, sieve, &sorting);
	bytes = Min(sorting.size * row_bytes, HWC_WORK_MEM_BYTES);
	cramped = work_mem < HWC_SORT_MIN_AMPLE_KB && bytes >= HWC_WORK_MEM_BYTES;
	foreach(cell, keys)
		hwc_predict_key(work, type_of_column(outerPlan(work->plan), lfirst_int(cell)),
						sorting.rows + sorting.kept);

	/* Core moves a row whole.  Here each value is measured and copied in, then found and read. */
	hwc_formula_execute(
		work->formula, (sorting.rows + (cramped ? 6 : 2) * sorting.kept + 2 * work->rows) * columns,
		"values", HWC_FIG_BATCH_COLUMN);
	hwc_formula_stream(work->formula, 2 * sorting.kept * work->plan->plan_width, bytes);
	if (!sorted)
	{
		/* Each further key adds about half as many passes as the first. */
		hwc_formula_execute(work->formula, sorting.kept * (list_length(keys) + 1) / 2,
							"rows sorted", HWC_FIG_BATCH_SORT_ROW);
		hwc_formula_stream(work->formula, 4 * sorting.kept * sizeof(Datum), bytes);
		hwc_formula_random(work->formula, columns > 1 ? work->rows : 0, bytes,
						   HWC_ACCESS_PREFETCHED);
	}

	/* Making a string's sort key takes about as long as a few comparisons. */
	if (is_collated(collation))
		hwc_formula_execute(work->formula, 4 * sorting.kept, "collated comparisons",
							HWC_FIG_COLLATION);
	hwc_formula_allocate(work->formula, bytes, HWC_ACCESS_PREFETCHED);
	if (bytes >= HWC_WORK_MEM_BYTES)
	{
		hwc_formula_execute(work->formula, sorting.rows, "rows merged", HWC_FIG_BATCH_SORT_ROW);
		hwc_formula_spill(work->formula, sorting.rows * work->plan->plan_width);
	}
}

static double
count_groups(const HwcWork *work, double estimate, double passes, double rows)
{
	double groups = work->actual ? work->actual->examined : passes * estimate;

	return Min(groups, Max(rows, passes));
}

/* Grouping sets may sort the rows again for each member of their chain. */
static void
sort_for_chain(HwcWork *work, double rows, double passes)
{
	double comparisons = rows * log2(Max(rows / passes, 2));
	ListCell *cell;

	foreach(cell, ((const Agg *) work->plan)->chain)
		if (outerPlan(lfirst(cell)) != NULL)
		{
			hwc_formula_execute(work->formula, 2 * rows, "rows stored or read", HWC_FIG_STORE_ROW);
			hwc_formula_execute(work->formula, comparisons, "comparisons", HWC_FIG_COMPARISON);
			hwc_formula_mispredict(work->formula, comparisons / 2);
		}
}

void
hwc_predict_agg(HwcWork *work)
{
	const Agg *agg = (const Agg *) work->plan;
	HwcGroupingSets all = hwc_grouping_sets(agg);
	double sets = Max(list_length(all.sets), 1);
	double passes = Max(work->request.loops, 1) * work->request.fraction;
	double rows = agg->aggstrategy == AGG_SORTED ? hwc_predict_streaming_child(work)
												 : read_whole_child(work, &passes);
	double groups = count_groups(work, Max(all.groups, 1), passes, rows);

	for (int k = 0; k < agg->numCols; k++)
		hwc_predict_key(work, type_of_column(outerPlan(agg), agg->grpColIdx[k]),
						rows * sets * (agg->aggstrategy == AGG_SORTED ? 1 : 2));
	if (agg->aggstrategy == AGG_HASHED || agg->aggstrategy == AGG_MIXED)
	{
		double group_bytes =
			agg->plan.plan_width + 2 * HWC_TUPLE_OVERHEAD + (double) agg->transitionSpace;
		Var key = {.xpr.type = T_Var,
				   .varno = OUTER_VAR,
				   .varattno = agg->numCols > 0 ? agg->grpColIdx[0] : 0};
		double spilled = hash_groups(work, rows * sets, groups / passes * group_bytes, &key.xpr,
									 HWC_ACCESS_DEPENDENT);

		hwc_formula_execute(work->formula, rows * sets + spilled, "rows grouped",
							HWC_FIG_GROUP_ROW);
		hwc_formula_execute(work->formula, 2 * (groups + spilled), "rows stored or read",
							HWC_FIG_STORE_ROW);
	}
	else
	{
		hwc_formula_execute(work->formula, rows, "rows", HWC_FIG_ROW);
		hwc_formula_execute(work->formula, groups, "groups", HWC_FIG_STORE_ROW);
	}
	sort_for_chain(work, rows, passes);
	hwc_predict_aggregates(work, rows * sets, groups);
	hwc_predict_output(work, groups);
}

void
hwc_predict_batch_agg(HwcWork *work)
{
	List *keys = ((const HwcAggPlan *) work->data)->keys;
	bool is_sorted = ((const HwcAggPlan *) work->data)->strategy == AGG_SORTED;
	double passes = Max(work->request.loops, 1) * work->request.fraction;
	double rows = is_sorted ? hwc_predict_streaming_child(work) : read_whole_child(work, &passes);
	double groups;
	ListCell *cell;

	rows *= Max(list_length(((const HwcAggPlan *) work->data)->sets), 1);
	groups = count_groups(work, Max(((const HwcAggPlan *) work->data)->groups, 1), passes, rows);
	foreach(cell, keys)
		hwc_predict_key(work, exprType(lfirst(cell)), is_sorted ? 2 * rows : rows);
	if (keys != NIL)
	{
		double group_bytes = work->plan->plan_width + 2 * sizeof(Datum);
		double spilled = is_sorted ? 0
								   : hash_groups(work, rows, groups / passes * group_bytes,
												 linitial(keys), HWC_ACCESS_PREFETCHED);

		hwc_formula_execute(work->formula, rows + spilled, "rows grouped", HWC_FIG_BATCH_GROUP_ROW);
		hwc_formula_execute(work->formula, groups + spilled, "rows inserted",
							HWC_FIG_BATCH_BUILD_ROW);
	}
	hwc_predict_aggregates(work, rows, groups);
	hwc_predict_output(work, groups);
}
