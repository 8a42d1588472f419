/*
 * shape.h
 *	  What can be told of a query before it is planned.
 */
#ifndef HWC_PLAN_SHAPE_H
#define HWC_PLAN_SHAPE_H

#include "nodes/parsenodes.h"

/* What a backend remembers of the queries that differ only in their constants. */
typedef struct HwcShape
{
	uint32 hash;
	int cheap_plans;		/* in a row, up to the last */
	int plans_with_workers; /* so many more ask core for workers at once */

	/* quick.c's record of their runs */
	int quick_runs;	 /* negative during a pause */
	Cost quick_cost; /* the highest estimate among them */
	int debt;		 /* so many quick runs must follow a long one of core's */
} HwcShape;

/* NULL unless hwc might want another plan for the query than core's. */
extern HwcShape *hwc_shape_of(Query *query, int options);

/* It is blank if another shape has taken its place in between. */
extern HwcShape *hwc_shape_with(uint32 hash);

/* A hash of all but the query's constants. */
extern uint32 hwc_form_of(Query *query);

/* Remembers that hwc's plan for a query of this form has had to start over, and tells. */
extern void hwc_avoid_risks_in(Query *query);
extern bool hwc_avoids_risks_in(Query *query);

#endif
