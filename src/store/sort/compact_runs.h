/*
 * compact_runs.h
 *	  Sorted runs of compact rows on disk, and their merge.
 */
#ifndef HWC_STORE_SORT_COMPACT_RUNS_H
#define HWC_STORE_SORT_COMPACT_RUNS_H

#include "store/sort/compact.h"

typedef struct HwcCompactRuns HwcCompactRuns;

/* For runs of these rows.  They get a memory context of their own below the current one. */
extern HwcCompactRuns *hwc_compact_runs_create(HwcCompactRows *rows, Size memory);
extern void hwc_compact_runs_destroy(HwcCompactRuns *runs);

/* Could one merge take another run, and the last one after that? */
extern bool hwc_compact_runs_have_room(const HwcCompactRuns *runs);

/* Moves the rows, which have been sorted, to a new run. */
extern void hwc_compact_runs_add(HwcCompactRuns *runs);

/*
 * Each replaces the rows with further ones of the runs, and leaves none at the end.  Only one of
 * them may be used.  The first gives the rows in order.  The second gives them as they come, and
 * returns whether there were any.
 */
extern void hwc_compact_runs_merge(HwcCompactRuns *runs);
extern bool hwc_compact_runs_drain(HwcCompactRuns *runs);

extern int hwc_compact_runs_written(const HwcCompactRuns *runs);
extern int64 hwc_compact_runs_disk_bytes(const HwcCompactRuns *runs);

#endif
