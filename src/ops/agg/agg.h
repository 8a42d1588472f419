/*
 * agg.h
 *	  HwcAgg, which replaces Agg.
 */
#ifndef HWC_OPS_AGG_AGG_H
#define HWC_OPS_AGG_AGG_H

#include "node/aggrefs.h"

/* Is the node one of those that phases.h has made of a grouping? */
typedef enum HwcAggPhase
{
	HWC_AGG_ONLY_PHASE,
	HWC_AGG_FIRST_PHASE,
	HWC_AGG_LAST_PHASE
} HwcAggPhase;

typedef struct HwcAggPlan
{
	AggStrategy strategy; /* plain, sorted or hashed */
	AggSplit split;
	HwcAggPhase phase;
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

/* plan.c.  The plan data that would stand for this node. */
extern HwcAggPlan hwc_describe_agg(const Agg *agg);

/* divide.c */
extern List *hwc_gather_agg(Plan *plan, struct HwcDivision *division);
extern Plan *hwc_divide_agg(Plan *plan, const struct HwcSplit *split, struct HwcDivision *division);

/* cost.c */
extern void hwc_predict_core_agg(struct HwcWork *work);
extern double hwc_partitions_each(const struct HwcWork *work);
extern void hwc_predict_agg(struct HwcWork *work);

#endif
