/*
 * result_reader.h
 *	  Reads the frames of a remote query's result as batches.
 */
#ifndef HWC_REMOTE_CLIENT_RESULT_READER_H
#define HWC_REMOTE_CLIENT_RESULT_READER_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

#include "codec/decoder.h"
#include "vector/batch.h"

typedef struct HwcResultColumn
{
	int position; /* in the batch */
	const char *name;
	HwcDecoder decoder;
} HwcResultColumn;

typedef struct HwcResultReader
{
	int ncolumns;
	HwcResultColumn *columns;
	HwcByteSource source;
	uint64 rows; /* in the frames so far */
	HwcBatch batch;
	HwcScratch scratch;
} HwcResultReader;

/* The batches have the columns of "desc", of which the listed attributes are filled in. */
extern HwcResultReader *hwc_result_reader_create(TupleDesc desc, List *attributes);

/* Starts on a result from a database with this encoding. */
extern void hwc_result_reader_start(HwcResultReader *reader, int encoding);

/*
 * Decodes the frame at *data and steps over it.  Returns NULL for the frame that ends
 * the result.  The batch refers to neither the frame nor the batch before.
 */
extern HwcBatch *hwc_result_reader_next(HwcResultReader *reader, const char **data,
										const char *end);

/* Numerics arrive as scaled integers.  This makes the current batch flat, for reading rows. */
extern void hwc_result_reader_flatten(HwcResultReader *reader);

#endif
