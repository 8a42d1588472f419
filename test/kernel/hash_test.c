/*
 * hash_test.c
 *	  Hashes spread regular keys evenly on every path, and Bloom filters lose no key.
 */
#include "kernel/hash.h"
#include "testing.h"

#define KEYS 32768
#define BUCKETS 64

static uint64_t keys[KEYS];
static uint32_t hashes[KEYS];

static void
check_spread(void)
{
	int tables[BUCKETS] = {0};
	int spills[BUCKETS] = {0};

	for (int i = 0; i < KEYS; i++)
	{
		tables[hashes[i] / (UINT32_MAX / BUCKETS + 1)]++;
		spills[hwc_hash_to_spill(hashes[i], i % 3, BUCKETS)]++;
	}
	for (int b = 0; b < BUCKETS; b++)
		CHECK(tables[b] < 3 * KEYS / BUCKETS / 2 && spills[b] < 3 * KEYS / BUCKETS / 2);
}

static void
check_hashes(int shift, uint64_t seed)
{
	for (int i = 0; i < KEYS; i++)
		keys[i] = (uint64_t) i << shift;

	hwc_hash_column(keys, KEYS, seed, true, hashes);
	check_spread();
	hwc_hash_column(keys, KEYS, seed, false, hashes);
	check_spread();

	hwc_hash_narrow(keys, KEYS, seed, hashes);
	for (int i = 0; i < KEYS; i++)
		CHECK(hwc_unhash_int32(hashes[i], seed) == (int32_t) keys[i]);
	if (shift <= 17)
		check_spread();
}

static void
check_keys_made_to_collide(void)
{
	for (int i = 0; i < KEYS; i++)
		keys[i] = hwc_unhash_int32(i, 0);
	hwc_hash_narrow(keys, KEYS, test_random(), hashes);
	check_spread();
}

/* Adds the first half of the hashes at 16 bits each. */
static void
check_bloom(void)
{
	static uint16_t rows[KEYS];
	uint32_t nwords = KEYS / 2 * 16 / 64;
	uint64_t *words = test_alloc(nwords, sizeof(uint64_t));
	int kept;

	for (int i = 0; i < KEYS; i++)
	{
		hashes[i] = (uint32_t) test_random();
		rows[i] = i;
	}
	hwc_bloom_add(words, nwords, hashes, KEYS / 2);
	kept = hwc_bloom_select(words, nwords, hashes, rows, KEYS, rows);
	for (int i = 0; i < KEYS / 2; i++)
		CHECK(rows[i] == i);
	CHECK(kept >= KEYS / 2 && kept - KEYS / 2 < KEYS / 2 / 50);
	free(words);
}

static void
check_every_byte_counts(size_t size)
{
	char *bytes = test_alloc(size, 1);
	uint64_t of_zeros = hwc_hash_bytes(bytes, size);

	for (size_t i = 0; i < size; i++)
	{
		bytes[i] = 1;
		CHECK(hwc_hash_bytes(bytes, size) != of_zeros);
		bytes[i] = 0;
	}
	free(bytes);
}

int
main(void)
{
	FOR_EACH_SIMD
	{
		for (int shift = 0; shift <= 49; shift++)
		{
			check_hashes(shift, 0);
			check_hashes(shift, test_random());
		}
		check_keys_made_to_collide();
		check_bloom();
	}
	for (size_t size = 8; size < 100; size++)
		check_every_byte_counts(size);
	return 0;
}
