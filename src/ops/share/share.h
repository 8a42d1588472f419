/*
 * share.h
 *	  HwcShare, which gives all rows with the same key to one process without moving any.
 *
 * Every process runs the whole child, and keeps the rows whose key is in its share of the hash
 * values.  Reading a cached table takes so little time that a few processes do better to repeat it
 * than to pass its rows through shared memory.
 */
#ifndef HWC_OPS_SHARE_SHARE_H
#define HWC_OPS_SHARE_SHARE_H

#include "ops/divide.h"

typedef struct HwcSharePlan
{
	Var *key;
	Oid equality;
	Oid collation;
	int nshares;
} HwcSharePlan;

static inline const HwcSharePlan *
hwc_share_plan(const HwcNode *node)
{
	return node->data;
}

extern const HwcOperator hwc_share_operator;
extern const HwcNodeMethods hwc_share_methods;

/*
 * plan.c.  Like hwc_add_exchange(), but for a serial plan, and equal rows keep its order.  NULL
 * unless processes may repeat the plan, and statistics show that a column spreads its rows evenly.
 */
extern Plan *hwc_add_share(Plan *serial, const HwcPlace *place, const HwcSplit *split,
						   HwcDivision *division);

/* cost.c */
extern void hwc_predict_share(struct HwcWork *work);

#endif
