/*
 * hash.h
 *	  Hash values of keys, and Bloom filters over them.
 *
 * Hash values have 32 bits, of which the highest are the best mixed.  Hash tables and cache-sized
 * partitions choose by those bits.  Other choices, such as a spill partition, mix the value again
 * first, or all the rows of one partition would fall into the same part of its table.
 *
 * Every step is invertible, so anyone who knows the seed can construct keys that collide.  Use seed
 * 0 only where collisions do no harm.  Its hash values are part of hwc_fdw's wire format, and must
 * not change.
 */
#ifndef HWC_KERNEL_HASH_H
#define HWC_KERNEL_HASH_H

#include "kernel/bytes.h"

#define HWC_MIX_A UINT64_C(0x9E3779B97F4A7C15)
#define HWC_MIX_B UINT64_C(0xD6E8FEB86659FD93)

/* One-to-one, so that equal hash values prove equal keys. */
HWC_INLINE uint32_t
hwc_hash_int32(uint32_t key, uint64_t seed)
{
	key = (key ^ (uint32_t) seed) * 0x9E3779B1;
	return (key ^ key >> 16) * 0x85EBCA6B;
}

/* The inverse of hwc_hash_int32(). */
HWC_INLINE int32_t
hwc_unhash_int32(uint32_t hash, uint64_t seed)
{
	hash *= 0xA5CB9243;
	return (int32_t) ((hash ^ hash >> 16) * 0x0E8B2F51 ^ (uint32_t) seed);
}

HWC_INLINE uint64_t
hwc_hash_mix(uint64_t state, uint64_t word)
{
	state = (state ^ word) * HWC_MIX_A;
	return (state ^ state >> 32) * HWC_MIX_B;
}

/* The string must have at least 8 bytes. */
HWC_INLINE uint64_t
hwc_hash_bytes_seeded(const char *bytes, size_t size, uint64_t seed)
{
	uint64_t state = size ^ seed;
	size_t second;

	for (; size > 24; bytes += 8, size -= 8)
		state = hwc_hash_mix(state, HWC_LOAD_AS(uint64_t, bytes));
	second = size < 16 ? size - 8 : 8;
	state = hwc_hash_mix(state, HWC_LOAD_AS(uint64_t, bytes));
	state = hwc_hash_mix(state, HWC_LOAD_AS(uint64_t, bytes + second));
	return hwc_hash_mix(state, HWC_LOAD_AS(uint64_t, bytes + size - 8));
}

HWC_INLINE uint64_t
hwc_hash_bytes(const char *bytes, size_t size)
{
	return hwc_hash_bytes_seeded(bytes, size, 0);
}

/*
 * Chooses one of n spill partitions.  Each depth mixes the hash differently, so a partition that is
 * split again at the next depth divides evenly.
 */
HWC_INLINE uint32_t
hwc_hash_to_spill(uint32_t hash, int depth, uint32_t n)
{
	return (uint32_t) ((hwc_hash_mix(HWC_MIX_B * (depth + 1), hash) >> 32) * n >> 32);
}

/* Hashes the low 32 bits of each key with hwc_hash_int32(). */
extern void hwc_hash_narrow(const uint64_t *keys, int n, uint64_t seed, uint32_t *hashes);

/* Hashes one more key column into "hashes", or starts them if "first". */
extern void hwc_hash_column(const uint64_t *keys, int n, uint64_t seed, bool first,
							uint32_t *hashes);

/* A Bloom filter that keeps the bits of each hash value in one word. */
extern void hwc_bloom_add(uint64_t *words, uint32_t nwords, const uint32_t *hashes, int n);

/* Keeps rows[i] where hashes[i] may have been added; returns how many. */
extern int hwc_bloom_select(const uint64_t *words, uint32_t nwords, const uint32_t *hashes,
							const uint16_t *rows, int n, uint16_t *kept);

#endif
