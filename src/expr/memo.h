/*
 * memo.h
 *	  Remembers an expression's result for each input that it has seen lately.
 *
 * Inputs count as equal only if their bytes are.  A memo starts small, is emptied
 * whenever it is full, and pauses where inputs seldom repeat.
 */
#ifndef HWC_EXPR_MEMO_H
#define HWC_EXPR_MEMO_H

#include "vector/batch.h"

typedef struct HwcMemo HwcMemo;

/* Values of "break_even": for core's functions, and for users' functions and subqueries. */
#define HWC_MEMO_CHEAP 3
#define HWC_MEMO_DEAR 32

/*
 * In the current memory context.  An input whose type has length 0 is the same in
 * every row.  The memo is worth keeping if one look-up in "break_even" succeeds.
 */
extern HwcMemo *hwc_memo_create(const HwcStorage *inputs, int ninputs, HwcStorage result,
								int break_even);

/* Would the next n look-ups all be skipped?  If so, they count as made. */
extern bool hwc_memo_sits_out(HwcMemo *memo, int n);

/* A by-reference result is valid until the next call of hwc_memo_add(). */
extern bool hwc_memo_find(HwcMemo *memo, HwcColumn *const *inputs, int row, NullableDatum *result);

/* Gives the result for the inputs that have just not been found. */
extern void hwc_memo_add(HwcMemo *memo, NullableDatum result);

/* Forgets everything, and gives the memory back. */
extern void hwc_memo_reset(HwcMemo *memo);

#endif
