/*
 * pool.h
 *	  Shared memory for a parallel query's bulk data, on huge pages where the kernel has them.
 *
 * Core's dynamic shared memory has small pages.  Allocating, mapping and freeing those takes ten
 * times as long as copying rows into them.  And core fails the query when /dev/shm is full, while a
 * pool just says that it has no room.  Its memory is only freed as a whole.
 */
#ifndef HWC_EXCHANGE_POOL_H
#define HWC_EXCHANGE_POOL_H

#include "port/atomics.h"
#include "storage/dsm.h"

/* A place in a pool, which is the same for all processes.  0 is none. */
typedef uint64 HwcPoolRef;

/* What the processes share. */
typedef struct HwcSharedPool
{
	dsm_handle file;
	uint64 limit;  /* 0 if there is no file */
	uint64 offset; /* in the file */
	uint64 length;
	pg_atomic_uint64 used;
	pg_atomic_uint64 next_small;
	pg_atomic_uint64 next_huge;
} HwcSharedPool;

/* One process's view. */
typedef struct HwcPool
{
	HwcSharedPool *shared;
	char *base; /* NULL until needed */
	Size length;
	MemoryContextCallback on_reset;
} HwcPool;

/* For the leader.  The pool lasts until it detaches from the parallel query's segment. */
extern void hwc_pool_init(HwcSharedPool *shared, uint64 limit, dsm_segment *segment);

/* Frees all its memory.  Nobody else may be using it. */
extern void hwc_pool_reset(HwcSharedPool *shared);

/* The view lasts as long as the current memory context. */
extern HwcPool *hwc_pool_open(HwcSharedPool *shared);

/*
 * Zeroed and MAXALIGNed memory, or 0 if the limit or /dev/shm leaves no room.  A size of
 * HWC_HUGE_PAGE or more is rounded up to whole huge pages.
 */
extern HwcPoolRef hwc_pool_allocate(HwcPool *pool, Size size);

/* Its two steps, so that several processes can each provide some huge pages of one piece. */
extern HwcPoolRef hwc_pool_reserve(HwcPool *pool, Size size);
extern bool hwc_pool_provide(HwcPool *pool, HwcPoolRef start, Size size);

extern void hwc_pool_map(HwcPool *pool);

static inline void *
hwc_pool_address(HwcPool *pool, HwcPoolRef ref)
{
	if (unlikely(pool->base == NULL))
		hwc_pool_map(pool);
	return pool->base + ref;
}

#endif
