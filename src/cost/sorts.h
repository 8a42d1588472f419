/*
 * sorts.h
 *	  The cost of sorting.
 */
#ifndef HWC_COST_SORTS_H
#define HWC_COST_SORTS_H

#include "cost/operations.h"

/* With less work_mem than this, a merge in HwcSort takes few runs and few rows at a time. */
#define HWC_SORT_MIN_AMPLE_KB 256

typedef struct HwcSortFigures
{
	double rows;
	double passes; /* over the input */
	double returned;
	bool bounded; /* does the sort know beforehand how many rows it will return? */
	bool incremental;
	HwcKeyCounts keys;
	bool in_order;	 /* do the rows arrive sorted? */
	bool by_string;	 /* is the first key a string, */
	bool collated;	 /* and in another collation than C? */
	bool is_compact; /* is each row likely to fit one word? */
	double width;
	int columns;
	double memory; /* the limit */
} HwcSortFigures;

/* The hash table in which HwcSort keeps only the first rows of each group */
typedef struct HwcSieveFigures
{
	double expected; /* rows that it lets through in one pass; 0 if unknown */
	bool measured;	 /* if so, the sort's returned rows are what it let through */
	double input_width;
	double memory;
} HwcSieveFigures;

extern void hwc_cost_sort(HwcFormula *formula, const HwcSortFigures *sort);

/* "sieve" is optional.  Returns the rows that the sort returns, which a sieve may reduce. */
extern double hwc_cost_batch_sort(HwcFormula *formula, const HwcSortFigures *sort,
								  const HwcSieveFigures *sieve);

/* Taking apart the values of core's rows for HwcSort.  Core's sort would copy the rows whole. */
extern void hwc_cost_sort_unpacking(HwcFormula *formula, double values);

/* How the rows of batches are compared */
typedef struct HwcOrderFigures
{
	int keys;
	bool is_opaque; /* does the first key need its comparison function? */
	bool by_string;
	bool collated;
} HwcOrderFigures;

typedef struct HwcRangeFigures
{
	double rows;
	int columns;
	double width;
	int ranges;
	HwcOrderFigures keys;
	double memory; /* the limit of all processes together */
} HwcRangeFigures;

extern void hwc_cost_batch_merge(HwcFormula *formula, double rows, double streams, int columns,
								 HwcOrderFigures keys);

/* What an exchange takes beyond moving its rows, if its partitions are ranges. */
extern void hwc_cost_ranges(HwcFormula *formula, const HwcRangeFigures *ranges);

#endif
