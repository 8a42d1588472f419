/*
 * shuffles.h
 *	  What a report says of the rows that shards have moved among themselves.
 */
#ifndef HWC_PERF_REPORT_SHUFFLES_H
#define HWC_PERF_REPORT_SHUFFLES_H

#include "nodes/execnodes.h"

/* A sentence for each shuffle that the node has run, or NULL if it has run none */
extern char *hwc_say_shuffles(const PlanState *state);

#endif
