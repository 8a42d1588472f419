/*
 * key_exprs.h
 *	  For a key filter whose keys are expressions, such as a + 1.
 *
 * The filter travels with the columns that those read, and the stage that takes it computes them.
 */
#ifndef HWC_EXPR_KEY_EXPRS_H
#define HWC_EXPR_KEY_EXPRS_H

#include "expr/expr.h"

struct HwcKeyFilter;
typedef struct HwcKeyExprs HwcKeyExprs;

/* Does the expression run in batches, and depend on nothing but its row? */
extern bool hwc_key_expr_can_travel(Node *expr);

/* "vars" are all those in "exprs", in the order in which the filter is pushed with them. */
extern HwcKeyExprs *hwc_key_exprs_create(HwcProgram *program, List *exprs, List *vars);

/* Like hwc_key_filter_apply(), but columns[v] is where the batch has Var v. */
extern int hwc_key_exprs_apply(struct HwcKeyFilter *filter, HwcBatch *batch, const int *columns,
							   const HwcRowNumber *rows, int n, HwcRowNumber *kept,
							   HwcScratch *scratch);

#endif
