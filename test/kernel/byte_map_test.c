/*
 * byte_map_test.c
 *	  The map agrees with a linear search, limits its probes, and scatters keys by its seed.
 */
#include "kernel/byte_map.h"
#include "testing.h"

#define MAX_BITS 9
#define MAX_KEY_BYTES 40

static inline HwcBytes
key_of(const void *entries, uint32_t entry)
{
	return ((const HwcBytes *) entries)[entry];
}

/* Mostly zeros, so that keys repeat, and differ only in their length or in one byte. */
static HwcBytes
random_key(void)
{
	size_t size = test_random_below(MAX_KEY_BYTES + 1);
	char *data = test_alloc(size, 1);

	if (size > 0)
		data[test_random_below(size)] = (char) test_random_below(2);
	return (HwcBytes){.data = data, .size = size};
}

static uint32_t
search(const HwcBytes *keys, uint32_t count, HwcBytes key)
{
	uint32_t entry = 0;

	while (entry < count &&
		   (keys[entry].size != key.size || memcmp(keys[entry].data, key.data, key.size) != 0))
		entry++;
	return entry;
}

/* Fills all slots but one.  Dropping bits of the hash makes slots or tags collide. */
static void
check_against_search(int bits, uint32_t hash_mask)
{
	uint32_t nslots = UINT32_C(1) << bits;
	HwcByteMap map = hwc_byte_map(test_alloc(nslots, sizeof(uint32_t)), bits, test_random());
	HwcBytes *keys = test_alloc(nslots, sizeof(HwcBytes));
	uint32_t count = 0;

	for (uint32_t i = 0; i < 4 * nslots; i++)
	{
		HwcBytes key = random_key();
		uint32_t hash = hwc_byte_map_hash(&map, key) & hash_mask;
		uint32_t expected = search(keys, count, key);
		HwcByteMapProbe probe =
			hwc_byte_map_find(&map, key, hash, HWC_UNLIMITED_PROBES, key_of, keys);

		CHECK(probe.found == (expected < count));
		CHECK(probe.found ? probe.entry == expected
						  : probe.vacancy == hwc_byte_map_vacancy(&map, hash));
		if (probe.found || count == nslots - 1)
		{
			free((void *) key.data);
			continue;
		}
		hwc_byte_map_add(&map, probe.vacancy, hash, count);
		keys[count++] = key;
	}
	while (count > 0)
		free((void *) keys[--count].data);
	free(keys);
	free(map.slots);
}

/* All keys have the last slot's hash, so the probes also wrap around. */
static void
check_probe_limit(int limit)
{
	uint32_t slots[64];
	HwcByteMap map = hwc_byte_map(slots, 6, 0);
	HwcBytes keys[32];
	char letters[32];

	for (int i = 0; i < 32; i++)
	{
		HwcByteMapProbe probe;

		letters[i] = (char) i;
		keys[i] = (HwcBytes){.data = &letters[i], .size = 1};
		probe = hwc_byte_map_find(&map, keys[i], UINT32_MAX, limit, key_of, keys);
		CHECK(!probe.found && (probe.vacancy != NULL) == (i < limit));
		if (probe.vacancy)
			hwc_byte_map_add(&map, probe.vacancy, UINT32_MAX, i);
		CHECK(hwc_byte_map_find(&map, keys[i], UINT32_MAX, limit, key_of, keys).found ==
			  (i < limit));
	}
}

/* Keys that share one of 256 slots under seed 0 spread out under another seed. */
static void
check_seed(size_t size)
{
	HwcByteMap known = {.seed = 0};
	HwcByteMap secret = {.seed = test_random()};
	char data[MAX_KEY_BYTES] = {0};
	HwcBytes key = {.data = data, .size = size};
	int in_slot[256] = {0};

	for (uint32_t i = 0, colliding = 0; colliding < 256; i++)
	{
		memcpy(data + size - sizeof(i), &i, sizeof(i));
		if (hwc_byte_map_hash(&known, key) >> 24 != 0)
			continue;
		colliding++;
		CHECK(++in_slot[hwc_byte_map_hash(&secret, key) >> 24] < 32);
	}
}

int
main(void)
{
	static const uint32_t hash_masks[] = {UINT32_MAX, 0xF0000000, 0x0000000F, 0};

	for (int round = 0; round < 400; round++)
		check_against_search(1 + (int) test_random_below(MAX_BITS), hash_masks[round % 4]);
	for (int limit = 1; limit <= 32; limit++)
		check_probe_limit(limit);
	for (size_t size = sizeof(uint32_t); size <= MAX_KEY_BYTES; size++)
		check_seed(size);
	return 0;
}
