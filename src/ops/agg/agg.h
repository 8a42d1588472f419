/*
 * agg.h
 *	  HwcAgg, which replaces Agg.
 */
#ifndef HWC_OPS_AGG_AGG_H
#define HWC_OPS_AGG_AGG_H

#include "node/aggrefs.h"

/* The operator's items in custom_private */
typedef enum HwcAggPrivate
{
	HWC_AGG_SPLIT,			 /* Integer: an AggSplit */
	HWC_AGG_OPERATORS,		 /* OidList: the keys' equality operators */
	HWC_AGG_COLLATIONS,		 /* OidList */
	HWC_AGG_GROUPS,			 /* Float: estimated */
	HWC_AGG_PARAMS,			 /* IntList: the parameters that the states depend on */
	HWC_AGG_STRATEGY,		 /* Integer: plain, sorted or hashed */
	HWC_AGG_SETS,			 /* List: for each grouping set, an IntList of its keys; NIL without */
	HWC_AGG_HARMLESS /* Boolean: see HwcInput */
} HwcAggPrivate;

/* And in custom_exprs */
typedef enum HwcAggExprs
{
	HWC_AGG_KEYS /* List of Var */
} HwcAggExprs;

extern const HwcNodeMethods hwc_agg_methods;

/* Does the node put this aggregate's values in order? */
extern bool hwc_agg_sorts_values(const Aggref *aggref, AggStrategy strategy);

#endif
