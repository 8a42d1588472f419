/*
 * limit.c
 *	  Turns hwc.cache_size into bytes.
 */
#include "postgres.h"

#include "cache/arena.h"
#include "cache/limit.h"
#include "machine/memory_limit.h"
#include "settings.h"

#define DEFAULT_SHARE_OF_MEMORY 10

/* Parallel queries fail without room in /dev/shm.  Even a size that is set leaves them this. */
#define RESERVED_BYTES (UINT64CONST(1) << 30)

const char *
hwc_cache_obstacle(void)
{
	return hwc_cache_size == 0 ? "hwc.cache_size is 0" : hwc_arena_obstacle();
}

uint64
hwc_cache_configured_bytes(void)
{
	static uint64 memory;

	if (hwc_cache_size >= 0)
		return (uint64) hwc_cache_size << 10;
	if (memory == 0)
		memory = hwc_memory_limit();
	return memory / DEFAULT_SHARE_OF_MEMORY;
}

uint64
hwc_cache_available_bytes(void)
{
	uint64 room = hwc_arena_room() + hwc_arena_used();

	return hwc_cache_size < 0 || room < 2 * RESERVED_BYTES ? room / 2 : room - RESERVED_BYTES;
}

uint64
hwc_cache_limit(void)
{
	uint64 configured = hwc_cache_configured_bytes();
	uint64 available = hwc_cache_available_bytes();

	return Min(configured, available);
}
