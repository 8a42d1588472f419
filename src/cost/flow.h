/*
 * flow.h
 *	  The cost of keeping rows for later, and of moving them between processes.
 */
#ifndef HWC_COST_FLOW_H
#define HWC_COST_FLOW_H

#include "cost/formula.h"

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

extern void hwc_cost_material(HwcFormula *formula, const HwcMaterialFigures *material);

/* The calls that have to run the child.  What those return is "stored". */
extern double hwc_memoize_misses(const HwcMemoizeFigures *cache);
extern void hwc_cost_memoize(HwcFormula *formula, const HwcMemoizeFigures *cache, double stored,
							 double returned);

extern void hwc_cost_gather(HwcFormula *formula, const HwcGatherFigures *gather);

/* What Gather Merge and Merge Append add, for comparing the heads of sorted streams. */
extern void hwc_cost_merge(HwcFormula *formula, double rows, double streams);

#endif
