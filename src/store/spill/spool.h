/*
 * spool.h
 *	  A queue of batches that several cursors read, each at its own pace.
 *
 * Rows are numbered from 0.  Cursors move forward, and what all of them have passed is
 * dropped, unless the spool is rewindable.  Beyond the memory limit, the oldest batches
 * go to disk.  The batches that cursors stand on do not count against that limit.
 */
#ifndef HWC_STORE_SPILL_SPOOL_H
#define HWC_STORE_SPILL_SPOOL_H

#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"

#include "store/spill/stream.h"
#include "vector/batch.h"

typedef struct HwcSpoolBatch HwcSpoolBatch;

/* A batch as bytes starts with this.  The offsets of its columns follow, and then the columns. */
typedef struct HwcSpoolRecord
{
	Size size;
	int64 nrows;
} HwcSpoolRecord;

/* It stands on one batch, whose values are valid until it moves to another. */
typedef struct HwcSpoolCursor
{
	int64 first; /* the batch's first row */
	int64 end;
	HwcColumn *columns;		  /* shared with other cursors, so not to be written to */
	const Bitmapset *ignored; /* the owner may name columns that it will not look at */

	HwcSpoolBatch *batch;
	int64 next_offset;		   /* of the following batch */
	HwcStreamPlace next_place; /* the same in the stream, once that batch is on disk */
} HwcSpoolCursor;

/* The small batches that have been appended since the last one that was not small. */
typedef struct HwcSpoolTail
{
	int nrows; /* 0 if there are none */
	int64 offset;
	HwcSpoolBatch *previous; /* the batch before them; valid while that is in memory */
} HwcSpoolTail;

typedef struct HwcSpool
{
	/* The owner sets these after hwc_spool_init(), before the first batch. */
	const HwcStorage *types;
	int ncolumns;
	bool rewindable;	  /* keep all rows, for cursors that rewind or are added later */
	Size max_batch_bytes; /* unless this is 0, larger batches are cut up */

	MemoryContext owner;
	MemoryContext context; /* for the batches */
	Size limit;
	List *cursors;
	List *spare_views;
	HwcScratch scratch; /* for appending */
	int64 nrows;

	/* A batch's offset is the size of all earlier ones. */
	HwcSpoolBatch *oldest; /* in memory */
	HwcSpoolBatch *newest;
	int64 memory_offset; /* of "oldest" */
	int64 end_offset;
	HwcSpoolTail tail;

	/* The stream holds the batches from stream_offset to memory_offset. */
	HwcSpillFile *file; /* NULL until the first spill */
	HwcStream stream;
	int64 stream_offset;
	HwcStreamReader recycler; /* trails the slowest cursor */

	/* Since it was last cleared */
	Size peak_memory;
	int64 disk_bytes;
} HwcSpool;

/* It takes its memory from the current context, and must not be moved afterwards. */
extern void hwc_spool_init(HwcSpool *spool, Size limit);

/* Puts a cursor before the first row.  Only a rewindable spool may have rows already. */
extern void hwc_spool_add_cursor(HwcSpool *spool, HwcSpoolCursor *cursor);
extern void hwc_spool_remove_cursor(HwcSpool *spool, HwcSpoolCursor *cursor);

/*
 * Drops all rows, closes the file, and puts the cursors before the first row.  In a
 * rewindable spool, the values that they stood on stay valid until they move.
 */
extern void hwc_spool_clear(HwcSpool *spool);

/* Copies at least one row.  Cursors get the columns in their form; see serialize.h. */
extern void hwc_spool_append(HwcSpool *spool, const HwcColumn *columns, int n);

/*
 * A batch of a row or two is mostly overhead, in memory and on disk.  Once a rewindable spool ends
 * in enough of those, this makes them one.  "leader" must have passed all rows, and gives up the
 * values that it stands on.
 */
extern void hwc_spool_merge_tail(HwcSpool *spool, HwcSpoolCursor *leader);

/* The slow path of hwc_spool_seek(). */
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

/* Moves to the batch that another cursor stands on, which may be an earlier one. */
extern void hwc_spool_follow(HwcSpool *spool, HwcSpoolCursor *cursor, const HwcSpoolCursor *other);

/* Puts a cursor of a rewindable spool before the first row. */
extern void hwc_spool_rewind(HwcSpoolCursor *cursor);

/* The batch that a cursor stands on.  It has no pointers, so it can be copied. */
extern const HwcSpoolRecord *hwc_spool_record(const HwcSpoolCursor *cursor);

/* The result points into both the record and the scratch. */
extern HwcColumn hwc_record_column(HwcSpoolRecord *record, int column, HwcStorage type,
								   HwcScratch *scratch);

#endif
