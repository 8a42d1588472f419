/*
 * kept.h
 *	  Rows that are kept in memory and read back by their numbers, which count from 0.
 *
 * Columns keep their form, as in store/rows/rows.h.  Nothing here spills: the owner watches
 * hwc_kept_memory().
 */
#ifndef HWC_STORE_SEARCH_KEPT_H
#define HWC_STORE_SEARCH_KEPT_H

#include "store/rows/rows.h"

/* The owner stops appending at this many rows, which leaves room for the last batch. */
#define HWC_MAX_KEPT_ROWS (PG_INT32_MAX - HWC_BATCH_ROWS)

typedef struct HwcKeptRows
{
	HwcRowLayout layout;
	MemoryContext context; /* for the rows */
	uint32 count;
	uint32 capacity;
	char **rows; /* by number */
} HwcKeptRows;

/* It takes its memory from the current context.  There may be no columns. */
extern void hwc_kept_init(HwcKeptRows *kept, const HwcStorage *types, int ncolumns);
extern void hwc_kept_clear(HwcKeptRows *kept);

/* Copies the selected rows of the columns. */
extern void hwc_kept_append(HwcKeptRows *kept, const HwcColumn *columns,
							const HwcRowNumber *selection, int n);

/* Adds a row whose columns are all NULL. */
extern void hwc_kept_append_nulls(HwcKeptRows *kept);

extern Size hwc_kept_memory(const HwcKeptRows *kept);

/* A column of the rows with these numbers.  It is valid until the rows are cleared. */
extern HwcColumn hwc_kept_fetch(const HwcKeptRows *kept, int column, const uint32 *numbers, int n,
								HwcScratch *scratch);

/* The same for n rows that follow each other. */
static inline HwcColumn
hwc_kept_fetch_range(const HwcKeptRows *kept, int column, uint32 first, int n, HwcScratch *scratch)
{
	return hwc_rows_decode(&kept->layout, column, kept->rows + first, n, scratch);
}

#endif
