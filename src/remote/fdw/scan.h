/*
 * scan.h
 *	  The state of a remote scan, which scan.c shares with shards.c.
 */
#ifndef HWC_REMOTE_FDW_SCAN_H
#define HWC_REMOTE_FDW_SCAN_H

#include "node/input.h"
#include "remote/client/cursor.h"
#include "remote/fdw/query.h"

typedef struct HwcRemoteScan
{
	HwcSource source;
	ForeignScanState *state;
	ForeignScan *plan;
	HwcRemoteQuery query;
	List *attributes; /* of the scan's tuples: where each of the query's outputs goes */
	int fetch_size;
	HwcCursor *cursor;
	MemoryContext choice;  /* for choosing the conditions to send */
	MemoryContext work;	   /* for making one request */
	HwcShipping met;	   /* what the two databases have in common */
	Bitmapset *omitted;	   /* the positions of the conditions that were not sent */
	ExprState *repeatable; /* the local conditions that a row may be put to twice */
	int64 rows;

	/* See declared.h */
	bool types_known;
	List *converted;

	/* Since the last rescan */
	bool started;
	bool probing; /* rows are read only to see whether they need a subquery */
	bool exhausted;
	int64 batches;
	bool replaying; /* its only batch is to be returned again */

	/* Among other shards.  A scan that "yields" returns nothing rather than wait. */
	bool yields;
	struct HwcRemoteScan *ahead; /* the one before it on the same connection */
	MergeAppendState *merge;

	/* For a parent that reads rows */
	struct Field *fields;
	struct Field *fields_end;
	int nrows;
	int next_row;

	/* For one that reads batches */
	bool has_stage;
	HwcStage stage;
	struct HwcKeyFilter *filter;
	List *filter_columns;
	bool filter_has_strings;
	bool filter_sent;
	const char *filter_kind; /* of the last that was */
} HwcRemoteScan;

/* NULL for any other node */
extern HwcRemoteScan *hwc_remote_scan_of(const PlanState *state);

extern HwcConnection *hwc_remote_scan_connection(const HwcRemoteScan *scan);

/* Sends the query, without waiting for its result unless a condition has a subquery. */
extern void hwc_remote_scan_start(HwcRemoteScan *scan);

/* Waits until a started scan has a batch, or its end, at hand. */
extern void hwc_remote_scan_await(HwcRemoteScan *scan);

/* shards.c */
extern void hwc_shards_note_sorted_scan(void);
extern void hwc_shards_start_merged(MergeAppendState *merge);
extern void hwc_shards_init(void);

#endif
