/*
 * condition_order.h
 *	  The order in which a stage speculates on its conditions.
 *
 * To the planner most operators cost the same.  In batches they differ a hundredfold, and much
 * depends on the values, so the order follows the time and the selectivity that they show.
 */
#ifndef HWC_EXPR_CONDITION_ORDER_H
#define HWC_EXPR_CONDITION_ORDER_H

#include "nodes/execnodes.h"

typedef struct HwcConditionOrder HwcConditionOrder;

/*
 * "harmless" lists the positions of the conditions that cannot raise an error.  Only those are
 * ever overtaken.  The order starts out as core's.
 */
extern HwcConditionOrder *hwc_order_create(List *conditions, List *harmless, EState *estate);

/* Is the condition one of the harmless ones?  The order may be NULL. */
extern bool hwc_order_is_overtakable(const HwcConditionOrder *order, int condition);

/* Must the condition be kept from seeing the rows that row security hides? */
extern bool hwc_condition_may_leak(Node *condition, const EState *estate);

/* Called before each batch.  Returns whether its conditions should be timed. */
extern bool hwc_order_begin_batch(HwcConditionOrder *order, int nrows);

/* The position in core's list of the condition that is now the i'th. */
extern int hwc_order_condition(const HwcConditionOrder *order, int i);

/* Reports what a condition did with a timed batch. */
extern void hwc_order_observe(HwcConditionOrder *order, int condition, int rows, int passed,
							  int64 ns);

#endif
