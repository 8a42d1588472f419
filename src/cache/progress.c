/*
 * progress.c
 *	  Hands the ranges of a scan to its readers, one at a time.
 *
 * A range is at most 2 MB of the table, so a slow process holds nobody up for long.
 *
 * The cache keeps consecutive ranges on one NUMA node after another.  A shared scan has a lane for
 * each node, with the ranges that are there.  A process takes from its own node's lane, unless that
 * is empty or far ahead.  Then it helps the lane that is furthest behind.
 */
#include "postgres.h"

#include "cache/progress.h"
#include "cache/proof.h"

/*
 * So many ranges for each lane.  Together the processes then still read the table nearly in order.
 */
#define MAX_LEAD 16

int
hwc_home_of_range(uint32 range)
{
	return (int) (range % hwc_numa_nodes());
}

static uint32
count_ranges(HwcHeapExtent extent)
{
	return hwc_range_of(extent.table_pages - 1) + 1;
}

/*
 * What is left of an extent after so many steps.  If it starts within a range and wraps around, the
 * range comes twice: first its end, and last its start.
 */
static HwcHeapExtent
extent_after(HwcHeapExtent extent, uint32 steps)
{
	uint32 nranges = count_ranges(extent);
	uint32 range = hwc_range_of(extent.first) + steps;
	uint64 start = steps == 0 ? extent.first
							  : (uint64) range / nranges * extent.table_pages +
									hwc_range_start(range % nranges);

	extent.count -= Min(start - extent.first, extent.count);
	extent.first = start % extent.table_pages;
	return extent;
}

/* The lane's first step from this one on, or the end. */
static uint32
next_in_lane(const HwcCacheProgress *progress, int lane, uint32 step)
{
	uint32 first = hwc_range_of(progress->extent.first);
	uint32 nranges = count_ranges(progress->extent);

	while (step < progress->end && (int) ((first + step) % nranges % progress->nlanes) != lane)
		step++;
	return step;
}

void
hwc_cache_progress_init(HwcCacheProgress *progress, HwcHeapExtent extent, bool is_shared)
{
	progress->extent = extent;
	progress->nlanes = is_shared ? hwc_numa_nodes() : 1;
	SpinLockInit(&progress->mutex);
	progress->reached = 0;
	progress->end = extent.table_pages > 0 ? count_ranges(extent) + 1 : 0;
	for (int lane = 0; lane < progress->nlanes; lane++)
		progress->next[lane] = next_in_lane(progress, lane, 0);
}

static int
choose_lane(const HwcCacheProgress *progress, int own)
{
	const uint32 *next = progress->next;
	int last = 0;

	for (int lane = 1; lane < progress->nlanes; lane++)
		if (next[lane] < next[last])
			last = lane;
	if (own < 0 || own >= progress->nlanes || next[own] >= progress->end)
		return last;
	return next[own] - next[last] <= (uint32) (MAX_LEAD * progress->nlanes) ? own : last;
}

HwcHeapExtent
hwc_cache_progress_take_range(HwcCacheProgress *progress)
{
	int own = progress->nlanes > 1 ? hwc_numa_position() : 0;
	HwcHeapExtent rest = progress->extent;
	bool is_over = false;

	/* The last step may be empty, while other lanes still have earlier ones. */
	for (rest.count = 0; rest.count == 0 && !is_over;)
	{
		uint32 step;
		int lane;

		SpinLockAcquire(&progress->mutex);
		lane = choose_lane(progress, own);
		step = progress->next[lane];
		if (!(is_over = step >= progress->end))
		{
			progress->next[lane] = next_in_lane(progress, lane, step + 1);
			progress->reached = Max(progress->reached, step + 1);
		}
		SpinLockRelease(&progress->mutex);
		if (!is_over)
			rest = extent_after(progress->extent, step);
	}
	return rest;
}

HwcHeapExtent
hwc_cache_progress_take_rest(HwcCacheProgress *progress)
{
	uint32 step;
	bool is_taken;
	HwcHeapExtent rest;

	SpinLockAcquire(&progress->mutex);
	step = progress->reached;
	is_taken = step == progress->end;
	progress->end = step;
	SpinLockRelease(&progress->mutex);

	rest = extent_after(progress->extent, step);
	if (is_taken)
		rest.count = 0;
	return rest;
}
