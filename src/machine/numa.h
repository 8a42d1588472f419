/*
 * numa.h
 *	  Places memory on a machine with several NUMA nodes.
 *
 * With one node, without libnuma, under a memory policy of the administrator's or
 * where the system calls are forbidden, none of this does anything.
 */
#ifndef HWC_NUMA_H
#define HWC_NUMA_H

#define HWC_MAX_NUMA_NODES 64

/* Why the library cannot be used, as a string constant; NULL if it can. */
extern const char *hwc_libnuma_problem(void);

/* Why memory is not placed, as a string constant; NULL if it is. */
extern const char *hwc_numa_obstacle(void);

/* How many nodes the cpuset allows; 1 if memory is not placed. */
extern int hwc_numa_nodes(void);

/* Of those, the one that this process is running on now, from 0; -1 if it is none of them. */
extern int hwc_numa_position(void);

/* For a private mapping: its pages are to come from the kernel's node of this number, if any. */
extern void hwc_numa_prefer(void *start, Size size, int node);

/* The same, for the node that this process is running on. */
extern void hwc_numa_keep_local(void *start, Size size);

/* While on, new pages come from all nodes in turn.  Turn it off after an error too. */
extern void hwc_numa_interleave(bool on);

/* Gives a range of POSIX shared memory new pages, from this process's node.  Its contents go. */
extern void hwc_numa_take_over(char *start, Size size);

#endif
