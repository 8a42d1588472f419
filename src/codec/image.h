/*
 * image.h
 *	  One snapshot of a table, column by column, in bytes that never change.
 *
 *	 image	= HwcImage, HwcImageColumn..., the rows of each block, area...
 *	 area	= where each chunk starts and the last one ends, HwcBounds of each, chunk...
 *
 * A block has up to one batch of rows, and a chunk of each column; see kernel/chunk.h.
 * All that tells of a column's values is in its area, so that someone can be let at one
 * column and not at the next.  There are offsets instead of pointers, and the numbers are
 * in the writer's byte order.
 *
 *	 image_types.c	 how each type is stored and ordered
 *	 remote/published/build.c	 makes an image
 *	 remote/published/registry.c	 keeps images in shared memory, and swaps them at commit
 *	 remote/published/catalog.c	 tells whether an image still stands for its table
 *	 remote/published/rights.c	 tells who may read it
 *	 remote/published/publish.c	 the SQL functions
 *	 prune.c	 finds the blocks that conditions need
 *	 image_reader.c	 turns a block into a batch
 */
#ifndef HWC_CODEC_IMAGE_H
#define HWC_CODEC_IMAGE_H

#include "datatype/timestamp.h"

#define HWC_IMAGE_MAGIC 0x49435748 /* "HWCI" */

/* Also covers the order keys, and hwc_fdw's requests for parts of an image. */
#define HWC_IMAGE_VERSION 1

typedef struct HwcImageColumn
{
	Oid type; /* InvalidOid for one that is stored as text */
	int32 typmod;
	uint64 start; /* of its area */
	uint64 size;  /* 0 if the column is a dropped one */
} HwcImageColumn;

typedef struct HwcImage
{
	uint32 magic;
	uint32 version;
	uint64 id; /* random, and never 0 */
	TimestampTz snapshot_time;
	uint64 size;
	uint64 nrows;
	uint32 nblocks;
	uint16 ncolumns;
	uint16 encoding;
	HwcImageColumn columns[FLEXIBLE_ARRAY_MEMBER];
} HwcImage;

/* The order keys of a chunk's values; see image_types.h.  If all are NULL, min is above max. */
typedef struct HwcBounds
{
	int64 min;
	int64 max;
	uint8 has_nulls;
} pg_attribute_packed() HwcBounds;

/* Where the first area starts */
static inline Size
hwc_image_header_size(Size ncolumns, Size nblocks)
{
	return offsetof(HwcImage, columns) + sizeof(HwcImageColumn) * ncolumns +
		   sizeof(uint16) * nblocks;
}

static inline uint16 *
hwc_image_block_rows(const HwcImage *image)
{
	return (uint16 *) &image->columns[image->ncolumns];
}

/* Where an area's bounds start, and its chunks */
static inline Size
hwc_area_bounds(Size nblocks)
{
	return sizeof(uint64) * (nblocks + 1);
}

static inline Size
hwc_area_chunks(Size nblocks)
{
	return hwc_area_bounds(nblocks) + sizeof(HwcBounds) * nblocks;
}

#endif
