/*
 * workers.h
 *	  Brings the statistics of hwc's nodes from parallel workers to the leader.
 */
#ifndef HWC_NODE_WORKERS_H
#define HWC_NODE_WORKERS_H

#include "nodes/execnodes.h"
#include "storage/dsm.h"

typedef struct HwcWorkerCounts
{
	List *nodes;
	dsm_segment *segment; /* NULL if nothing is counted */
	int nest_level;
} HwcWorkerCounts;

/* The hook calls these around a parallel statement.  All workers must exit between the two. */
extern HwcWorkerCounts hwc_begin_counting_workers(PlanState *top);
extern void hwc_end_counting_workers(const HwcWorkerCounts *counts);

/* Defines a hidden setting, and installs an executor hook. */
extern void hwc_workers_init(void);

/* Defines a hidden setting, through which workers inherit the handle of a segment. */
extern void hwc_define_segment_setting(const char *name, const char *description, int *handle);

/* Puts the segment's handle into that setting, until the GUC nest level that it returns ends. */
extern int hwc_announce_segment(const char *name, dsm_segment *segment);

#endif
