/*
 * cpu_caches.h
 *	  Sizes of this machine's data caches.
 */
#ifndef HWC_MACHINE_CPU_CACHES_H
#define HWC_MACHINE_CPU_CACHES_H

#include "kernel/cpu.h"

typedef struct HwcCacheSizes
{
	Size l1;
	Size l2;
	Size last_level;
	bool detected; /* false: these are the defaults */
} HwcCacheSizes;

extern const HwcCacheSizes *hwc_cache_sizes(void);

#endif
