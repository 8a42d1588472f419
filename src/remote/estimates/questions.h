/*
 * questions.h
 *	  What a server is asked about the table behind a foreign table.
 *
 * Each function returns false if it may be worth asking again; see inquiry.h.  Results are in the
 * current memory context.
 */
#ifndef HWC_REMOTE_ESTIMATES_QUESTIONS_H
#define HWC_REMOTE_ESTIMATES_QUESTIONS_H

#include "access/htup.h"
#include "nodes/pg_list.h"

/* What the remote planner expects of a query.  All is 0 if it did not tell. */
typedef struct HwcRemoteEstimate
{
	double rows;
	Cost cost;
	bool keeps_history; /* can the server read as of an earlier command?  See client/history.h. */
} HwcRemoteEstimate;

/* For the rows that have some given values in these attributes, or with none for all rows */
extern bool hwc_ask_estimate(Oid table, Oid user, const Bitmapset *keys,
							 HwcRemoteEstimate *estimate);

/* Leaves *rows alone if the table has no image. */
extern bool hwc_ask_image_rows(Oid table, Oid user, double *rows);

/* Fills in the average width of each attribute that has one, at its number. */
extern bool hwc_ask_widths(Oid table, Oid user, int32 *widths);

/* Sets *statistics to a row of pg_statistic, if the server shows any for the column. */
extern bool hwc_ask_statistics(Oid table, Oid user, AttrNumber attribute, HeapTuple *statistics);

/* Such a row with nothing but the number of distinct values */
extern HeapTuple hwc_bare_statistics(double distinct);

#endif
