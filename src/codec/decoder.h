/*
 * decoder.h
 *	  Turns the integers and strings that were read from a frame into a column of a batch.
 */
#ifndef HWC_CODEC_DECODER_H
#define HWC_CODEC_DECODER_H

#include "codec/parser.h"

/* Where a column's bytes come from */
typedef struct HwcByteSource
{
	int encoding;						 /* of its text */
	void (*refuse)(const char *problem); /* raises the error for invalid bytes */
} HwcByteSource;

typedef struct HwcDecoder
{
	const HwcByteSource *source;
	const HwcType *type;
	HwcFrameLayout layout; /* the best that the type has */
	HwcParser parser;
	FmgrInfo receive;
} HwcDecoder;

/* For a column that was written as values of this type, or as text.  The source is not copied. */
extern void hwc_decoder_init(HwcDecoder *decoder, HwcColumnType type, const HwcByteSource *source);

/*
 * A column of n rows, in any form.  It takes over the arrays of "from", but does not refer to the
 * bytes that those were read from.  All else that it needs is in the scratch memory.
 */
extern HwcColumn hwc_decode(HwcDecoder *decoder, const HwcFrameColumn *from, int n,
							HwcScratch *scratch);

#endif
