/*
 * batch.h
 *	  The column batch that operators pass to each other.
 *
 * A batch belongs to its producer and is valid until the next one is asked for.
 * Consumers do not write to it.  Its Datums follow the rules in types/value.h.
 */
#ifndef HWC_VECTOR_BATCH_H
#define HWC_VECTOR_BATCH_H

#include "types/value.h"

#define HWC_BATCH_ROWS 1024

typedef struct HwcColumn
{
	Datum *values; /* the value of a NULL is unspecified */
	bool *nulls;   /* NULL if there are none */

	/*
	 * A numeric column as integers, once someone has asked; see decimal.h.  A batch
	 * that goes to an HwcStage may have this form alone.
	 */
	struct HwcDecimals *decimals;
} HwcColumn;

/* Row numbers within a batch, in ascending order. */
typedef uint16 HwcRowNumber;

typedef struct HwcBatch
{
	int nrows; /* 1 to HWC_BATCH_ROWS */
	HwcColumn *columns;

	/*
	 * Set where fetching a column costs something, so that rows which a filter
	 * rejects are never fetched.  Makes the column valid at the selected rows.
	 * Each selection is a subset of the one before.  Only an operator's own
	 * HwcStage sees such a batch; those between operators are complete.
	 */
	void (*load)(struct HwcBatch *batch, int column, const HwcRowNumber *rows, int n);
} HwcBatch;

/* 0, 1, 2, ...: the selection of all rows.  A pointer into it selects a range. */
extern const HwcRowNumber hwc_all_rows[HWC_BATCH_ROWS];

static inline bool
hwc_rows_are_range(const HwcRowNumber *rows)
{
	return (uintptr_t) rows - (uintptr_t) hwc_all_rows < sizeof(hwc_all_rows);
}

static inline bool
hwc_is_null(const HwcColumn *column, int row)
{
	return column->nulls != NULL && column->nulls[row];
}

/* The column without its first rows, and without any decimal form. */
static inline HwcColumn
hwc_column_from(HwcColumn column, int first)
{
	return (HwcColumn){column.values + first, column.nulls ? column.nulls + first : NULL};
}

/* The given rows of a column, which may repeat, as a dense column. */
extern HwcColumn hwc_column_gather(const HwcColumn *column, const HwcRowNumber *rows, int n,
								   HwcScratch *scratch);

/* A column of n equal values. */
extern HwcColumn hwc_column_repeat(Datum value, bool isnull, int n, HwcScratch *scratch);

#endif
