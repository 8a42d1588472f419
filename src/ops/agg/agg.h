/*
 * agg.h
 *	  HwcAgg, which replaces Agg.
 */
#ifndef HWC_OPS_AGG_AGG_H
#define HWC_OPS_AGG_AGG_H

#include "node/aggrefs.h"

typedef struct HwcAggPlan
{
	AggStrategy strategy; /* plain, sorted or hashed */
	AggSplit split;
	List *keys;		  /* Vars */
	List *operators;  /* OidList: the keys' equality operators */
	List *collations; /* OidList */
	List *sets;		  /* for each grouping set, an IntList of its keys; NIL without sets */
	double groups;	  /* estimated */
	List *params;	  /* IntList: the parameters that the states depend on */
	bool harmless;	  /* see HwcInput */
} HwcAggPlan;

static inline const HwcAggPlan *
hwc_agg_plan(const HwcNode *node)
{
	return node->data;
}

extern const HwcOperator hwc_agg_operator;
extern const HwcNodeMethods hwc_agg_methods;

/* divide.c */
extern Plan *hwc_divide_agg(Plan *plan, const struct HwcSplit *split, struct HwcDivision *division);

/* cost.c */
extern void hwc_predict_core_agg(struct HwcWork *work);
extern void hwc_predict_agg(struct HwcWork *work);

#endif
