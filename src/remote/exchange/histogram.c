/*
 * histogram.c
 *	  Counts rows by partition.
 *
 * Distinct keys are estimated as by Flajolet and Martin, "Probabilistic Counting Algorithms for
 * Data Base Applications" (1985), with the partitions as the bitmaps that are averaged.
 */
#include "postgres.h"

#include <math.h>

#include "libpq/pqformat.h"
#include "port/pg_bitutils.h"

#include "remote/exchange/histogram.h"

/* The paper's correction factor */
#define PHI 0.77351

HwcBucket *
hwc_histogram_create(int bits)
{
	return palloc0(sizeof(HwcBucket) << bits);
}

void
hwc_histogram_count(HwcBucket *restrict histogram, int bits, const uint32 *hashes, int n)
{
#pragma GCC unroll 4
	for (int i = 0; i < n; i++)
	{
		uint32 hash = hashes[i];
		HwcBucket *bucket = &histogram[hwc_partition_of(hash, bits)];

		bucket->rows++;
		bucket->marks |= hash & -hash;
	}
}

void
hwc_histogram_merge(HwcBucket *into, const HwcBucket *from, int bits)
{
	for (int p = 0; p < 1 << bits; p++)
	{
		into[p].rows += from[p].rows;
		into[p].marks |= from[p].marks;
	}
}

void
hwc_histogram_write(StringInfo out, const HwcBucket *histogram, int bits)
{
	for (int p = 0; p < 1 << bits; p++)
	{
		pq_sendint32(out, Min(histogram[p].rows, PG_UINT32_MAX));
		pq_sendint32(out, histogram[p].marks);
	}
}

HwcBucket *
hwc_histogram_read(StringInfo in, int bits)
{
	HwcBucket *histogram = hwc_histogram_create(bits);

	for (int p = 0; p < 1 << bits; p++)
	{
		histogram[p].rows = pq_getmsgint(in, sizeof(uint32));
		histogram[p].marks = pq_getmsgint(in, sizeof(uint32));
	}
	return histogram;
}

double
hwc_buckets_rows(const HwcBucket *buckets, int n)
{
	double rows = 0;

	for (int p = 0; p < n; p++)
		rows += (double) buckets[p].rows;
	return rows;
}

double
hwc_buckets_distinct(const HwcBucket *buckets, int n)
{
	double rows = hwc_buckets_rows(buckets, n);
	double empty = 0;
	double runs = 0;

	if (rows == 0)
		return 0;
	for (int p = 0; p < n; p++)
	{
		empty += buckets[p].rows == 0;
		runs += pg_rightmost_one_pos64(~(uint64) buckets[p].marks);
	}

	/* While many buckets are empty, their number says more. */
	return Min(rows, empty > n / 20.0 ? n * log(n / empty) : n * exp2(runs / n) / PHI);
}
