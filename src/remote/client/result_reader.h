/*
 * result_reader.h
 *	  Reads a remote query's result as batches, from frames or from the rows of a binary COPY.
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

	/* In rows */
	bool is_sent_as_text; /* once it is, it stays so for later queries */
	int width;			  /* of an integer */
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

/*
 * Text is also needed where another major version could misread a binary value: PostgreSQL 16 would
 * take 17's infinite interval for a finite one.
 */
static inline bool
hwc_result_column_needs_text(const HwcResultColumn *column, bool same_major)
{
	return column->decoder.layout == HWC_LAYOUT_TEXT ||
		   (column->decoder.layout == HWC_LAYOUT_BINARY && !same_major);
}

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

/* Starts on a result that comes as rows, and expects the local types until told otherwise. */
extern void hwc_result_reader_start_rows(HwcResultReader *reader, bool same_major);

/* Returns false if the binary form of that type will not do, so that it must be sent as text. */
extern bool hwc_result_column_expect(HwcResultColumn *column, HwcColumnType remote);

/* Like hwc_result_reader_next(), for some of the rows at *data.  NULL at their trailer. */
extern HwcBatch *hwc_result_reader_next_rows(HwcResultReader *reader, const char **data,
											 const char *end);

/* The same, but small frames that follow each other make one batch. */
extern HwcBatch *hwc_result_reader_next_merged(HwcResultReader *reader, const char **data,
											   const char *end);

/* Numerics arrive as scaled integers.  This makes the current batch flat, for reading rows. */
extern void hwc_result_reader_flatten(HwcResultReader *reader);

#endif
