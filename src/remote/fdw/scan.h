/*
 * scan.h
 *	  The scan that runs a remote query.
 */
#ifndef HWC_REMOTE_FDW_SCAN_H
#define HWC_REMOTE_FDW_SCAN_H

#include "foreign/fdwapi.h"

#include "node/input.h"
#include "remote/client/cursor.h"
#include "remote/fdw/deparse.h"

/* Has a scan's rows for the current values of its parameters, from a request for many values. */
typedef struct HwcRowSupplier
{
	bool (*find)(struct HwcRowSupplier *supplier);	/* are they at hand? */
	bool (*fetch)(struct HwcRowSupplier *supplier); /* false leaves the query to the scan */
	HwcBatch *(*next_batch)(struct HwcRowSupplier *supplier); /* of flat columns */
} HwcRowSupplier;

typedef struct HwcRemoteScan
{
	HwcSource source;
	ForeignScanState *state;
	ForeignScan *plan;
	HwcRemoteQuery query;
	List *attributes; /* of the scan's tuples: where each of the query's outputs goes */
	TupleDesc desc;	  /* of the cursor's batches */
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
	bool types_assumed; /* for the current query only */
	List *converted;

	/* For a query with a "spread", which spread/run.c writes */
	struct HwcSpread *spread;
	char *(*write_sql)(struct HwcRemoteScan *scan, ExprContext *econtext);

	/* For the inner side of a nested loop; see lookups/ */
	HwcRowSupplier *supplier;
	const HwcKeyBatch *keys; /* while the cursor reads the rows of these */
	int64 key_batches;
	int64 keys_sent;

	/* Since the last rescan */
	bool started;
	bool supplied; /* its rows are the supplier's */
	bool probing;  /* rows are read only to see whether they need a subquery */
	bool exhausted;
	int64 batches;
	bool replaying; /* its only batch is to be returned again */

	/* Among other shards.  A scan that "yields" returns nothing rather than wait. */
	bool yields;
	struct AsyncRequest *ahead; /* that of the scan before it on the same connection */
	int64 rows_ahead;			/* how many rows that one had when this one last looked */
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

/* And how many whose query says "may_batch" */
extern uint64 hwc_batchable_remote_scans;

/* Fills in the executor's callbacks. */
extern void hwc_foreign_scanning(FdwRoutine *routine);

/* NULL for any other node */
extern HwcRemoteScan *hwc_remote_scan_of(const PlanState *state);

/* Lets an hwc parent take the scan's batches.  NULL if it has to take rows. */
extern HwcSource *hwc_remote_scan_as_source(PlanState *state, bool hoist_stable);

/* Sends the query, without waiting for its result unless a condition has a subquery. */
extern void hwc_remote_scan_start(HwcRemoteScan *scan);

/* For the supplier's fetch(): sends the query for scan->keys.  False if one cannot be encoded. */
extern bool hwc_remote_scan_send_keys(HwcRemoteScan *scan);

/* How many of the query's outputs are in the scan's rows */
extern int hwc_remote_scan_width(const HwcRemoteScan *scan);

/* Waits until a started scan has a batch, or its end, at hand. */
extern void hwc_remote_scan_await(HwcRemoteScan *scan);

#endif
