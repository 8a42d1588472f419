/*
 * image_reader.h
 *	  Turns the blocks of an image into batches, wherever their bytes have come from.
 *
 * A batch decodes a column when it is first loaded, so it is for an HwcStage.
 */
#ifndef HWC_REMOTE_PUBLISHED_IMAGE_READER_H
#define HWC_REMOTE_PUBLISHED_IMAGE_READER_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

#include "remote/published/image.h"
#include "vector/batch.h"

typedef struct HwcImageReader HwcImageReader;

/* One column of one block; see image.h. */
typedef struct HwcColumnBytes
{
	const char *data;
	Size size;
} HwcColumnBytes;

/*
 * The batches have the columns of "desc".  The image's columns supply the listed attributes,
 * in that order, through text where the types differ.  Only the image's header is read.
 */
extern HwcImageReader *hwc_image_reader_create(const HwcImage *image, TupleDesc desc,
											   List *attributes);

/* Do the image's bounds hold for the values that this attribute gets? */
extern bool hwc_image_reader_keeps_order(const HwcImageReader *reader, AttrNumber attribute);

/* Takes the block's bytes for each of the image's columns.  They must last as long as the batch. */
extern HwcBatch *hwc_image_read_block(HwcImageReader *reader, uint32 block,
									  const HwcColumnBytes *bytes);

/* Raises the error for an image that is damaged, unless the problem is NULL. */
extern void hwc_image_refuse_if(const char *problem);

#endif
