/*
 * loop_join.h
 *	  HwcLoopJoin, which replaces a Nested Loop whose inner side takes no parameter from it, a Merge
 *	  Join, and a Hash Join that looks for ranges among many rows with one key.
 */
#ifndef HWC_OPS_LOOP_JOIN_LOOP_JOIN_H
#define HWC_OPS_LOOP_JOIN_LOOP_JOIN_H

#include "node/node.h"

/* When core's node reads its inner side. */
typedef enum HwcInnerTiming
{
	HWC_INNER_ON_DEMAND,	   /* as far as each outer row needs it */
	HWC_INNER_AFTER_FIRST_ROW, /* all of it, once there is an outer row */
	HWC_INNER_FIRST			   /* all of it, before any outer row */
} HwcInnerTiming;

/* The order of both inputs of a Merge Join.  Each list has an item for each of its clauses. */
typedef struct HwcMergeOrder
{
	List *comparators; /* OidList: B-tree functions, which take the outer value first */
	List *descending;  /* IntList */
	List *nulls_first; /* IntList */
} HwcMergeOrder;

typedef struct HwcLoopJoinPlan
{
	JoinType type;	   /* any but a right semi join */
	bool inner_unique; /* does an outer row stop at its first match? */
	bool keeps_order;  /* must rows come in the outer side's order? */
	HwcInnerTiming inner_timing;
	List *conditions;	 /* they start with the clauses of a Merge Join or a Hash Join */
	HwcMergeOrder merge; /* empty for other joins */

	/* What may be read or evaluated ahead of core */
	bool outer_harmless; /* see HwcInput */
	bool inner_harmless;
	bool takes_risk; /* any part of the conditions; see hwc_take_risk() */
} HwcLoopJoinPlan;

static inline const HwcLoopJoinPlan *
hwc_loop_join_plan(const HwcNode *node)
{
	return node->data;
}

extern const HwcOperator hwc_loop_join_operator;
extern const HwcNodeMethods hwc_loop_join_methods;

/* plan.c.  The node for a Hash Join that it runs better than HwcRadixJoin would, or NULL. */
extern Plan *hwc_search_in_place_of_hash(HashJoin *join, const struct HwcPlace *place);

/* divide.c */
extern Plan *hwc_divide_loop_join(Plan *plan, const struct HwcSplit *split,
								  struct HwcDivision *division);

/* unsort.c */
extern Plan *hwc_hash_in_place_of_merge(Plan *plan, const struct HwcPlace *place);

/* cost.c */
extern void hwc_predict_merge_join(struct HwcWork *work);
extern void hwc_predict_loop_join(struct HwcWork *work);

#endif
