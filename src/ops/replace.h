/*
 * replace.h
 *	  What the planner's walk tells each operator about a node, and what they share.
 */
#ifndef HWC_OPS_REPLACE_H
#define HWC_OPS_REPLACE_H

#include "inspect/effects.h"
#include "inspect/refusal.h"
#include "inspect/writers.h"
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

/*
 * Whether the statement's nodes may evaluate expressions on rows that stock would not reach.  If
 * any does, an error starts the statement over with a plan that takes no risk: see plan/retry.c.
 */
typedef struct HwcRisk
{
	bool is_allowed; /* then the statement is a SELECT without volatile calls */
	bool is_taken;
} HwcRisk;

/* Where a node stands in its plan. */
typedef struct HwcPlace
{
	PlannedStmt *statement;
	HwcPredictor *survey;		 /* of the plan as core made it */
	Bitmapset *batched_subplans; /* by plan_id: those that an operator has claimed */
	Bitmapset *eager_subplans;	 /* those of them that are run ahead; see hwc_may_run_ahead() */
	HwcEffects effects;
	const HwcWriters *writers; /* NULL unless the statement may be rechecked */
	HwcCacheView cache;
	HwcRisk *risk;
	List **sites; /* where the walk notes each node's place for divide.h; optional */

	const Limit *limit;				/* the one that bounds how many rows are read, if any */
	const HwcFirstRows *first_rows; /* optional */
	HwcDemand demand;				/* what a parent that reads rows guarantees */
	bool lazy;						/* will most requests be lazy?  Only for judging speed. */
	bool ignores_order;				/* would its rows do as well in any other order? */
	bool keeps_order;				/* must they come in exactly core's order? */
	bool feeds_batches;				/* is the parent one of hwc's? */
	bool is_reordered;	 /* do its rows go to a Sort, so that their order does not matter? */
	bool under_gather;	 /* may the node run in a worker? */
	bool cursor_reaches; /* may WHERE CURRENT OF or a backward fetch get here? */
	bool may_scroll;	 /* is it a cursor without NO SCROLL? */
	bool may_be_marked;	 /* may a Merge Join go back to one of its rows? */
	bool serves_search;	 /* is its parent the node that has taken it over? */
	bool all_used;		 /* does the parent read every column? */
	Bitmapset *used;	 /* if not, the ones it does */
} HwcPlace;

/* A node of the operator, with its plan data, and the children, costs and outputs of "plan". */
extern CustomScan *hwc_make_node(Plan *plan, const HwcOperator *op, const void *data,
								 const HwcPlace *place);

/* The same for a scan of a table. */
extern CustomScan *hwc_make_scan(Scan *scan, const HwcOperator *op, const void *data,
								 const HwcPlace *place);

/* The replacement if the model expects it to be faster than "plan", or else NULL. */
extern Plan *hwc_if_faster(Plan *plan, CustomScan *replacement, const HwcPlace *place);

/* May the node do something that could raise an error which stock would not?  Ask this last. */
extern bool hwc_take_risk(const HwcPlace *place);

/*
 * May a WITH query be run a batch ahead of its scans?  That takes little time if it only works on
 * rows that a sort or a grouping has stored, or is a recursion, which is claimed only for readers
 * that should want all of it.  It is a risk unless hwc_plan_cannot_fail().
 */
extern bool hwc_may_run_ahead(Plan *query, const HwcPlace *place);

/* Might the node's parent, or the statement's reader, take only some of its rows? */
extern bool hwc_may_be_stopped(const HwcPlace *place);

/* Would starting one of hwc's nodes go unnoticed beside this part of the plan? */
extern bool hwc_dwarfs_setup(const Plan *plan, const HwcPlace *place);

/* The addresses of a replacement's children that are still core's, as a list of Plan **. */
extern List *hwc_inputs_of(Plan *replacement);

/* For place_child(): the parent reads only the columns that its expressions name with "varno". */
extern void hwc_find_used_columns(Plan *parent, int varno, HwcPlace *place);

/* Will a lazy consumer get whole batches from this plan, and not single rows? */
extern bool hwc_streams_batches(Plan *plan);

/* A target list that passes on these entries as Vars of the given varno. */
extern List *hwc_references_to(List *targetlist, int varno);

/* The common part of a new node that reads all of a child's rows, and passes them on. */
extern Plan hwc_plan_above(Plan *child, NodeTag type);

/* A parameter set as an IntList, since a Bitmapset is no Node in PostgreSQL 15. */
extern List *hwc_parameter_list(const Bitmapset *parameters);

#endif
