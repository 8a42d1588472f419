/*
 * numa.h
 *	  Places memory on a machine with several NUMA nodes.
 *
 * With one node, without libnuma, under a memory policy of the administrator's or
 * where the system calls are forbidden, none of this does anything.
 */
#ifndef HWC_MACHINE_NUMA_H
#define HWC_MACHINE_NUMA_H

#define HWC_MAX_NUMA_NODES 64

/* Why the library cannot be used, as a string constant; NULL if it can. */
extern const char *hwc_libnuma_problem(void);

/* Why memory is not placed, as a string constant; NULL if it is. */
extern const char *hwc_numa_obstacle(void);

/* How many nodes this process may use; 1 if memory is not placed. */
extern int hwc_numa_nodes(void);

/* The position among those nodes, from 0, of the one that this process is running on; or -1. */
extern int hwc_numa_position(void);

/* Asks that the new pages of a private mapping come from "node", in the kernel's numbering. */
extern void hwc_numa_prefer(void *start, Size size, int node);

/* The same, for the node that this process is running on. */
extern void hwc_numa_keep_local(void *start, Size size);

/* New pages come from the node at this position, until the call with -1, also after an error. */
extern void hwc_numa_favour(int position);

#endif
