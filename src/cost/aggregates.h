/*
 * aggregates.h
 *	  The cost of forming groups, and of advancing aggregates.
 */
#ifndef HWC_COST_AGGREGATES_H
#define HWC_COST_AGGREGATES_H

#include "cost/operations.h"

/* A hash table of groups, which sends the rows of those that do not fit to disk */
typedef struct HwcGroupTableFigures
{
	double rows;
	double width;	 /* of those rows */
	double bytes;	 /* that all groups would take */
	double memory;	 /* the limit */
	double in_order; /* 0 to 1: how closely the rows are sorted by their first key */
	HwcAccess access;
} HwcGroupTableFigures;

typedef struct HwcGroupingFigures
{
	double rows;
	double sets; /* grouping sets, each of which takes every row; at least 1 */
	double groups;
	double passes; /* over the input */
	HwcKeyCounts keys;
	bool sorted; /* does it only compare each row with the one before? */
	bool hashed;
	double in_order; /* as for the table */
	double input_width;
	double width; /* of a group's result */
	double memory;

	/* For core's node alone */
	double state_bytes; /* of a group */
	int further_sorts;	/* of all rows, for grouping sets */
} HwcGroupingFigures;

/* How an aggregate's values meet its DISTINCT or ORDER BY */
typedef enum HwcValueOrdering
{
	HWC_VALUES_UNORDERED,
	HWC_VALUES_PRESORTED,
	HWC_VALUES_SORTED_BY_CORE,
	HWC_VALUES_SORTED_IN_BATCHES,
	HWC_VALUES_HASHED
} HwcValueOrdering;

typedef struct HwcAggregateFigures
{
	bool batched;
	double rows;
	double groups;
	HwcOperation operation; /* on its first argument */
	int arguments;
	bool has_kernel;
	bool is_ordered_set;
	bool has_internal_state;
	HwcValueOrdering ordering;
	double memory;
} HwcAggregateFigures;

/* Returns the rows that go to disk first. */
extern double hwc_cost_group_table(HwcFormula *formula, const HwcGroupTableFigures *table);

extern void hwc_cost_grouping(HwcFormula *formula, const HwcGroupingFigures *grouping);
extern void hwc_cost_batch_grouping(HwcFormula *formula, const HwcGroupingFigures *grouping);

/* One transition state, in either kind of node. */
extern void hwc_cost_aggregate(HwcFormula *formula, const HwcAggregateFigures *aggregate);

#endif
