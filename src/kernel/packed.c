/*
 * packed.c
 *	  Packs and unpacks integers and flags.  All memory is the caller's.
 */
#include "kernel/bytes.h"
#include "kernel/flags.h"
#include "kernel/packed.h"

#ifdef HWC_HAVE_AVX2
#include <immintrin.h>
#endif

#define DISTANCE(type, row) HWC_LOAD_AS(type, data + (row) * sizeof(type))

HWC_INLINE HwcExtent
hwc_extent_of_body(const int64_t *values, int n)
{
	int64_t min = INT64_MAX;
	int64_t max = INT64_MIN;

	for (int i = 0; i < n; i++)
	{
		min = values[i] < min ? values[i] : min;
		max = values[i] > max ? values[i] : max;
	}
	return (HwcExtent){.min = min, .max = max};
}

HWC_KERNEL(HwcExtent, hwc_extent_of, (const int64_t *values, int n), (values, n))

HWC_INLINE void
hwc_pack_body(char *restrict to, int width, uint64_t base, const int64_t *restrict values, int n)
{
#define PACK(type)                                                                                 \
	for (int i = 0; i < n; i++)                                                                    \
	HWC_STORE_AS(type, to + i * sizeof(type), (type) ((uint64_t) values[i] - base))
	HWC_FOR_WIDTH(width, PACK);
#undef PACK
}

HWC_KERNEL(void, hwc_pack, (char *to, int width, int64_t base, const int64_t *values, int n),
		   (to, width, base, values, n))

HWC_INLINE void
hwc_unpack_body(HwcPacked packed, int n, int64_t *restrict values)
{
	const char *restrict data = packed.data;
	uint64_t base = packed.base;
	int width = packed.width;

#define UNPACK(type)                                                                               \
	for (int i = 0; i < n; i++)                                                                    \
	values[i] = (int64_t) (base + DISTANCE(type, i))
	HWC_FOR_WIDTH(width, UNPACK);
#undef UNPACK
	for (int i = 0; width == 0 && i < n; i++)
		values[i] = (int64_t) base;
}

HWC_KERNEL(void, hwc_unpack, (HwcPacked packed, int n, int64_t *values), (packed, n, values))

void
hwc_unpack_rows(HwcPacked packed, const uint16_t *rows, int n, int64_t *restrict values)
{
	const char *data = packed.data;
	uint64_t base = packed.base;

#define UNPACK(type)                                                                               \
	for (int i = 0; i < n; i++)                                                                    \
	values[rows[i]] = (int64_t) (base + DISTANCE(type, rows[i]))
	HWC_FOR_WIDTH(packed.width, UNPACK);
#undef UNPACK
	for (int i = 0; packed.width == 0 && i < n; i++)
		values[rows[i]] = packed.base;
}

HWC_INLINE void
hwc_unpack_codes_body(HwcPacked packed, int n, uint16_t *restrict codes)
{
	const char *restrict data = packed.data;
	uint16_t base = packed.base;
	int width = packed.width;

	for (int i = 0; width == 0 && i < n; i++)
		codes[i] = base;
	for (int i = 0; width == 1 && i < n; i++)
		codes[i] = base + DISTANCE(uint8_t, i);
	for (int i = 0; width == 2 && i < n; i++)
		codes[i] = base + DISTANCE(uint16_t, i);
}

HWC_KERNEL(void, hwc_unpack_codes, (HwcPacked packed, int n, uint16_t *codes), (packed, n, codes))

/* Flag i is bit i % 8 of byte i / 8.  These two move eight flags at a time, as a word. */
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define BIT_OF_EACH_FLAG UINT64_C(0x8040201008040201)
#else
#define BIT_OF_EACH_FLAG UINT64_C(0x0102040810204080)
#endif

void
hwc_pack_flags(char *bitmap, const bool *flags, int n)
{
	for (int i = 0; i < n; i += 8)
	{
		uint64_t word = 0;

		if (n - i >= 8)
			word = HWC_LOAD_AS(uint64_t, flags + i);
		else
			memcpy(&word, flags + i, n - i);
		bitmap[i / 8] = (char) hwc_bits_of_flags(word);
	}
}

#ifdef HWC_HAVE_AVX2
/* Unpacks 32 flags at a time, and returns how many of the n that makes. */
static HWC_TARGET_AVX2 int
unpack_flags_avx2(const uint8_t *bytes, int n, bool *flags)
{
	const int64_t ones = INT64_C(0x0101010101010101);
	__m256i byte_of_flag = _mm256_setr_epi64x(0, ones, 2 * ones, 3 * ones);
	__m256i bit_of_flag = _mm256_set1_epi64x((int64_t) BIT_OF_EACH_FLAG);
	int i = 0;

	for (; i + 32 <= n; i += 32)
	{
		__m256i word = _mm256_set1_epi32(HWC_LOAD_AS(int32_t, bytes + i / 8));
		__m256i bits = _mm256_and_si256(_mm256_shuffle_epi8(word, byte_of_flag), bit_of_flag);

		_mm256_storeu_si256((__m256i *) (flags + i), _mm256_min_epu8(bits, _mm256_set1_epi8(1)));
	}
	return i;
}
#endif

void
hwc_unpack_flags(const char *bitmap, size_t first, int n, bool *flags)
{
	const uint64_t ones = UINT64_C(0x0101010101010101);
	const uint8_t *bytes = (const uint8_t *) bitmap;
	int i = 0;

	for (; i < n && (first + i) % 8 != 0; i++)
		flags[i] = bytes[(first + i) / 8] >> (first + i) % 8 & 1;
#ifdef HWC_HAVE_AVX2
	if (hwc_simd == HWC_SIMD_AVX2)
		i += unpack_flags_avx2(bytes + (first + i) / 8, n - i, flags + i);
#endif
	for (; i + 8 <= n; i += 8)
	{
		uint64_t bits = bytes[(first + i) / 8] * ones & BIT_OF_EACH_FLAG;

		HWC_STORE_AS(uint64_t, flags + i, (bits + 0x7F * ones) >> 7 & ones);
	}
	for (; i < n; i++)
		flags[i] = bytes[(first + i) / 8] >> (first + i) % 8 & 1;
}
