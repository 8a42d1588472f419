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

#endif
