/*
 * sorts.c
 *	  Formulas for Sort, Incremental Sort and HwcSort.
 */
#include "postgres.h"

#include <math.h>

#include "cost/aggregates.h"
#include "cost/sorts.h"

/* A value from core is found in its tuple, copied to a batch, and measured there. */
#define UNPACKING_STEPS 3

/* Core's array of keys and pointers, for each row. */
#define SORT_ENTRY_BYTES 24

/* The planner's guess at the size of an Incremental Sort's groups is not in the plan. */
#define INCREMENTAL_GROUP_ROWS 32

/* Nor is the number of a window's partitions: the share of rows that are among their first. */
#define SIFTED_SHARE 0.25

/* Sorting a row that is one word takes this share of the time for any other with a short key. */
#define COMPACT_SHARE 0.25

/* What a sort has to do, in one process and one pass over its input. */
typedef struct Sorting
{
	double rows; /* in all passes */
	double kept; /* that a bound does not discard at once */
	double size; /* of one sorted set */
} Sorting;

static Sorting
sorting_of(const HwcSortFigures *sort)
{
	double passes = sort->passes;
	Sorting sorting = {.rows = sort->rows, .kept = sort->rows, .size = sort->rows / passes};

	if (sort->incremental)
		sorting.size = Min(sorting.size, INCREMENTAL_GROUP_ROWS);
	else if (sort->bounded && 2 * sort->returned < sort->rows)
	{
		/* Of rows in random order, this many are among the best so far when they arrive. */
		sorting.size = Max(sort->returned / passes, 1);
		sorting.kept =
			Min(passes * sorting.size * (1 + log(sort->rows / passes / sorting.size)), sort->rows);
	}
	sorting.size = Max(sorting.size, 2);
	return sorting;
}

void
hwc_cost_sort(HwcFormula *formula, const HwcSortFigures *sort)
{
	Sorting sorting = sorting_of(sort);
	double levels = sort->in_order ? 0 : log2(sorting.size);
	double comparisons = sorting.rows + sorting.kept * levels;
	double row_bytes = MAXALIGN((Size) sort->width) + HWC_TUPLE_OVERHEAD;
	double bytes = Min(sorting.size * (row_bytes + SORT_ENTRY_BYTES), sort->memory);

	/* Further keys exist because the first has ties, and those need the rows themselves. */
	double ties = sort->keys.all > 1 ? sorting.kept * levels / 3 : 0;

	hwc_formula_execute(formula, sorting.rows, "rows stored", HWC_FIG_STORE_ROW);
	hwc_formula_execute(formula, comparisons, "comparisons", HWC_FIG_COMPARISON);
	hwc_formula_mispredict(formula, sorting.kept * levels / 2);
	hwc_formula_execute(formula, ties, "ties", HWC_FIG_ROW);
	if (sort->collated)
		hwc_formula_execute(formula, comparisons, "collated comparisons", HWC_FIG_COLLATION);
	else if (sort->by_string)
		hwc_cost_operations(formula, HWC_OPERATION_STRING, ties + comparisons / 3, false);

	/* The rows are read back in an order that is not that of their addresses. */
	hwc_formula_random(formula, sort->in_order ? 0 : Min(sort->returned, sorting.kept), bytes,
					   HWC_ACCESS_DEPENDENT);
	hwc_formula_allocate(formula, bytes, HWC_ACCESS_DEPENDENT);
	if (bytes >= sort->memory)
	{
		hwc_formula_execute(formula, sorting.rows, "rows stored", HWC_FIG_STORE_ROW);
		hwc_formula_spill(formula, sorting.rows * (sort->width + 2 * sizeof(Datum)));
	}
}

/* Returns what is left for the sorter to do. */
static Sorting
sift_groups(HwcFormula *formula, const HwcSortFigures *sort, const HwcSieveFigures *sieve)
{
	Sorting all = sorting_of(sort);
	double expected = sieve->expected > 0 ? sieve->expected : all.size * SIFTED_SHARE;
	double share =
		sieve->measured ? hwc_share(sort->returned, all.rows) : hwc_share(expected, all.size);
	HwcGroupTableFigures table = {.rows = all.rows,
								  .width = sieve->input_width,
								  .bytes = share * all.size * (sort->width + HWC_TUPLE_OVERHEAD),
								  .memory = sieve->memory,
								  .access = HWC_ACCESS_PREFETCHED};
	double spilled = hwc_cost_group_table(formula, &table);

	hwc_formula_execute(formula, all.rows + spilled, "rows grouped", HWC_FIG_BATCH_GROUP_ROW);
	hwc_formula_execute(formula, sqrt(share) * all.rows, "rows stored", HWC_FIG_STORE_ROW);
	return (Sorting){
		.rows = share * all.rows, .kept = share * all.kept, .size = Max(share * all.size, 2)};
}

/* The words are sorted and read in sequence, and there is nothing else to a row. */
static void
cost_compact_sort(HwcFormula *formula, const HwcSortFigures *sort, Sorting sorting)
{
	double bytes = sorting.size * sizeof(uint64);

	hwc_formula_execute(formula, 2 * sorting.rows * sort->columns, "values",
						HWC_FIG_BATCH_OPERATOR);
	hwc_formula_execute(formula, sort->in_order ? 0 : sorting.rows * COMPACT_SHARE, "rows sorted",
						HWC_FIG_BATCH_SORT_ROW);
	hwc_formula_allocate(formula, Min(bytes, sort->memory / 2), HWC_ACCESS_PREFETCHED);
	if (bytes > sort->memory / 2)
		hwc_formula_spill(formula, sorting.rows * sizeof(uint64));
}

double
hwc_cost_batch_sort(HwcFormula *formula, const HwcSortFigures *sort, const HwcSieveFigures *sieve)
{
	Sorting sorting = sieve ? sift_groups(formula, sort, sieve) : sorting_of(sort);
	double returned = sieve ? Min(sort->returned, sorting.rows) : sort->returned;
	double bytes = Min(sorting.size * (sort->width + 2 * sizeof(Datum)), sort->memory);
	bool cramped = sort->memory < HWC_SORT_MIN_AMPLE_KB * 1024.0 && bytes >= sort->memory;

	if (sort->is_compact)
	{
		cost_compact_sort(formula, sort, sorting);
		return returned;
	}
	hwc_cost_keys(formula, &sort->keys, sorting.rows + sorting.kept, true);

	/* Core moves a row whole.  Here each value is measured and copied in, then found and read. */
	hwc_formula_execute(
		formula, (sorting.rows + (cramped ? 6 : 2) * sorting.kept + 2 * returned) * sort->columns,
		"values", HWC_FIG_BATCH_COLUMN);
	hwc_formula_stream(formula, 2 * sorting.kept * sort->width, bytes);
	if (!sort->in_order)
	{
		/* Each further key adds about half as many passes as the first. */
		hwc_formula_execute(formula, sorting.kept * (sort->keys.all + 1) / 2, "rows sorted",
							HWC_FIG_BATCH_SORT_ROW);
		hwc_formula_stream(formula, 4 * sorting.kept * sizeof(Datum), bytes);
		hwc_formula_random(formula, sort->columns > 1 ? returned : 0, bytes, HWC_ACCESS_PREFETCHED);
	}

	/* The order of most strings can be guessed, and then takes one comparison each to check. */
	if (sort->collated)
		hwc_formula_execute(formula, 1.5 * sorting.kept, "collated comparisons", HWC_FIG_COLLATION);
	hwc_formula_allocate(formula, bytes, HWC_ACCESS_PREFETCHED);
	if (bytes >= sort->memory)
	{
		hwc_formula_execute(formula, sorting.rows, "rows merged", HWC_FIG_BATCH_SORT_ROW);
		hwc_formula_spill(formula, sorting.rows * sort->width);
	}
	return returned;
}

void
hwc_cost_sort_unpacking(HwcFormula *formula, double values)
{
	hwc_formula_execute(formula, values * UNPACKING_STEPS, "columns", HWC_FIG_COLUMN);
}

/* Each row is compared "levels" times.  Further keys exist because the first has ties. */
static void
cost_comparisons(HwcFormula *formula, double rows, double levels, HwcOrderFigures keys,
				 HwcFigure by_words)
{
	if (keys.collated)
		hwc_formula_execute(formula, rows * levels, "collated comparisons", HWC_FIG_COLLATION);
	else if (keys.is_opaque)
		hwc_formula_execute(formula, rows * levels, "comparisons", HWC_FIG_ROW);
	else
		hwc_formula_execute(formula, rows * levels, "comparisons", by_words);
	hwc_formula_execute(formula, keys.by_string ? 2 * rows : 0, "strings", HWC_FIG_BATCH_TEXT);
	hwc_formula_execute(formula, keys.keys > 1 ? rows * (levels + keys.keys) : 0, "ties",
						HWC_FIG_COMPARISON);
}

/* Only two streams are merged without branches. */
void
hwc_cost_batch_merge(HwcFormula *formula, double rows, double streams, int columns,
					 HwcOrderFigures keys)
{
	if (streams < 2)
		return;
	cost_comparisons(formula, rows, log2(streams), keys, HWC_FIG_COMPARISON);
	hwc_formula_mispredict(formula, streams > 2 ? rows * log2(streams) / 2 : 0);
	hwc_formula_execute(formula, rows * columns, "values merged", HWC_FIG_BATCH_COLUMN);
}

void
hwc_cost_ranges(HwcFormula *formula, const HwcRangeFigures *ranges)
{
	double bytes = ranges->rows * ranges->width;

	cost_comparisons(formula, ranges->rows, log2(ranges->ranges), ranges->keys,
					 HWC_FIG_BATCH_OPERATOR);
	hwc_formula_execute(formula, ranges->rows * ranges->columns, "values kept",
						HWC_FIG_BATCH_COLUMN);
	hwc_formula_allocate(formula, fmin(bytes, ranges->memory), HWC_ACCESS_DEPENDENT);
	hwc_formula_spill(formula, bytes - ranges->memory);
}
