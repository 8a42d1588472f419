/*
 * operations.c
 *	  Which of the machine's figures prices each kind of operation.
 */
#include "postgres.h"

#include "cost/operations.h"

static const struct
{
	const char *noun;
	HwcFigure by_row;
	HwcFigure by_batch;
} prices[] = {
	[HWC_OPERATION_SIMPLE] = {"operators", HWC_FIG_OPERATOR, HWC_FIG_BATCH_OPERATOR},
	[HWC_OPERATION_NUMERIC] = {"numeric operators", HWC_FIG_NUMERIC, HWC_FIG_BATCH_NUMERIC},
	[HWC_OPERATION_STRING] = {"string operators", HWC_FIG_TEXT, HWC_FIG_BATCH_TEXT},
	[HWC_OPERATION_PATTERN] = {"patterns", HWC_FIG_PATTERN, HWC_FIG_BATCH_PATTERN},
	[HWC_OPERATION_CALENDAR] = {"calendar functions", HWC_FIG_CALENDAR, HWC_FIG_BATCH_TEXT},
};

void
hwc_cost_operations(HwcFormula *formula, HwcOperation operation, double count, bool has_kernel)
{
	/* Cached numerics are integers already, and only need a check for overflow. */
	if (has_kernel && operation == HWC_OPERATION_NUMERIC && formula->has_encoded_values)
	{
		operation = HWC_OPERATION_SIMPLE;
		count *= 2;
	}
	hwc_formula_execute(formula, count, prices[operation].noun,
						has_kernel ? prices[operation].by_batch : prices[operation].by_row);
}

void
hwc_cost_keys(HwcFormula *formula, const HwcKeyCounts *keys, double rows, bool batched)
{
	for (int operation = 0; operation < HWC_NUM_OPERATIONS; operation++)
		if (keys->of[operation] > 0)
			hwc_cost_operations(formula, operation, rows * keys->of[operation], batched);
}
