/*
 * directory.h
 *	  Finds, adds and evicts the pieces of cached columns.
 *
 * A piece is what is cached of one column for one range of a table's pages.  It never changes, and
 * the directory knows nothing of its contents.  The arena must be mapped for all of this.
 */
#ifndef HWC_CACHE_DIRECTORY_H
#define HWC_CACHE_DIRECTORY_H

#include "nodes/pg_list.h"

#include "cache/key.h"

typedef struct HwcPiece
{
	pg_atomic_uint32 holders; /* the directory, if it lists the piece, and those who read it */
	uint32 size;			  /* with this header */
	uint32 pages;			  /* of the table, that it has rows or facts for */
	uint64 contents[FLEXIBLE_ARRAY_MEMBER];
} HwcPiece;

/*
 * What a scan holds of some columns of a table, in one range at a time.  Whatever ends the memory
 * context that it was made in, or the process, releases it.
 */
typedef struct HwcHold HwcHold;

/* The keys are not copied.  Below, a column is a position among them. */
extern HwcHold *hwc_hold_create(HwcCacheKey **keys, int ncolumns);

/* Lets go of what is held, and pins the pieces of a range. */
extern void hwc_hold_range(HwcHold *hold, uint32 range);
extern void hwc_hold_release(HwcHold *hold);

/* NULL if the column had none. */
extern const HwcPiece *hwc_hold_piece(const HwcHold *hold, int column);

/*
 * A piece's "worth" is the time that it has saved lately, or would have, in nanoseconds for each of
 * its bytes.  Only pieces of other columns that are worth much less are evicted for it.
 */
extern bool hwc_hold_has_room(HwcHold *hold, uint64 bytes, double worth);

/*
 * Keeps other processes from making the same piece, until the next hwc_hold_store() or
 * hwc_hold_disclaim().  Fails if one is making it, or has made it since the range was pinned.
 */
extern bool hwc_hold_claim(HwcHold *hold, int column, double worth);
extern void hwc_hold_disclaim(HwcHold *hold, int column);

/*
 * Copies a piece into the cache, and holds it in place of the old one.  If there is no room it
 * returns false, and the old one may be gone too.
 */
extern bool hwc_hold_store(HwcHold *hold, int column, HwcPiece *piece, double worth);

/* Credits a column with the pages that it has served, and with the time that this has saved. */
extern void hwc_hold_credit(HwcHold *hold, int column, uint64 pages, double saved_ns);

typedef struct HwcCacheListing
{
	HwcCacheKey *key;
	uint64 bytes;
	uint64 pages;
	uint64 hits; /* pages served */
} HwcCacheListing;

/* The cached columns of a table of this database, or those of all databases for InvalidOid. */
extern List *hwc_directory_list(Oid table);

/* About so many of the latter, and others each time. */
extern List *hwc_directory_sample(int count);

/* These two accept interrupts.  A piece that is being read goes when its last reader moves on. */
extern void hwc_directory_drop(const HwcCacheKey *key);
extern void hwc_directory_trim(uint64 bytes);

#endif
