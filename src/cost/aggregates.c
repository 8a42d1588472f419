/*
 * aggregates.c
 *	  Formulas for Agg and HwcAgg.
 */
#include "postgres.h"

#include <math.h>

#include "cost/aggregates.h"

/* The cached codes of so few keys lead straight to their groups, without hashing. */
#define DIRECT_GROUPS 256

double
hwc_cost_group_table(HwcFormula *formula, const HwcGroupTableFigures *table)
{
	double spilled = table->rows * (1 - hwc_share(table->memory, table->bytes));
	double bytes = Min(table->bytes, table->memory);

	/* Each row loads its bucket and its group. */
	hwc_formula_random(formula, 2 * table->rows * (1 - table->in_order * 0.75), bytes,
					   table->access);
	hwc_formula_allocate(formula, bytes, table->access);
	hwc_formula_spill(formula, spilled * table->width);
	return spilled;
}

static double
hash_groups(HwcFormula *formula, const HwcGroupingFigures *grouping, double group_bytes,
			HwcAccess access)
{
	HwcGroupTableFigures table = {.rows = grouping->rows * grouping->sets,
								  .width = grouping->input_width,
								  .bytes = grouping->groups / grouping->passes * group_bytes,
								  .memory = grouping->memory,
								  .in_order = grouping->in_order,
								  .access = access};

	return hwc_cost_group_table(formula, &table);
}

/* Core's sort of rows that it has stored, in sets of the given size. */
static void
compare_rows(HwcFormula *formula, double rows, double size)
{
	double comparisons = rows * log2(Max(size, 2));

	hwc_formula_execute(formula, comparisons, "comparisons", HWC_FIG_COMPARISON);
	hwc_formula_mispredict(formula, comparisons / 2);
}

void
hwc_cost_grouping(HwcFormula *formula, const HwcGroupingFigures *grouping)
{
	double rows = grouping->rows;

	hwc_cost_keys(formula, &grouping->keys, rows * grouping->sets * (grouping->sorted ? 1 : 2),
				  false);
	if (grouping->hashed)
	{
		double spilled = hash_groups(
			formula, grouping, grouping->width + 2 * HWC_TUPLE_OVERHEAD + grouping->state_bytes,
			HWC_ACCESS_DEPENDENT);

		hwc_formula_execute(formula, rows * grouping->sets + spilled, "rows grouped",
							HWC_FIG_GROUP_ROW);
		hwc_formula_execute(formula, 2 * (grouping->groups + spilled), "rows stored or read",
							HWC_FIG_STORE_ROW);
	}
	else
	{
		hwc_formula_execute(formula, rows, "rows", HWC_FIG_ROW);
		hwc_formula_execute(formula, grouping->groups, "groups", HWC_FIG_STORE_ROW);
	}
	for (int s = 0; s < grouping->further_sorts; s++)
	{
		hwc_formula_execute(formula, 2 * rows, "rows stored or read", HWC_FIG_STORE_ROW);
		compare_rows(formula, rows, rows / grouping->passes);
	}
}

void
hwc_cost_batch_grouping(HwcFormula *formula, const HwcGroupingFigures *grouping)
{
	double rows = grouping->rows * grouping->sets;
	double spilled = 0;

	if (grouping->keys.all == 0)
		return;
	hwc_cost_keys(formula, &grouping->keys, grouping->sorted ? 2 * rows : rows, true);
	if (grouping->hashed)
		spilled = hash_groups(formula, grouping, grouping->width + 2 * sizeof(Datum),
							  HWC_ACCESS_PREFETCHED);
	hwc_formula_execute(formula, rows + spilled, "rows grouped",
						formula->has_encoded_values && grouping->groups <= DIRECT_GROUPS
							? HWC_FIG_BATCH_COLUMN
							: HWC_FIG_BATCH_GROUP_ROW);
	hwc_formula_execute(formula, grouping->groups + spilled, "rows inserted",
						HWC_FIG_BATCH_BUILD_ROW);
}

static void
order_values(HwcFormula *formula, const HwcAggregateFigures *aggregate)
{
	double rows = aggregate->rows;

	if (aggregate->ordering == HWC_VALUES_SORTED_IN_BATCHES)
	{
		double bytes = rows * (1 + aggregate->arguments) * sizeof(Datum);
		bool spills = 2 * bytes > aggregate->memory;

		hwc_formula_execute(formula, rows * (spills ? 3 : 1.5), "rows sorted",
							HWC_FIG_BATCH_SORT_ROW);
		hwc_formula_spill(formula, spills ? bytes : 0);
	}
	else if (aggregate->ordering == HWC_VALUES_HASHED)
	{
		hwc_formula_execute(formula, rows, "distinct values", HWC_FIG_BATCH_BUILD_ROW);
		hwc_formula_random(formula, 2 * rows, rows * sizeof(Datum), HWC_ACCESS_PREFETCHED);
	}
	else if (aggregate->ordering == HWC_VALUES_SORTED_BY_CORE)
	{
		hwc_formula_execute(formula, rows, "rows stored", HWC_FIG_STORE_ROW);
		compare_rows(formula, rows, rows / Max(aggregate->groups, 1));
	}
	hwc_cost_operations(formula, aggregate->operation, rows, aggregate->batched);
}

void
hwc_cost_aggregate(HwcFormula *formula, const HwcAggregateFigures *aggregate)
{
	bool has_kernel = aggregate->has_kernel;
	double rows = aggregate->rows;

	if (!has_kernel && !(aggregate->batched && aggregate->is_ordered_set))
		hwc_formula_execute(formula, rows, "aggregate steps", HWC_FIG_AGGREGATE);
	if (has_kernel || aggregate->operation != HWC_OPERATION_SIMPLE)
		hwc_cost_operations(formula, aggregate->operation, has_kernel ? rows : rows / 2,
							has_kernel);

	/* Such a state is allocated for each group, and turned into a value at its end. */
	if (aggregate->has_internal_state)
		hwc_cost_operations(formula, HWC_OPERATION_NUMERIC,
							aggregate->groups * (has_kernel ? 1 : 4), false);
	if (aggregate->ordering != HWC_VALUES_UNORDERED)
		order_values(formula, aggregate);
}
