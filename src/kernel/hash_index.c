/*
 * hash_index.c
 *	  Builds and probes a join's index.
 *
 * A probe runs in stages over the whole batch, so that the cache misses of different rows overlap.
 * It reads each row's bucket, and then narrows that range to the entries with the row's hash.
 * Buckets hold one or two entries on average.  The AVX2 and NEON forms compare eight entries at
 * once, and so have no branch on which of them match.
 */
#include <string.h>

#include "kernel/hash_index.h"

#ifdef HWC_HAVE_AVX2
#include <immintrin.h>
#endif
#ifdef HWC_HAVE_NEON
#include <arm_neon.h>
#endif

#define WORD_BITS 32
#define FEW_ENTRIES 16

/* How many rows ahead the build asks for its cache lines. */
#define BUILD_PREFETCH 16

void
hwc_hash_index_count(const HwcHashIndex *index, const uint32_t *hashes, int n)
{
	uint32_t *counts = index->starts;
	int shift = index->shift;

	for (int i = 0; i < n; i++)
	{
		if (i + BUILD_PREFETCH < n)
			__builtin_prefetch(&counts[hashes[i + BUILD_PREFETCH] >> shift], 1);
		counts[hashes[i] >> shift]++;
	}
}

uint32_t
hwc_hash_index_accumulate(uint32_t *starts, size_t nbuckets, uint32_t first_entry)
{
	for (size_t b = 0; b < nbuckets; b++)
		starts[b] = first_entry += starts[b];
	return first_entry;
}

void
hwc_hash_index_insert(const HwcHashIndex *index, const uint32_t *hashes, const uint32_t *refs,
					  int n)
{
	HwcHashIndex x = *index;

	for (int i = 0; i < n; i++)
	{
		uint32_t entry = x.unique ? hashes[i] : --x.starts[hashes[i] >> x.shift];

		if (!x.unique && i + BUILD_PREFETCH < n)
			__builtin_prefetch(&x.starts[hashes[i + BUILD_PREFETCH] >> x.shift], 1);
		x.refs[entry] = refs[i];
		if (x.hashes)
			x.hashes[entry] = hashes[i];
	}
}

/* Shrinks each range to start at its first match.  A short one also ends at its last. */
static void
narrow_portable(const uint32_t *stored, const uint32_t *hashes, int n, uint32_t *begin,
				uint32_t *end)
{
	for (int i = 0; i < n; i++)
	{
		uint32_t first = end[i];
		uint32_t after = end[i];

		if (end[i] - begin[i] > HWC_HASH_INDEX_PADDING)
		{
			/* One key may fill the bucket, so stop at the first match. */
			for (first = begin[i]; first < after && stored[first] != hashes[i];)
				first++;
		}
		else
			for (uint32_t e = end[i]; e-- > begin[i];)
			{
				bool match = stored[e] == hashes[i];

				after = match && first == end[i] ? e + 1 : after;
				first = match ? e : first;
			}
		begin[i] = first;
		end[i] = after;
	}
}

#ifdef HWC_HAVE_AVX2
/* Every processor with AVX2 has LZCNT, and on some the older BSR is many times slower. */
static __attribute__((target("avx2,bmi,bmi2,lzcnt"))) void
narrow_avx2(const uint32_t *stored, const uint32_t *hashes, int n, uint32_t *begin, uint32_t *end)
{
	for (int i = 0; i < n; i++)
	{
		uint32_t first = begin[i];
		uint32_t size = end[i] - first;
		__m256i equal = _mm256_cmpeq_epi32(_mm256_loadu_si256((const __m256i *) (stored + first)),
										   _mm256_set1_epi32((int) hashes[i]));
		uint32_t matches = _bzhi_u32(_mm256_movemask_ps(_mm256_castsi256_ps(equal)), size);

		if (__builtin_expect(size > HWC_HASH_INDEX_PADDING, 0))
		{
			narrow_portable(stored, hashes + i, 1, begin + i, end + i);
			continue;
		}
		/* Without a match, the range becomes empty. */
		begin[i] = first + (_tzcnt_u32(matches) & (WORD_BITS - 1));
		end[i] = first + (WORD_BITS - _lzcnt_u32(matches));
	}
}
#endif

#ifdef HWC_HAVE_NEON
/* A bit for each of eight entries.  NEON has no instruction for that, so it adds them up. */
HWC_INLINE uint32_t
find_matches(const uint32_t *stored, uint32_t hash)
{
	const uint16x8_t bits = {1, 2, 4, 8, 16, 32, 64, 128};
	uint32x4_t low = vceqq_u32(vld1q_u32(stored), vdupq_n_u32(hash));
	uint32x4_t high = vceqq_u32(vld1q_u32(stored + 4), vdupq_n_u32(hash));
	uint16x8_t equal = vuzp1q_u16(vreinterpretq_u16_u32(low), vreinterpretq_u16_u32(high));

	return vaddvq_u16(vandq_u16(equal, bits));
}

static void
narrow_neon(const uint32_t *stored, const uint32_t *hashes, int n, uint32_t *begin, uint32_t *end)
{
	for (int i = 0; i < n; i++)
	{
		uint32_t first = begin[i];
		uint32_t size = end[i] - first;
		uint32_t matches;

		if (__builtin_expect(size > HWC_HASH_INDEX_PADDING, 0))
		{
			narrow_portable(stored, hashes + i, 1, begin + i, end + i);
			continue;
		}
		matches = find_matches(stored + first, hashes[i]) & ((1U << size) - 1);

		/* Without a match, the range becomes empty. */
		begin[i] = first + (matches ? __builtin_ctz(matches) : 0);
		end[i] = first + (WORD_BITS - 1 - __builtin_clz(matches << 1 | 1));
	}
}
#endif

void
hwc_hash_index_locate(const HwcHashIndex *index, const uint32_t *hashes, int n, bool prefetch,
					  uint32_t *begin, uint32_t *end)
{
	HwcHashIndex x = *index;

	for (int i = 0; prefetch && i < n; i++)
		__builtin_prefetch(&x.starts[hashes[i] >> x.shift]);
	for (int i = 0; i < n; i++)
	{
		const uint32_t *bucket = &x.starts[hashes[i] >> x.shift];

		begin[i] = bucket[0];
		end[i] = bucket[1];
	}
	for (int i = 0; prefetch && i < n; i++)
	{
		__builtin_prefetch(&x.hashes[begin[i]]);
		__builtin_prefetch(&x.refs[begin[i]]);
	}

#ifdef HWC_HAVE_AVX2
	if (hwc_simd == HWC_SIMD_AVX2)
	{
		narrow_avx2(x.hashes, hashes, n, begin, end);
		return;
	}
#endif
#ifdef HWC_HAVE_NEON
	if (hwc_simd == HWC_SIMD_NEON)
	{
		narrow_neon(x.hashes, hashes, n, begin, end);
		return;
	}
#endif
	narrow_portable(x.hashes, hashes, n, begin, end);
}

void
hwc_direct_mark(const HwcHashIndex *index, const int64_t *keys, int n)
{
	HwcHashIndex x = *index;

	for (int i = 0; i < n; i++)
	{
		uint64_t offset = (uint64_t) keys[i] - (uint64_t) x.min;

		x.words[offset / WORD_BITS].bits |= UINT32_C(1) << offset % WORD_BITS;
	}
}

/* Keys often come in order, and then share one atomic operation for each word. */
void
hwc_direct_mark_shared(const HwcHashIndex *index, const int64_t *keys, int n)
{
	HwcHashIndex x = *index;
	uint32_t bits = 0;

	for (int i = 0; i < n; i++)
	{
		uint64_t offset = (uint64_t) keys[i] - (uint64_t) x.min;

		bits |= UINT32_C(1) << offset % WORD_BITS;
		if (i + 1 < n &&
			((uint64_t) keys[i + 1] - (uint64_t) x.min) / WORD_BITS == offset / WORD_BITS)
			continue;
		__atomic_fetch_or(&x.words[offset / WORD_BITS].bits, bits, __ATOMIC_RELAXED);
		bits = 0;
	}
}

HWC_INLINE uint32_t
hwc_direct_accumulate_body(HwcRankWord *words, size_t nwords, uint32_t first_rank)
{
	for (size_t w = 0; w < nwords; w++)
	{
		words[w].rank = first_rank;
		first_rank += __builtin_popcount(words[w].bits);
	}
	return first_rank;
}

HWC_KERNEL(uint32_t, hwc_direct_accumulate,
		   (HwcRankWord * words, size_t nwords, uint32_t first_rank), (words, nwords, first_rank))

HWC_INLINE void
hwc_direct_locate_body(const HwcHashIndex *index, const int64_t *keys, int n,
					   uint32_t *restrict begin, uint32_t *restrict end)
{
	HwcHashIndex x = *index;

	if (x.full)
	{
		for (int i = 0; i < n; i++)
		{
			uint64_t offset = (uint64_t) keys[i] - (uint64_t) x.min;
			uint32_t in_range = offset <= x.span;

			begin[i] = (uint32_t) offset & -in_range;
			end[i] = begin[i] + in_range;
		}
		return;
	}
	for (int i = 0; i < n; i++)
	{
		uint64_t offset = (uint64_t) keys[i] - (uint64_t) x.min;

		/* An address made with a flag can depend on the last row's load, on x86, and then waits for
		 * it. */
		uint64_t nearest = offset < x.span ? offset : x.span;
		HwcRankWord word = x.words[nearest / WORD_BITS];
		uint32_t bit = nearest % WORD_BITS;

		begin[i] = word.rank + __builtin_popcount(word.bits & ((UINT32_C(1) << bit) - 1));
		end[i] = begin[i] + (word.bits >> bit & (nearest == offset));
	}
	for (int i = 0; !x.unique && i < n; i++)
	{
		begin[i] = x.starts[begin[i]];
		end[i] = x.starts[end[i]];
	}
}

HWC_KERNEL(void, hwc_direct_locate,
		   (const HwcHashIndex *index, const int64_t *keys, int n, uint32_t *begin, uint32_t *end),
		   (index, keys, n, begin, end))

HWC_INLINE HwcCandidates
hwc_count_candidates_body(const uint32_t *begin, const uint32_t *end, int n)
{
	uint32_t sizes = 0;
	int rows = 0;

	for (int i = 0; i < n; i++)
	{
		rows += begin[i] != end[i];
		sizes |= end[i] - begin[i];
	}
	return (HwcCandidates){.rows = rows, .several = sizes > 1};
}

HWC_KERNEL(HwcCandidates, hwc_count_candidates, (const uint32_t *begin, const uint32_t *end, int n),
		   (begin, end, n))

typedef uint16_t EightRows __attribute__((vector_size(16)));
typedef uint32_t FourEntries __attribute__((vector_size(16)));

/* Pairs a row with FEW_ENTRIES entries, from "first" on. */
HWC_INLINE void
list_few_entries(uint16_t row, uint32_t first, uint16_t *rows, uint32_t *entries)
{
	EightRows same = (EightRows){0} + row;
	FourEntries next = (FourEntries){0, 1, 2, 3} + first;

#pragma GCC unroll 2
	for (int j = 0; j < FEW_ENTRIES; j += 8)
		memcpy(rows + j, &same, sizeof(same));
#pragma GCC unroll 4
	for (int j = 0; j < FEW_ENTRIES; j += 4, next += 4)
		memcpy(entries + j, &next, sizeof(next));
}

int
hwc_hash_index_expand(const HwcHashIndex *index, const uint32_t *hashes, uint32_t *begin,
					  const uint32_t *end, int *position, int n, int capacity, uint16_t *rows,
					  uint32_t *entries)
{
	const uint32_t *stored = index->hashes;
	bool may_write_ahead = stored == NULL && !index->unique;
	int count = 0;
	int i;

	for (i = *position; i < n && count < capacity; i++)
	{
		uint32_t e = begin[i];
		uint32_t size = end[i] - e;

		/* Writing more than is needed is faster than a loop whose end cannot be predicted. */
		if (may_write_ahead && size <= FEW_ENTRIES && count + FEW_ENTRIES <= capacity)
		{
			list_few_entries((uint16_t) i, e, rows + count, entries + count);
			count += (int) size;
			continue;
		}
		if (size <= 1)
		{
			rows[count] = (uint16_t) i;
			entries[count] = e;
			count += (int) size;
			continue;
		}
		for (; e < end[i] && count < capacity; e++)
		{
			rows[count] = (uint16_t) i;
			entries[count] = e;
			count += stored == NULL || stored[e] == hashes[i];
		}
		if (e < end[i])
		{
			/* The next call relies on a range starting with a match. */
			while (stored && e < end[i] && stored[e] != hashes[i])
				e++;
			begin[i] = e;
			break;
		}
	}
	*position = i;
	return count;
}
