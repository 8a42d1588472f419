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
	double heap_fetches;   /* of an index-only scan */
	double pages_read;	   /* that were not in shared buffers, by a scan */
	double bytes_received; /* from another server */

	/* Where HwcScan's pages came from */
	double cached_pages;
	double heap_pages;
	double skipped_pages;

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
} HwcPrediction;

/* The state of a walk over a plan; see walk.h. */
typedef struct HwcPredictor HwcPredictor;

/* What the estimates below a gather have been divided by.  The leader counts for less than one. */
extern double hwc_processes_in_estimates(int workers);

/* Elapsed nanoseconds, if the client reads every row. */
extern double hwc_predict(PlannedStmt *statement, const HwcPrediction *prediction);

#endif
