/*
 * byte_map.h
 *	  A hash table from a string of bytes to the number of an entry.
 *
 * The caller owns the slots and the entries, and tells the map where an entry's key
 * is.  The map neither allocates nor grows, and cannot delete.  It probes linearly,
 * so the caller should keep it at most half full.
 *
 * A slot is one word.  Its low bits hold the entry's number plus one, and the others
 * hold hash bits that did not choose the slot, which spares most comparisons of keys.
 *
 * Keys that a user chooses can be made to collide under a known seed.  So either the
 * seed is secret, or the probes are limited, or the entries are few.
 */
#ifndef HWC_KERNEL_BYTE_MAP_H
#define HWC_KERNEL_BYTE_MAP_H

#include "kernel/hash.h"

typedef struct HwcBytes
{
	const char *data;
	size_t size;
} HwcBytes;

typedef struct HwcByteMap
{
	uint32_t *slots; /* zero where vacant */
	int bits;		 /* of a slot's index; 1 to 31 */
	uint64_t seed;
} HwcByteMap;

/* Returns an entry's key.  Pass a static inline function, so that it joins the probing loop. */
typedef HwcBytes (*HwcKeyOfEntry)(const void *entries, uint32_t entry);

/* The outcome of a look-up. */
typedef struct HwcByteMapProbe
{
	bool found;
	uint32_t entry;	   /* if it was found */
	uint32_t *vacancy; /* if not: the slot for the key, or NULL if the probes ran out */
} HwcByteMapProbe;

#define HWC_UNLIMITED_PROBES 0

/* An empty map in 2^bits slots.  Entries' numbers must be below 2^bits - 1. */
HWC_INLINE HwcByteMap
hwc_byte_map(uint32_t *slots, int bits, uint64_t seed)
{
	memset(slots, 0, sizeof(uint32_t) << bits);
	return (HwcByteMap){.slots = slots, .bits = bits, .seed = seed};
}

/* Depends on the map's seed alone, so it also holds for a larger map with that seed. */
HWC_INLINE uint32_t
hwc_byte_map_hash(const HwcByteMap *map, HwcBytes key)
{
	uint64_t word;

	if (key.size > sizeof(word))
		return (uint32_t) (hwc_hash_bytes_seeded(key.data, key.size, map->seed) >> 32);
	word = key.size == sizeof(word) ? HWC_LOAD_AS(uint64_t, key.data)
									: hwc_pack_bytes(key.data, key.size);
	return (uint32_t) (hwc_hash_mix(map->seed ^ key.size, word) >> 32);
}

/* Looks at up to max_probes slots.  Without a limit, some slot must be vacant. */
HWC_INLINE HwcByteMapProbe
hwc_byte_map_find(const HwcByteMap *map, HwcBytes key, uint32_t hash, int max_probes,
				  HwcKeyOfEntry key_of, const void *entries)
{
	uint32_t mask = (UINT32_C(1) << map->bits) - 1;
	uint32_t tag = hash << map->bits;

	for (uint32_t s = hash >> (32 - map->bits);; s = (s + 1) & mask)
	{
		uint32_t entry = (map->slots[s] ^ tag) - 1;

		/* A vacant slot, or one with another tag, yields no valid number. */
		if (entry < mask)
		{
			HwcBytes other = key_of(entries, entry);

			if (other.size == key.size && hwc_bytes_equal(other.data, key.data, key.size))
				return (HwcByteMapProbe){.found = true, .entry = entry};
		}
		else if (map->slots[s] == 0)
			return (HwcByteMapProbe){.vacancy = &map->slots[s]};
		if (max_probes != HWC_UNLIMITED_PROBES && --max_probes == 0)
			return (HwcByteMapProbe){.vacancy = NULL};
	}
}

/* The slot for a key that is known to be absent, as when entries move to a larger map. */
HWC_INLINE uint32_t *
hwc_byte_map_vacancy(const HwcByteMap *map, uint32_t hash)
{
	uint32_t s = hash >> (32 - map->bits);

	while (map->slots[s] != 0)
		s = (s + 1) & ((UINT32_C(1) << map->bits) - 1);
	return &map->slots[s];
}

/* Nothing may have been added since the vacancy was found. */
HWC_INLINE void
hwc_byte_map_add(const HwcByteMap *map, uint32_t *vacancy, uint32_t hash, uint32_t entry)
{
	*vacancy = hash << map->bits | (entry + 1);
}

#endif
