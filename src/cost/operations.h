/*
 * operations.h
 *	  The cost of operators and of hashing or comparing keys, by the kind of their values.
 */
#ifndef HWC_COST_OPERATIONS_H
#define HWC_COST_OPERATIONS_H

#include "cost/formula.h"

typedef enum HwcOperation
{
	HWC_OPERATION_SIMPLE,
	HWC_OPERATION_NUMERIC,
	HWC_OPERATION_STRING,
	HWC_OPERATION_PATTERN,
	HWC_OPERATION_CALENDAR,
	HWC_NUM_OPERATIONS
} HwcOperation;

/* The keys of a sort, a grouping or a window */
typedef struct HwcKeyCounts
{
	int all;
	int of[HWC_NUM_OPERATIONS];
} HwcKeyCounts;

extern void hwc_cost_operations(HwcFormula *formula, HwcOperation operation, double count,
								bool has_kernel);

/* Hashes or compares each key once for each row. */
extern void hwc_cost_keys(HwcFormula *formula, const HwcKeyCounts *keys, double rows, bool batched);

#endif
