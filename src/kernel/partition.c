/*
 * partition.c
 *	  Histogram and scatter.
 *
 * The scatter writes to more places than the hardware prefetcher follows, so it
 * asks for each partition's next cache line itself.
 */
#include "kernel/bytes.h"
#include "kernel/partition.h"

HWC_INLINE uint32_t
partition_of(HwcRadix radix, const char *row)
{
	return HWC_LOAD_AS(uint32_t, row) >> radix.shift & radix.mask;
}

HWC_INLINE uint32_t
size_of(HwcRadix radix, const char *row)
{
	return radix.row_size ? radix.row_size : HWC_LOAD_AS(uint32_t, row + radix.size_offset);
}

char *
hwc_histogram(HwcRadix radix, char *start, const char *end, HwcPartitionSize *sizes)
{
	while (start < end)
	{
		HwcPartitionSize *partition = &sizes[partition_of(radix, start)];
		uint32_t size = size_of(radix, start);

		partition->rows++;
		partition->bytes += size;
		start += size;
	}
	return start;
}

char *
hwc_scatter(HwcRadix radix, char *start, const char *end, char **cursors)
{
	while (start < end)
	{
		char **cursor = &cursors[partition_of(radix, start)];
		char *to = *cursor;
		uint32_t size = size_of(radix, start);

		*cursor = to + size;
		__builtin_prefetch(to + size + HWC_CACHE_LINE, 1);
		hwc_copy_bytes(to, start, size);
		start += size;
	}
	return start;
}
