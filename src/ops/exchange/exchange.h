/*
 * exchange.h
 *	  HwcExchange, which gives all rows with the same keys to one process.
 */
#ifndef HWC_OPS_EXCHANGE_EXCHANGE_H
#define HWC_OPS_EXCHANGE_EXCHANGE_H

#include "ops/sort/order_plan.h"

typedef struct HwcExchangePlan
{
	List *columns;		/* IntList: the resnos of the child's columns that travel */
	List *keys;			/* IntList: resnos among those */
	List *operators;	/* OidList: the keys' equality operators */
	List *collations;	/* OidList */
	HwcOrderPlan order; /* in place of those three, if the partitions are ranges */
	int npartitions;
	int workers; /* that are planned */

	/* A parent that starts over for each partition changes this parameter; otherwise it is -1. */
	int partition_param;
} HwcExchangePlan;

static inline const HwcExchangePlan *
hwc_exchange_plan(const HwcNode *node)
{
	return node->data;
}

/* Positions in HwcNodeStats.sums */
typedef enum HwcExchangeStatistic
{
	HWC_EXCHANGE_SENT_ROWS
} HwcExchangeStatistic;

extern const HwcOperator hwc_exchange_operator;
extern const HwcNodeMethods hwc_exchange_methods;

/*
 * plan.c.  Like hwc_add_exchange(), but the partitions are ranges of an order, and claimed in it.
 */
extern Plan *hwc_add_range_exchange(Plan *part, const struct HwcPlace *place,
									const HwcOrderPlan *order, struct HwcDivision *division);

/* cost.c */
extern void hwc_predict_exchange(struct HwcWork *work);

#endif
