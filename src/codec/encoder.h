/*
 * encoder.h
 *	  Turns batches into packets: runs of frames that answer one request.
 */
#ifndef HWC_CODEC_ENCODER_H
#define HWC_CODEC_ENCODER_H

#include "fmgr.h"
#include "lib/stringinfo.h"

#include "codec/forms.h"
#include "vector/batch.h"

typedef struct HwcEncoderColumn
{
	HwcStorage type;
	HwcForm form;
	FmgrInfo convert; /* the send or output function, where the form may need it */
} HwcEncoderColumn;

typedef struct HwcEncoder
{
	int ncolumns;
	HwcEncoderColumn *columns;
	StringInfo packet; /* set by the caller, and appended to */
	uint64 rows;	   /* added so far */
	uint64 written;	   /* of those, in frames */
	HwcScratch scratch;

	/* Rows that came in small batches, and wait for more to share a frame with */
	HwcBatch held;
	HwcScratch held_scratch;
} HwcEncoder;

/* Lives in the current memory context. */
extern HwcEncoder *hwc_encoder_create(const HwcColumnType *sender, const HwcColumnType *reader,
									  int ncolumns);

/* Takes at least one of the rows from "first" on, and returns how many. */
extern int hwc_encoder_add(HwcEncoder *encoder, const HwcBatch *batch, int first);

/* Writes the rows that are held back. */
extern void hwc_encoder_flush(HwcEncoder *encoder);

/* The same, followed by the frame that ends a result. */
extern void hwc_encoder_finish(HwcEncoder *encoder);

#endif
