/*
 * answers.h
 *	  Runs a subquery's pass, and then gives what core's SubPlan would for any call.
 */
#ifndef HWC_OPS_SUBQUERY_ANSWERS_H
#define HWC_OPS_SUBQUERY_ANSWERS_H

#include "node/input.h"
#include "ops/subquery/subquery.h"

typedef struct HwcAnswers HwcAnswers;

/* They live in the current memory context, in which hwc_answers_fill() has to be called too. */
extern HwcAnswers *hwc_answers_create(HwcNode *node, TupleDesc pass, Size memory_limit);
extern void hwc_answers_clear(HwcAnswers *answers);

/* Reads the whole pass, and says what kind of readiness results. */
extern HwcReadiness hwc_answers_fill(HwcAnswers *answers, HwcInput *pass);

/* See answer() in expr/subquery.h. */
extern int hwc_answers_find(HwcAnswers *answers, HwcColumn *inputs, int n, bool speculative,
							HwcScratch *scratch, HwcColumn *result, HwcRowNumber *left);

#endif
