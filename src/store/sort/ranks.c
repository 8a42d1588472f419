/*
 * ranks.c
 *	  The ranks of a column's distinct values.
 *
 * Values are distinct if their bytes are; those that then compare equal share a
 * rank.  The table uses linear probing and is at most half full.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kernel/hash.h"
#include "store/sort/merge.h"
#include "store/sort/ranks.h"
#include "vector/keys.h"

#define FIRST_SLOTS 1024

typedef struct HwcRankEntry
{
	Datum value;
	uint32 hash; /* zero in an empty slot */
	uint32 rank;
} HwcRankEntry;

static inline uint32
hash_image(const HwcSortRanks *ranks, Datum value)
{
	HwcStorage type = ranks->key->type;
	uint64 bits = value;

	if (!type.by_value)
	{
		const char *bytes = DatumGetPointer(value);
		Size size = hwc_value_size(value, type);

		bits = size < 8 ? hwc_pack_bytes(bytes, size)
						: hwc_hash_bytes_seeded(bytes, size, ranks->seed);
	}
	return (uint32) (hwc_hash_mix(ranks->seed, bits) >> 32) | 0x80000000;
}

/* The value's entry, or the empty slot where it belongs. */
static inline HwcRankEntry *
find_entry(const HwcSortRanks *ranks, Datum value, uint32 hash)
{
	for (Size slot = hash;; slot++)
	{
		HwcRankEntry *entry = &ranks->entries[slot & (ranks->slots - 1)];

		if (entry->hash == 0 ||
			(entry->hash == hash && hwc_sort_same_image(ranks->key->type, entry->value, value)))
			return entry;
	}
}

static void
resize(HwcSortRanks *ranks, Size slots)
{
	HwcSortRanks old = *ranks;

	ranks->entries =
		palloc_extended(slots * sizeof(HwcRankEntry), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	ranks->slots = slots;
	for (HwcRankEntry *entry = old.entries; old.slots-- > 0; entry++)
	{
		CHECK_FOR_INTERRUPTS();
		if (entry->hash != 0)
			*find_entry(ranks, entry->value, entry->hash) = *entry;
	}
	hwc_sort_ranks_release(&old);
}

void
hwc_sort_ranks_init(HwcSortRanks *ranks, HwcSortKey *key, Size max_slots)
{
	Assert(max_slots > 1 && (max_slots & (max_slots - 1)) == 0);
	*ranks = (HwcSortRanks){.key = key, .seed = hwc_hash_seed(), .max_slots = max_slots};
	resize(ranks, Min(FIRST_SLOTS, max_slots));
}

bool
hwc_sort_ranks_add(HwcSortRanks *ranks, HwcColumn column, int n)
{
	for (int i = 0; i < n; i++)
	{
		HwcRankEntry *entry;
		uint32 hash;

		if (hwc_is_null(&column, i))
			continue;
		hash = hash_image(ranks, column.values[i]);
		entry = find_entry(ranks, column.values[i], hash);
		if (entry->hash != 0)
			continue;
		*entry = (HwcRankEntry){column.values[i], hash};
		if (++ranks->count <= ranks->slots / 2)
			continue;
		if (ranks->slots == ranks->max_slots)
			return false;
		resize(ranks, Min(4 * ranks->slots, ranks->max_slots));
	}
	return true;
}

static int
compare_entries(uint64 a, uint64 b, void *context)
{
	HwcSortRanks *ranks = context;

	return ApplySortComparator(ranks->entries[a].value, false, ranks->entries[b].value, false,
							   &ranks->key->comparator);
}

void
hwc_sort_ranks_finish(HwcSortRanks *ranks, uint64 *spare)
{
	uint32 rank = 0;
	Size n = 0;

	for (Size slot = 0; slot < ranks->slots; slot++)
		if (ranks->entries[slot].hash != 0)
			spare[n++] = slot;
	hwc_merge_sort(spare, n, spare + n, &(HwcItemOrder){compare_entries, ranks});
	for (Size i = 0; i < n; i++)
	{
		CHECK_FOR_INTERRUPTS();
		rank += i > 0 && compare_entries(spare[i - 1], spare[i], ranks) != 0;
		ranks->entries[spare[i]].rank = rank;
	}
}

void
hwc_sort_ranks_words(const HwcSortRanks *ranks, HwcColumn column, int n, uint64 *words)
{
	for (int i = 0; i < n; i++)
	{
		Datum value = column.values[i];

		words[i] =
			hwc_is_null(&column, i) ? 0 : find_entry(ranks, value, hash_image(ranks, value))->rank;
	}
}

void
hwc_sort_ranks_release(HwcSortRanks *ranks)
{
	if (ranks->entries)
		pfree(ranks->entries);
	ranks->entries = NULL;
}
