/*
 * order_plan.h
 *	  Sort keys in the plan of a node that merges sorted rows, or divides rows by their order.
 */
#ifndef HWC_OPS_SORT_ORDER_PLAN_H
#define HWC_OPS_SORT_ORDER_PLAN_H

#include "cost/sorts.h"
#include "node/node.h"
#include "store/sort/key.h"

typedef struct HwcOrderPlan
{
	List *columns;	   /* IntList: resnos in the outer child's target list */
	List *operators;   /* OidList */
	List *collations;  /* OidList */
	List *nulls_first; /* IntList */
} HwcOrderPlan;

extern const HwcPlanField hwc_order_fields[];

/* From a Sort, or any other node of core's that names its keys alike. */
#define HWC_ORDER_OF(node)                                                                         \
	hwc_order_plan((node)->numCols, (node)->sortColIdx, (node)->sortOperators, (node)->collations, \
				   (node)->nullsFirst)

extern HwcOrderPlan hwc_order_plan(int count, const AttrNumber *columns, const Oid *operators,
								   const Oid *collations, const bool *nulls_first);

/* For batches of the child's "carried" resnos, or of all its columns if that is NIL. */
extern HwcSortClause *hwc_order_clauses(const HwcOrderPlan *order, List *carried);

extern HwcOrderFigures hwc_order_figures(const HwcOrderPlan *order);

extern void hwc_explain_order(HwcNode *node, const char *label, const HwcOrderPlan *order,
							  List *ancestors, struct ExplainState *es);

#endif
