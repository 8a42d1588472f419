/*
 * joins.c
 *	  Formulas for joins.
 */
#include "postgres.h"

#include "cost/joins.h"

/* What a row takes in HwcRadixJoin's table, beyond its values. */
#define BATCH_ENTRY_OVERHEAD 12

/* The same in HwcLoopJoin, with its index. */
#define SEARCH_ENTRY_OVERHEAD 64

/* Packing so many bytes of a string takes as long as packing one number. */
#define BYTES_PER_VALUE 4

/* A hash table, as one process sees it. */
/* The table of one partition of an exchange */
#define PARTITION_BYTES (512.0 * 1024)

/* Setting up a shared build, and waiting at its barriers, beside the launch of workers */
#define SHARING_PER_LAUNCH 0.05

typedef struct Table
{
	double bytes;
	double spilled; /* share */
} Table;

static Table
table_of(const HwcBuildFigures *inner, double row_bytes)
{
	double bytes = inner->rows / Max(inner->builds / inner->sharers, 1) * row_bytes;
	double limit = inner->memory * inner->sharers;

	return (Table){.bytes = Min(bytes, limit), .spilled = 1 - hwc_share(limit, bytes)};
}

static double
core_row_bytes(const HwcBuildFigures *inner)
{
	return MAXALIGN((Size) inner->width) + HWC_TUPLE_OVERHEAD;
}

void
hwc_cost_hash(HwcFormula *formula, const HwcBuildFigures *inner)
{
	double row_bytes = core_row_bytes(inner);
	Table table = table_of(inner, row_bytes);
	double spilled = inner->rows * table.spilled;

	hwc_formula_execute(formula, inner->rows + spilled, "rows inserted", HWC_FIG_BUILD_ROW);
	hwc_formula_random(formula, inner->rows / 2, table.bytes / row_bytes * sizeof(void *),
					   HWC_ACCESS_DEPENDENT);
	hwc_formula_allocate(formula, table.bytes, HWC_ACCESS_DEPENDENT);
	hwc_formula_spill(formula, spilled * (row_bytes - 2 * sizeof(void *)));
}

void
hwc_cost_hash_join(HwcFormula *formula, const HwcBuildFigures *inner, const HwcProbeFigures *outer)
{
	double row_bytes = core_row_bytes(inner);
	Table table = table_of(inner, row_bytes);
	double probes = outer->rows;
	double spilled = probes * table.spilled;

	/* Equal keys in a row find the bucket and its chain in the cache. */
	double cold = outer->in_order * Min(probes, Max(inner->rows, probes / 4)) +
				  (1 - outer->in_order) * probes;

	hwc_formula_execute(formula, probes, "probes", HWC_FIG_PROBE_ROW);
	hwc_formula_mispredict(formula, cold);

	/* The bucket, then a chain of about half an entry besides the matches. */
	hwc_formula_random(formula, cold, table.bytes / row_bytes * sizeof(void *),
					   HWC_ACCESS_DEPENDENT);
	hwc_formula_random(formula, cold / 2 + outer->pairs * hwc_share(cold, probes), table.bytes,
					   HWC_ACCESS_DEPENDENT);

	hwc_formula_execute(formula, 2 * spilled, "rows stored or read", HWC_FIG_STORE_ROW);
	hwc_formula_spill(formula, spilled * (outer->width + 3 * sizeof(void *)));
}

/* The rows are collected in private memory first, and then copied. */
static void
cost_shared_table(HwcFormula *formula, const HwcBuildFigures *inner, double bytes)
{
	hwc_formula_allocate(formula, bytes, HWC_ACCESS_PREFETCHED);
	hwc_formula_execute(formula, 2 * inner->rows, "rows copied", HWC_FIG_BATCH_COLUMN);
}

/* Each value is packed, and read back.  A scan may list columns that the width leaves out. */
static void
cost_exchanges(HwcFormula *formula, const HwcBuildFigures *inner, const HwcProbeFigures *outer)
{
	double bytes = inner->rows * inner->width + outer->rows * outer->width;
	double values = inner->rows * Min(inner->columns, inner->width / sizeof(int32)) +
					outer->rows * Min(outer->columns, outer->width / sizeof(int32));

	hwc_formula_execute(formula, 2 * values, "values moved", HWC_FIG_BATCH_COLUMN);
	hwc_formula_allocate(formula, Min(bytes, inner->pool), HWC_ACCESS_PREFETCHED);
	hwc_formula_spill(formula, bytes - inner->pool);
}

void
hwc_cost_batch_join(HwcFormula *formula, const HwcBuildFigures *inner, const HwcProbeFigures *outer)
{
	Table table = table_of(inner, inner->width + BATCH_ENTRY_OVERHEAD);

	if (inner->is_exchanged || (inner->sharers > 1 && table.spilled > 0))
	{
		cost_exchanges(formula, inner, outer);
		table = (Table){.bytes = Min(table.bytes, PARTITION_BYTES)};
	}
	else if (inner->sharers > 1)
		cost_shared_table(formula, inner, table.bytes);
	if (inner->sharers > 1)
		hwc_formula_execute(formula, inner->sharers * SHARING_PER_LAUNCH, "shared builds",
							HWC_FIG_WORKER_START);

	hwc_formula_execute(formula, inner->rows * (1 + table.spilled), "rows inserted",
						HWC_FIG_BATCH_BUILD_ROW);
	hwc_formula_execute(formula, inner->rows * Max(inner->columns, inner->width / BYTES_PER_VALUE),
						"values", HWC_FIG_BATCH_COLUMN);
	hwc_formula_allocate(formula, table.bytes * Max(inner->tables, 1), HWC_ACCESS_PREFETCHED);

	hwc_formula_execute(formula, outer->rows * (1 + table.spilled), "probes",
						HWC_FIG_BATCH_PROBE_ROW);

	/* Partitioning, where the join chooses it, costs about as much as the misses it saves. */
	hwc_formula_random(formula, inner->rows + (outer->rows + outer->pairs) * (1 - outer->in_order),
					   table.bytes, HWC_ACCESS_PREFETCHED);

	/* Core spills an outer row whole.  Here each value is packed, and read back. */
	hwc_formula_execute(formula, 2 * table.spilled * outer->rows * outer->columns, "values",
						HWC_FIG_BATCH_COLUMN);
	hwc_formula_spill(formula,
					  table.spilled * (inner->rows * inner->width + outer->rows * outer->width));
}

/* Inner rows that do not fit pass by each chunk of outer rows, which takes half the memory. */
double
hwc_search_join_passes(const HwcSearchFigures *join)
{
	double inner_bytes =
		join->inner_rows / Max(join->reads, 1) * (join->inner_width + SEARCH_ENTRY_OVERHEAD);

	if (join->merges || inner_bytes <= join->memory)
		return 1;
	return 1 + join->outer_rows * (join->outer_width + SEARCH_ENTRY_OVERHEAD) / (join->memory / 2);
}

void
hwc_cost_search_join(HwcFormula *formula, const HwcSearchFigures *join)
{
	double inner_bytes = join->inner_rows * join->inner_width;
	double passes = hwc_search_join_passes(join);
	bool spills = passes > 1;
	bool keeps_outer = join->merges || spills;

	hwc_formula_execute(formula, join->inner_rows * join->inner_columns * passes, "values",
						HWC_FIG_BATCH_COLUMN);
	hwc_formula_execute(formula,
						(keeps_outer ? join->outer_rows : join->inner_rows) * join->indexes,
						"rows indexed", HWC_FIG_BATCH_BUILD_ROW);
	hwc_formula_execute(
		formula, (keeps_outer ? join->inner_rows * passes : join->outer_rows) * join->indexes,
		"probes", HWC_FIG_BATCH_PROBE_ROW);
	hwc_formula_spill(formula, spills ? inner_bytes : 0);
	hwc_formula_read(formula, inner_bytes * (passes - 1));
}

void
hwc_cost_merge_join(HwcFormula *formula, double outer_rows, double inner_rows)
{
	hwc_formula_execute(formula, outer_rows + inner_rows, "rows merged", HWC_FIG_PROBE_ROW);
}

void
hwc_cost_loop(HwcFormula *formula, double outer_rows, bool batched)
{
	hwc_formula_execute(formula, outer_rows, "loops",
						batched ? HWC_FIG_BATCH_PROBE_ROW : HWC_FIG_STORE_ROW);
}

/* A match comes soon with an index, and half way without.  A row that has none reads it all. */
double
hwc_share_until_match(double matched, double inner_rows, bool has_index)
{
	return matched * (has_index ? hwc_share(2, inner_rows + 1) : 0.5) + (1 - matched);
}

void
hwc_cost_pairs(HwcFormula *formula, const HwcPairFigures *result)
{
	if (result->batched)
		hwc_formula_execute(formula, result->pairs * result->columns, "values",
							HWC_FIG_BATCH_COLUMN);
	else
	{
		hwc_formula_execute(formula, result->pairs, "pairs", HWC_FIG_ROW);
		hwc_formula_execute(formula, result->returned * result->columns, "columns", HWC_FIG_COLUMN);
	}
}

void
hwc_cost_rejected_pairs(HwcFormula *formula, double pairs, int columns)
{
	hwc_formula_add(formula, pairs, "rejected pairs",
					(1 + columns) * formula->figures[HWC_FIG_BATCH_COLUMN], HWC_CAUSE_EXECUTING);
}
