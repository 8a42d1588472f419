/*
 * memory_limit.h
 *	  How much memory the server may use.
 */
#ifndef HWC_MACHINE_MEMORY_LIMIT_H
#define HWC_MACHINE_MEMORY_LIMIT_H

/* In bytes: the machine's memory, or the lowest limit of this process's control groups. */
extern uint64 hwc_memory_limit(void);

#endif
