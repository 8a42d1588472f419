/*
 * pushdown.h
 *	  Keeps the nodes below a top-N sort informed of its cutoff.
 */
#ifndef HWC_OPS_SORT_PUSHDOWN_H
#define HWC_OPS_SORT_PUSHDOWN_H

#include "port/atomics.h"

#include "node/input.h"
#include "store/sort/sorter.h"

typedef struct HwcSortPushdown HwcSortPushdown;

/* "key" is the Var of the first key.  In the current memory context; NULL if no node takes it. */
extern HwcSortPushdown *hwc_sort_push_cutoff(HwcInput *input, Var *key);

/* The first two are called once the sorter has been started, and after each batch. */
extern void hwc_sort_pushdown_start(HwcSortPushdown *pushdown, HwcSorter *sorter, int64 bound);
extern void hwc_sort_pushdown_update(HwcSortPushdown *pushdown, HwcSorter *sorter);

/* Returns how many rows were dropped. */
extern int64 hwc_sort_pushdown_finish(HwcSortPushdown *pushdown);

/*
 * Where the processes of a divided sort tell each other their cutoffs, if those are passed by
 * value. Each has enough rows up to its own, so any of them holds for all, and no lock is needed.
 */
typedef struct HwcSharedCutoff
{
	pg_atomic_uint64 value;
	pg_atomic_uint32 is_set;
} HwcSharedCutoff;

extern void hwc_shared_cutoff_reset(HwcSharedCutoff *shared);

/* NULL ends the sharing. */
extern void hwc_sort_pushdown_share(HwcSortPushdown *pushdown, HwcSharedCutoff *shared);

#endif
