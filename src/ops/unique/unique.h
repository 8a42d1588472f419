/*
 * unique.h
 *	  HwcUnique, which replaces Unique and Group.
 */
#ifndef HWC_OPS_UNIQUE_UNIQUE_H
#define HWC_OPS_UNIQUE_UNIQUE_H

#include "node/node.h"

typedef struct HwcUniquePlan
{
	List *keys;		  /* Vars */
	List *operators;  /* OidList: the keys' equality operators */
	List *collations; /* OidList */
	bool harmless;	  /* see HwcInput */
} HwcUniquePlan;

static inline const HwcUniquePlan *
hwc_unique_plan(const HwcNode *node)
{
	return node->data;
}

extern const HwcOperator hwc_unique_operator;
extern const HwcNodeMethods hwc_unique_methods;

/* divide.c */
extern Plan *hwc_divide_unique(Plan *plan, const struct HwcSplit *split,
							   struct HwcDivision *division);

/* cost.c.  For core's nodes and for hwc's. */
extern void hwc_predict_unique(struct HwcWork *work);

/* plan.c.  The keys of a Unique or a Group. */
extern HwcUniquePlan hwc_describe_unique(const Plan *plan);

#endif
