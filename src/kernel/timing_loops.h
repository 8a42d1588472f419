/*
 * timing_loops.h
 *	  Loops that each depend on one property of the hardware, for calibration to time.
 *
 * Memory is given in cache lines, whose number must be a power of two.
 */
#ifndef HWC_KERNEL_TIMING_LOOPS_H
#define HWC_KERNEL_TIMING_LOOPS_H

#include "kernel/cpu.h"

/* Each makes about "count" operations. */
extern void hwc_loop_dependent_additions(size_t count);
extern void hwc_loop_independent_additions(size_t count);

/* One conditional branch for each flag. */
extern void hwc_loop_branches(const uint8_t *flags, size_t count);

/*
 * Links "count" cache lines into one cycle in scrambled order, and returns where it starts.  There
 * is one line in every "stride" bytes.  Their offsets within the stride vary, so that they do not
 * all compete for one set of the cache.
 */
extern void *hwc_link_lines(char *memory, size_t count, size_t stride);

/* Follows the links, and returns where it got to. */
extern void *hwc_loop_dependent_loads(void *start, size_t steps);

extern void hwc_loop_sequential_loads(const char *memory, size_t lines);
extern void hwc_loop_random_loads(const char *memory, size_t lines, size_t count);

#endif
