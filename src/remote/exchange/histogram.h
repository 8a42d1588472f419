/*
 * histogram.h
 *	  How many rows, and about how many distinct keys, fall into each partition of a shuffle.
 *
 * The highest bits of a key's hash value choose its partition.  A histogram is an array with a
 * bucket for each.
 */
#ifndef HWC_REMOTE_EXCHANGE_HISTOGRAM_H
#define HWC_REMOTE_EXCHANGE_HISTOGRAM_H

#include "lib/stringinfo.h"

#define HWC_MAX_PARTITION_BITS 14

typedef struct HwcBucket
{
	int64 rows;
	uint32 marks; /* the lowest set bit of each hash value: the more keys, the higher they reach */
} HwcBucket;

static inline uint32
hwc_partition_of(uint32 hash, int bits)
{
	return hash >> (32 - bits);
}

extern HwcBucket *hwc_histogram_create(int bits);
extern void hwc_histogram_count(HwcBucket *histogram, int bits, const uint32 *hashes, int n);
extern void hwc_histogram_merge(HwcBucket *into, const HwcBucket *from, int bits);

extern void hwc_histogram_write(StringInfo out, const HwcBucket *histogram, int bits);
extern HwcBucket *hwc_histogram_read(StringInfo in, int bits);

/* Over any n buckets */
extern double hwc_buckets_rows(const HwcBucket *buckets, int n);
extern double hwc_buckets_distinct(const HwcBucket *buckets, int n);

#endif
