/*
 * windows.h
 *	  The cost of window functions.
 */
#ifndef HWC_COST_WINDOWS_H
#define HWC_COST_WINDOWS_H

#include "cost/operations.h"

typedef struct HwcWindowFigures
{
	double rows;
	bool frame_is_partition; /* if so, an aggregate has one result for all rows of a partition */
	int aggregates;
	int numeric_aggregates; /* those of them whose result is a numeric */
	int functions;			/* the other calls, such as rank() */

	/* For core's node alone: the functions that have arguments, such as lag() */
	int value_functions;

	/* For hwc's alone */
	HwcKeyCounts keys;
	int columns;
} HwcWindowFigures;

extern void hwc_cost_window(HwcFormula *formula, const HwcWindowFigures *window);
extern void hwc_cost_batch_window(HwcFormula *formula, const HwcWindowFigures *window);

#endif
