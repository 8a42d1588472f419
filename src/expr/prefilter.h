/*
 * prefilter.h
 *	  Applies a stage's conditions to the stored columns of a batch, before anything is decoded.
 *
 * Like speculation, a prefilter has no effects and raises no error.  It drops a row only where core
 * would have found it to fail without either, and leaves the conditions that it cannot decide to
 * the stage.
 */
#ifndef HWC_EXPR_PREFILTER_H
#define HWC_EXPR_PREFILTER_H

#include "expr/expr.h"

typedef struct HwcPrefilter HwcPrefilter;

/* In the current memory context, with room for so many conditions. */
extern HwcPrefilter *hwc_prefilter_create(HwcProgram *program, int nconditions);

/* In core's order.  Later conditions may drop rows before an "overtakable" one has seen them. */
extern void hwc_prefilter_add(HwcPrefilter *prefilter, HwcExpr *condition, bool overtakable);

/*
 * Turns to a batch that has "peek", and looks at its bounds and dictionaries.  Returns false if
 * they rule out all its rows.  This may start a pass in "scratch".
 */
extern bool hwc_prefilter_admits(HwcPrefilter *prefilter, HwcBatch *batch, HwcScratch *scratch);

/* Flags the rows of that batch that are left, in its scratch.  NULL stands for all rows. */
extern const bool *hwc_prefilter_flags(HwcPrefilter *prefilter);

/* Do all of those rows pass the condition? */
extern bool hwc_prefilter_has_decided(const HwcPrefilter *prefilter, int condition);

#endif
