/*
 * row_step.h
 *	  Runs the iterations of a recursion that have a row or two with core's own nodes.
 *
 * A batch costs as much as several rows in each node that it passes, so a long chain is faster a
 * row at a time.  Core's nodes have working tables of their own, and the rows move between those
 * and hwc's whenever the recursion changes its way.
 */
#ifndef HWC_OPS_RECURSION_ROW_STEP_H
#define HWC_OPS_RECURSION_ROW_STEP_H

#include "ops/recursion/work_table.h"

typedef struct HwcRowStep
{
	PlanState *plan;
	HwcIteration *iteration; /* has the working table that the plan reads */
	Tuplestorestate *next;	 /* the rows of this iteration so far */
	TupleTableSlot *stored;	 /* for reading those */

	/* The latest row, as the plan returned it and as a batch */
	TupleTableSlot *slot;
	HwcBatch row;
	Datum *values;
	const HwcStorage *types;
	HwcScratch scratch;
} HwcRowStep;

extern HwcRowStep *hwc_row_step_create(Plan *plan, HwcIteration *iteration, const HwcStorage *types,
									   EState *estate, int eflags);

/* Makes the rows that were kept the working table, and starts the plan over. */
extern void hwc_row_step_restart(HwcRowStep *step, int param);

/* The plan's next row, or NULL at the end of the iteration. */
extern HwcBatch *hwc_row_step_next(HwcRowStep *step);

/* Keeps that row for the next iteration. */
extern void hwc_row_step_keep(HwcRowStep *step);

/* These move the rows for the next iteration. */
extern void hwc_row_step_take_rows(HwcRowStep *step, HwcWorkTable *from);
extern void hwc_row_step_give_rows(HwcRowStep *step, HwcWorkTable *to);

/* Drops the rows and closes the files. */
extern void hwc_row_step_clear(HwcRowStep *step);

#endif
