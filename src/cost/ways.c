/*
 * ways.c
 *	  Prices for single steps, by which a node can add up what it has done and what is left.
 *
 * The counts come from the node and not from a clock, so a query chooses alike on a busy machine.
 * A relation that fits in shared buffers is taken to be there, as it is once a query has recurred.
 */
#include "postgres.h"

#include "cost/ways.h"

/* Finding a key on its leaf: from a guess of its place, or by core's binary search. */
#define GUESSED_SEARCH_MISSES 5
#define BINARY_SEARCH_MISSES 8

/* Core pins and locks the inner pages too. */
#define USUAL_LEVELS 3

/* Copying a TID from a leaf, and sorting it */
#define VALUES_PER_ENTRY 6

/* A cached row is tested, and now and then loaded. */
#define CACHED_VALUES_PER_ROW 2

/* Kept rows are sorted by their hash values, and for a range by comparisons too. */
#define SORTS_FOR_RANGES 4

/* A search of them takes as long as so many of a hash join's. */
#define PROBES_PER_SEARCH 3

static HwcFormula *
start(HwcFormula *formula)
{
	hwc_formula_init(formula, hwc_figures());
	return formula;
}

static double
price_visit(const HwcRelationSize *relation, double misses, HwcAccess access, double buffers)
{
	HwcFormula formula;

	hwc_formula_execute(start(&formula), 1, "pages", HWC_FIG_BUFFER);
	hwc_formula_random(&formula, misses, relation->pages * BLCKSZ, access);
	hwc_formula_random(&formula, 1, relation->pages * BLCKSZ, HWC_ACCESS_DEPENDENT);
	hwc_formula_read(&formula, (1 - hwc_share(buffers, relation->pages)) * BLCKSZ);
	return hwc_formula_ns(&formula);
}

static double
price_tuple(const HwcRelationSize *table)
{
	double bytes = table->pages * BLCKSZ;
	HwcFormula formula;

	hwc_formula_execute(start(&formula), 1, "index entries", HWC_FIG_BATCH_INDEX_ROW);
	hwc_formula_stream(&formula, bytes / table->tuples, bytes);
	return hwc_formula_ns(&formula);
}

HwcLookUpPrices
hwc_price_look_ups(const HwcRelationSize *table, const HwcRelationSize *index, bool is_direct,
				   double buffers)
{
	const double *figures = hwc_figures()->values;
	HwcLookUpPrices prices = {.entry = VALUES_PER_ENTRY * figures[HWC_FIG_BATCH_COLUMN],
							  .page = price_visit(table, 3, HWC_ACCESS_PREFETCHED, buffers),
							  .tuple = price_tuple(table)};

	prices.is_direct = is_direct;
	if (is_direct)
	{
		prices.search = figures[HWC_FIG_BATCH_INDEX_SEARCH];
		prices.leaf = price_visit(index, GUESSED_SEARCH_MISSES, HWC_ACCESS_PREFETCHED, buffers);
	}
	else
	{
		prices.search = figures[HWC_FIG_INDEX_SEARCH] + USUAL_LEVELS * figures[HWC_FIG_BUFFER];
		prices.leaf = price_visit(index, BINARY_SEARCH_MISSES, HWC_ACCESS_DEPENDENT, buffers);
	}
	return prices;
}

/*
 * hwc's reader visits little but leaves, and one serves neighbouring keys.  Core's visits beyond a
 * descent are a walk along the leaves, or more descents in a skip scan.
 */
double
hwc_price_counted(const HwcLookUpPrices *prices, const HwcLookUpCounts *counts)
{
	double further = Max(counts->index_pages - (USUAL_LEVELS + 1) * counts->searches, 0);
	double index_ns = prices->is_direct
						  ? counts->index_pages * prices->leaf
						  : counts->searches * prices->leaf + further * hwc_price_of_search(prices);

	return counts->searches * prices->search + index_ns + counts->entries * prices->entry +
		   counts->pages * prices->page + counts->tuples * prices->tuple;
}

double
hwc_price_pass(const HwcRelationSize *table, double cached_share, double buffers)
{
	HwcScanFigures scan = {.batched = true, .loops = 1, .processes = 1, .buffers = buffers};
	HwcCachedFigures cached = {
		.share = cached_share, .all_visible = table->all_visible, .row_bytes = sizeof(int32)};
	double cached_rows = cached_share * table->tuples;
	HwcFormula formula;

	hwc_cost_cached_scan(start(&formula), &scan, table, &cached, table->tuples);
	hwc_formula_execute(&formula, CACHED_VALUES_PER_ROW * cached_rows, "cached values",
						HWC_FIG_CACHED_VALUE);
	hwc_cost_table_scan(&formula, &scan, table, table->tuples - cached_rows);
	hwc_formula_execute(&formula, 2 * (table->tuples - cached_rows), "values",
						HWC_FIG_BATCH_COLUMN);
	return hwc_formula_ns(&formula);
}

double
hwc_price_keeping(double rows, bool is_sorted)
{
	const double *figures = hwc_figures()->values;

	return rows * (figures[HWC_FIG_BATCH_BUILD_ROW] +
				   (is_sorted ? SORTS_FOR_RANGES : 1) * figures[HWC_FIG_BATCH_SORT_ROW]);
}

double
hwc_price_sweeping(void)
{
	return hwc_figures()->values[HWC_FIG_BATCH_PROBE_ROW];
}

double
hwc_price_probe(double matches)
{
	return (PROBES_PER_SEARCH + matches) * hwc_figures()->values[HWC_FIG_BATCH_PROBE_ROW];
}
