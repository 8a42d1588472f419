/*
 * image_reader.h
 *	  Turns the blocks of an image into batches, wherever their chunks have come from.
 *
 * A batch decodes a column when it is first loaded, and leaves numerics as integers.
 * It is therefore for an HwcStage.
 */
#ifndef HWC_CODEC_IMAGE_READER_H
#define HWC_CODEC_IMAGE_READER_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

#include "codec/image.h"
#include "vector/batch.h"

typedef struct HwcImageReader HwcImageReader;

typedef struct HwcChunkBytes
{
	const char *data;
	Size size;
} HwcChunkBytes;

/* For an image that is not trusted: could these be values of the type? */
typedef bool (*HwcIntegerCheck)(Oid type, const int64 *values, int n);

/*
 * The batches have the columns of "desc".  The image's columns supply the listed attributes,
 * in that order, through text where the types differ.  Only the image's header is read.
 */
extern HwcImageReader *hwc_image_reader_create(const HwcImage *image, TupleDesc desc,
											   List *attributes, HwcIntegerCheck check);

/* Do the image's bounds hold for the values that this attribute gets? */
extern bool hwc_image_reader_keeps_order(const HwcImageReader *reader, AttrNumber attribute);

/* Takes one chunk for each of the image's columns.  They must last as long as the batch. */
extern HwcBatch *hwc_image_read_block(HwcImageReader *reader, uint32 block,
									  const HwcChunkBytes *chunks);

/* Raises the error for an image that is damaged, unless the problem is NULL. */
extern void hwc_image_refuse_if(const char *problem);

#endif
