/*
 * locator.h
 *	  Finds a row again that a scan has returned, under the same snapshot.
 *
 * A locator is a block and one of three things, whichever the scan knows without reading the page:
 * the tuple's offset, its rank among the tuples that the snapshot sees there, or the offset at
 * which its HOT chain starts.  In a plan it is a Var for ctid with a typmod.  Core's scans ignore
 * that, and return the real ctid.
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

/* No page has an offset with these bits. */
#define HWC_RANK_FLAG 0x8000
#define HWC_CHAIN_FLAG 0x4000

static inline void
hwc_locate_by_rank(ItemPointer locator, BlockNumber block, int rank)
{
	ItemPointerSet(locator, block, HWC_RANK_FLAG | rank);
}

static inline void
hwc_locate_by_entry(ItemPointer locator, const ItemPointerData *entry)
{
	*locator = *entry;
	locator->ip_posid |= HWC_CHAIN_FLAG;
}

/* Is one of these expressions, or of their TargetEntries, a locator?  NULLs are skipped. */
extern bool hwc_has_locator(const List *outputs);

/* The tuple lies in the returned buffer, which is pinned and not locked. */
extern Buffer hwc_heap_locate(Relation table, Snapshot snapshot, const ItemPointerData *locator,
							  HeapTuple tuple);

#endif
