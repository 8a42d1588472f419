/*
 * tree.h
 *	  The compiled form of an expression, shared by its compiler and its evaluator.
 */
#ifndef HWC_EXPR_TREE_H
#define HWC_EXPR_TREE_H

#include "expr/expr.h"
#include "expr/functions/functions.h"
#include "expr/memo.h"
#include "expr/shape.h"
#include "expr/value_list.h"

struct HwcExpr
{
	HwcExprKind kind;
	Expr *source;
	uint32 hash; /* equal expressions have equal ones */
	HwcStorage type;
	bool is_numeric;
	bool can_speculate;
	bool negated;	  /* NOT IN, IS NOT NULL */
	bool repeatable;  /* may one evaluation stand for several in different places? */
	bool shared;	  /* is it used in several places? */
	bool has_effects; /* see hwc_expr_has_effects() */
	int nargs;
	HwcExpr **args;

	/* The latest result, which stands for as long as the epoch lasts */
	uint64 epoch;
	HwcColumn *result;

	/* If "shared": the rows of that result, from which any subset can be taken during the pass */
	uint64 pass;
	HwcRowNumber *rows;
	int nrows;

	int column; /* HWC_EXPR_COLUMN */

	/* HWC_EXPR_CALL */
	const HwcFunction *kernel; /* or NULL */
	void *kernel_state;
	FunctionCallInfo fcinfo;
	bool harmless;
	bool fusible; /* see hwc_expr_fuse() */

	/* HWC_EXPR_CONVERT */
	FmgrInfo *output;
	FmgrInfo *input;
	Oid input_parameter;

	HwcMemo *memo; /* optional, for those two and HWC_EXPR_CORE */

	/* HWC_EXPR_CONSTANT and HWC_EXPR_CORE */
	ExprState *state;

	/* HWC_EXPR_CONSTANT and HWC_EXPR_IN: what is known until the next rescan */
	bool known;
	NullableDatum constant;
	HwcScratch *memory;

	HwcValueList *list; /* HWC_EXPR_IN and HWC_EXPR_SWITCH */

	/* HWC_EXPR_CORE: a hashed subquery whose values are in "list" while they are "known" */
	SubPlanState *subplan;
	HwcExpr *sought;
	int64 rows_seen;
};

/* The context in which core's evaluator and functions run. */
extern ExprContext *hwc_program_econtext(HwcProgram *program);

/* Hands a call to core's evaluator from now on, together with its arguments. */
extern void hwc_expr_fuse(HwcProgram *program, HwcExpr *expr);

/* For a SubPlan that core has just compiled.  Sets "subplan" if its values can be listed. */
extern void hwc_subplan_prepare(HwcProgram *program, HwcExpr *expr);

/* Can the next rows be looked up in the list? */
extern bool hwc_subplan_is_listed(HwcExpr *expr, int nrows);

/* These evaluate the kinds that they name.  False if speculation failed. */
extern bool hwc_expr_call(HwcExpr *expr, const HwcEval *eval, HwcColumn *result);
extern bool hwc_expr_and_or(HwcExpr *expr, const HwcEval *eval, HwcColumn *result);
extern bool hwc_expr_case(HwcExpr *expr, const HwcEval *eval, HwcColumn *result);
extern bool hwc_expr_switch(HwcExpr *expr, const HwcEval *eval, HwcColumn *result);
extern bool hwc_expr_coalesce(HwcExpr *expr, const HwcEval *eval, HwcColumn *result);

/* hwc_expr_eval() with a flat result. */
extern HwcColumn *hwc_expr_eval_datums(HwcExpr *expr, const HwcEval *eval);

#endif
