/*
 * sort.h
 *	  Sorts unsigned integers without branching on their order.
 *
 * The kernels work in place, with a bounded scratch area that the caller owns.
 */
#ifndef HWC_KERNEL_SORT_H
#define HWC_KERNEL_SORT_H

#include "kernel/cpu.h"

/* The most keys that a sorting network, hwc_sort_small() and hwc_sort_wide() can take. */
#define HWC_SORT_NETWORK_KEYS 16
#define HWC_SORT_SMALL_KEYS 64
#define HWC_SORT_WIDE_KEYS 1024

/* No sort needs more scratch space than this. */
#define HWC_SORT_MAX_SCRATCH ((size_t) 514 << 10)

/*
 * Called every millisecond or so during a long sort.  It may leave by longjmp,
 * after which the array's contents are undefined.
 */
typedef void (*HwcSortPoll)(void);

static inline size_t
hwc_sort_scratch_size(size_t n, size_t key_size)
{
	return n < HWC_SORT_MAX_SCRATCH / key_size ? n * key_size : HWC_SORT_MAX_SCRATCH;
}

/* "scratch" has hwc_sort_scratch_size() bytes, aligned like a key.  "poll" may be NULL. */
extern void hwc_sort_u32(uint32_t *keys, size_t n, void *scratch, HwcSortPoll poll);
extern void hwc_sort_u64(uint64_t *keys, size_t n, void *scratch, HwcSortPoll poll);

extern void hwc_sort_small(uint64_t *keys, size_t n);

/* Sorts full 64-bit keys, moving a tag with each.  Equal keys keep their order. */
extern void hwc_sort_wide(uint64_t *keys, uint64_t *tags, size_t n);

/* The number of bits up to and including the highest one that is set. */
static inline int
hwc_bit_width(uint64_t value)
{
	return value == 0 ? 0 : 64 - __builtin_clzll(value);
}

#endif
