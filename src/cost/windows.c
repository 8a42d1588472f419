/*
 * windows.c
 *	  Formulas for WindowAgg and HwcWindow.
 */
#include "postgres.h"

#include "cost/windows.h"

static double
numeric_results(const HwcWindowFigures *window)
{
	return window->frame_is_partition ? 0 : window->rows * window->numeric_aggregates;
}

void
hwc_cost_window(HwcFormula *formula, const HwcWindowFigures *window)
{
	/* Each row that enters or leaves a frame is fetched from the store again. */
	int steps = 3 * window->aggregates + window->functions + 2 * window->value_functions;

	hwc_formula_execute(formula, 2 * window->rows, "rows stored or read", HWC_FIG_STORE_ROW);
	hwc_formula_execute(formula, window->rows * steps, "window steps", HWC_FIG_STORE_ROW);
	hwc_cost_operations(formula, HWC_OPERATION_NUMERIC, 4 * numeric_results(window), false);
}

void
hwc_cost_batch_window(HwcFormula *formula, const HwcWindowFigures *window)
{
	hwc_cost_keys(formula, &window->keys, window->rows, true);
	hwc_formula_execute(formula, window->rows * (2 + window->columns), "values",
						HWC_FIG_BATCH_COLUMN);
	hwc_formula_execute(formula, window->rows * (window->aggregates + window->functions),
						"window steps", HWC_FIG_BATCH_GROUP_ROW);
	hwc_cost_operations(formula, HWC_OPERATION_NUMERIC, numeric_results(window), false);
}
