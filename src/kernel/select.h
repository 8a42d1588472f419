/*
 * select.h
 *	  Finds the value of a given rank without sorting.
 */
#ifndef HWC_KERNEL_SELECT_H
#define HWC_KERNEL_SELECT_H

#include <stddef.h>
#include <stdint.h>

/*
 * Moves the values so that values[rank] is where sorting would put it, with none
 * greater before it and none less after it.  Takes linear time, whatever the input.
 * "poll" is called every millisecond or so of a long input, and may leave by longjmp.
 */
extern void hwc_select_rank(int64_t *values, size_t n, size_t rank, void (*poll)(void));

#endif
