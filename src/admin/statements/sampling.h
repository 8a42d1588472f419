/*
 * sampling.h
 *	  Which executions of a statement are stock's, and what planning each has needed.
 */
#ifndef HWC_ADMIN_STATEMENTS_SAMPLING_H
#define HWC_ADMIN_STATEMENTS_SAMPLING_H

#include "admin/statements/mark.h"

/* Is the statement's next execution to be a sample of stock? */
extern bool hwc_sample_is_due(int64 id);

/* Decides that anew, for a plan whose executions will not be seen. */
extern void hwc_draw_next_side(int64 id);

extern void hwc_note_planning(int64 id, int64 ns);

/* An execution begins.  Returns the planning time that counts as part of it. */
extern int64 hwc_begin_turn(HwcMark mark);

#endif
