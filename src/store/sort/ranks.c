/*
 * ranks.c
 *	  The ranks of a column's distinct values.
 *
 * Values are distinct if their bytes are; those that then compare equal share a
 * rank.  The map has a secret seed, and grows so as to stay at most half full.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "store/sort/merge.h"
#include "store/sort/ranks.h"
#include "vector/keys.h"

#define FIRST_SLOTS 1024

typedef struct HwcRankEntry
{
	Datum value;
	uint32 hash;
	uint32 rank;
} HwcRankEntry;

static inline HwcBytes
bytes_of(const Datum *value, HwcStorage type)
{
	if (type.by_value)
		return (HwcBytes){.data = (const char *) value, .size = sizeof(Datum)};
	return (HwcBytes){.data = DatumGetPointer(*value), .size = hwc_value_size(*value, type)};
}

static inline HwcBytes
key_of_entry(const void *context, uint32 entry)
{
	const HwcSortRanks *ranks = context;

	return bytes_of(&ranks->entries[entry].value, ranks->key->type);
}

HWC_INLINE HwcByteMapProbe
find_value(const HwcSortRanks *ranks, const Datum *value, uint32 *hash)
{
	HwcBytes key = bytes_of(value, ranks->key->type);

	*hash = hwc_byte_map_hash(&ranks->map, key);
	return hwc_byte_map_find(&ranks->map, key, *hash, HWC_UNLIMITED_PROBES, key_of_entry, ranks);
}

static inline Size
slot_count(const HwcSortRanks *ranks)
{
	return (Size) 1 << ranks->map.bits;
}

static void
resize(HwcSortRanks *ranks, Size nslots)
{
	HwcRankEntry *old = ranks->entries;

	ranks->entries = palloc(nslots / 2 * sizeof(HwcRankEntry) + nslots * sizeof(uint32));
	ranks->map = hwc_byte_map((uint32 *) (ranks->entries + nslots / 2),
							  pg_leftmost_one_pos64(nslots), ranks->map.seed);
	for (uint32 entry = 0; entry < ranks->count; entry++)
	{
		uint32 hash = old[entry].hash;

		CHECK_FOR_INTERRUPTS();
		ranks->entries[entry] = old[entry];
		hwc_byte_map_add(&ranks->map, hwc_byte_map_vacancy(&ranks->map, hash), hash, entry);
	}
	if (old)
		pfree(old);
}

void
hwc_sort_ranks_init(HwcSortRanks *ranks, HwcSortKey *key, Size max_slots)
{
	Assert(max_slots > 1 && (max_slots & (max_slots - 1)) == 0);
	*ranks = (HwcSortRanks){.key = key, .map.seed = hwc_hash_seed(), .max_slots = max_slots};
	resize(ranks, Min(FIRST_SLOTS, max_slots));
}

/* A sort of one partition of an exchange often has a single value in its first key. */
static inline bool
is_only_value(const HwcSortRanks *ranks, const Datum *value)
{
	return ranks->count == 1 &&
		   hwc_sort_same_image(ranks->key->type, ranks->entries[0].value, *value);
}

bool
hwc_sort_ranks_add(HwcSortRanks *ranks, HwcColumn column, int n)
{
	for (int i = 0; i < n; i++)
	{
		HwcByteMapProbe probe;
		uint32 hash;

		if (hwc_is_null(&column, i) || is_only_value(ranks, &column.values[i]))
			continue;
		probe = find_value(ranks, &column.values[i], &hash);
		if (probe.found)
			continue;
		if (ranks->count == slot_count(ranks) / 2)
		{
			if (slot_count(ranks) == ranks->max_slots)
				return false;
			resize(ranks, Min(4 * slot_count(ranks), ranks->max_slots));
			probe.vacancy = hwc_byte_map_vacancy(&ranks->map, hash);
		}
		hwc_byte_map_add(&ranks->map, probe.vacancy, hash, (uint32) ranks->count);
		ranks->entries[ranks->count++] = (HwcRankEntry){.value = column.values[i], .hash = hash};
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
	Size n = ranks->count;

	for (Size entry = 0; entry < n; entry++)
		spare[entry] = entry;
	hwc_merge_sort(spare, n, spare + n,
				   &(HwcItemOrder){.compare = compare_entries, .context = ranks});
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
		uint32 hash;

		if (hwc_is_null(&column, i) || ranks->count == 1)
			words[i] = 0;
		else
			words[i] = ranks->entries[find_value(ranks, &column.values[i], &hash).entry].rank;
	}
}

void
hwc_sort_ranks_release(HwcSortRanks *ranks)
{
	if (ranks->entries)
		pfree(ranks->entries);
	ranks->entries = NULL;
}
