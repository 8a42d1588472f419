/*
 * key_bitmap.c
 *	  Tests packed integers against a bitmap of keys.
 *
 * A key outside the range is given the bit after the last key, which is zero, so no loop has a
 * branch on the data.
 */
#include "kernel/key_bitmap.h"
#include "kernel/bytes.h"
#include "kernel/flags.h"

#ifdef HWC_HAVE_AVX2
#include <immintrin.h>
#endif

#define WORD_BITS 32

/* Looking at more words would take as long as testing a batch's rows. */
#define MAX_SEARCHED_WORDS 1024

void
hwc_key_bitmap_add(const HwcKeyBitmap *set, const int64_t *keys, int n)
{
	uint32_t *words = set->words;
	uint64_t min = set->min;

	for (int i = 0; i < n; i++)
	{
		uint64_t offset = (uint64_t) keys[i] - min;

		words[offset / WORD_BITS] |= UINT32_C(1) << offset % WORD_BITS;
	}
}

bool
hwc_key_bitmap_overlaps(const HwcKeyBitmap *set, int64_t low, int64_t high)
{
	uint64_t first;
	uint64_t last;
	uint32_t mask;

	if (low > high || high < set->min || low > set->max)
		return false;
	if (set->words == NULL || low <= set->min || high >= set->max)
		return true;

	first = (uint64_t) low - (uint64_t) set->min;
	last = (uint64_t) high - (uint64_t) set->min;
	if ((last - first) / WORD_BITS > MAX_SEARCHED_WORDS)
		return true;
	mask = UINT32_MAX << first % WORD_BITS;
	for (uint64_t w = first / WORD_BITS; w < last / WORD_BITS; w++, mask = UINT32_MAX)
		if (set->words[w] & mask)
			return true;
	return set->words[last / WORD_BITS] & mask & UINT32_MAX >> (WORD_BITS - 1 - last % WORD_BITS);
}

HWC_INLINE bool
contains(const uint32_t *words, uint64_t span, uint64_t offset)
{
	if (words == NULL)
		return offset <= span;
	offset = offset < span + 1 ? offset : span + 1;
	return words[offset / WORD_BITS] >> offset % WORD_BITS & 1;
}

HWC_INLINE size_t
select_rows(const uint32_t *words, uint64_t span, uint64_t delta, HwcPacked keys,
			const uint16_t *rows, int n, uint16_t *kept)
{
	size_t count = 0;

#define SELECT(type)                                                                               \
	for (size_t i = 0, row; i < (size_t) n; i++)                                                   \
	kept[count] = row = rows[i],                                                                   \
	count += contains(words, span, delta + HWC_LOAD_AS(type, keys.data + row * sizeof(type)))
	HWC_FOR_WIDTH(keys.width, SELECT);
#undef SELECT
	if (keys.width == 0 && contains(words, span, delta))
		memmove(kept, rows, sizeof(uint16_t) * (count = n));
	return count;
}

HWC_INLINE int
hwc_key_bitmap_select_body(const HwcKeyBitmap *set, HwcPacked keys, const uint16_t *rows, int n,
						   uint16_t *kept)
{
	uint64_t span = hwc_key_bitmap_span(set);
	uint64_t delta = (uint64_t) keys.base - (uint64_t) set->min;

	if (set->words == NULL)
		return (int) select_rows(NULL, span, delta, keys, rows, n, kept);
	return (int) select_rows(set->words, span, delta, keys, rows, n, kept);
}

HWC_KERNEL(int, hwc_key_bitmap_select,
		   (const HwcKeyBitmap *set, HwcPacked keys, const uint16_t *rows, int n, uint16_t *kept),
		   (set, keys, rows, n, kept))

#ifdef HWC_HAVE_AVX2
#define LANES 8

/* The next batch's keys usually follow these, and a batch is too short for the hardware to notice.
 */
#define PREFETCH_DISTANCE 4096

/* For each four flags, the positions of those that are set, 16 bits apiece. */
static const uint64_t positions[16] = {
	0, 0,		1,		 0x10000,	  2,	   0x20000,		0x20001,	 0x200010000,
	3, 0x30000, 0x30001, 0x300010000, 0x30002, 0x300020000, 0x300020001, 0x3000200010000};

HWC_INLINE HWC_TARGET_AVX2 __m256i
load_distances(const char *data, int width)
{
	if (width == 1)
		return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *) data));
	if (width == 2)
		return _mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *) data));
	return _mm256_loadu_si256((const __m256i *) data);
}

/*
 * Keys that come in order have their bits close together, and so have all keys of a small set.  One
 * load then holds the words of eight rows, which is several times as fast as gathering them.
 */
HWC_INLINE HWC_TARGET_AVX2 __m256i
load_words(const uint32_t *words, __m256i numbers, __m256i last_start)
{
	__m256i start = _mm256_min_epu32(numbers, last_start);
	__m256i nearby =
		_mm256_sub_epi32(numbers, _mm256_broadcastd_epi32(_mm256_castsi256_si128(start)));

	if (_mm256_testz_si256(nearby, _mm256_set1_epi32(-LANES)))
		return _mm256_permutevar8x32_epi32(
			_mm256_loadu_si256((const __m256i *) (words + _mm256_cvtsi256_si32(start))), nearby);
	return _mm256_i32gather_epi32((const int *) words, numbers, sizeof(uint32_t));
}

/* n is a multiple of LANES.  The span fits 31 bits, and delta is from -2^31 to the span. */
HWC_INLINE HWC_TARGET_AVX2 int
select_vectors(const uint32_t *words, uint32_t span, int64_t delta, const char *data, int width,
			   const bool *flags, int first, int n, uint16_t *kept)
{
	const uint64_t each = UINT64_C(0x0001000100010001);
	uint32_t last_word = (span + 1) / WORD_BITS;
	__m256i last_start = _mm256_set1_epi32(last_word < LANES ? 0 : (int) last_word - LANES + 1);
	__m256i beyond = _mm256_set1_epi32((int) (span + 1));
	__m256i farthest = _mm256_set1_epi32((int) (uint32_t) (span + 1 - delta));
	uint16_t *next = kept;

	for (int row = first; row < first + n; row += LANES)
	{
		/* The first limit keeps the sum from wrapping around into the range. */
		__m256i distances = _mm256_min_epu32(load_distances(data + row * width, width), farthest);
		__m256i offsets =
			_mm256_min_epu32(_mm256_add_epi32(distances, _mm256_set1_epi32((int) delta)), beyond);
		__m256i signs =
			_mm256_sllv_epi32(load_words(words, _mm256_srli_epi32(offsets, 5), last_start),
							  _mm256_andnot_si256(offsets, _mm256_set1_epi32(WORD_BITS - 1)));
		uint32_t found = _mm256_movemask_ps(_mm256_castsi256_ps(signs));

		if (flags)
			found &= hwc_bits_of_flags(HWC_LOAD_AS(uint64_t, flags + row));
		__builtin_prefetch(data + row * width + PREFETCH_DISTANCE);
		HWC_STORE_AS(uint64_t, next, positions[found & 15] + row * each);
		HWC_STORE_AS(uint64_t, next + __builtin_popcount(found & 15),
					 positions[found >> 4] + (row + 4) * each);
		next += __builtin_popcount(found);
	}
	return (int) (next - kept);
}

static int64_t
delta_of(const HwcKeyBitmap *set, HwcPacked keys)
{
	return (int64_t) ((uint64_t) keys.base - (uint64_t) set->min);
}

static bool
suits_vectors(const HwcKeyBitmap *set, HwcPacked keys)
{
	uint64_t span = hwc_key_bitmap_span(set);
	int64_t delta = delta_of(set, keys);

	return hwc_simd == HWC_SIMD_AVX2 && set->words != NULL && keys.width > 0 && keys.width <= 4 &&
		   span < INT32_MAX && delta >= INT32_MIN && delta <= (int64_t) span;
}

static HWC_TARGET_AVX2 int
select_avx2(const HwcKeyBitmap *set, HwcPacked keys, const bool *flags, int first, int n,
			uint16_t *kept)
{
	uint32_t span = (uint32_t) hwc_key_bitmap_span(set);
	int64_t delta = delta_of(set, keys);

	if (keys.width == 1)
		return select_vectors(set->words, span, delta, keys.data, 1, flags, first, n, kept);
	if (keys.width == 2)
		return select_vectors(set->words, span, delta, keys.data, 2, flags, first, n, kept);
	return select_vectors(set->words, span, delta, keys.data, 4, flags, first, n, kept);
}
#endif

int
hwc_key_bitmap_select_range(const HwcKeyBitmap *set, HwcPacked keys, const uint16_t *rows, int n,
							uint16_t *kept)
{
	int done = 0;
	int count = 0;

#ifdef HWC_HAVE_AVX2
	if (n >= LANES && suits_vectors(set, keys))
	{
		done = n - n % LANES;
		count = select_avx2(set, keys, NULL, rows[0], done, kept);
	}
#endif
	return count + hwc_key_bitmap_select(set, keys, rows + done, n - done, kept + count);
}

int
hwc_key_bitmap_select_flagged(const HwcKeyBitmap *set, HwcPacked keys, const bool *flags, int n,
							  uint16_t *kept)
{
	int done = 0;
	int count = 0;
	int rest;

#ifdef HWC_HAVE_AVX2
	if (suits_vectors(set, keys))
	{
		done = n - n % LANES;
		count = select_avx2(set, keys, flags, 0, done, kept);
	}
#endif
	rest = hwc_flags_select(flags + done, n - done, kept + count);
	for (int i = 0; i < rest; i++)
		kept[count + i] += done;
	return count + hwc_key_bitmap_select(set, keys, kept + count, rest, kept + count);
}
