/*
 * sorter.h
 *	  Sorts batches of rows within a memory limit.
 *
 * The calls come in this order: start, add..., finish, next...  A sorter can be
 * started again at any time.
 */
#ifndef HWC_STORE_SORT_SORTER_H
#define HWC_STORE_SORT_SORTER_H

#include "store/sort/key.h"

#define HWC_SORT_UNBOUNDED (-1)

typedef struct HwcSorter HwcSorter;

typedef struct HwcSortOptions
{
	Size memory;
	int64 bound;		   /* only this many rows will be read; or HWC_SORT_UNBOUNDED */
	int presorted;		   /* the rows arrive in order on this many keys */
	bool may_reorder_ties; /* otherwise they stay in the order of their arrival, if they can */
	bool replayable;	   /* seeking must work, also after a spill */
	bool keeps_memory;	   /* is it one of many sorts of about the same size? */
} HwcSortOptions;

/* Since the last start. */
typedef struct HwcSortReport
{
	Size peak_memory;
	bool discarded; /* rows beyond the bound */
	int64 runs;		/* written to disk */
	int64 disk_bytes;
	int64 ranked_values; /* distinct values of opaque keys, which were sorted once */
	int64 compared_rows; /* that only a comparator could order */
} HwcSortReport;

/* It lives in the current memory context. */
extern HwcSorter *hwc_sorter_create(const HwcSortClause *clauses, int nclauses,
									const HwcStorage *types, int ncolumns);
extern void hwc_sorter_start(HwcSorter *sorter, HwcSortOptions options);

/* Copies rows "first" to "end" - 1 of a batch's columns, which may have any form. */
extern void hwc_sorter_add(HwcSorter *sorter, const HwcColumn *columns, int first, int end);
extern void hwc_sorter_finish(HwcSorter *sorter);

/*
 * If a bound has given the sorter a new cutoff since the last call, returns its first key as a flat
 * column.  No row that comes later will be read.  Otherwise the column is not set.
 */
extern HwcColumn hwc_sorter_new_cutoff(HwcSorter *sorter);

/* The next rows in order, or NULL. */
extern HwcBatch *hwc_sorter_next(HwcSorter *sorter);

/* The position of a row of the last batch; with its number of rows, of the row after it. */
extern uint64 hwc_sorter_tell(const HwcSorter *sorter, int row);

/* Goes back to such a position, or to 0 for the first row.  Results in memory always can. */
extern bool hwc_sorter_can_seek(const HwcSorter *sorter);
extern void hwc_sorter_seek(HwcSorter *sorter, uint64 position);

extern HwcSortReport hwc_sorter_report(const HwcSorter *sorter);
extern HwcSortKeys *hwc_sorter_keys(HwcSorter *sorter);

/* Frees the rows and closes the temporary file. */
extern void hwc_sorter_release(HwcSorter *sorter);

#endif
