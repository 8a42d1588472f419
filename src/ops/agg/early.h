/*
 * early.h
 *	  Early grouping: a node that merges rows before they go through the joins or the sort below a
 *	  grouping.
 *
 * Its keys are the columns that anything above it reads, apart from what it aggregates.  So rows
 * with equal keys would have fared alike, and one can stand for them all.  It may return a key any
 * number of times, since the grouping above still has the last word.
 */
#ifndef HWC_OPS_AGG_EARLY_H
#define HWC_OPS_AGG_EARLY_H

#include "ops/replace.h"

/* Marks the Agg of an early grouping, and its aggregates.  Core would run it as a simple one. */
#define HWC_AGGSPLIT_EARLY ((AggSplit) 0x100)

/* Grouping is worth its cost if it leaves one row in so many. */
#define HWC_EARLY_REDUCTION 3

/* At run time, a pass that has fewer rows than this for each group has not paid. */
#define HWC_EARLY_MIN_ROWS_PER_GROUP 2

/* So many rows are then passed on for each that it took. */
#define HWC_EARLY_PASSED_PER_WASTED_ROW 16

static inline bool
hwc_early_should_pay(double groups, double rows)
{
	return groups * HWC_EARLY_REDUCTION <= rows;
}

static inline bool
hwc_is_grouping(const Plan *plan)
{
	return IsA(plan, Agg) || IsA(plan, Group) || IsA(plan, Unique) || IsA(plan, SetOp);
}

static inline bool
hwc_is_early_grouping(const Plan *plan)
{
	return IsA(plan, Agg) && ((const Agg *) plan)->aggsplit == HWC_AGGSPLIT_EARLY;
}

/*
 * early_plan.c.  Puts an early grouping below an Agg, a Group, a Unique or a SetOp, if that should
 * pay.  Returns whether the statistics promise that it leaves few rows.
 */
extern bool hwc_group_early(Plan *plan, const HwcPlace *place);

typedef struct HwcEarlyOutcome
{
	List *exprs; /* what the grouping has to evaluate from now on */
	bool is_inserted;
	bool is_promising;
} HwcEarlyOutcome;

/*
 * early_place.c.  Does that for one input of a grouping, which evaluates "exprs" on it and also
 * needs the columns in "keys".
 */
extern HwcEarlyOutcome hwc_insert_early_grouping(Plan *grouping, Plan **input, Bitmapset *keys,
												 List *exprs, const HwcPlace *place);

/* A node's aggregates, divided between an early grouping and the node itself. */
typedef struct HwcEarlySplit
{
	/* Set by the caller */
	int ncolumns;		   /* of the node's input */
	const AttrNumber *map; /* for each, from 1: its place in the early grouping's input, or 0 */
	bool is_nullable;	   /* may an outer join in between make up rows? */
	bool by_branch;		   /* total the branches of a CASE even if all of it is known early? */
	bool totals_floats;	   /* may the last digits of a sum of floats change? */

	List *totals;		 /* the early Aggrefs, whose results are appended to the node's input */
	List *finals;		 /* the node's own */
	bool has_whole_case; /* would "by_branch" make a difference? */
	bool failed;
} HwcEarlySplit;

/* early_split.c.  Returns what the node has to evaluate in place of "exprs". */
extern List *hwc_split_early(List *exprs, HwcEarlySplit *split);

#endif
