/*
 * batch_order.h
 *	  Compares rows of batches that are not packed: by their keys' words where those tell, and else
 *	  with core's comparators.
 */
#ifndef HWC_STORE_SORT_BATCH_ORDER_H
#define HWC_STORE_SORT_BATCH_ORDER_H

#include "store/sort/key.h"

typedef struct HwcBatchOrder
{
	HwcSortKeys keys;
	int ncolumns;
	HwcColumn *fields; /* for admitting a key */
} HwcBatchOrder;

/* One batch.  Its columns are flattened, and its further keys get words, only on demand. */
typedef struct HwcComparedRows
{
	int nrows;
	HwcColumn *columns;
	int nprepared;	/* how many keys have been tried for words */
	uint64 **words; /* by key: each row's first word and a spare one; or NULL */
	HwcScratch scratch;
} HwcComparedRows;

/* Both live in the current memory context. */
extern void hwc_batch_order_init(HwcBatchOrder *order, const HwcSortClause *clauses, int nclauses,
								 const HwcStorage *types, int ncolumns);
extern void hwc_compared_rows_init(HwcComparedRows *rows, const HwcBatchOrder *order);

/* Turns to a batch in any form, whose values are not copied.  This sets words[0]. */
extern void hwc_compared_rows_set(HwcComparedRows *rows, HwcBatchOrder *order,
								  const HwcColumn *columns, int nrows);

/* Are rows of these two batches equal whenever the words of their first keys are? */
extern bool hwc_first_words_decide(const HwcBatchOrder *order, const HwcComparedRows *a,
								   const HwcComparedRows *b);

extern int hwc_compare_batch_rows(HwcBatchOrder *order, HwcComparedRows *a, int a_row,
								  HwcComparedRows *b, int b_row);

#endif
