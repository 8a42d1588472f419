/*
 * progress.h
 *	  Hands the ranges of a scan to its readers, one at a time.
 */
#ifndef HWC_CACHE_PROGRESS_H
#define HWC_CACHE_PROGRESS_H

#include "storage/spin.h"

#include "access/heap/reader.h"
#include "machine/numa.h"

/* The pages that one or more readers are to return.  It may be in shared memory. */
typedef struct HwcCacheProgress
{
	HwcHeapExtent extent;
	int nlanes;

	/* The scan's first range is step 0. */
	slock_t mutex;
	uint32 reached; /* no step from here on has been taken */
	uint32 end;		/* and none from here on will be */
	uint32 next[HWC_MAX_NUMA_NODES];
} HwcCacheProgress;

/* The position of the NUMA node that holds a range's pieces. */
extern int hwc_home_of_range(uint32 range);

/* Unless it is shared, the ranges come in the table's order. */
extern void hwc_cache_progress_init(HwcCacheProgress *progress, HwcHeapExtent extent,
									bool is_shared);

/* The scan's pages from the start of a range, which is now the caller's.  Empty at the end. */
extern HwcHeapExtent hwc_cache_progress_take_range(HwcCacheProgress *progress);

/* Takes the ranges after the last that any reader has.  The readers still return all others. */
extern HwcHeapExtent hwc_cache_progress_take_rest(HwcCacheProgress *progress);

#endif
