/*
 * eviction.c
 *	  Chooses what leaves the cache, and lists and drops whole columns.
 *
 * A column loses its last pieces first, and never to a scan that reads it.  So a table that is
 * larger than the cache keeps its first ranges, where LRU would always evict what is needed next.
 */
#include "postgres.h"

#include <math.h>

#include "common/hashfn.h"
#include "miscadmin.h"

#include "cache/entries.h"

/* The victim is the least valuable of this many columns, or of more until there is one. */
#define SAMPLED_ENTRIES 128
#define MAX_SAMPLED_ENTRIES 2048

/* A piece evicts those that are worth this much less.  That keeps equals from taking turns. */
#define MARGIN 2

/* Goes round all buckets.  Processes start at different ones, since many do not live long. */
static const HwcArenaRef *
next_bucket(void)
{
	static uint32 turns;

	return &hwc_directory->buckets[(murmurhash32(MyProcPid) + turns++) % HWC_NUM_BUCKETS];
}

static bool
is_among(const HwcEntry *entry, HwcEntry *const *entries, int n)
{
	for (int i = 0; i < n; i++)
		if (entries[i] == entry)
			return true;
	return false;
}

static double
worth_of(const HwcEntry *entry)
{
	return hwc_fading_value(entry->saved_ns) / (double) entry->bytes;
}

bool
hwc_can_evict(uint64 bytes, double worth, HwcEntry *const *spared, int nspared)
{
	uint64 found = 0;
	int sampled = 0;

	for (int b = 0; b < HWC_NUM_BUCKETS && sampled < MAX_SAMPLED_ENTRIES && found < bytes; b++)
		for (const HwcEntry *entry = hwc_entry_at(*next_bucket()); entry != NULL;
			 entry = hwc_entry_at(entry->next), sampled++)
			if (entry->npieces > 0 && worth_of(entry) < worth / MARGIN &&
				!is_among(entry, spared, nspared))
				found += entry->bytes;
	return found >= bytes;
}

HwcEntry *
hwc_find_victim(double worth, HwcEntry *const *spared, int nspared)
{
	HwcEntry *victim = NULL;
	double least = worth / MARGIN;
	int sampled = 0;

	for (int b = 0;
		 b < HWC_NUM_BUCKETS && sampled < (victim ? SAMPLED_ENTRIES : MAX_SAMPLED_ENTRIES); b++)
		for (HwcEntry *entry = hwc_entry_at(*next_bucket()); entry != NULL;
			 entry = hwc_entry_at(entry->next))
		{
			double its_worth;

			if (entry->npieces == 0 || is_among(entry, spared, nspared))
				continue;
			sampled++;
			its_worth = worth_of(entry);
			if (its_worth < least)
			{
				least = its_worth;
				victim = entry;
			}
		}
	return victim;
}

/* Evicts at least so many bytes, or as many pieces as the remains can take. */
void
hwc_evict_pieces(HwcEntry *entry, uint64 bytes, HwcRemains *remains)
{
	uint64 left = entry->bytes - Min(bytes, entry->bytes);

	while (entry->bytes > left && remains->npieces < (int) lengthof(remains->pieces))
		hwc_entry_set_piece(entry, entry->end - 1, 0, remains);
	hwc_entries_remove_if_empty(entry, remains);
}

void
hwc_directory_trim(uint64 bytes)
{
	for (uint64 used; (used = hwc_arena_used()) > bytes;)
	{
		HwcRemains remains = {0};
		HwcEntry *victim;

		CHECK_FOR_INTERRUPTS();
		hwc_entries_lock(LW_EXCLUSIVE);
		if ((victim = hwc_find_victim(INFINITY, NULL, 0)) != NULL)
			hwc_evict_pieces(victim, used - bytes, &remains);
		hwc_entries_unlock(&remains);
		if (victim == NULL)
			break;
	}
}

void
hwc_directory_drop(const HwcCacheKey *key)
{
	HwcRemains remains;

	do
	{
		HwcEntry *entry;

		CHECK_FOR_INTERRUPTS();
		remains = (HwcRemains){0};
		hwc_entries_lock(LW_EXCLUSIVE);
		if ((entry = hwc_entry_at(*hwc_entries_find(key))) != NULL)
			hwc_evict_pieces(entry, entry->bytes, &remains);
		hwc_entries_unlock(&remains);
	} while (remains.npieces == lengthof(remains.pieces));
}

static List *
list_bucket(List *listings, const HwcArenaRef *bucket, Oid table)
{
	/* Most are empty, and a column that is added meanwhile may be left out. */
	if (*(const volatile HwcArenaRef *) bucket == 0)
		return listings;

	hwc_entries_lock(LW_SHARED);
	for (const HwcEntry *entry = hwc_entry_at(*bucket); entry; entry = hwc_entry_at(entry->next))
	{
		const HwcCacheKey *key = hwc_entry_key(entry);
		HwcCacheListing *listing;

		if (entry->npieces == 0 ||
			(OidIsValid(table) && (key->table != table || key->database != MyDatabaseId)))
			continue;
		listing = palloc(sizeof(HwcCacheListing));
		*listing = (HwcCacheListing){.key = memcpy(palloc(key->size), key, key->size),
									 .bytes = entry->size + entry->bytes,
									 .pages = entry->pages,
									 .hits = entry->hits};
		listings = lappend(listings, listing);
	}
	hwc_entries_unlock(NULL);
	return listings;
}

List *
hwc_directory_list(Oid table)
{
	List *listings = NIL;

	if (OidIsValid(table))
		return list_bucket(NIL, hwc_entries_bucket(MyDatabaseId, table), table);
	for (int b = 0; b < HWC_NUM_BUCKETS; b++)
		listings = list_bucket(listings, &hwc_directory->buckets[b], InvalidOid);
	return listings;
}

List *
hwc_directory_sample(int count)
{
	List *listings = NIL;

	for (int b = 0; b < HWC_NUM_BUCKETS && list_length(listings) < count; b++)
		listings = list_bucket(listings, next_bucket(), InvalidOid);
	return listings;
}
