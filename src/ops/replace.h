/*
 * replace.h
 *	  What the planner's walk tells each operator about a node, and what they share.
 */
#ifndef HWC_OPS_REPLACE_H
#define HWC_OPS_REPLACE_H

#include "inspect/effects.h"
#include "inspect/refusal.h"
#include "model/survey.h"
#include "node/node.h"

/* That only the first rows of each group of a sorted input are used. */
typedef struct HwcFirstRows
{
	int64 rows;
	bool with_ties;
	int nkeys;
	const AttrNumber *columns;
	const Oid *operators;
	const Oid *collations;
	int norder; /* the columns on which rows tie */
	const AttrNumber *order;
	double groups; /* estimated; 0 if unknown */
} HwcFirstRows;

/* Where a node stands in its plan. */
typedef struct HwcPlace
{
	PlannedStmt *statement;
	HwcPredictor *survey;	 /* of the plan as core made it */
	Bitmapset *batched_ctes; /* by plan_id */
	HwcEffects effects;

	const Limit *limit;				/* the one that bounds how many rows are read, if any */
	const HwcFirstRows *first_rows; /* optional */
	HwcDemand demand;				/* what a parent that reads rows guarantees */
	bool lazy;						/* will most requests be lazy?  Only for judging speed. */
	bool feeds_batches;				/* is the parent one of hwc's? */
	bool under_gather;				/* may the node run in a worker? */
	bool cursor_reaches;			/* may WHERE CURRENT OF or a backward fetch get here? */
	bool may_scroll;				/* is it a cursor without NO SCROLL? */
	bool all_used;					/* does the parent read every column? */
	Bitmapset *used;				/* if not, the ones it does */
} HwcPlace;

/* A node of the operator, with its plan data, and the children, costs and outputs of "plan". */
extern CustomScan *hwc_make_node(Plan *plan, const HwcOperator *op, const void *data,
								 const HwcPlace *place);

/* The same for a scan of a table. */
extern CustomScan *hwc_make_scan(Scan *scan, const HwcOperator *op, const void *data,
								 const HwcPlace *place);

/* The replacement if the model expects it to be faster than "plan", or else NULL. */
extern Plan *hwc_if_faster(Plan *plan, CustomScan *replacement, const HwcPlace *place);

/* Might the node's parent, or the statement's reader, take only some of its rows? */
extern bool hwc_may_be_stopped(const HwcPlace *place);

/* Would starting one of hwc's nodes go unnoticed beside this part of the plan? */
extern bool hwc_dwarfs_setup(const Plan *plan, const HwcPlace *place);

/* The addresses of a replacement's children that are still core's, as a list of Plan **. */
extern List *hwc_inputs_of(Plan *replacement);

/* Why hwc cannot scan this table here, or NULL. */
extern const char *hwc_table_refusal(const Scan *scan, const HwcPlace *place);

/* Will a lazy consumer get whole batches from this plan, and not single rows? */
extern bool hwc_streams_batches(Plan *plan);

/* A target list that passes on these entries as Vars of the given varno. */
extern List *hwc_references_to(List *targetlist, int varno);

/* A parameter set as an IntList, and an estimate as a Float, for custom_private. */
extern List *hwc_parameter_list(const Bitmapset *parameters);
extern Float *hwc_make_estimate(double estimate);

/*
 * Each returns the replacement, whose children are still core's, or NULL if hwc
 * cannot run the node or would not speed it up; hwc_refuse() notes which.
 */
extern Plan *hwc_replace_scan(SeqScan *scan, const HwcPlace *place);
extern Plan *hwc_replace_join(HashJoin *join, const HwcPlace *place);
extern Plan *hwc_replace_index_scan(Plan *plan, const HwcPlace *place);
extern Plan *hwc_replace_bitmap_scan(BitmapHeapScan *bitmap, const HwcPlace *place);
extern Plan *hwc_replace_index_join(NestLoop *loop, const HwcPlace *place);
extern Plan *hwc_replace_projection(Plan *plan, const HwcPlace *place);
extern Plan *hwc_replace_cte_scan(CteScan *scan, const HwcPlace *place);
extern Plan *hwc_replace_sort(Sort *sort, const HwcPlace *place);
extern Plan *hwc_replace_agg(Agg *agg, const HwcPlace *place);
extern Plan *hwc_replace_window(WindowAgg *window, const HwcPlace *place);

/* A window's run condition in terms of its functions; NIL if it keeps the rows that fail. */
extern List *hwc_run_condition(const WindowAgg *window);

/* The WITH queries whose scans hwc_replace_cte_scan() will take, and must be given. */
extern Bitmapset *hwc_find_batched_ctes(const HwcPlace *root);

/* Could an HwcAgg run this node, by hashing? */
extern bool hwc_agg_is_supported(const Agg *agg);

/*
 * Where a Sort only feeds a grouping: an equivalent plan that groups by hashing, and
 * that hwc_replace_agg() will take.  Otherwise the plan itself.
 */
extern Plan *hwc_group_without_sort(Plan *plan, const HwcPlace *place);

/* Puts a partial aggregation below a node with grouping sets, if that is exact and pays. */
extern void hwc_aggregate_before_sets(Agg *agg, const HwcPlace *place);

/* What a node uses of its child's groups, given what is used of its own. */
extern const HwcFirstRows *hwc_first_rows_below(const Plan *parent, const HwcFirstRows *above);

/* The Limit that bounds a node's children, given the one that bounds the node. */
extern const Limit *hwc_limit_below(const Plan *parent, const Limit *above);

#endif
