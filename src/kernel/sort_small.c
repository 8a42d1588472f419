/*
 * sort_small.c
 *	  Sorts short runs: branch-free partitioning down to sorting networks.
 *
 * The length is at most HWC_SORT_SMALL_KEYS, which bounds what bad pivots cost.
 */
#include <string.h>

#include "kernel/sort.h"

#ifdef HWC_HAVE_AVX2
#include <immintrin.h>
#endif

HWC_INLINE void
exchange(uint64_t *a, uint64_t *b)
{
	uint64_t low = *a < *b ? *a : *b;

	*b ^= *a ^ low;
	*a = low;
}

/* Batcher's odd-even merges, of the two sorted halves of v[0], v[step], v[2 * step] ... */
HWC_INLINE void
merge_neighbours(uint64_t *v, size_t step, size_t n)
{
#pragma GCC unroll 8
	for (size_t i = 1; i < n - 1; i += 2)
		exchange(v + i * step, v + (i + 1) * step);
}

HWC_INLINE void
merge_4(uint64_t *v, size_t step)
{
	exchange(v, v + 2 * step);
	exchange(v + step, v + 3 * step);
	merge_neighbours(v, step, 4);
}

HWC_INLINE void
merge_8(uint64_t *v, size_t step)
{
	merge_4(v, 2 * step);
	merge_4(v + step, 2 * step);
	merge_neighbours(v, step, 8);
}

HWC_INLINE void
network_4(uint64_t *v)
{
	exchange(v, v + 1);
	exchange(v + 2, v + 3);
	merge_4(v, 1);
}

HWC_INLINE void
network_8(uint64_t *v)
{
	network_4(v);
	network_4(v + 4);
	merge_8(v, 1);
}

HWC_INLINE void
network_16(uint64_t *v)
{
	network_8(v);
	network_8(v + 8);
	merge_8(v, 2);
	merge_8(v + 1, 2);
	merge_neighbours(v, 1, 16);
}

/* Sorts 1 to "size" keys, padded with the largest value.  The padding costs no branch. */
HWC_INLINE void
padded_network(uint64_t *keys, size_t n, size_t size)
{
	uint64_t v[HWC_SORT_NETWORK_KEYS];

#pragma GCC unroll 16
	for (size_t i = 0; i < size; i++)
		v[i] = keys[i < n ? i : n - 1] | -(uint64_t) (i >= n);
	if (size == 4)
		network_4(v);
	else if (size == 8)
		network_8(v);
	else
		network_16(v);
#pragma GCC unroll 16
	for (size_t i = size; i > 0; i--)
		keys[(i < n ? i : n) - 1] = v[i - 1];
}

static void
network_portable(uint64_t *keys, size_t n)
{
	if (n <= 4)
		padded_network(keys, n, 4);
	else if (n <= 8)
		padded_network(keys, n, 8);
	else
		padded_network(keys, n, 16);
}

/*
 * Continues a partitioning at keys[from]: keys up to the pivot move to the front,
 * where "low" already are, and the others wait in "high".  Returns the split.
 */
HWC_INLINE size_t
finish_partition(uint64_t *keys, size_t from, size_t n, uint64_t pivot, size_t low, uint64_t *high)
{
	for (size_t i = from; i < n; i++)
	{
		uint64_t key = keys[i];

		keys[low] = key;
		high[i - low] = key;
		low += key <= pivot;
	}
	memcpy(keys + low, high, (n - low) * sizeof(uint64_t));
	return low;
}

static size_t
partition_portable(uint64_t *keys, size_t n, uint64_t pivot)
{
	uint64_t high[HWC_SORT_SMALL_KEYS];

	return finish_partition(keys, 0, n, pivot, 0, high);
}

#ifdef HWC_HAVE_AVX2

#define AVX2_INLINE HWC_TARGET_AVX2 HWC_INLINE

/* AVX2 compares signed lanes only. */
AVX2_INLINE __m256i
flip_sign(__m256i v)
{
	return _mm256_xor_si256(v, _mm256_set1_epi64x(INT64_MIN));
}

AVX2_INLINE void
exchange_vectors(__m256i *a, __m256i *b)
{
	__m256i change = _mm256_and_si256(_mm256_xor_si256(*a, *b), _mm256_cmpgt_epi64(*a, *b));

	*a = _mm256_xor_si256(*a, change);
	*b = _mm256_xor_si256(*b, change);
}

AVX2_INLINE __m256i
reverse_lanes(__m256i v)
{
	return _mm256_permute4x64_epi64(v, _MM_SHUFFLE(0, 1, 2, 3));
}

AVX2_INLINE void
transpose(__m256i *v)
{
	__m256i even_01 = _mm256_unpacklo_epi64(v[0], v[1]);
	__m256i odd_01 = _mm256_unpackhi_epi64(v[0], v[1]);
	__m256i even_23 = _mm256_unpacklo_epi64(v[2], v[3]);
	__m256i odd_23 = _mm256_unpackhi_epi64(v[2], v[3]);

	v[0] = _mm256_permute2x128_si256(even_01, even_23, 0x20);
	v[1] = _mm256_permute2x128_si256(odd_01, odd_23, 0x20);
	v[2] = _mm256_permute2x128_si256(even_01, even_23, 0x31);
	v[3] = _mm256_permute2x128_si256(odd_01, odd_23, 0x31);
}

/* Sorts the lanes of four vectors that are each bitonic. */
AVX2_INLINE void
sort_bitonic_lanes(__m256i *v)
{
	transpose(v);
	exchange_vectors(v, v + 2);
	exchange_vectors(v + 1, v + 3);
	exchange_vectors(v, v + 1);
	exchange_vectors(v + 2, v + 3);
	transpose(v);
}

/* Sorts the columns of a 4 x 4 matrix, then merges them in two bitonic steps. */
static HWC_TARGET_AVX2 void
network_avx2(uint64_t *keys, size_t n)
{
	uint64_t sorted[HWC_SORT_NETWORK_KEYS];
	__m256i v[4];
	__m256i last;

	if (n <= 8)
	{
		network_portable(keys, n);
		return;
	}
	/*
	 * To read nothing past the keys, the last two vectors are loaded back from their end.  Lanes
	 * that repeat one of the first eight keys are set to the largest value, as padding.
	 */
	v[0] = _mm256_loadu_si256((const __m256i *) keys);
	v[1] = _mm256_loadu_si256((const __m256i *) (keys + 4));
	for (int64_t i = 2; i < 4; i++)
	{
		int64_t from = (int64_t) n - 16 + 4 * i;
		__m256i repeated =
			_mm256_cmpgt_epi64(_mm256_set1_epi64x(8 - from), _mm256_setr_epi64x(0, 1, 2, 3));

		v[i] = _mm256_or_si256(_mm256_loadu_si256((const __m256i *) (keys + from)), repeated);
	}
#pragma GCC unroll 4
	for (int i = 0; i < 4; i++)
		v[i] = flip_sign(v[i]);

	exchange_vectors(v, v + 1);
	exchange_vectors(v + 2, v + 3);
	exchange_vectors(v, v + 2);
	exchange_vectors(v + 1, v + 3);
	exchange_vectors(v + 1, v + 2);
	transpose(v);

	v[1] = reverse_lanes(v[1]);
	v[3] = reverse_lanes(v[3]);
	exchange_vectors(v, v + 1);
	exchange_vectors(v + 2, v + 3);
	sort_bitonic_lanes(v);

	last = reverse_lanes(v[2]);
	v[2] = reverse_lanes(v[3]);
	v[3] = last;
	exchange_vectors(v, v + 2);
	exchange_vectors(v + 1, v + 3);
	exchange_vectors(v, v + 1);
	exchange_vectors(v + 2, v + 3);
	sort_bitonic_lanes(v);

#pragma GCC unroll 4
	for (size_t i = 0; i < 4; i++)
		_mm256_storeu_si256((__m256i *) (sorted + 4 * i), flip_sign(v[i]));
	memcpy(keys, sorted, 8 * sizeof(uint64_t));
	memcpy(keys + n - 8, sorted + n - 8, 8 * sizeof(uint64_t));
}

/* For each set of lanes, the permutation that brings it to the front. */
#define LANES(a, b, c, d)                                                                          \
	{                                                                                              \
		2 * (a), 2 * (a) + 1, 2 * (b), 2 * (b) + 1, 2 * (c), 2 * (c) + 1, 2 * (d), 2 * (d) + 1     \
	}
static const int32_t front_lanes[16][8] __attribute__((aligned(32))) = {
	LANES(0, 0, 0, 0), LANES(0, 0, 0, 0), LANES(1, 0, 0, 0), LANES(0, 1, 0, 0),
	LANES(2, 0, 0, 0), LANES(0, 2, 0, 0), LANES(1, 2, 0, 0), LANES(0, 1, 2, 0),
	LANES(3, 0, 0, 0), LANES(0, 3, 0, 0), LANES(1, 3, 0, 0), LANES(0, 1, 3, 0),
	LANES(2, 3, 0, 0), LANES(0, 2, 3, 0), LANES(1, 2, 3, 0), LANES(0, 1, 2, 3)};

AVX2_INLINE void
store_lanes(uint64_t *to, __m256i v, int lanes)
{
	__m256i order = _mm256_load_si256((const __m256i *) front_lanes[lanes]);

	_mm256_storeu_si256((__m256i *) to, _mm256_permutevar8x32_epi32(v, order));
}

static HWC_TARGET_AVX2 size_t
partition_avx2(uint64_t *keys, size_t n, uint64_t pivot)
{
	uint64_t high[HWC_SORT_SMALL_KEYS];
	__m256i pivots = flip_sign(_mm256_set1_epi64x((int64_t) pivot));
	size_t low = 0;
	size_t i;

	for (i = 0; i + 4 <= n; i += 4)
	{
		__m256i v = _mm256_loadu_si256((const __m256i *) (keys + i));
		int above = _mm256_movemask_pd((__m256d) _mm256_cmpgt_epi64(flip_sign(v), pivots));

		store_lanes(keys + low, v, above ^ 15);
		store_lanes(high + i - low, v, above);
		low += 4 - __builtin_popcount(above);
	}
	return finish_partition(keys, i, n, pivot, low, high);
}

#endif

void
hwc_sort_small(uint64_t *keys, size_t n)
{
	size_t (*partition)(uint64_t *, size_t, uint64_t) = partition_portable;
	void (*network)(uint64_t *, size_t) = network_portable;

#ifdef HWC_HAVE_AVX2
	if (hwc_simd == HWC_SIMD_AVX2)
	{
		partition = partition_avx2;
		network = network_avx2;
	}
#endif
	while (n > HWC_SORT_NETWORK_KEYS)
	{
		uint64_t sample[4] = {keys[0], keys[n / 3], keys[n - n / 3], keys[n - 1]};
		uint64_t pivot;
		size_t low;

		network_4(sample);
		pivot = sample[1] + (sample[2] - sample[1]) / 2;
		low = partition(keys, n, pivot);
		if (low < n)
		{
			hwc_sort_small(keys + low, n - low);
			n = low;
		}
		else /* The pivot is the largest key, so its copies belong at the end. */
			n = pivot == 0 ? 0 : partition(keys, n, pivot - 1);
	}
	if (n > 1)
		network(keys, n);
}
