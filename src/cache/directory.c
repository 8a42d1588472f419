/*
 * directory.c
 *	  What a scan holds in the cache: pins on the pieces it reads, and claims on those it makes.
 *
 * Nobody waits for a pin or a claim.  A pinned piece can be evicted or replaced, and only its
 * memory stays.  A scan that finds a piece claimed reads the heap.  A piece is listed only once it
 * is complete, and no error can be raised between allocating it and listing it.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/ipc.h"

#include "cache/entries.h"
#include "cache/limit.h"
#include "cache/progress.h"
#include "cache/upkeep.h"

/* A scan that wants room looks for outdated columns at first, and after so many requests. */
#define REQUESTS_PER_SWEEP 32

struct HwcHold
{
	dlist_node node;
	MemoryContextCallback on_reset;
	uint32 range;
	int ncolumns;
	HwcCacheKey **keys;
	HwcArenaRef *pinned;
	bool *claimed;
	uint32 requests; /* for room */

	/* The columns' entries, or NULLs, as of this version of the directory */
	uint64 version;
	HwcEntry **entries;
};

static dlist_head holds = DLIST_STATIC_INIT(holds);

/* A process that is terminated does not delete all its memory contexts. */
static void
release_all(int code, Datum argument)
{
	dlist_iter iterator;

	LWLockReleaseAll();
	dlist_foreach(iterator, &holds)
		hwc_hold_release(dlist_container(HwcHold, node, iterator.cur));
}

static void
forget_hold(void *argument)
{
	HwcHold *hold = argument;

	hwc_hold_release(hold);
	dlist_delete(&hold->node);
}

HwcHold *
hwc_hold_create(HwcCacheKey **keys, int ncolumns)
{
	static bool is_registered;
	HwcHold *hold = palloc(sizeof(HwcHold));

	if (!is_registered)
		on_shmem_exit(release_all, 0);
	is_registered = true;

	*hold = (HwcHold){.on_reset = {.func = forget_hold, .arg = hold},
					  .ncolumns = ncolumns,
					  .keys = keys,
					  .pinned = palloc0(sizeof(HwcArenaRef) * ncolumns),
					  .claimed = palloc0(sizeof(bool) * ncolumns),
					  .entries = palloc0(sizeof(HwcEntry *) * ncolumns)};
	dlist_push_head(&holds, &hold->node);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &hold->on_reset);
	return hold;
}

/* Takes the directory's lock, and brings the entries up to date. */
static void
lock_entries(HwcHold *hold, LWLockMode mode)
{
	hwc_entries_lock(mode);
	if (hold->version == hwc_directory->version)
		return;
	hold->version = hwc_directory->version;
	for (int c = 0; c < hold->ncolumns; c++)
		hold->entries[c] = hwc_entry_at(*hwc_entries_find(hold->keys[c]));
}

static HwcSlot *
slot_of(const HwcHold *hold, int column)
{
	const HwcEntry *entry = hold->entries[column];

	return entry && hold->range < entry->nslots ? &hwc_entry_slots(entry)[hold->range] : NULL;
}

static void
unpin(HwcHold *hold, int column)
{
	if (hold->pinned[column])
		hwc_piece_release(hold->pinned[column]);
	hold->pinned[column] = 0;
}

void
hwc_hold_release(HwcHold *hold)
{
	for (int c = 0; c < hold->ncolumns; c++)
	{
		unpin(hold, c);
		hwc_hold_disclaim(hold, c);
	}
}

void
hwc_hold_range(HwcHold *hold, uint32 range)
{
	hwc_hold_release(hold);
	hold->range = range;
	lock_entries(hold, LW_SHARED);
	for (int c = 0; c < hold->ncolumns; c++)
	{
		const HwcSlot *slot = slot_of(hold, c);

		if (slot && (hold->pinned[c] = slot->piece) != 0)
			pg_atomic_add_fetch_u32(&((HwcPiece *) hwc_arena_address(slot->piece))->holders, 1);
	}
	hwc_entries_unlock(NULL);
}

const HwcPiece *
hwc_hold_piece(const HwcHold *hold, int column)
{
	return hold->pinned[column] ? hwc_arena_address(hold->pinned[column]) : NULL;
}

/* A cache that is above its ceiling is so for the time of a parallel query, and stays as it is. */
static bool
may_evict_for(uint64 bytes, uint64 ceiling)
{
	return hwc_arena_footprint(bytes) <= ceiling && hwc_arena_used() <= ceiling;
}

bool
hwc_hold_has_room(HwcHold *hold, uint64 bytes, double worth)
{
	uint64 ceiling;
	uint64 needed;
	bool has_victims;

	/* A worker would have to read the catalogs anew for each query. */
	if (hold->requests++ % REQUESTS_PER_SWEEP == 0 && !IsParallelWorker())
	{
		hwc_cache_sweep_some();
		hwc_cache_trim();
	}
	ceiling = hwc_cache_ceiling();
	if ((needed = hwc_arena_used() + bytes) <= ceiling)
		return true;
	if (!may_evict_for(bytes, ceiling))
		return false;
	lock_entries(hold, LW_SHARED);
	has_victims = hwc_can_evict(needed - ceiling, worth, hold->entries, hold->ncolumns);
	hwc_entries_unlock(NULL);
	return has_victims;
}

/* hwc_arena_copy(), for which it evicts what it may. */
static HwcArenaRef
copy_in(HwcHold *hold, const void *data, Size size, double worth)
{
	uint64 ceiling = hwc_cache_ceiling();
	int node = hwc_home_of_range(hold->range);
	HwcArenaRef ref;

	while ((ref = hwc_arena_copy(data, size, ceiling, node)) == 0 && may_evict_for(size, ceiling))
	{
		HwcRemains remains = {0};
		HwcEntry *victim;

		CHECK_FOR_INTERRUPTS();
		lock_entries(hold, LW_EXCLUSIVE);
		if ((victim = hwc_find_victim(worth, hold->entries, hold->ncolumns)) != NULL)
			hwc_evict_pieces(victim, size, &remains);
		hwc_entries_unlock(&remains);
		if (victim == NULL)
			break;
	}
	return ref;
}

/* Takes the lock and returns the column's slot, or returns NULL if there is no room for one. */
static HwcSlot *
lock_new_slot(HwcHold *hold, int column, double worth, HwcRemains *remains)
{
	HwcEntry *entry = hwc_entry_make(hold->keys[column], hold->range + hold->range / 2 + 1);
	HwcArenaRef ref = copy_in(hold, entry, entry->size, worth);

	pfree(entry);
	if (ref == 0)
		return NULL;
	lock_entries(hold, LW_EXCLUSIVE);
	hwc_entries_insert(ref, remains);

	/* No other entry has moved, and finding all of a wide table's again takes long. */
	hold->version = hwc_directory->version;
	hold->entries[column] = hwc_entry_at(*hwc_entries_find(hold->keys[column]));
	return slot_of(hold, column);
}

bool
hwc_hold_claim(HwcHold *hold, int column, double worth)
{
	HwcRemains remains = {0};
	HwcSlot *slot;

	lock_entries(hold, LW_EXCLUSIVE);
	if ((slot = slot_of(hold, column)) == NULL)
	{
		hwc_entries_unlock(NULL);
		if ((slot = lock_new_slot(hold, column, worth, &remains)) == NULL)
			return false;
	}
	if (slot->filler == 0 && (slot->piece == 0 || slot->piece == hold->pinned[column]))
	{
		slot->filler = MyProcPid;
		hold->entries[column]->nclaims++;
		hold->claimed[column] = true;
	}
	hwc_entries_unlock(&remains);
	return hold->claimed[column];
}

/* An entry stays for as long as it has a claim, so the slot is there.  Releases the lock. */
static void
end_claim(HwcHold *hold, int column, HwcRemains *remains)
{
	slot_of(hold, column)->filler = 0;
	hold->entries[column]->nclaims--;
	hold->claimed[column] = false;
	hwc_entries_remove_if_empty(hold->entries[column], remains);
	hwc_entries_unlock(remains);
}

void
hwc_hold_disclaim(HwcHold *hold, int column)
{
	if (!hold->claimed[column])
		return;
	lock_entries(hold, LW_EXCLUSIVE);
	end_claim(hold, column, &(HwcRemains){0});
}

/* In a full cache, the old piece has to go before the new one can come. */
static void
drop_old_piece(HwcHold *hold, int column)
{
	HwcRemains remains = {0};

	lock_entries(hold, LW_EXCLUSIVE);
	hwc_entry_set_piece(hold->entries[column], hold->range, 0, &remains);
	hwc_entries_unlock(&remains);
}

bool
hwc_hold_store(HwcHold *hold, int column, HwcPiece *piece, double worth)
{
	HwcRemains remains = {0};
	HwcEntry *entry;
	HwcArenaRef ref;

	Assert(hold->claimed[column]);
	unpin(hold, column);
	pg_atomic_init_u32(&piece->holders, 2);
	ref = hwc_arena_copy(piece, piece->size, hwc_cache_ceiling(), hwc_home_of_range(hold->range));
	if (ref == 0)
	{
		drop_old_piece(hold, column);
		ref = copy_in(hold, piece, piece->size, worth);
	}

	hold->pinned[column] = ref;
	lock_entries(hold, LW_EXCLUSIVE);
	entry = hold->entries[column];
	hwc_entry_set_piece(entry, hold->range, ref, &remains);
	if (ref)
		entry->saved_ns = hwc_fading_plus(entry->saved_ns, worth * piece->size);
	end_claim(hold, column, &remains);
	return ref != 0;
}

void
hwc_hold_credit(HwcHold *hold, int column, uint64 pages, double saved_ns)
{
	HwcEntry *entry;

	lock_entries(hold, LW_EXCLUSIVE);
	if ((entry = hold->entries[column]) != NULL)
	{
		entry->hits += pages;
		entry->saved_ns = hwc_fading_plus(entry->saved_ns, saved_ns);
	}
	hwc_entries_unlock(NULL);
}
