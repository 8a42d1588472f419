/*
 * spill.h
 *	  Hashed rows on disk, in partitions.
 *
 * All partitions share one temporary file.  Each is a chain of chunks that point
 * to their successors, so that it is read back in the order it was written and
 * takes no memory per chunk.
 */
#ifndef HWC_STORE_SPILL_SPILL_H
#define HWC_STORE_SPILL_SPILL_H

#include "storage/fd.h"
#include "storage/fileset.h"

#include "store/rows/partitioner.h"

/* Also the header of a chunk, which names the next.  A size of 0 ends the chain. */
typedef struct HwcChunkLink
{
	int64 offset;
	int64 size;
} HwcChunkLink;

typedef struct HwcChain
{
	HwcChunkLink first;
	int64 last_offset;
	HwcPartitionSize size;
} HwcChain;

typedef struct HwcSpill
{
	int npartitions;
	int depth; /* how often these rows have been spilled before */
	HwcChain *chains;
	File file; /* created with the first chunk; -1 until then */
	int64 file_size;
	FileSet *fileset; /* set these two for a file that other processes can open */
	char name[32];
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
 * Writes the selected rows, except those of the first "resident" partitions.  It
 * lists those in "kept", which may be NULL if there are none, and returns how many.
 */
extern int hwc_spill_write(HwcSpill *spill, const HwcHashedBatch *batch,
						   const HwcRowNumber *selection, int n, int resident, HwcRowNumber *kept);
extern void hwc_spill_finish(HwcSpill *spill);

/* Closes the file, which deletes a private one. */
extern void hwc_spill_free(HwcSpill *spill);

/* Reads chains, one after another. */
typedef struct HwcSpillReader
{
	const HwcRowLayout *layout;
	List *chains;
	HwcPartitionSize size; /* of them all */
	int next_chain;
	File file;
	HwcChunkLink next_chunk;
	HwcRun run;
	HwcBuffer *chunk;
	HwcScratch scratch;
} HwcSpillReader;

extern void hwc_spill_reader_init(HwcSpillReader *reader, const HwcRowLayout *layout);
extern void hwc_spill_reader_clear(HwcSpillReader *reader);
extern void hwc_spill_reader_add(HwcSpillReader *reader, File file, const HwcChain *chain);

/* Starts again.  The same batches will follow. */
extern void hwc_spill_reader_rewind(HwcSpillReader *reader);
extern HwcHashedBatch *hwc_spill_read(HwcSpillReader *reader);

#endif
