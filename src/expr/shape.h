/*
 * shape.h
 *	  How a planner expression is to be evaluated over batches, apart from its arguments.
 */
#ifndef HWC_EXPR_SHAPE_H
#define HWC_EXPR_SHAPE_H

#include "nodes/primnodes.h"

/* Each comment lists the arguments, where they are not simply the source's. */
typedef enum HwcExprKind
{
	HWC_EXPR_COLUMN,
	HWC_EXPR_STORED,   /* never a shape; see stored_result.c */
	HWC_EXPR_DOCUMENT, /* nor is this; see document.c */
	HWC_EXPR_CONSTANT, /* the same in every row of a scan: also parameters and stable calls */
	HWC_EXPR_CALL,
	HWC_EXPR_CONVERT,	/* a cast through text */
	HWC_EXPR_CONSTRUCT, /* anything else that has a kernel: its operands */
	HWC_EXPR_IN,		/* value, array */
	HWC_EXPR_AND,
	HWC_EXPR_OR,
	HWC_EXPR_NOT,
	HWC_EXPR_IS_NULL,
	HWC_EXPR_CASE,	 /* condition, result, ..., default */
	HWC_EXPR_SWITCH, /* a CASE that compares with constants: value, result, ..., default */
	HWC_EXPR_COALESCE,
	HWC_EXPR_NULLIF, /* value, its comparison with the other argument */
	HWC_EXPR_CORE	 /* in core's evaluator: the columns that it reads */
} HwcExprKind;

typedef struct HwcExprShape
{
	HwcExprKind kind;
	List *args;
	Oid function; /* HWC_EXPR_CALL; for HWC_EXPR_IN and HWC_EXPR_SWITCH, the equality operator */
	Oid collation;
	bool negated; /* NOT IN, IS NOT NULL */

	const struct HwcFunction *kernel; /* HWC_EXPR_CONSTRUCT, and optional for HWC_EXPR_CONVERT */

	/* What the arguments' CaseTestExprs stand for, in a CASE or a NULLIF */
	Expr *tested;

	List *labels; /* HWC_EXPR_SWITCH: the Const that each result belongs to */
} HwcExprShape;

extern HwcExprShape hwc_expr_shape(Expr *expr, bool hoist_stable);

/* Could speculation succeed on such a node, if it does on its arguments? */
extern bool hwc_shape_can_speculate(const HwcExprShape *shape);

/* Is this the "x = a" that stands for "CASE x WHEN a"? */
extern bool hwc_compares_tested_value(const Expr *expr);

static inline Expr *
hwc_strip_relabel(Expr *expr)
{
	while (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	return expr;
}

#endif
