/*
 * walk.h
 *	  What the functions that predict one kind of node share.
 *
 * The walk goes from the top down.  A node's function asks its children for
 * rows, with hwc_predict_child(), takes its figures from the plan, and passes them
 * to a formula in cost/, which adds terms to work->formula.  All
 * counts are totals over loops and processes.  After a run, actual counts take
 * the place of whatever was asked for, so one function serves both predictions.
 */
#ifndef HWC_MODEL_WALK_H
#define HWC_MODEL_WALK_H

#include "miscadmin.h"

#include "cost/flow.h"
#include "cost/scans.h"
#include "model/predict.h"
#include "node/operator.h"
#include "node/plan_data.h"

/* Setting a node up and ending it take about as long as this many rows. */
#define HWC_CORE_SETUP_ROWS 200
#define HWC_BATCH_SETUP_ROWS 1000

/* The same for starting one of hwc's nodes over: a scan, or any other. */
#define HWC_SCAN_RESTART_ROWS 20
#define HWC_BATCH_RESTART_ROWS 60

/* A key filter loads a row's key, and then a bit. */
#define HWC_KEY_FILTER_STEPS 2

/* Keeps products of estimates finite. */
#define HWC_MAX_ROWS 1e100

#define HWC_WORK_MEM_BYTES (work_mem * 1024.0)
#define HWC_HASH_MEM_BYTES ((double) get_hash_memory_limit())

/* What a parent asks of a node. */
typedef struct HwcRequest
{
	double loops;
	double fraction;			 /* of the node's rows, in each loop */
	double kept;				 /* the share of them that a join's key filter lets through */
	Bitmapset *filtered_columns; /* the node's outputs that this filter tests, from 1 */
	bool feeds_batches;			 /* does the parent take batches? */
	bool bounded;				 /* does a sort know that fraction beforehand? */
	bool packed;				 /* does the parent leave the rows' columns unread? */
	bool looks_up;				 /* are the loops an index join's keys, which come in batches? */
	double keys_in_order;		 /* 0 to 1: how closely each loop's parameters follow the last's */
	double processes;			 /* that run the node; the leader counts for less in estimates */
	double cores;				 /* that those processes can use */
	double servers;				 /* that work at the same time as a remote scan's; 0 if none */
} HwcRequest;

/* What a survey remembers of one node. */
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

	/* Of the rows of the node just predicted, the share that one process must take; often 0. */
	double largest_share;
	bool reads_cache; /* and, in a report, whether its values come from the column cache */

	int nsurveyed;
	HwcSurveyed *surveyed; /* by plan_node_id; optional */
	bool in_place;		   /* is one node being judged?  The walk then stops at "inputs". */
	List *inputs;
	bool skips_initplans;
};

/* The node that is being predicted. */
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

/* May terms be added that the planner does without?  See HwcPrediction. */
static inline bool
hwc_is_for_report(const HwcWork *work)
{
	return work->predictor != NULL && work->predictor->prediction->is_for_report;
}

/* predict.c.  The whole walk, and the part from one node down, which returns the node's rows. */
extern void hwc_predict_statement(HwcPredictor *predictor);
extern void hwc_predict_with_subplans(HwcPredictor *predictor, Plan *plan, HwcRequest request);
extern double hwc_predict_node(HwcPredictor *predictor, Plan *plan, HwcRequest request);

/* Can one of hwc's nodes read it without putting rows into batches? */
extern bool hwc_gives_batches(const Plan *plan);

/* Is the node one of hwc's, which has to put this child's rows into batches? */
extern bool hwc_collects_core_rows(const HwcWork *work, const Plan *child);

/* Predicts the child, and returns its rows. */
extern double hwc_predict_child(HwcWork *work, Plan *child, HwcRequest request);

/* The same for an outer child that runs in step with the node. */
extern double hwc_predict_streaming_child(HwcWork *work);

/* The same for one that is read to its end.  *passes is set to how often, and to at least 1. */
extern double hwc_predict_whole_child(HwcWork *work, double *passes);

/* work.c.  A request that runs a child where its parent runs. */
extern HwcRequest hwc_request(const HwcWork *work, double loops, double fraction);

/* How often a node that keeps its child's rows has to read them anew. */
extern double hwc_predict_rebuilds(const HwcWork *work, const Plan *child);

/* The rows that the node's filter sees, where the plan does not say. */
extern double hwc_predict_examined(const HwcWork *work);

/* The node's filter and the used entries of its target list, for core's nodes and hwc's. */
extern List *hwc_work_filter(const HwcWork *work);
extern List *hwc_work_outputs(const HwcWork *work);

/* expressions.c.  Each adds the terms for so many evaluations. */
extern void hwc_predict_expression(HwcWork *work, Node *expr, double rows);
extern void hwc_predict_conditions(HwcWork *work, List *conditions, double rows, double passed);

/* What it takes to hash or compare a value. */
extern HwcOperation hwc_operation_on(Oid type);
extern void hwc_count_key(HwcKeyCounts *keys, const Node *key);

/* The node's filter on the examined rows, and its target list on those that pass. */
extern void hwc_predict_output(HwcWork *work, double examined);

/* calls.c.  Adds the calls at their time on a sample, with detoasting; false if there is none. */
extern bool hwc_predict_timed_calls(HwcWork *work, Node *call, Oid function, List *args,
									double calls);

/* Adds the reading of those values that are columns, and compressed or out of line. */
extern void hwc_predict_detoasting(HwcWork *work, List *values, double rows);

/* What it takes to hash or compare a key of this node. */
extern HwcOperation hwc_operation_on_key(const HwcWork *work, Node *key);

/* For how many of the rows one of hwc's nodes evaluates the expression, and recalls no result. */
extern double hwc_count_evaluations(const HwcWork *work, Node *expr, double rows);

/* catalog.c */
extern HwcRelationSize hwc_table_size(const HwcPredictor *predictor, Index scanrelid);
extern HwcRelationSize hwc_index_size(Oid index, const HwcRelationSize *table);

/* pg_statistic's stadistinct: negative for a share of the rows, and 0 if unknown. */
extern double hwc_stated_distinct(Oid table, AttrNumber column);

/* 0 to 1: how closely a column's order follows the table's. */
extern double hwc_stated_order(Oid table, AttrNumber column);

/* The share of the rows that have the column's commonest value; 0 if none stands out. */
extern double hwc_share_of_commonest_value(Oid table, AttrNumber column);

/* How many rows one of the column's rare values has, as a share of the average value's. */
extern double hwc_share_of_rare_values(Oid table, AttrNumber column);

/* 0 to 1: how closely the order of an index, or of a node's column, follows the table's. */
extern double hwc_index_order(Oid index, const HwcRelationSize *table);
extern double hwc_column_order(const HwcPredictor *predictor, const Plan *plan, const Expr *expr);

/* The distinct values of an index's first column; 0 if unknown. */
extern double hwc_index_first_values(Oid index, const HwcRelationSize *table);

/* The entries that match conditions which are all equalities; -1 if that is not known. */
extern double hwc_index_matches(Oid index, const HwcRelationSize *table, List *conditions);

/* scans.c */
extern HwcScanFigures hwc_scan_figures(const HwcWork *work);

/* How often the processes together go through the scan's whole input. */
extern double hwc_scan_passes(const HwcWork *work);

/* Takes tuples apart, and evaluates the scan's filter and target list on them. */
extern void hwc_predict_tuples(HwcWork *work, double examined);

/* Does the scan return all of its table's columns in order?  Core's then extracts none. */
extern bool hwc_returns_whole_tuples(const HwcPredictor *predictor, const Plan *plan);

/* joins.c.  Does it take longer to extract the outer row's columns than to join it? */
extern bool hwc_join_returns_wide_rows(const Plan *join);

/* The pairs that reach the join's own conditions. */
extern double hwc_join_candidates(const HwcWork *work, JoinType type, List *conditions,
								  double outer_rows);

/* Evaluates both sides of each clause, and hashes or compares them. */
extern void hwc_predict_join_keys(HwcWork *work, List *clauses, double outer_rows,
								  double inner_rows);

/* The conditions on so many pairs, and the join's filter and target list on those that pass. */
extern void hwc_predict_pairs(HwcWork *work, List *conditions, double pairs);

/* remote.c.  How many of an Append's servers work at once. */
extern double hwc_predict_servers(const HwcWork *work, List *members);

/* core_nodes.c.  Predicts a gather's child in all its processes. */
extern HwcGatherFigures hwc_predict_workers(HwcWork *work, int planned, bool leader_may_work);

/* The nodes that no operator describes */
extern void hwc_predict_bitmap_index_scan(HwcWork *work);
extern void hwc_predict_function_scan(HwcWork *work);
extern void hwc_predict_remote_scan(HwcWork *work, const HwcLink *link);
extern void hwc_predict_published_scan(HwcWork *work, const HwcLink *link);
extern void hwc_predict_memoize(HwcWork *work);
extern void hwc_predict_material(HwcWork *work);
extern void hwc_predict_gather(HwcWork *work);
extern void hwc_predict_append(HwcWork *work);
extern void hwc_predict_bitmap_combination(HwcWork *work);
extern void hwc_predict_write(HwcWork *work);
extern void hwc_predict_other(HwcWork *work);

#endif
