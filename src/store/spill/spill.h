/*
 * spill.h
 *	  Hashed rows on disk, in partitions.
 *
 * Each partition is a stream in one spill file, and is read back in the order in which it
 * was written.  No reader recycles, so each extent holds the whole rows of one full buffer.
 */
#ifndef HWC_STORE_SPILL_SPILL_H
#define HWC_STORE_SPILL_SPILL_H

#include "store/rows/partitioner.h"
#include "store/spill/stream.h"

typedef struct HwcSpilledPartition
{
	HwcStream stream;
	HwcPartitionSize size;
} HwcSpilledPartition;

typedef struct HwcSpill
{
	int npartitions;
	int depth; /* how often these rows have been spilled before */
	HwcSpilledPartition *partitions;
	HwcSpillFile *file;
	HwcBuffer *memory;
	HwcPartitioner *partitioner; /* NULL once finished */
} HwcSpill;

/* The memory that a spill takes out of an operator's limit. */
extern Size hwc_spill_memory(Size limit);

/* How many partitions to make so that about "bytes" end up in pieces that fit "limit". */
extern int hwc_spill_fanout(double bytes, Size limit);

/* A spill in the current context.  It borrows "memory" until it is finished. */
extern HwcSpill *hwc_spill_create(const HwcRowLayout *layout, int npartitions, int depth,
								  HwcBuffer *memory, Size limit);

/*
 * Writes the selected rows, except those of the first "resident" partitions.  Lists
 * those in "kept", which may be NULL if "resident" is 0, and returns their number.
 */
extern int hwc_spill_write(HwcSpill *spill, const HwcHashedBatch *batch,
						   const HwcRowNumber *selection, int n, int resident, HwcRowNumber *kept);

/* Writes what is left in the buffers, and gives their memory back. */
extern void hwc_spill_finish(HwcSpill *spill);

/* Closes the file, which deletes a private one. */
extern void hwc_spill_free(HwcSpill *spill);

/* Reads partitions, one after another. */
typedef struct HwcSpillReader
{
	const HwcRowLayout *layout;
	List *partitions;
	HwcPartitionSize size; /* of them all */
	int next_partition;
	HwcStreamReader input; /* of the current one; without a stream before the first */
	HwcBuffer *buffer;	   /* holds one extent */
	HwcRun run;			   /* the rows in it that have not been returned */
	HwcScratch scratch;
} HwcSpillReader;

extern void hwc_spill_reader_init(HwcSpillReader *reader, const HwcRowLayout *layout);
extern void hwc_spill_reader_clear(HwcSpillReader *reader);
extern void hwc_spill_reader_add(HwcSpillReader *reader, HwcSpillFile *file,
								 const HwcSpilledPartition *partition);

/* Starts again.  The same batches will follow. */
extern void hwc_spill_reader_rewind(HwcSpillReader *reader);

/* The next batch, which is valid until the next call, or NULL at the end. */
extern HwcHashedBatch *hwc_spill_read(HwcSpillReader *reader);

#endif
