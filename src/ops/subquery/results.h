/*
 * results.h
 *	  All rows of a subquery's pass, by key: in memory as far as they fit, and the rest on disk.
 *
 * Batches are as table.h describes them.  Rows are added, then the results are finished, and then
 * they are searched.  They live in the memory context that they were made in.
 */
#ifndef HWC_OPS_SUBQUERY_RESULTS_H
#define HWC_OPS_SUBQUERY_RESULTS_H

#include "ops/subquery/table.h"

typedef struct HwcResults
{
	int nkeys;
	Size limit;
	HwcRowLayout values;
	char *no_values;
	HwcKeyTable resident;

	/* For the rows that do not fit */
	HwcRowLayout whole_rows;
	struct HwcOverflow *overflow;
	int64 disk_bytes;
	HwcKeyTable fetched; /* those that the latest search has asked for */
} HwcResults;

extern HwcResults *hwc_results_create(HwcKey *keys, int nkeys, const HwcStorage *types,
									  int ncolumns, double expected_rows, Size limit);
extern void hwc_results_clear(HwcResults *results);

/* These two must be called in the results' memory context. */
extern void hwc_results_add(HwcResults *results, const HwcColumn *columns, int n);
extern void hwc_results_finish(HwcResults *results);

/*
 * Sets an HwcMatch for each key, and makes columns of their values, which are NULL unless there is
 * one row.  Those last until the next search.  Returns for how many of the first keys it has done
 * that: at least one, and all unless there are values that would take too much memory.
 */
extern int hwc_results_find(HwcResults *results, const HwcColumn *keys, int n, uint8 *matches,
							HwcColumn *values, HwcScratch *scratch);

#endif
