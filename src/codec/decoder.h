/*
 * decoder.h
 *	  Turns frames into batches.
 */
#ifndef HWC_CODEC_DECODER_H
#define HWC_CODEC_DECODER_H

#include "access/tupdesc.h"
#include "fmgr.h"
#include "nodes/pg_list.h"

#include "codec/forms.h"
#include "vector/batch.h"

typedef struct HwcDecoderColumn
{
	int position; /* in the batch */
	const char *name;
	HwcColumnType type;
	HwcForm form; /* the best that the type has */
	Oid io_parameter;
	FmgrInfo input;
	FmgrInfo receive;
} HwcDecoderColumn;

typedef struct HwcDecoder
{
	int ncolumns;
	HwcDecoderColumn *columns;
	const HwcDecoderColumn *current; /* for an error's context */
	int encoding;					 /* the sender's */
	uint64 rows;					 /* in the frames so far */
	HwcBatch batch;
	HwcScratch scratch;
} HwcDecoder;

/* The batches have the columns of "desc", of which the listed attributes are filled in. */
extern HwcDecoder *hwc_decoder_create(TupleDesc desc, List *attributes);

/* Starts on a result. */
extern void hwc_decoder_start(HwcDecoder *decoder, int encoding);

/*
 * Decodes the frame at *data and steps over it.  Returns NULL for the frame that ends
 * the result.  The batch refers to neither the frame nor the batch before.
 */
extern HwcBatch *hwc_decoder_next(HwcDecoder *decoder, const char **data, const char *end);

#endif
