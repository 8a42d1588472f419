/*
 * spool.h
 *	  A queue of batches that several cursors read, each at its own pace.
 *
 * Rows are numbered from 0.  Cursors only move forward, and what all of them have
 * passed is dropped.  Beyond the memory limit, the oldest batches go to disk.
 */
#ifndef HWC_STORE_SPILL_SPOOL_H
#define HWC_STORE_SPILL_SPOOL_H

#include "nodes/pg_list.h"
#include "storage/fd.h"

#include "vector/batch.h"

typedef struct HwcSpoolChunk HwcSpoolChunk;

/* It stands on one batch, whose values are valid until it moves. */
typedef struct HwcSpoolCursor
{
	int64 first; /* row */
	int64 end;
	HwcColumn *columns;

	HwcSpoolChunk *chunk;
	int64 next_offset;
} HwcSpoolCursor;

typedef struct HwcSpool
{
	MemoryContext context;
	const HwcStorage *types;
	int ncolumns;
	Size limit;
	List *cursors;
	int64 nrows;

	/* A chunk's offset is the size of all earlier ones.  Before "oldest" they are on disk. */
	HwcSpoolChunk *oldest;
	HwcSpoolChunk *newest;
	int64 memory_offset;
	int64 end_offset;
	File file;		   /* -1 until it is needed */
	int64 file_offset; /* of the chunk at its start */

	Size peak_memory;
	int64 disk_bytes; /* the most that the file has held */
} HwcSpool;

/* It takes its memory from a child of the current context.  The owner then sets the types. */
extern void hwc_spool_init(HwcSpool *spool, Size limit);
extern void hwc_spool_add_cursor(HwcSpool *spool, HwcSpoolCursor *cursor);

/* Drops all rows, and puts the cursors before the first. */
extern void hwc_spool_clear(HwcSpool *spool);

/* Copies the batch. */
extern void hwc_spool_append(HwcSpool *spool, const HwcColumn *columns, int n);

extern void hwc_spool_advance(HwcSpool *spool, HwcSpoolCursor *cursor, int64 row);

/* Moves to an appended row, and returns its position in the cursor's columns. */
static inline int
hwc_spool_seek(HwcSpool *spool, HwcSpoolCursor *cursor, int64 row)
{
	Assert(row >= cursor->first && row < spool->nrows);
	if (unlikely(row >= cursor->end))
		hwc_spool_advance(spool, cursor, row);
	return (int) (row - cursor->first);
}

/* The only way back: to where another cursor stands. */
extern void hwc_spool_follow(HwcSpoolCursor *cursor, const HwcSpoolCursor *other);

#endif
