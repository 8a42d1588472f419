/*
 * parallel_room.h
 *	  Has the column cache leave a parallel query the shared memory that it may need.
 */
#ifndef HWC_NODE_PARALLEL_ROOM_H
#define HWC_NODE_PARALLEL_ROOM_H

#include "nodes/execnodes.h"

/* To be called before the plan runs.  The room is kept until its executor ends. */
extern void hwc_make_parallel_room(PlanState *top);

/*
 * Is there room in /dev/shm to start so many workers?  Core would raise an error if there is not.
 */
extern bool hwc_has_room_for_workers(int workers);

#endif
