/*
 * cache.c
 *	  Asks the C library for the cache sizes, once per process.
 */
#include "postgres.h"

#include <unistd.h>

#include "machine/cache.h"

const HwcCacheSizes *
hwc_cache_sizes(void)
{
	static HwcCacheSizes sizes = {32 << 10, 512 << 10, 8 << 20, false};

#ifdef _SC_LEVEL1_DCACHE_SIZE
	static bool asked = false;

	if (!asked)
	{
		long l1 = sysconf(_SC_LEVEL1_DCACHE_SIZE);
		long l2 = sysconf(_SC_LEVEL2_CACHE_SIZE);
		long l3 = sysconf(_SC_LEVEL3_CACHE_SIZE);

		/* Some hypervisors and most Arm systems report zero. */
		if (l1 >= (8 << 10) && l2 >= l1)
			sizes = (HwcCacheSizes){l1, l2, Max(l2, l3), true};
		asked = true;
	}
#endif
	return &sizes;
}
