/*
 * expand.h
 *	  The nodes that get their rows from set-returning functions or VALUES.
 *
 * HwcFunctionScan and HwcValuesScan have no child.  HwcProjectSet and HwcFunctionJoin make a set
 * for each row of theirs.  All four are the same to the executor.
 */
#ifndef HWC_OPS_EXPAND_EXPAND_H
#define HWC_OPS_EXPAND_EXPAND_H

#include "node/node.h"

typedef struct HwcExpandPlan
{
	List *calls; /* the sources of expr/sets/set_call.h, over the child's columns */
	bool has_ordinality;

	/* What the node's expressions say for each column of the calls: a scan's Var, or the call */
	List *columns;

	List *carried;		 /* what else they read, which is computed once for each row of the child */
	JoinType type;		 /* inner or left */
	List *conditions;	 /* that a row of a left join's set needs in order to match */
	bool outer_harmless; /* see HwcInput */
	bool has_cache;

	/* What core's Memoize expected */
	bool replaces_memoize;	/* is the cache to be as large? */
	double distinct_inputs; /* 0 without one */
} HwcExpandPlan;

/* The operators' sums in HwcNodeStats */
enum
{
	HWC_EXPAND_STAT_CONDITION_REMOVED,
	HWC_EXPAND_STAT_COMPUTED_SETS
};

static inline const HwcExpandPlan *
hwc_expand_plan(const HwcNode *node)
{
	return node->data;
}

/* Will an operator from another folder take this Function Scan, and return batches? */
extern bool (*hwc_function_scan_is_taken)(const Plan *plan);

extern const HwcOperator hwc_function_scan_operator;
extern const HwcOperator hwc_values_scan_operator;
extern const HwcOperator hwc_project_set_operator;
extern const HwcOperator hwc_function_join_operator;
extern const HwcNodeMethods hwc_expand_methods;

/* cost.c */
extern void hwc_predict_values_scan(struct HwcWork *work);
extern void hwc_predict_project_set(struct HwcWork *work);
extern void hwc_predict_expansion(struct HwcWork *work);

#endif
