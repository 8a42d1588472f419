/*
 * image.h
 *	  One snapshot of a table, column by column, in bytes that never change.
 *
 *	 image		  = HwcImage, HwcImageColumn..., the rows of each block, area...
 *	 area		  = where each block column starts and the last ends, HwcBounds of each,
 *					block column...
 *	 block column = HwcBlockTag, segment
 *
 * A block has up to one batch of rows.  Segments are those of codec/segment.h, but are not aligned.
 * Everything that tells of a column's values is in that column's area, so a reader can be given
 * access to some columns and not to others.  There are offsets instead of pointers, and the
 * numbers are in the writer's byte order.
 */
#ifndef HWC_REMOTE_PUBLISHED_IMAGE_H
#define HWC_REMOTE_PUBLISHED_IMAGE_H

#include "catalog/pg_type_d.h"
#include "datatype/timestamp.h"

#include "codec/layout.h"
#include "types/bounds.h"

#define HWC_IMAGE_MAGIC 0x49435748 /* "HWCI" */

/* Also covers segments, the order keys, and hwc_fdw's requests for parts of an image. */
#define HWC_IMAGE_VERSION 2

/* The block's number, so that one block cannot pass for another. */
typedef uint32 HwcBlockTag;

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

/* The type of the values in the segments of a column with this base type. */
static inline const HwcType *
hwc_image_segment_type(Oid type)
{
	return hwc_type(OidIsValid(hwc_native_type(type)->oid) ? type : TEXTOID);
}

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

/* Where an area's bounds start, and its block columns */
static inline Size
hwc_area_bounds(Size nblocks)
{
	return sizeof(uint64) * (nblocks + 1);
}

static inline Size
hwc_area_data(Size nblocks)
{
	return hwc_area_bounds(nblocks) + sizeof(HwcBounds) * nblocks;
}

#endif
