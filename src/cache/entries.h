/*
 * entries.h
 *	  The directory's hash table, for directory.c and eviction.c.
 *
 * Each cached column has an entry, with a slot for each range.  The directory's lock covers all of
 * it.  Memory is freed only after that lock is released, since freeing makes system calls.
 */
#ifndef HWC_CACHE_ENTRIES_H
#define HWC_CACHE_ENTRIES_H

#include "cache/arena.h"
#include "cache/directory.h"
#include "cache/history.h"

#define HWC_NUM_BUCKETS 4096

typedef struct HwcSlot
{
	HwcArenaRef piece;
	int filler; /* the process that has claimed it, or 0 */
} HwcSlot;

/* Followed by its key, and then by its slots */
typedef struct HwcEntry
{
	HwcArenaRef next; /* in the bucket */
	uint32 size;
	uint32 nslots;
	uint32 end; /* no slot from here on has a piece */
	uint32 npieces;
	uint32 nclaims;
	uint64 bytes; /* of the pieces */
	uint64 pages;
	uint64 hits;
	HwcFading saved_ns;
} HwcEntry;

typedef struct HwcDirectory
{
	uint64 version; /* moves when an entry is added, moved or removed */
	HwcArenaRef buckets[HWC_NUM_BUCKETS];
} HwcDirectory;

StaticAssertDecl(sizeof(HwcDirectory) <= HWC_DIRECTORY_BYTES, "the directory does not fit");

#define hwc_directory ((HwcDirectory *) hwc_arena->directory)

/* What has been taken out of the directory under its lock, to be let go of after it */
typedef struct HwcRemains
{
	int npieces;
	HwcArenaRef pieces[64];
	HwcArenaRef entry;
} HwcRemains;

static inline HwcEntry *
hwc_entry_at(HwcArenaRef ref)
{
	return ref ? hwc_arena_address(ref) : NULL;
}

static inline HwcCacheKey *
hwc_entry_key(const HwcEntry *entry)
{
	return (HwcCacheKey *) (entry + 1);
}

static inline HwcSlot *
hwc_entry_slots(const HwcEntry *entry)
{
	return (HwcSlot *) ((char *) (entry + 1) + MAXALIGN(hwc_entry_key(entry)->size));
}

extern void hwc_entries_lock(LWLockMode mode);

/* Releases the lock, and then the remains, if any are given. */
extern void hwc_entries_unlock(const HwcRemains *remains);

/* All columns of a table are in one bucket. */
extern HwcArenaRef *hwc_entries_bucket(Oid database, Oid table);

/* The reference to a key's entry, or the 0 that ends its bucket. */
extern HwcArenaRef *hwc_entries_find(const HwcCacheKey *key);

/* An entry without pieces that has at least so many slots, in the current memory context. */
extern HwcEntry *hwc_entry_make(const HwcCacheKey *key, uint32 nslots);

/* Puts such an entry, which has been copied into the arena, in place of any with fewer slots. */
extern void hwc_entries_insert(HwcArenaRef ref, HwcRemains *remains);

/* Gives a slot another piece, or none. */
extern void hwc_entry_set_piece(HwcEntry *entry, uint32 range, HwcArenaRef piece,
								HwcRemains *remains);

/* Removes an entry if it has neither pieces nor claims. */
extern void hwc_entries_remove_if_empty(HwcEntry *entry, HwcRemains *remains);

/* Needs no lock.  The last holder frees the piece. */
extern void hwc_piece_release(HwcArenaRef ref);

/* eviction.c.  The "spared" entries may be NULL.  The caller holds the lock. */
extern bool hwc_can_evict(uint64 bytes, double worth, HwcEntry *const *spared, int nspared);
extern HwcEntry *hwc_find_victim(double worth, HwcEntry *const *spared, int nspared);
extern void hwc_evict_pieces(HwcEntry *entry, uint64 bytes, HwcRemains *remains);

#endif
