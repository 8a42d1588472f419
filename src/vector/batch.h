/*
 * batch.h
 *	  The columns that operators pass to each other.
 *
 * A batch belongs to its producer and is valid until the next one is asked for.  Consumers do not
 * write to it.
 */
#ifndef HWC_VECTOR_BATCH_H
#define HWC_VECTOR_BATCH_H

#include "vector/column.h"

typedef struct HwcBatch
{
	int nrows; /* 1 to HWC_BATCH_ROWS */
	HwcColumn *columns;

	/*
	 * Set where fetching a column costs something, so that rows which a filter rejects are never
	 * fetched.  Makes the column valid at the given rows, which are a subset of those of any
	 * earlier call.  Only an operator's own HwcStage sees such a batch.
	 */
	void (*load)(struct HwcBatch *batch, int column, const HwcRowNumber *rows, int n);

	/*
	 * May be set where "load" is.  Returns the column as it is stored, for all rows of the batch,
	 * or NULL if it can only be loaded.  That costs next to nothing, and lasts as long as the
	 * batch.
	 */
	const struct HwcStoredColumn *(*peek)(struct HwcBatch *batch, int column);

	/*
	 * If set, the batch consists of these "nrows" rows of its columns, in ascending order, and the
	 * others hold nothing valid.  That saves copying the rows that have passed a filter.  Only an
	 * HwcStage is given such a batch.
	 */
	const HwcRowNumber *selection;
} HwcBatch;

#endif
