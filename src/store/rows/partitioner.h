/*
 * partitioner.h
 *	  Distributes a stream of batches over a fixed number of fixed-size buffers.
 *
 * When a buffer fills, its rows go back to the caller as one run.  The caller
 * may write them to disk, or process them against the one slice of a hash table
 * that they all belong to.  Memory is fixed whatever the skew, and rows keep their
 * order within a partition.
 */
#ifndef HWC_STORE_ROWS_PARTITIONER_H
#define HWC_STORE_ROWS_PARTITIONER_H

#include "kernel/partition.h"
#include "machine/buffer.h"
#include "store/rows/rows.h"

/* A batch with a hash per row.  Packed, the hash is the row's header. */
typedef struct HwcHashedBatch
{
	int nrows;
	HwcColumn *columns;
	uint32 *hashes;
	char **packed; /* the rows that it was decoded from, if copying those beats packing anew */
} HwcHashedBatch;

#define HWC_HASH_HEADER sizeof(uint32)

/* hwc_rows_measure() for such a batch. */
extern void hwc_hashed_measure(const HwcRowLayout *layout, const HwcHashedBatch *batch,
							   const HwcRowNumber *selection, int n, uint32 *sizes);

/* Packs the selected rows, with their hashes, at the given addresses. */
extern void hwc_hashed_encode(const HwcRowLayout *layout, const HwcHashedBatch *batch,
							  const HwcRowNumber *selection, int n, char *const *rows);

/* Takes a batch off the front of a run, resetting the scratch.  NULL if the run is empty. */
extern HwcHashedBatch *hwc_hashed_decode(const HwcRowLayout *layout, HwcRun *run,
										 HwcScratch *scratch);

/* The first ncolumns columns of the selected rows. */
extern HwcHashedBatch *hwc_hashed_gather(const HwcHashedBatch *batch, int ncolumns,
										 const HwcRowNumber *selection, int n, HwcScratch *scratch);

/*
 * Partitions by "bits" bits of the hash, leaving out the top "skip" that earlier passes have used.
 */
extern HwcRadix hwc_radix(const HwcRowLayout *layout, int skip, int bits);

/* Histogram and scatter of a run, with checks for interrupts. */
extern void hwc_run_histogram(HwcRadix radix, HwcRun run, HwcPartitionSize *sizes);
extern void hwc_run_scatter(HwcRadix radix, HwcRun run, char **cursors);

/* Partitions a run in place.  Fills in "sizes", which has radix.mask + 1 elements. */
extern void hwc_run_partition(HwcRadix radix, HwcRun run, HwcPartitionSize *sizes,
							  HwcBuffer *temporary);

typedef struct HwcPartitioner
{
	const HwcRowLayout *layout;
	int npartitions;
	Size stride; /* the size of each buffer */
	char *base;
	uint32 *used;	 /* bytes, per buffer */
	char *oversized; /* a row that is larger than a buffer */
	MemoryContext context;
	int next_to_drain;

	/* The batch that is being absorbed */
	const HwcHashedBatch *batch;
	const HwcRowNumber *selection;
	int count;
	int position;
	uint16 targets[HWC_BATCH_ROWS]; /* the caller fills these in before each feed */
	uint32 sizes[HWC_BATCH_ROWS];
} HwcPartitioner;

/* Divides about "bytes" of the buffer among the partitions. */
extern HwcPartitioner *hwc_partitioner_create(const HwcRowLayout *layout, int npartitions,
											  HwcBuffer *memory, Size bytes);
extern void hwc_partitioner_free(HwcPartitioner *partitioner);

/* Row selection[i] goes to targets[i].  The batch must last until it has been absorbed. */
extern void hwc_partitioner_feed(HwcPartitioner *partitioner, const HwcHashedBatch *batch,
								 const HwcRowNumber *selection, int n);

/*
 * Absorbs rows until a buffer is full, and returns its partition and its rows,
 * which are valid until the next call.  Returns -1 once the batch is absorbed.
 */
extern int hwc_partitioner_absorb(HwcPartitioner *partitioner, HwcRun *run);

/* Once a batch is absorbed: the same for each buffer that is not empty. */
extern int hwc_partitioner_drain(HwcPartitioner *partitioner, HwcRun *run);

#endif
