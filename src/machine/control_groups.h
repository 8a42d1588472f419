/*
 * control_groups.h
 *	  How much memory and processor time the server may use.
 */
#ifndef HWC_MACHINE_CONTROL_GROUPS_H
#define HWC_MACHINE_CONTROL_GROUPS_H

/* In bytes: the machine's memory, or the lowest limit of this process's control groups. */
extern uint64 hwc_memory_limit(void);

/* In cores, and perhaps a fraction of one: their lowest quota.  Infinite if there is none. */
extern double hwc_cpu_quota(void);

#endif
