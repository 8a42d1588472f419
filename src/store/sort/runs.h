/*
 * runs.h
 *	  Sorted runs of packed rows on disk, and their k-way merge.
 */
#ifndef HWC_STORE_SORT_RUNS_H
#define HWC_STORE_SORT_RUNS_H

#include "store/sort/order.h"

/* The buffer in which rows collect on their way to disk. */
#define HWC_SORT_SPILL_BYTES ((Size) 2 * BLCKSZ)

typedef struct HwcSortRuns HwcSortRuns;

/*
 * Merging borrows the order and its buffers, and keeps within "memory".  All else
 * lives in a child of the current memory context.
 */
extern HwcSortRuns *hwc_sort_runs_create(HwcSortOrder *order, Size memory);
extern void hwc_sort_runs_destroy(HwcSortRuns *runs);

/* Writes the order's first "count" rows as a run.  The order's rows are gone afterwards. */
extern void hwc_sort_runs_add(HwcSortRuns *runs, Size count);

/* Prepares for reading.  Only a "replayable" result allows a seek. */
extern void hwc_sort_runs_finish(HwcSortRuns *runs, bool replayable);

/* The next rows in order, valid until the next call; returns how many. */
extern int hwc_sort_runs_read(HwcSortRuns *runs, int limit, char **rows);

/* The position of a row from the last read, or with NULL of the row after them. */
extern uint64 hwc_sort_runs_tell(const HwcSortRuns *runs, const char *row);

/* Goes back to such a position, or to 0. */
extern void hwc_sort_runs_seek(HwcSortRuns *runs, uint64 position);

extern int64 hwc_sort_runs_written(const HwcSortRuns *runs);
extern int64 hwc_sort_runs_disk_bytes(const HwcSortRuns *runs);

#endif
