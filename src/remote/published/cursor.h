/*
 * cursor.h
 *	  The blocks of a remote image that a scan's conditions need, as batches.
 */
#ifndef HWC_REMOTE_PUBLISHED_CURSOR_H
#define HWC_REMOTE_PUBLISHED_CURSOR_H

#include "port/atomics.h"

#include "codec/prune.h"
#include "remote/published/image_reader.h"
#include "remote/published/link.h"

typedef struct HwcImageCursor
{
	HwcImageLink link;
	TupleDesc desc;
	List *attributes;
	HwcPruner pruner;
	List *watches; /* see operands.h */

	/* The directory, once it has been fetched */
	HwcImageReader *reader;
	uint64 **offsets;		  /* by column of the link */
	const HwcBounds **bounds; /* by attribute number */
	bool *wanted;

	pg_atomic_uint32 *next_block; /* the first that no process has taken */
	int packet_size;			  /* the most bytes that the next packet may have */
	int window;					  /* how many packets may be asked for ahead */
	List *packets;				  /* asked for; the first is being read */
	uint32 block;				  /* the next to look at in the first packet */
	HwcColumnBytes *block_bytes;  /* of the last block that was returned */

	int64 blocks_read; /* over all starts */
} HwcImageCursor;

/* For the listed attributes of a foreign table.  See codec/prune.h for the conditions. */
extern void hwc_image_cursor_init(HwcImageCursor *cursor, Relation table, List *attributes,
								  List *conditions, PlanState *parent);

/* Chooses the blocks, and shares them with all who have the same counter.  The link is open. */
extern void hwc_image_cursor_start(HwcImageCursor *cursor, pg_atomic_uint32 *next_block);

/* NULL at the end.  The conditions must have been applied to all of the previous batch. */
extern HwcBatch *hwc_image_cursor_next(HwcImageCursor *cursor);

/* The bytes that the scan's columns take in this block. */
extern uint64 hwc_image_cursor_block_size(const HwcImageCursor *cursor, uint32 block);

#endif
