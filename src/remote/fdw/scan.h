/*
 * scan.h
 *	  The scan that runs a remote query.
 */
#ifndef HWC_REMOTE_FDW_SCAN_H
#define HWC_REMOTE_FDW_SCAN_H

#include "foreign/fdwapi.h"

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
	ExprState *repeatable; /* the local conditions that may be evaluated twice for a row */
	int64 rows;

	/* See declared.h */
	bool types_known;
	List *converted;

	/* For a query with a "spread", which spread/run.c writes */
	struct HwcSpread *spread;
	char *(*write_sql)(struct HwcRemoteScan *scan, ExprContext *econtext);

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

	/* For a parent that reads batches */
	bool has_stage;
	bool is_eager; /* see expr/stage.h */
	HwcStage stage;
	struct HwcKeyFilter *filter;
	List *filter_columns;
	bool filter_has_strings;
	bool filter_sent;
	const char *filter_kind; /* of the last filter that was sent */
} HwcRemoteScan;

/* How many scans with an ORDER BY this backend has set up so far */
extern uint64 hwc_sorted_remote_scans;

/* Fills in the executor's callbacks. */
extern void hwc_foreign_scanning(FdwRoutine *routine);

/* NULL for any other node */
extern HwcRemoteScan *hwc_remote_scan_of(const PlanState *state);

/* Lets an hwc parent take the scan's batches.  NULL if it has to take rows. */
extern HwcSource *hwc_remote_scan_as_source(PlanState *state, bool hoist_stable);

/* Sends the query, without waiting for its result unless a condition has a subquery. */
extern void hwc_remote_scan_start(HwcRemoteScan *scan);

/* Waits until a started scan has a batch, or its end, at hand. */
extern void hwc_remote_scan_await(HwcRemoteScan *scan);

#endif
