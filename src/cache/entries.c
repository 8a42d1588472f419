/*
 * entries.c
 *	  Adds, finds and removes the entries of cached columns.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "cache/entries.h"

void
hwc_entries_lock(LWLockMode mode)
{
	LWLockAcquire(&hwc_arena->directory_lock, mode);
}

void
hwc_piece_release(HwcArenaRef ref)
{
	HwcPiece *piece = hwc_arena_address(ref);

	if (pg_atomic_sub_fetch_u32(&piece->holders, 1) == 0)
		hwc_arena_free(ref, piece->size);
}

void
hwc_entries_unlock(const HwcRemains *remains)
{
	LWLockRelease(&hwc_arena->directory_lock);
	if (remains == NULL)
		return;
	for (int p = 0; p < remains->npieces; p++)
		hwc_piece_release(remains->pieces[p]);
	if (remains->entry)
		hwc_arena_free(remains->entry, hwc_entry_at(remains->entry)->size);
}

HwcArenaRef *
hwc_entries_bucket(Oid database, Oid table)
{
	return &hwc_directory->buckets[murmurhash32(murmurhash32(database) ^ table) % HWC_NUM_BUCKETS];
}

HwcArenaRef *
hwc_entries_find(const HwcCacheKey *key)
{
	HwcArenaRef *link = hwc_entries_bucket(key->database, key->table);

	while (*link && !hwc_cache_keys_equal(hwc_entry_key(hwc_entry_at(*link)), key))
		link = &hwc_entry_at(*link)->next;
	return link;
}

HwcEntry *
hwc_entry_make(const HwcCacheKey *key, uint32 nslots)
{
	Size start = sizeof(HwcEntry) + MAXALIGN(key->size);
	Size size = hwc_arena_footprint(start + sizeof(HwcSlot) * nslots);
	HwcEntry *entry = palloc0(size);

	entry->size = size;
	entry->nslots = (size - start) / sizeof(HwcSlot);
	memcpy(hwc_entry_key(entry), key, key->size);
	return entry;
}

void
hwc_entries_insert(HwcArenaRef ref, HwcRemains *remains)
{
	HwcEntry *entry = hwc_entry_at(ref);
	HwcEntry empty = *entry;
	HwcArenaRef *link = hwc_entries_find(hwc_entry_key(entry));
	const HwcEntry *old = hwc_entry_at(*link);

	if (old && old->nslots >= entry->nslots)
	{
		remains->entry = ref;
		return;
	}
	if (old)
	{
		memcpy(entry, old, old->size);
		entry->size = empty.size;
		entry->nslots = empty.nslots;
	}
	remains->entry = *link;
	*link = ref;
	hwc_directory->version++;
}

void
hwc_entry_set_piece(HwcEntry *entry, uint32 range, HwcArenaRef piece, HwcRemains *remains)
{
	HwcSlot *slots = hwc_entry_slots(entry);

	if (slots[range].piece)
	{
		const HwcPiece *old = hwc_arena_address(slots[range].piece);
		uint64 bytes = hwc_arena_footprint(old->size);

		/* The column's worth for each byte stays as it is. */
		entry->saved_ns.amount *= 1 - (float) bytes / (float) entry->bytes;
		entry->npieces--;
		entry->bytes -= bytes;
		entry->pages -= old->pages;
		remains->pieces[remains->npieces++] = slots[range].piece;
	}
	slots[range].piece = piece;
	if (piece)
	{
		const HwcPiece *added = hwc_arena_address(piece);

		entry->npieces++;
		entry->bytes += hwc_arena_footprint(added->size);
		entry->pages += added->pages;
		entry->end = Max(entry->end, range + 1);
	}
	while (entry->end > 0 && slots[entry->end - 1].piece == 0)
		entry->end--;
}

void
hwc_entries_remove_if_empty(HwcEntry *entry, HwcRemains *remains)
{
	HwcArenaRef *link;

	if (entry->npieces > 0 || entry->nclaims > 0)
		return;
	link = hwc_entries_find(hwc_entry_key(entry));
	remains->entry = *link;
	*link = entry->next;
	hwc_directory->version++;
}
