/*
 * cpu_caches.c
 *	  Finds the sizes of the caches that one core can use, once per process.
 *
 * The kernel is asked first.  On processors made of several dies, the C library
 * adds up all their last-level caches, and on most Arm systems it knows nothing.
 */
#include "postgres.h"

#include <unistd.h>

#include "storage/fd.h"

#include "machine/cpu_caches.h"

#define CACHE_LEVELS 3

static bool
read_cache_property(int index, const char *property, char *value, int size)
{
	char path[MAXPGPATH];
	FILE *file;
	bool found;

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu0/cache/index%d/%s", index, property);
	if ((file = AllocateFile(path, "r")) == NULL)
		return false;
	found = fgets(value, size, file) != NULL;
	FreeFile(file);
	return found;
}

static void
ask_kernel(long *bytes)
{
	char value[32];

	for (int index = 0; read_cache_property(index, "level", value, sizeof(value)); index++)
	{
		long level = strtol(value, NULL, 10);

		if (level >= 1 && level <= CACHE_LEVELS &&
			read_cache_property(index, "type", value, sizeof(value)) &&
			strcmp(value, "Instruction\n") != 0 &&
			read_cache_property(index, "size", value, sizeof(value)))
			bytes[level - 1] = strtol(value, NULL, 10) * 1024;
	}
}

static void
ask_library(long *bytes)
{
#ifdef _SC_LEVEL1_DCACHE_SIZE
	bytes[0] = sysconf(_SC_LEVEL1_DCACHE_SIZE);
	bytes[1] = sysconf(_SC_LEVEL2_CACHE_SIZE);
	bytes[2] = sysconf(_SC_LEVEL3_CACHE_SIZE);
#endif
}

/* Some hypervisors report zero. */
static bool
plausible(const long *bytes)
{
	return bytes[0] >= (8 << 10) && bytes[1] >= bytes[0];
}

const HwcCacheSizes *
hwc_cache_sizes(void)
{
	static HwcCacheSizes sizes = {.l1 = 32 << 10, .l2 = 512 << 10, .last_level = 8 << 20};
	static bool asked = false;

	if (!asked)
	{
		long bytes[CACHE_LEVELS] = {0};

		ask_kernel(bytes);
		if (!plausible(bytes))
			ask_library(bytes);
		if (plausible(bytes))
			sizes = (HwcCacheSizes){.l1 = bytes[0],
									.l2 = bytes[1],
									.last_level = Max(bytes[1], bytes[2]),
									.detected = true};
		asked = true;
	}
	return &sizes;
}
