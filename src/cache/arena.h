/*
 * arena.h
 *	  The shared memory of the cache: taken piece by piece, and given back at once.
 */
#ifndef HWC_CACHE_ARENA_H
#define HWC_CACHE_ARENA_H

#include "storage/lwlock.h"

/* Names an allocation in all processes.  0 is none. */
typedef uint32 HwcArenaRef;

/* Two parts of the arena have a fixed place, and start out as zeros. */
#define HWC_DIRECTORY_BYTES ((Size) 20 << 10)
#define HWC_HISTORY_BYTES ((Size) 388 << 10)

typedef struct HwcArenaRoot
{
	LWLock directory_lock;
	LWLock history_lock;
	uint64 seed;					 /* a secret for hash values */
	pg_atomic_uint64 reserved_bytes; /* of /dev/shm; see limit.c */
	uint64 directory[HWC_DIRECTORY_BYTES / sizeof(uint64)];
	uint64 history[HWC_HISTORY_BYTES / sizeof(uint64)];
} HwcArenaRoot;

/* NULL until this process has mapped the arena.  It then stays mapped. */
extern HwcArenaRoot *hwc_arena;
extern Size hwc_arena_page_size;

/* Why this server can have no arena, or NULL. */
extern const char *hwc_arena_obstacle(void);

/* These return whether the arena is mapped.  The second makes it if it does not exist yet. */
extern bool hwc_arena_attach(void);
extern bool hwc_arena_create(void);

static inline void *
hwc_arena_address(HwcArenaRef ref)
{
	return (char *) hwc_arena + ref * hwc_arena_page_size;
}

/* The memory that an allocation of this size takes. */
static inline Size
hwc_arena_footprint(Size size)
{
	return TYPEALIGN(hwc_arena_page_size, size);
}

/* That of all allocations; 0 unless the arena is mapped. */
extern uint64 hwc_arena_used(void);

/* The bytes that are free in the file system that holds the arena. */
extern uint64 hwc_arena_room(void);

/*
 * A copy of the given bytes, or 0 if that would exceed the limit or there is no memory for it.
 * "node" is the position of the NUMA node that should hold it.
 * This and hwc_arena_free() raise no error and accept no interrupt.
 */
extern HwcArenaRef hwc_arena_copy(const void *data, Size size, uint64 limit, int node);
extern void hwc_arena_free(HwcArenaRef ref, Size size);

#endif
