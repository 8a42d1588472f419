/*
 * expr_tree.h
 *	  The compiled form of an expression, shared by its compiler and its evaluator.
 */
#ifndef HWC_EXPR_TREE_H
#define HWC_EXPR_TREE_H

#include "batch/expr.h"
#include "batch/functions.h"
#include "batch/keys.h"
#include "batch/memo.h"

typedef enum HwcExprKind
{
	HWC_EXPR_COLUMN,
	HWC_EXPR_CONSTANT, /* the same in every row of a scan: also parameters and stable calls */
	HWC_EXPR_CALL,
	HWC_EXPR_CONVERT, /* a cast through text */
	HWC_EXPR_IN,	  /* value, array */
	HWC_EXPR_AND,
	HWC_EXPR_OR,
	HWC_EXPR_NOT,
	HWC_EXPR_IS_NULL,
	HWC_EXPR_CASE, /* condition, result, ..., default */
	HWC_EXPR_COALESCE,
	HWC_EXPR_NULLIF, /* value, its comparison with the other argument */
	HWC_EXPR_CORE	 /* in core's evaluator; its arguments are the columns that it reads */
} HwcExprKind;

/* The elements of an IN list, ordered by code. */
typedef struct HwcInElement
{
	uint64 code;
	Datum value;
} HwcInElement;

struct HwcExpr
{
	HwcExprKind kind;
	Expr *source;
	HwcType type;
	bool is_numeric;
	bool can_speculate;
	bool negated; /* NOT IN, IS NOT NULL */
	int nargs;
	HwcExpr **args;

	/* The latest result, which stands for as long as the epoch lasts */
	uint64 epoch;
	HwcColumn *result;

	int column; /* HWC_EXPR_COLUMN */

	/* HWC_EXPR_CALL */
	const HwcFunction *kernel; /* or NULL */
	void *kernel_state;
	FunctionCallInfo fcinfo;
	bool harmless;

	/* HWC_EXPR_CONVERT */
	FmgrInfo output;
	FmgrInfo input;
	Oid input_parameter;

	HwcMemo *memo; /* optional, for those two and HWC_EXPR_CORE */

	/* HWC_EXPR_CONSTANT and HWC_EXPR_CORE */
	ExprState *state;

	/* HWC_EXPR_CONSTANT and HWC_EXPR_IN: what is known until the next rescan */
	bool known;
	NullableDatum constant;
	HwcScratch *memory;

	/* HWC_EXPR_IN */
	HwcKey *keys; /* of the value and of the elements */
	int nelements;
	HwcInElement *elements;
	bool has_null_element;
};

/* Evaluates one of the kinds that can have a memo.  False if speculation failed. */
extern bool hwc_expr_call(HwcExpr *expr, const HwcEval *eval, HwcColumn *result);

/* Runs the expression's ExprState.  The result is valid until the next call. */
extern Datum hwc_expr_run_core(HwcExpr *expr, const HwcEval *eval, bool *isnull);

/* Evaluates an HWC_EXPR_IN whose arguments have been evaluated. */
extern HwcColumn hwc_expr_in_list(HwcExpr *expr, const HwcColumn *values, int n,
								  HwcScratch *scratch);

#endif
