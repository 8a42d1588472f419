/*
 * index_join.h
 *	  HwcIndexJoin, which replaces a Nested Loop over an index scan.
 *
 * Its inner child is always an HwcIndexScan.
 */
#ifndef HWC_OPS_INDEX_JOIN_INDEX_JOIN_H
#define HWC_OPS_INDEX_JOIN_INDEX_JOIN_H

#include "node/node.h"

typedef struct HwcIndexJoinPlan
{
	JoinType type;		 /* inner, left, semi or anti */
	bool inner_unique;	 /* does an outer row stop at its first match? */
	bool outer_harmless; /* see HwcInput */
	List *shown;		 /* the index's conditions, for EXPLAIN */
	List *conditions;	 /* what else a pair needs to match */
} HwcIndexJoinPlan;

static inline const HwcIndexJoinPlan *
hwc_index_join_plan(const HwcNode *node)
{
	return node->data;
}

extern const HwcOperator hwc_index_join_operator;
extern const HwcNodeMethods hwc_index_join_methods;

/* cost.c */
extern void hwc_predict_nested_loop(struct HwcWork *work);
extern void hwc_predict_index_join(struct HwcWork *work);

#endif
