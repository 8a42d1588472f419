/*
 * limit.h
 *	  How large the cache may be.
 */
#ifndef HWC_CACHE_LIMIT_H
#define HWC_CACHE_LIMIT_H

/* Why the server has no cache, or NULL. */
extern const char *hwc_cache_obstacle(void);

/* The bytes that hwc.cache_size asks for. */
extern uint64 hwc_cache_configured_bytes(void);

/* The bytes that the cache may take of /dev/shm, which changes with what else is there. */
extern uint64 hwc_cache_available_bytes(void);

/* The lesser of those. */
extern uint64 hwc_cache_limit(void);

/* Keeps so much of /dev/shm from the cache until a memory context ends.  The arena is mapped. */
extern void hwc_cache_reserve(uint64 bytes, MemoryContext context);

/* The bytes that all processes' reservations leave to the cache.  The arena is mapped. */
extern uint64 hwc_cache_unreserved_bytes(void);

/* The size to which the cache may grow now: the lesser of that and its limit. */
extern uint64 hwc_cache_ceiling(void);

#endif
