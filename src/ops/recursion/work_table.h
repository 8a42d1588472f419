/*
 * work_table.h
 *	  The rows that one iteration of a recursion hands to the next.
 *
 * A table is first filled, and then read any number of times by one reader.  Small batches are
 * joined on the way in.  Batches would otherwise dwindle from one iteration to the next.
 */
#ifndef HWC_OPS_RECURSION_WORK_TABLE_H
#define HWC_OPS_RECURSION_WORK_TABLE_H

#include "nodes/execnodes.h"

#include "ops/recursion/collector.h"
#include "store/spill/spool.h"

typedef struct HwcWorkTable
{
	HwcSpool spool;
	HwcCollector tail; /* the rows after those of the spool; a small table has no others */

	HwcSpoolCursor cursor;
	HwcBatch batch;
	bool tail_is_read;
} HwcWorkTable;

/* What an HwcRecursiveUnion's parameter points to. */
typedef struct HwcIteration
{
	RecursiveUnionState core; /* what core's WorkTable Scan expects here; see row_step.c */
	TupleDesc desc;
	HwcWorkTable *working; /* the rows of the last iteration */
	HwcWorkTable *next;	   /* those of this one so far */
} HwcIteration;

/* In the current memory context.  Beyond work_mem, rows go to a file. */
extern HwcWorkTable *hwc_work_table_create(const HwcStorage *types, int ncolumns);

extern void hwc_work_table_add(HwcWorkTable *table, const HwcBatch *rows);

/* The next batch, or NULL at the end. */
extern const HwcBatch *hwc_work_table_read(HwcWorkTable *table);
extern void hwc_work_table_rewind(HwcWorkTable *table);

/* Drops the rows and closes the file. */
extern void hwc_work_table_clear(HwcWorkTable *table);

#endif
