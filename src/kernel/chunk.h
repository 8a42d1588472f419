/*
 * chunk.h
 *	  One column of one block of an image, as bytes.
 *
 *	 chunk = frame of the rows | frame of the distinct values, frame of each row's code
 *
 * Each frame has one column; see frame.h.  In place of a first row it carries the
 * block's number, so that a chunk cannot pass for another.
 *
 * The reader trusts nothing: whatever the bytes, it stays within them.
 */
#ifndef HWC_CHUNK_H
#define HWC_CHUNK_H

#include "kernel/frame.h"

/* A code takes one byte. */
#define HWC_DICTIONARY_ENTRIES 256

/* The most that hwc_chunk_write() may need. */
extern size_t hwc_chunk_bound(const HwcFrameColumn *column, int nrows);

/* Returns the chunk's size. */
extern size_t hwc_chunk_write(char *to, uint64_t block, const HwcFrameColumn *column, int nrows);

typedef struct HwcChunk
{
	HwcFrameColumn values; /* one for each row, unless there are codes; "nulls" is by row */
	int nvalues;
	int64_t *codes; /* of strings in a dictionary, or NULL; below nvalues, even for a NULL */
} HwcChunk;

/*
 * Returns NULL, or what is wrong with the chunk.  The caller points "codes", and the
 * values' "integers" and "nulls", at room for the rows.
 */
extern const char *hwc_chunk_read(HwcChunk *chunk, const char *data, size_t size, uint64_t block,
								  int nrows);

#endif
