/*
 * running.h
 *	  What node.c's executor hook knows of the query that is running.
 */
#ifndef HWC_NODE_RUNNING_H
#define HWC_NODE_RUNNING_H

#include "nodes/execnodes.h"

/* Is this the innermost running executor, and was it asked for all rows? */
extern bool hwc_runs_to_end(const EState *estate);

#endif
