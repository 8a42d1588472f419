/*
 * row_check.h
 *	  Tests single rows of a batch against a condition with core's evaluator.
 */
#ifndef HWC_EXPR_ROW_CHECK_H
#define HWC_EXPR_ROW_CHECK_H

#include "expr/expr.h"

/* Loads what the condition reads of these rows.  False if they are not for core's evaluator. */
extern bool hwc_row_check_prepare(HwcExpr *condition, HwcProgram *program, HwcBatch *batch,
								  const HwcRowNumber *rows, int n);

/* This frees the results of the program's last pass. */
extern bool hwc_row_check_passes(const HwcExpr *condition, HwcProgram *program,
								 const HwcBatch *batch, int row);

#endif
