/*
 * residence.h
 *	  What the kernel has in memory: of the tables' files, and in this process's page tables.
 */
#ifndef HWC_PERF_FINDINGS_RESIDENCE_H
#define HWC_PERF_FINDINGS_RESIDENCE_H

#include "nodes/execnodes.h"

/* By plan_node_id, the share of the table that a node scans which the kernel's cache lacks. */
extern double *hwc_find_cold_shares(PlanState *root, int nnodes);

/* The pages of shared memory and of files that this process has mapped; 0 if unknown. */
extern double hwc_mapped_pages(void);

#endif
