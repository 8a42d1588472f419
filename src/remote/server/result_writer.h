/*
 * result_writer.h
 *	  Writes a query's result as packets: runs of frames that answer one request.
 */
#ifndef HWC_REMOTE_SERVER_RESULT_WRITER_H
#define HWC_REMOTE_SERVER_RESULT_WRITER_H

#include "lib/stringinfo.h"

#include "codec/encoder.h"
#include "vector/batch.h"

typedef struct HwcResultWriter
{
	int ncolumns;
	HwcEncoder *columns;
	StringInfo packet; /* set by the caller, and appended to */
	uint64 rows;	   /* added so far */
	uint64 written;	   /* of those, in frames */
	HwcScratch scratch;

	/* Rows that came in small batches, and wait for more to share a frame with */
	HwcBatch held;
	HwcScratch held_scratch;
} HwcResultWriter;

/* Lives in the current memory context. */
extern HwcResultWriter *hwc_result_writer_create(const HwcColumnType *sender,
												 const HwcColumnType *reader, int ncolumns);

/* Takes at least one of the rows from "first" on, in any form, and returns how many. */
extern int hwc_result_writer_add(HwcResultWriter *writer, const HwcBatch *batch, int first);

/* Writes the rows that are held back. */
extern void hwc_result_writer_flush(HwcResultWriter *writer);

/* The same, followed by the frame that ends a result. */
extern void hwc_result_writer_finish(HwcResultWriter *writer);

#endif
