/*
 * partition.h
 *	  Radix partitioning of packed rows that start with a 32-bit hash.
 */
#ifndef HWC_KERNEL_PARTITION_H
#define HWC_KERNEL_PARTITION_H

#include "kernel/cpu.h"

typedef struct HwcRadix
{
	int shift; /* (hash >> shift) & mask is the partition; below 32 */
	uint32_t mask;
	uint32_t row_size;	  /* 0 if it varies */
	uint32_t size_offset; /* if it varies, where in each row its size is stored */
} HwcRadix;

typedef struct HwcPartitionSize
{
	uint64_t rows;
	uint64_t bytes;
} HwcPartitionSize;

/*
 * hwc_histogram() adds each row to its partition's size.  hwc_scatter() copies each row to its
 * partition's cursor, and advances that.  Both take the rows that start before "end", and return
 * where the next one starts.
 */
extern char *hwc_histogram(HwcRadix radix, char *start, const char *end, HwcPartitionSize *sizes);
extern char *hwc_scatter(HwcRadix radix, char *start, const char *end, char **cursors);

#endif
