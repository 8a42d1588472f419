/*
 * locator.h
 *	  Finds a row again that a scan has returned, under the same snapshot.
 *
 * A locator is a ctid, or else a block and the row's rank among the tuples that the snapshot sees
 * there.  A scan of the cache knows that rank without reading the page.  In a plan, a locator is a
 * Var for ctid with a typmod.  Only HwcScan looks at that; any other scan returns the real ctid.
 */
#ifndef HWC_ACCESS_HEAP_LOCATOR_H
#define HWC_ACCESS_HEAP_LOCATOR_H

#include "access/htup.h"
#include "access/sysattr.h"
#include "nodes/primnodes.h"
#include "storage/buf.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#define HWC_LOCATOR_TYPMOD 1

/* No page has an offset with this bit. */
#define HWC_RANK_FLAG 0x8000

static inline void
hwc_locate_by_rank(ItemPointer locator, BlockNumber block, int rank)
{
	ItemPointerSet(locator, block, HWC_RANK_FLAG | rank);
}

/* Is one of these expressions, or of their TargetEntries, a locator?  NULLs are skipped. */
extern bool hwc_has_locator(const List *outputs);

/* The tuple lies in the returned buffer, which is pinned and not locked. */
extern Buffer hwc_heap_locate(Relation table, Snapshot snapshot, const ItemPointerData *locator,
							  HeapTuple tuple);

#endif
