/*
 * hash.c
 *	  Hashing of key columns, and Bloom filters.
 */
#include "kernel/hash.h"

#ifdef HWC_HAVE_AVX2
#include <immintrin.h>
#endif

/* A larger Bloom filter does not stay in the cache, so a batch's words are asked for in advance. */
#define CACHED_BLOOM_WORDS (1 << 16)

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

HWC_INLINE void
prefetch_words(const uint64_t *words, uint32_t nwords, const uint32_t *hashes, int n)
{
	for (int i = 0; nwords > CACHED_BLOOM_WORDS && i < n; i++)
		__builtin_prefetch(&words[bloom_word(hashes[i], nwords)]);
}

void
hwc_bloom_add(uint64_t *words, uint32_t nwords, const uint32_t *hashes, int n)
{
	prefetch_words(words, nwords, hashes, n);
	for (int i = 0; i < n; i++)
		words[bloom_word(hashes[i], nwords)] |= bloom_bits(hashes[i]);
}

HWC_INLINE int
select_portable(const uint64_t *words, uint32_t nwords, const uint32_t *hashes,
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

#ifdef HWC_HAVE_AVX2
/* A bit for each of four hashes, which is set if the filter may have it. */
HWC_INLINE HWC_TARGET_AVX2 uint32_t
test_four(const uint64_t *words, uint32_t nwords, const uint32_t *hashes)
{
	__m256i hash = _mm256_cvtepu32_epi64(_mm_loadu_si128((const __m128i *) hashes));
	__m256i numbers = _mm256_srli_epi64(_mm256_mul_epu32(hash, _mm256_set1_epi64x(nwords)), 32);
	__m256i word = _mm256_i64gather_epi64((const long long *) words, numbers, sizeof(uint64_t));
	__m256i low = _mm256_mul_epu32(hash, _mm256_set1_epi64x((uint32_t) HWC_MIX_A));
	__m256i high = _mm256_mul_epu32(hash, _mm256_set1_epi64x(HWC_MIX_A >> 32));
	__m256i mixed = _mm256_add_epi64(low, _mm256_slli_epi64(high, 32));
	__m256i mask = _mm256_set1_epi64x(63);

	/* Shifting left by the complement of a bit's position makes it the sign. */
	__m256i first =
		_mm256_sllv_epi64(word, _mm256_andnot_si256(_mm256_srli_epi64(mixed, 58), mask));
	__m256i second =
		_mm256_sllv_epi64(word, _mm256_andnot_si256(_mm256_srli_epi64(mixed, 52), mask));
	__m256i third =
		_mm256_sllv_epi64(word, _mm256_andnot_si256(_mm256_srli_epi64(mixed, 46), mask));

	return _mm256_movemask_pd(
		_mm256_castsi256_pd(_mm256_and_si256(first, _mm256_and_si256(second, third))));
}

/* Few rows pass, or the filter would be paused, so they are listed bit by bit. */
static HWC_TARGET_AVX2 int
select_avx2(const uint64_t *words, uint32_t nwords, const uint32_t *hashes, const uint16_t *rows,
			int n, uint16_t *kept)
{
	int count = 0;
	int done = 0;

	for (; done + 64 <= n; done += 64)
	{
		uint64_t passed = 0;

		for (int i = 0; i < 64; i += 4)
			passed |= (uint64_t) test_four(words, nwords, hashes + done + i) << i;
		for (; passed != 0; passed &= passed - 1)
			kept[count++] = rows[done + __builtin_ctzll(passed)];
	}
	return count +
		   select_portable(words, nwords, hashes + done, rows + done, n - done, kept + count);
}
#endif

int
hwc_bloom_select(const uint64_t *words, uint32_t nwords, const uint32_t *hashes,
				 const uint16_t *rows, int n, uint16_t *kept)
{
	prefetch_words(words, nwords, hashes, n);
#ifdef HWC_HAVE_AVX2
	if (hwc_simd == HWC_SIMD_AVX2)
		return select_avx2(words, nwords, hashes, rows, n, kept);
#endif
	return select_portable(words, nwords, hashes, rows, n, kept);
}
