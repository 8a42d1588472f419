/*
 * stored.h
 *	  A column of a batch as its source stores it, before any row has been decoded.
 *
 * Each row has a narrow integer.  Filters can run on those, or be decided by the bounds alone, so
 * that only the rows that are left need to be loaded.
 */
#ifndef HWC_VECTOR_STORED_H
#define HWC_VECTOR_STORED_H

#include "kernel/packed.h"
#include "types/bounds.h"
#include "vector/column.h"

/* What a row's integer stands for */
typedef enum HwcStoredForm
{
	HWC_STORED_VALUE,	/* it is the Datum of a by-value type */
	HWC_STORED_DECIMAL, /* a numeric times 10^scale */
	HWC_STORED_CODE,	/* an entry of the dictionary */
	HWC_STORED_POINTER	/* it is the Datum of a by-reference type */
} HwcStoredForm;

typedef struct HwcStoredColumn
{
	HwcStoredForm form;
	HwcPacked integers; /* a NULL row has that of some other row, if there is one */
	int scale;
	const HwcDictionary *dictionary;
	bool *nulls; /* NULL if there are none */

	/*
	 * Of the batch's rows and perhaps of some of their neighbours.  For decimals they are scaled
	 * integers.  Otherwise they are order keys, or the whole range of int64 where there are none.
	 */
	HwcBounds bounds;
} HwcStoredColumn;

/* A column of "nrows" rows that is valid at the n selected ones.  Only strings are not copied. */
extern HwcColumn hwc_stored_load(const HwcStoredColumn *stored, int nrows, const HwcRowNumber *rows,
								 int n, HwcScratch *scratch);

#endif
