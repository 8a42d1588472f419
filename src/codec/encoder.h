/*
 * encoder.h
 *	  Turns a column of a batch into the integers and strings that a frame stores.
 */
#ifndef HWC_CODEC_ENCODER_H
#define HWC_CODEC_ENCODER_H

#include "fmgr.h"

#include "codec/layout.h"
#include "vector/column.h"

typedef struct HwcEncoder
{
	HwcStorage storage;
	HwcFrameLayout layout;
	HwcFrameLayout fallback; /* binary or text, for numerics that are no scaled int64s */
	FmgrInfo convert;		 /* the send or output function, where a layout may need it */
} HwcEncoder;

/* "layout" is text, or what layout.h chooses for the type. */
extern void hwc_encoder_init(HwcEncoder *encoder, Oid type, HwcFrameLayout layout,
							 HwcFrameLayout fallback);

/* Takes a column in any form.  The result points into the column and into the scratch memory. */
extern HwcFrameColumn hwc_encode(HwcEncoder *encoder, HwcColumn column, int n, HwcScratch *scratch);

#endif
