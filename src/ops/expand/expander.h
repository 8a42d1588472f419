/*
 * expander.h
 *	  Turns each row of a batch into the rows of its set-returning calls.
 *
 * Several calls advance together, and the shorter sets are padded with NULLs.  The rows keep their
 * order.  For a lazy consumer only kernels work ahead, so core's functions are called just when
 * core would call them.
 */
#ifndef HWC_OPS_EXPAND_EXPANDER_H
#define HWC_OPS_EXPAND_EXPANDER_H

#include "expr/sets/set_call.h"
#include "ops/expand/set_cache.h"

/* A cached set of up to so many rows is written without a loop, and may overshoot. */
#define HWC_SHORT_SET_ROWS 8

typedef struct HwcExpander
{
	List *calls;
	bool has_ordinality;
	int ncolumns; /* of all calls, and then the ordinality */
	bool *is_wanted;
	List *input_exprs;	/* of all calls */
	HwcSetCache *cache; /* optional; set by the owner */

	/* The batch, of which the rows before "row" have had all their results */
	HwcColumn *inputs;
	int nrows;
	int row;

	/* The set of that row, once it has been opened */
	bool is_computing;
	bool calls_core;
	bool takes_memory; /* for each of its rows? */
	int64 ordinal;
	int *lengths;		  /* of each call's latest piece */
	HwcSetRange replayed; /* what is left of it, if it was found in the cache */

	/* The latest results.  They are positions in the cache until one has had to be computed. */
	int count;
	HwcRowNumber owners[HWC_BATCH_ROWS + HWC_SHORT_SET_ROWS];
	uint32 positions[HWC_BATCH_ROWS + HWC_SHORT_SET_ROWS];
	bool is_flat;
	HwcColumn *buffers;

	int lazy_rows; /* how many a lazy consumer gets; doubles with each batch */
	int64 computed_sets;
	HwcScratch held;
	HwcScratch results;
	HwcScratch flattened; /* inputs */
} HwcExpander;

/* In the current memory context.  "sources" are as in set_call.h, and columns count from 0. */
extern void hwc_expander_init(HwcExpander *expander, List *sources, bool has_ordinality,
							  const Bitmapset *wanted, EState *estate);

/* Starts on a batch, which has a column in any form for each of "input_exprs". */
extern void hwc_expander_feed(HwcExpander *expander, const HwcColumn *inputs, int nrows);

static inline bool
hwc_expander_is_done(const HwcExpander *expander)
{
	return expander->row == expander->nrows;
}

/* Makes the next results and returns how many.  That may be none although it is not done. */
extern int hwc_expander_next(HwcExpander *expander, bool eager);

/* One wanted column of those. */
extern HwcColumn hwc_expander_column(HwcExpander *expander, int column);

/* Abandons the batch. */
extern void hwc_expander_stop(HwcExpander *expander);

#endif
