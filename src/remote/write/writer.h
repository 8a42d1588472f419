/*
 * writer.h
 *	  Gathers the rows that a command writes to a foreign table into requests.
 */
#ifndef HWC_REMOTE_WRITE_WRITER_H
#define HWC_REMOTE_WRITE_WRITER_H

#include "remote/server/result_writer.h"
#include "remote/write/stream.h"
#include "remote/write/target.h"

typedef struct HwcRowWriter
{
	HwcWriteStream stream; /* the owner sets what stream.h says, except for "flush" */
	HwcWriteTarget target; /* set by the owner */
	bool wants_promise;	   /* even a few rows go in a frame, to learn stream.keeps_all */

	HwcConnection *connection;
	int batch_size; /* the most rows in a request */
	MemoryContext work;

	/* The latest rows */
	HwcBatch held;
	int capacity;
	Size held_bytes;
	HwcScratch values;

	/* The rows before those, if they travel in frames */
	HwcResultWriter *frames;
	StringInfoData packet;
	char *call;

	/* For rows that are written one by one */
	int unprepared_rows;
	char *prepared; /* the name of their statement on the server, or NULL */
} HwcRowWriter;

/* The writer lasts as long as the current memory context. */
extern void hwc_writer_begin(HwcRowWriter *writer);

/* Copies a row, and sends a request if that fills one.  "identity" is as in target.h, or NULL. */
extern void hwc_writer_add(HwcRowWriter *writer, TupleTableSlot *row, const Datum *identity);

/* Sends the rows that are held, without waiting. */
extern void hwc_writer_flush(HwcRowWriter *writer);

/* Writes one row at once.  "returning" never changes.  The reply is valid until the next one. */
extern const HwcReply *hwc_writer_run(HwcRowWriter *writer, TupleTableSlot *row,
									  const Datum *identity, const char *returning);

extern void hwc_writer_end(HwcRowWriter *writer);

#endif
