/*
 * predict.h
 *	  How long a finished plan should take on this machine.
 *
 * The model covers core's nodes and hwc's alike.  It reads the catalog caches,
 * raises no error of its own, and takes about a microsecond per node.  Its first look at a table
 * in the column cache takes longer.
 */
#ifndef HWC_MODEL_PREDICT_H
#define HWC_MODEL_PREDICT_H

#include "nodes/plannodes.h"

#include "cost/network.h"
#include "cost/remote.h"
#include "model/cached.h"

/* What a node did in a run, added up over its loops and processes. */
typedef struct HwcActual
{
	double loops;
	double rows;
	double examined;	   /* rows before any filter */
	double rejected_pairs; /* by the conditions of one of hwc's joins; not among those */
	double heap_fetches;   /* of an index-only scan */
	double pages_read;	   /* that were not in shared buffers, by a scan */
	double cold_share;	   /* of its table, that the kernel's cache lacked before the run */
	double bytes_received; /* from another server */
	double page_faults;
	double mapped_pages; /* of shared memory, by those faults */

	/* Where HwcScan's pages came from */
	double cached_pages;
	double heap_pages;
	double skipped_pages;
	double filled_pages; /* counted for each column that was put into the cache */

	/* How a join found the matches of its outer rows, if it had a choice */
	double look_ups; /* in an index */
	double searches; /* among rows that it had read itself */
	double passes;	 /* over the table, to read those */

	bool has_spilled;	/* known only of hwc's nodes */
	double passed_rows; /* that an early phase of grouping did not try to merge */

	int workers; /* that a Gather got */
} HwcActual;

typedef struct HwcNodePrediction
{
	HwcFormula formula; /* without the children, and added up over loops and processes */
	double rows;		/* likewise added up */
	double elapsed_ns;	/* the formula's time, divided among the cores that share it */
} HwcNodePrediction;

/* How fast a foreign scan's server answers, and what it is asked to do. */
typedef struct HwcLink
{
	double round_trip_ns;
	double bandwidth; /* GB/s; 0 if the node is no such scan */
	bool is_here;	  /* does it run on this machine? */

	/* For a query: what the server has to do */
	HwcServerWork work;
	int tables;
	int columns;
	List *conditions;
	List *outputs;
	bool has_keys;

	/* The shuffles that the scan runs first, and among how many servers */
	HwcNetworkWork network;
	int machines;

	/* For a published table: what the blocks hold that one loop needs */
	bool is_published;
	double image_rows;
	double image_bytes;
} HwcLink;

/*
 * Times functions on a sample of the rows.  The expressions are those of "plan".  Without
 * "may_call", only what has been timed before is known.
 */
typedef struct HwcCallTimer HwcCallTimer;
struct HwcCallTimer
{
	/* The nanoseconds of one call, without its arguments; negative if they are not known. */
	double (*time_call)(HwcCallTimer *timer, const Plan *plan, Node *call, List *args,
						bool may_call);

	/* The nanoseconds for fetching and decompressing an average value; 0 if they are not known. */
	double (*time_detoasting)(HwcCallTimer *timer, const Plan *plan, Node *value, bool may_call);
};

typedef struct HwcPrediction
{
	/* Given by the caller.  The arrays are indexed by plan_node_id, and optional. */
	const HwcFigures *figures;
	HwcCacheView cache;
	int nnodes;
	const HwcActual *actuals; /* to use instead of estimates */
	HwcNodePrediction *nodes; /* to fill; zeroed by the caller */
	const HwcLink *links;
	const double *most_calls; /* if set, limits how often each subplan runs; by plan_id - 1 */

	/* The planner gives none of these, so they cannot change its choices. */
	bool is_for_report; /* add the terms that matter only to a report? */
	double compiled_functions;
	HwcCallTimer *timer;
} HwcPrediction;

/* The state of a walk over a plan; see walk.h. */
typedef struct HwcPredictor HwcPredictor;

/* What the estimates below a gather have been divided by.  The leader counts for less than one. */
extern double hwc_processes_in_estimates(int workers);

/* Elapsed nanoseconds, if the client reads every row. */
extern double hwc_predict(PlannedStmt *statement, const HwcPrediction *prediction);

#endif
