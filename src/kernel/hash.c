/*
 * hash.c
 *	  Hashing of key columns, and Bloom filters.
 */
#include "kernel/hash.h"

HWC_INLINE void
hwc_hash_narrow_body(const uint64_t *restrict keys, int n, uint64_t seed, uint32_t *restrict hashes)
{
	for (int i = 0; i < n; i++)
		hashes[i] = hwc_hash_int32((uint32_t) keys[i], seed);
}

HWC_KERNEL(void, hwc_hash_narrow, (const uint64_t *keys, int n, uint64_t seed, uint32_t *hashes),
		   (keys, n, seed, hashes))

void
hwc_hash_column(const uint64_t *keys, int n, uint64_t seed, bool first, uint32_t *hashes)
{
	if (first)
		for (int i = 0; i < n; i++)
			hashes[i] = hwc_hash_mix(seed, keys[i]) >> 32;
	else
		for (int i = 0; i < n; i++)
			hashes[i] = hwc_hash_mix(hashes[i] * HWC_MIX_B, keys[i]) >> 32;
}

HWC_INLINE uint32_t
bloom_word(uint32_t hash, uint32_t nwords)
{
	return (uint32_t) ((uint64_t) hash * nwords >> 32);
}

HWC_INLINE uint64_t
bloom_bits(uint32_t hash)
{
	uint64_t mixed = hash * HWC_MIX_A;

	return UINT64_C(1) << (mixed >> 58) | UINT64_C(1) << (mixed >> 52 & 63) |
		   UINT64_C(1) << (mixed >> 46 & 63);
}

void
hwc_bloom_add(uint64_t *words, uint32_t nwords, const uint32_t *hashes, int n)
{
	for (int i = 0; i < n; i++)
		words[bloom_word(hashes[i], nwords)] |= bloom_bits(hashes[i]);
}

HWC_INLINE int
hwc_bloom_select_body(const uint64_t *words, uint32_t nwords, const uint32_t *hashes,
					  const uint16_t *rows, int n, uint16_t *kept)
{
	int count = 0;

	for (int i = 0; i < n; i++)
	{
		uint64_t bits = bloom_bits(hashes[i]);

		kept[count] = rows[i];
		count += (words[bloom_word(hashes[i], nwords)] & bits) == bits;
	}
	return count;
}

HWC_KERNEL(int, hwc_bloom_select,
		   (const uint64_t *words, uint32_t nwords, const uint32_t *hashes, const uint16_t *rows,
			int n, uint16_t *kept),
		   (words, nwords, hashes, rows, n, kept))
