/*
 * flow.h
 *	  The cost of keeping rows for later, and of moving them between processes.
 */
#ifndef HWC_COST_FLOW_H
#define HWC_COST_FLOW_H

#include "cost/operations.h"

typedef struct HwcMaterialFigures
{
	double stored;
	double passes; /* in which those were stored */
	double read;
	double width;
	double memory; /* the limit */
} HwcMaterialFigures;

typedef struct HwcMemoizeFigures
{
	double calls;
	double entries; /* the distinct keys that fit, as the planner estimates them; 0 if unknown */
	double rows_per_entry;
	double width;
	double processes;
	double memory;
} HwcMemoizeFigures;

typedef struct HwcGatherFigures
{
	double launches;
	double rows;
	int workers;
	double processes; /* the workers, and as much of the leader as takes part */
} HwcGatherFigures;

typedef struct HwcExchangeFigures
{
	double rows;
	HwcKeyCounts keys;
	int columns;
	double width;
	double memory; /* the limit of all processes together */
} HwcExchangeFigures;

extern void hwc_cost_material(HwcFormula *formula, const HwcMaterialFigures *material);

/* Core makes a tuple of so many columns, for a row that it keeps or sends, and copies that. */
extern void hwc_cost_copying(HwcFormula *formula, double rows, int columns, double width);

/* The calls that have to run the child.  What those return is "stored". */
extern double hwc_memoize_misses(const HwcMemoizeFigures *cache);
extern void hwc_cost_memoize(HwcFormula *formula, const HwcMemoizeFigures *cache, double stored,
							 double returned);

extern void hwc_cost_gather(HwcFormula *formula, const HwcGatherFigures *gather);
extern void hwc_cost_batch_gather(HwcFormula *formula, const HwcGatherFigures *gather, int columns,
								  double width);
extern void hwc_cost_exchange(HwcFormula *formula, const HwcExchangeFigures *exchange);

/* Is work of so many nanoseconds long enough for any worker? */
extern bool hwc_repays_launch(const HwcFigures *figures, double ns);

/* How many workers, up to those allowed, make work of so many nanoseconds end the soonest. */
extern int hwc_useful_workers(const HwcFigures *figures, double ns, int allowed, bool leader_works);

/* What Gather Merge and Merge Append add, for comparing the heads of sorted streams. */
extern void hwc_cost_merge(HwcFormula *formula, double rows, double streams);

#endif
