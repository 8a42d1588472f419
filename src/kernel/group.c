/*
 * group.c
 *	  Loops for grouping.
 */
#include <string.h>

#include "kernel/arith.h"
#include "kernel/flags.h"
#include "kernel/group.h"

#ifdef HWC_HAVE_AVX2
#include <immintrin.h>
#endif

/* A slot is fetched so many rows before it is needed. */
#define LOOKAHEAD 24

#define MAX_ROWS 1024
#define SUMMAND_BITS 53

/* Up to so many groups, it is faster to pass every vector of rows by each group's total. */
#define VECTOR_GROUPS 8

/* Consecutive rows use different totals, so that no addition waits for the one before it. */
#define TOTALS 4

/*
 * Callers pass constants for "has_codes" and "has_nulls".  Returns the union of the digits' bits.
 */
HWC_INLINE uint64_t
place_digits(const void *restrict keys, bool has_codes, const bool *restrict nulls, bool has_nulls,
			 int n, uint64_t base, HwcDigitPlace place, uint64_t *restrict numbers)
{
	uint64_t null_digit = UINT64_C(1) << place.bits;
	uint64_t all = 0;

	for (int i = 0; i < n; i++)
	{
		uint64_t key = has_codes ? ((const uint16_t *) keys)[i] : ((const uint64_t *) keys)[i];
		uint64_t is_null = has_nulls ? -(uint64_t) ((const uint8_t *) nulls)[i] : 0;
		uint64_t digit = (key - base) & ~is_null;

		all |= digit;
		numbers[i] |= (digit | (null_digit & is_null)) << place.shift;
	}
	return all;
}

HWC_INLINE bool
hwc_place_integers_body(const int64_t *values, const bool *nulls, int n, uint64_t base,
						HwcDigitPlace place, uint64_t *numbers)
{
	uint64_t all = nulls ? place_digits(values, false, nulls, true, n, base, place, numbers)
						 : place_digits(values, false, NULL, false, n, base, place, numbers);

	return all >> place.bits == 0;
}

HWC_KERNEL(bool, hwc_place_integers,
		   (const int64_t *values, const bool *nulls, int n, uint64_t base, HwcDigitPlace place,
			uint64_t *numbers),
		   (values, nulls, n, base, place, numbers))

HWC_INLINE void
hwc_place_codes_body(const uint16_t *codes, const bool *nulls, int n, HwcDigitPlace place,
					 uint64_t *numbers)
{
	if (nulls)
		place_digits(codes, true, nulls, true, n, 0, place, numbers);
	else
		place_digits(codes, true, NULL, false, n, 0, place, numbers);
}

HWC_KERNEL(void, hwc_place_codes,
		   (const uint16_t *codes, const bool *nulls, int n, HwcDigitPlace place,
			uint64_t *numbers),
		   (codes, nulls, n, place, numbers))

/* Two bits for each slot of a bucket, of which one is set if it is free or has the hash. */
HWC_INLINE unsigned
match_bucket(const HwcGroupSlot *bucket, uint32_t hash)
{
	unsigned matches = 0;

#pragma GCC unroll 4
	for (int s = 0; s < HWC_BUCKET_SLOTS; s++)
		matches |= (unsigned) ((bucket[s].hash == hash) | (bucket[s].group == 0)) << 2 * s;
	return matches;
}

#define WALK_SLOTS(MATCH_BUCKET)                                                                   \
	do                                                                                             \
	{                                                                                              \
		for (int i = 0; i < n && i < LOOKAHEAD; i++)                                               \
			__builtin_prefetch(&slots[hwc_home_slot(hashes[i], bits)]);                            \
		for (int i = 0; i < n; i++)                                                                \
		{                                                                                          \
			uint32_t s = hwc_home_slot(hashes[i], bits);                                           \
			unsigned matches;                                                                      \
                                                                                                   \
			if (i + LOOKAHEAD < n)                                                                 \
				__builtin_prefetch(&slots[hwc_home_slot(hashes[i + LOOKAHEAD], bits)]);            \
			for (; (matches = MATCH_BUCKET(slots + s, hashes[i])) == 0; passed++)                  \
				s = (s + HWC_BUCKET_SLOTS) & (UINT32_MAX >> (32 - bits));                          \
			places[i] = s += __builtin_ctz(matches) / 2;                                           \
			groups[i] = slots[s].group - 1;                                                        \
		}                                                                                          \
	} while (0)

#ifdef HWC_HAVE_AVX2
HWC_INLINE HWC_TARGET_AVX2 unsigned
match_bucket_avx2(const HwcGroupSlot *bucket, uint32_t hash)
{
	__m256i equal =
		_mm256_cmpeq_epi32(_mm256_loadu_si256((const __m256i *) bucket), _mm256_set1_epi64x(hash));

	return _mm256_movemask_ps(_mm256_castsi256_ps(equal));
}

static HWC_TARGET_AVX2 size_t
walk_slots_avx2(const HwcGroupSlot *slots, int bits, const uint32_t *hashes, int n,
				uint32_t *restrict places, uint32_t *restrict groups)
{
	size_t passed = 0;

	WALK_SLOTS(match_bucket_avx2);
	return passed;
}
#endif

size_t
hwc_walk_slots(const HwcGroupSlot *slots, int bits, const uint32_t *hashes, int n,
			   uint32_t *restrict places, uint32_t *restrict groups)
{
	size_t passed = 0;

#ifdef HWC_HAVE_AVX2
	if (hwc_simd == HWC_SIMD_AVX2)
		return walk_slots_avx2(slots, bits, hashes, n, places, groups);
#endif
	WALK_SLOTS(match_bucket);
	return passed;
}

#ifdef HWC_HAVE_AVX2
/* These two take whole vectors.  A constant "ngroups" keeps their totals in registers. */
HWC_INLINE HWC_TARGET_AVX2 void
count_vectors(const uint32_t *groups, int n, int ngroups, int32_t *counts)
{
	__m256i totals[VECTOR_GROUPS] = {0};

	for (int i = 0; i < n; i += 8)
	{
		__m256i group = _mm256_loadu_si256((const __m256i *) (groups + i));

#pragma GCC unroll 8
		for (int g = 0; g < ngroups; g++)
			totals[g] =
				_mm256_sub_epi32(totals[g], _mm256_cmpeq_epi32(group, _mm256_set1_epi32(g)));
	}
#pragma GCC unroll 8
	for (int g = 0; g < ngroups; g++)
	{
		int64_t pairs = totals[g][0] + totals[g][1] + totals[g][2] + totals[g][3];

		counts[g] = (int32_t) (pairs + (pairs >> 32));
	}
}

HWC_INLINE HWC_TARGET_AVX2 bool
sum_vectors(const int64_t *values, const uint32_t *groups, int n, int ngroups, int64_t *sums)
{
	__m256i totals[VECTOR_GROUPS] = {0};
	__m256i half = _mm256_set1_epi64x(INT64_C(1) << (SUMMAND_BITS - 1));
	__m256i shifted = _mm256_setzero_si256();

	for (int i = 0; i < n; i += 4)
	{
		__m256i value = _mm256_loadu_si256((const __m256i *) (values + i));
		__m256i group = _mm256_cvtepu32_epi64(_mm_loadu_si128((const __m128i *) (groups + i)));

		shifted |= _mm256_add_epi64(value, half);
		totals[0] = _mm256_add_epi64(totals[0], value);
#pragma GCC unroll 8
		for (int g = 1; g < ngroups; g++)
			totals[g] = _mm256_add_epi64(totals[g],
										 value & _mm256_cmpeq_epi64(group, _mm256_set1_epi64x(g)));
	}
	if (!_mm256_testz_si256(shifted, _mm256_set1_epi64x(-(INT64_C(1) << SUMMAND_BITS))))
		return false;

		/* The first total is that of all rows, until the other groups have been taken out. */
#pragma GCC unroll 8
	for (int g = 0; g < ngroups; g++)
	{
		sums[g] = totals[g][0] + totals[g][1] + totals[g][2] + totals[g][3];
		sums[0] -= g > 0 ? sums[g] : 0;
	}
	return true;
}

static HWC_TARGET_AVX2 void
count_by_group_avx2(const uint32_t *groups, int n, uint32_t ngroups, int32_t *counts)
{
	int32_t totals[VECTOR_GROUPS];
	int whole = n & ~7;

	if (ngroups <= 4)
		count_vectors(groups, whole, 4, totals);
	else
		count_vectors(groups, whole, VECTOR_GROUPS, totals);
	for (int i = whole; i < n; i++)
		totals[groups[i]]++;
	memcpy(counts, totals, sizeof(int32_t) * ngroups);
}

static HWC_TARGET_AVX2 bool
sum_by_group_avx2(const int64_t *values, const uint32_t *groups, int n, uint32_t ngroups,
				  int64_t *sums)
{
	int64_t totals[VECTOR_GROUPS];
	int whole = n & ~3;
	bool fits = ngroups <= 2   ? sum_vectors(values, groups, whole, 2, totals)
				: ngroups <= 4 ? sum_vectors(values, groups, whole, 4, totals)
				: ngroups <= 6 ? sum_vectors(values, groups, whole, 6, totals)
							   : sum_vectors(values, groups, whole, VECTOR_GROUPS, totals);

	if (!fits || !hwc_all_fit(values + whole, n - whole, SUMMAND_BITS))
		return false;
	for (int i = whole; i < n; i++)
		totals[groups[i]] += values[i];
	memcpy(sums, totals, sizeof(int64_t) * ngroups);
	return true;
}
#endif

void
hwc_count_by_group(const uint32_t *groups, int n, uint32_t ngroups, int32_t *counts)
{
	int32_t totals[HWC_FEW_GROUPS][TOTALS];

#ifdef HWC_HAVE_AVX2
	if (hwc_simd == HWC_SIMD_AVX2 && ngroups <= VECTOR_GROUPS)
	{
		count_by_group_avx2(groups, n, ngroups, counts);
		return;
	}
#endif
	memset(totals, 0, sizeof(totals[0]) * ngroups);
	for (int i = 0; i + TOTALS <= n; i += TOTALS)
#pragma GCC unroll 4
		for (int t = 0; t < TOTALS; t++)
			totals[groups[i + t]][t]++;
	for (int i = n - n % TOTALS; i < n; i++)
		totals[groups[i]][0]++;
	for (uint32_t g = 0; g < ngroups; g++)
		counts[g] = totals[g][0] + totals[g][1] + totals[g][2] + totals[g][3];
}

bool
hwc_sum_by_group(const int64_t *values, const uint32_t *groups, int n, uint32_t ngroups,
				 int64_t *sums)
{
	int64_t totals[TOTALS][HWC_FEW_GROUPS];

#ifdef HWC_HAVE_AVX2
	if (hwc_simd == HWC_SIMD_AVX2 && ngroups <= VECTOR_GROUPS)
		return sum_by_group_avx2(values, groups, n, ngroups, sums);
#endif
	if (!hwc_all_fit(values, n, SUMMAND_BITS))
		return false;
	for (int t = 0; t < TOTALS; t++)
		memset(totals[t], 0, sizeof(int64_t) * ngroups);
	for (int i = 0; i + TOTALS <= n; i += TOTALS)
#pragma GCC unroll 4
		for (int t = 0; t < TOTALS; t++)
			totals[t][groups[i + t]] += values[i + t];
	for (int i = n - n % TOTALS; i < n; i++)
		totals[0][groups[i]] += values[i];
	for (uint32_t g = 0; g < ngroups; g++)
		sums[g] = totals[0][g] + totals[1][g] + totals[2][g] + totals[3][g];
	return true;
}

HWC_INLINE int
hwc_count_runs_body(const uint32_t *groups, int n)
{
	int runs = 1;

	for (int i = 1; i < n; i++)
		runs += groups[i] != groups[i - 1];
	return runs;
}

HWC_KERNEL(int, hwc_count_runs, (const uint32_t *groups, int n), (groups, n))

HWC_INLINE void
hwc_find_runs_body(const uint32_t *groups, int n, uint16_t *starts)
{
	uint8_t is_start[MAX_ROWS];

	is_start[0] = true;
	for (int i = 1; i < n; i++)
		is_start[i] = groups[i] != groups[i - 1];
	starts[hwc_flags_select((const bool *) is_start, n, starts)] = (uint16_t) n;
}

HWC_KERNEL(void, hwc_find_runs, (const uint32_t *groups, int n, uint16_t *starts),
		   (groups, n, starts))

HWC_INLINE bool
hwc_flag_rises_body(const int64_t *restrict values, int n, int64_t previous, bool *restrict flags)
{
	uint8_t *rises = (uint8_t *) flags;
	int64_t falls = values[0] < previous;

	rises[0] = values[0] > previous;
	for (int i = 1; i < n; i++)
	{
		rises[i] = values[i] > values[i - 1];
		falls |= values[i] < values[i - 1];
	}
	return falls == 0;
}

HWC_KERNEL(bool, hwc_flag_rises, (const int64_t *values, int n, int64_t previous, bool *flags),
		   (values, n, previous, flags))

/* Running totals spare it a branch at the end of each run, which could not be predicted. */
bool
hwc_sum_runs(const int64_t *values, const uint16_t *starts, int nruns, int64_t *sums)
{
	int n = starts[nruns];
	int64_t before[MAX_ROWS + 1];
	int64_t total = 0;

	if (!hwc_all_fit(values, n, SUMMAND_BITS))
		return false;
	if (nruns == 1)
	{
		sums[0] = hwc_sum(values, n);
		return true;
	}
	before[0] = 0;
#pragma GCC unroll 4
	for (int i = 0; i < n; i++)
		before[i + 1] = total += values[i];
	for (int r = 0; r < nruns; r++)
		sums[r] = before[starts[r + 1]] - before[starts[r]];
	return true;
}
