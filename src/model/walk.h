/*
 * walk.h
 *	  What the formulas for the kinds of node share.
 *
 * The walk goes from the top down.  A node's function asks its children for
 * rows, with hwc_predict_child(), and adds its own terms to work->formula.  All
 * counts are totals over loops and processes.  After a run, actual counts take
 * the place of whatever was asked for, so one function serves both predictions.
 */
#ifndef HWC_MODEL_WALK_H
#define HWC_MODEL_WALK_H

#include "model/predict.h"
#include "node/node.h"

/* What a tuple in one of core's tables in memory takes, beyond its values. */
#define HWC_TUPLE_OVERHEAD 40

/* Setting a node up and ending it take about as long as this many rows. */
#define HWC_CORE_SETUP_ROWS 200
#define HWC_BATCH_SETUP_ROWS 1000

/* The same for starting one of hwc's nodes over: a scan, or any other. */
#define HWC_SCAN_RESTART_ROWS 20
#define HWC_BATCH_RESTART_ROWS 60

#define HWC_WORK_MEM_BYTES (work_mem * 1024.0)

/* What a parent asks of a node. */
typedef struct HwcRequest
{
	double loops;
	double fraction;	  /* of the node's rows, in each loop */
	double kept;		  /* the share of them that a join's key filter lets through */
	bool bounded;		  /* does a sort know that fraction beforehand? */
	bool packed;		  /* does the parent leave the rows' columns unread? */
	bool looks_up;		  /* are the loops an index join's keys, which come in batches? */
	double keys_in_order; /* 0 to 1: how closely each loop's parameters follow the last's */
	double processes;	  /* that run the node; the leader counts for less in estimates */
	double cores;		  /* that they have */
	double servers;		  /* that are waited for together with a remote scan's, or 0 */
} HwcRequest;

typedef struct HwcSurveyed
{
	const Plan *plan;
	HwcRequest request;
	double rows;
	double total_ns;
	bool guesses_whole_tuples; /* is it a guess how many tuples its parent copies whole? */
	double scarce_loop_ns;	   /* one loop if guessed estimates are far too high; 0 if none is */
} HwcSurveyed;

struct HwcPredictor
{
	PlannedStmt *statement;
	const HwcPrediction *prediction;
	HwcRequest *subplans; /* by plan_id - 1 */
	double *changes;	  /* by paramid: how often an executor parameter is set */
	double elapsed_ns;

	int nsurveyed;
	HwcSurveyed *surveyed; /* by plan_node_id; optional */
	bool in_place;		   /* if so, the walk stops at "inputs" */
	List *inputs;
};

typedef struct HwcWork
{
	HwcPredictor *predictor;
	Plan *plan;
	HwcRequest request;
	const HwcActual *actual; /* NULL when estimating */
	double rows;			 /* returned */
	bool batched;			 /* is it one of hwc's nodes? */
	HwcFormula *formula;

	/* The plan data of one of hwc's nodes */
	HwcCommonPlan common;
	const void *data;
} HwcWork;

/* A table or an index */
typedef struct HwcRelationSize
{
	Oid id;
	double tuples;
	double pages;
	double all_visible; /* share of the pages */
	int columns;
	double unvisited; /* the share of its pages that a scan is sure not to need */
} HwcRelationSize;

static inline double
hwc_share(double part, double whole)
{
	return part < whole ? part / whole : 1;
}

/* predict.c.  The whole walk, and the part from one node down, which returns the node's rows. */
extern void hwc_predict_statement(HwcPredictor *predictor);
extern double hwc_predict_node(HwcPredictor *predictor, Plan *plan, HwcRequest request);

/* Is it one of hwc's nodes?  Can one of those read it without putting rows into batches? */
extern bool hwc_is_batched(const Plan *plan);
extern bool hwc_gives_batches(const Plan *plan);

/* A request that runs a child where its parent runs. */
extern HwcRequest hwc_request(const HwcWork *work, double loops, double fraction);

/* Predicts the child, and returns its rows. */
extern double hwc_predict_child(HwcWork *work, Plan *child, HwcRequest request);

/* The same for an outer child that runs in step with the node. */
extern double hwc_predict_streaming_child(HwcWork *work);

/* How often a node that keeps its child's rows has to read them anew. */
extern double hwc_predict_rebuilds(const HwcWork *work, const Plan *child);

/* The rows that the node's filter sees, where the plan does not say. */
extern double hwc_predict_examined(const HwcWork *work);

/* expressions.c.  Each adds the terms for so many evaluations. */
extern void hwc_predict_expression(HwcWork *work, Node *expr, double rows);
extern void hwc_predict_conditions(HwcWork *work, List *conditions, double rows, double passed);
extern void hwc_predict_key(HwcWork *work, Oid type, double rows);
extern void hwc_predict_aggregates(HwcWork *work, double rows, double groups);

/* The node's filter on the examined rows, and its target list on those that pass. */
extern void hwc_predict_output(HwcWork *work, double examined);

/* The node's filter and the used entries of its target list, for core's nodes and hwc's. */
extern List *hwc_work_filter(const HwcWork *work);
extern List *hwc_work_outputs(const HwcWork *work);

/* catalog.c */
extern HwcRelationSize hwc_table_size(const HwcPredictor *predictor, Index scanrelid);
extern HwcRelationSize hwc_index_size(Oid index, const HwcRelationSize *table);

/* pg_statistic's stadistinct: negative for a share of the rows, and 0 if unknown. */
extern double hwc_stated_distinct(Oid table, AttrNumber column);

/* How many rows one of the column's rare values has, as a share of the average value's. */
extern double hwc_share_of_rare_values(Oid table, AttrNumber column);

/* 0 to 1: how closely the order of an index, or of a node's column, follows the table's. */
extern double hwc_index_order(Oid index, const HwcRelationSize *table);
extern double hwc_column_order(const HwcPredictor *predictor, const Plan *plan, const Expr *expr);

/* The entries that match conditions which are all equalities; -1 if that is not known. */
extern double hwc_index_matches(Oid index, const HwcRelationSize *table, List *conditions);

/* scans.c.  "access" is how the index's own pages are reached. */
extern void hwc_predict_index_visits(HwcWork *work, Oid index, List *conditions, bool index_only,
									 HwcAccess access);

/* Does the scan return all of its table's columns in order?  Core's then extracts none. */
extern bool hwc_returns_whole_tuples(const HwcPredictor *predictor, const Plan *plan);

/* joins.c.  Does it take longer to extract the outer row's columns than to join it? */
extern bool hwc_join_returns_wide_rows(const Plan *join);

/* "keys" are the outer columns that the inner side depends on. */
extern void hwc_predict_loop(HwcWork *work, JoinType type, bool inner_unique, List *keys,
							 List *conditions);

/* remote.c.  How many of an Append's servers work at once. */
extern double hwc_predict_servers(const HwcWork *work, List *members);

/* One function for each kind of node */
extern void hwc_predict_seq_scan(HwcWork *work);
extern void hwc_predict_batch_scan(HwcWork *work);
extern void hwc_predict_index_scan(HwcWork *work);
extern void hwc_predict_index_only_scan(HwcWork *work);
extern void hwc_predict_bitmap_index_scan(HwcWork *work);
extern void hwc_predict_bitmap_heap_scan(HwcWork *work);
extern void hwc_predict_function_scan(HwcWork *work);
extern void hwc_predict_remote_scan(HwcWork *work, const HwcLink *link);
extern void hwc_predict_published_scan(HwcWork *work, const HwcLink *link);
extern void hwc_predict_batch_index_scan(HwcWork *work);

extern void hwc_predict_nested_loop(HwcWork *work);
extern void hwc_predict_merge_join(HwcWork *work);
extern void hwc_predict_hash(HwcWork *work);
extern void hwc_predict_hash_join(HwcWork *work);
extern void hwc_predict_batch_join(HwcWork *work);
extern void hwc_predict_index_join(HwcWork *work);
extern void hwc_predict_memoize(HwcWork *work);

extern void hwc_predict_material(HwcWork *work);
extern void hwc_predict_sort(HwcWork *work);
extern void hwc_predict_batch_sort(HwcWork *work);
extern void hwc_predict_agg(HwcWork *work);
extern void hwc_predict_batch_agg(HwcWork *work);
extern void hwc_predict_window(HwcWork *work);
extern void hwc_predict_batch_window(HwcWork *work);

extern void hwc_predict_limit(HwcWork *work);
extern void hwc_predict_gather(HwcWork *work);
extern void hwc_predict_append(HwcWork *work);
extern void hwc_predict_recursive_union(HwcWork *work);
extern void hwc_predict_bitmap_combination(HwcWork *work);
extern void hwc_predict_write(HwcWork *work);
extern void hwc_predict_other(HwcWork *work);

#endif
