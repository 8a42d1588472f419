/*
 * run_condition.h
 *	  What a WindowAgg's run condition says about the rows that it uses.
 */
#ifndef HWC_OPS_WINDOW_RUN_CONDITION_H
#define HWC_OPS_WINDOW_RUN_CONDITION_H

#include "ops/replace.h"

/* The run condition in terms of the window's functions, and not of its target list. */
extern List *hwc_expanded_run_condition(const WindowAgg *window);

/* The same, but NIL if the window keeps the rows that fail, as all but the top one do. */
extern List *hwc_run_condition(const WindowAgg *window);

/* Does the first row that fails end the whole scan? */
extern bool hwc_window_may_stop(const WindowAgg *window);

/* NULL unless the window uses only the first rows of each partition. */
extern HwcFirstRows *hwc_window_first_rows(const WindowAgg *window);

#endif
