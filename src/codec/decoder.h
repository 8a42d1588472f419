/*
 * decoder.h
 *	  Turns the integers and strings that were read from a frame into a column of a batch.
 */
#ifndef HWC_CODEC_DECODER_H
#define HWC_CODEC_DECODER_H

#include "fmgr.h"

#include "codec/layout.h"
#include "kernel/block_column.h"
#include "vector/column.h"

/* Where a column's bytes come from */
typedef struct HwcByteSource
{
	int encoding;						 /* of its text */
	void (*refuse)(const char *problem); /* raises the error for invalid bytes */
} HwcByteSource;

typedef struct HwcDecoder
{
	const HwcByteSource *source;

	/* What was written */
	const HwcType *written;
	int length;			   /* of that type, if its layout is integers or bytes */
	HwcFrameLayout layout; /* the best that it has */
	FmgrInfo receive;
	FmgrInfo output;

	/* What the batch gets */
	HwcColumnType type;
	HwcStorage storage;
	bool converts; /* do values get there through their text, whatever their layout? */
	FmgrInfo input;
	Oid io_parameter;
} HwcDecoder;

/* For a column that was written as values of this type, or as text.  The source is not copied. */
extern void hwc_decoder_init(HwcDecoder *decoder, HwcColumnType type, const HwcByteSource *source);

/* For one that was written as hwc_native_type() of another type, and has to be converted. */
extern void hwc_decoder_init_converting(HwcDecoder *decoder, Oid written, HwcColumnType type,
										const HwcByteSource *source);

/* Can the written type have this layout?  The caller must refuse any other. */
extern bool hwc_decoder_takes(const HwcDecoder *decoder, HwcFrameLayout layout);

/*
 * A column of "nrows" rows, in any form, that is valid at the n selected ones.  It takes over the
 * arrays of "from", but does not refer to the bytes that those were read from.  All else that it
 * needs is in the scratch memory.
 */
extern HwcColumn hwc_decode(HwcDecoder *decoder, const HwcBlockColumn *from, int nrows,
							const HwcRowNumber *rows, int n, HwcScratch *scratch);

#endif
