/*
 * set_op.h
 *	  HwcSetOp, which replaces the SetOp of an INTERSECT or an EXCEPT.
 *
 * It has the two operands as its children, in every version of PostgreSQL.
 */
#ifndef HWC_OPS_SET_OP_SET_OP_H
#define HWC_OPS_SET_OP_SET_OP_H

#include "node/node.h"

typedef struct HwcSetOpPlan
{
	SetOpCmd command;
	List *operators;  /* OidList: equality for each of the operands' first columns */
	List *collations; /* OidList */
	double groups;	  /* estimated, of the outer operand */
} HwcSetOpPlan;

static inline const HwcSetOpPlan *
hwc_set_op_plan(const HwcNode *node)
{
	return node->data;
}

extern const HwcOperator hwc_set_op_operator;
extern const HwcNodeMethods hwc_set_op_methods;

/* divide.c */
extern Plan *hwc_divide_set_op(Plan *plan, const struct HwcSplit *split,
							   struct HwcDivision *division);

/* cost.c */
extern void hwc_predict_core_set_op(struct HwcWork *work);
extern void hwc_predict_set_op(struct HwcWork *work);

#endif
