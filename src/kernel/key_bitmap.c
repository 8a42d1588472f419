/*
 * key_bitmap.c
 *	  Tests packed integers against a bitmap of keys.
 *
 * A key outside the range is given the bit after the last key, which is zero, so the test of a key
 * needs no branch.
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

#define MIN_FLAGGED_ROWS 64
#define FLAGS_AT_ONCE 1024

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

/*
 * The next batch's keys usually follow these, and a batch is too short for the hardware to notice.
 */
#define PREFETCH_DISTANCE 4096

/* Rows whose results are collected in one word */
#define BLOCK_ROWS 64
#define BLOCKS_AT_ONCE 16

/* The keys whose bits a shuffle of bytes can look up */
#define WINDOW_KEYS 128

/* A set whose span fits 31 bits, as seen from packed keys */
typedef struct Target
{
	const uint32_t *words;
	uint32_t span;
	int32_t delta; /* what a distance lacks to be a bit's number; at most the span */
} Target;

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

/* A bit for each of eight rows, which is set if its key is in the set. */
HWC_INLINE HWC_TARGET_AVX2 uint32_t
test_eight(Target target, const char *data, int width)
{
	uint32_t last_word = (target.span + 1) / WORD_BITS;
	__m256i last_start = _mm256_set1_epi32(last_word < LANES ? 0 : (int) last_word - LANES + 1);
	__m256i beyond = _mm256_set1_epi32((int) (target.span + 1));
	__m256i farthest = _mm256_set1_epi32((int) (target.span + 1 - (uint32_t) target.delta));

	/* The first limit keeps the sum from wrapping around into the range. */
	__m256i distances = _mm256_min_epu32(load_distances(data, width), farthest);
	__m256i offsets =
		_mm256_min_epu32(_mm256_add_epi32(distances, _mm256_set1_epi32(target.delta)), beyond);
	__m256i signs =
		_mm256_sllv_epi32(load_words(target.words, _mm256_srli_epi32(offsets, 5), last_start),
						  _mm256_andnot_si256(offsets, _mm256_set1_epi32(WORD_BITS - 1)));

	return _mm256_movemask_ps(_mm256_castsi256_ps(signs));
}

/*
 * The same for 32 rows of two bytes each, provided that their keys all lie in a window that starts
 * near the first.  That is usual for a table in the order of a foreign key.
 */
HWC_INLINE HWC_TARGET_AVX2 bool
test_window(Target target, const char *data, uint32_t *found)
{
	int64_t first_bit = ((int64_t) HWC_LOAD_AS(uint16_t, data) + target.delta) & ~INT64_C(7);
	int64_t origin = first_bit - target.delta;
	__m256i origins = _mm256_set1_epi16((int16_t) origin);
	__m256i low = _mm256_sub_epi16(_mm256_loadu_si256((const __m256i *) data), origins);
	__m256i high = _mm256_sub_epi16(_mm256_loadu_si256((const __m256i *) data + 1), origins);
	__m256i offsets;
	__m256i bytes;
	__m256i bits;

	/* Near the ends of 16 bits, a distance from the other end would wrap into the window. */
	if (!_mm256_testz_si256(_mm256_or_si256(low, high), _mm256_set1_epi16(-WINDOW_KEYS)) ||
		(uint64_t) first_bit > target.span || (uint64_t) origin > UINT16_MAX - WINDOW_KEYS)
		return false;

	offsets = _mm256_permute4x64_epi64(_mm256_packus_epi16(low, high), _MM_SHUFFLE(3, 1, 2, 0));
	bytes =
		_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(
								(const __m128i *) ((const char *) target.words + first_bit / 8))),
							_mm256_and_si256(_mm256_srli_epi16(offsets, 3), _mm256_set1_epi8(15)));
	bits = _mm256_shuffle_epi8(_mm256_set1_epi64x((int64_t) UINT64_C(0x8040201008040201)), offsets);
	*found = _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_and_si256(bytes, bits), bits));
	return true;
}

/* Tests the 32 rows from "row" on.  If there are flags, only rows that have theirs set pass. */
HWC_INLINE HWC_TARGET_AVX2 uint64_t
test_rows(Target target, const char *data, int width, const bool *flags, size_t row)
{
	uint32_t found = 0;

	data += row * width;
	for (int at = 0; at < 32 * width; at += HWC_CACHE_LINE)
		__builtin_prefetch(data + at + PREFETCH_DISTANCE);
	if (width != 2 || !test_window(target, data, &found))
#pragma GCC unroll 4
		for (int i = 0; i < 32; i += LANES)
			found |= test_eight(target, data + i * width, width) << i;
	if (flags)
		found &= _mm256_movemask_epi8(
			_mm256_slli_epi16(_mm256_loadu_si256((const __m256i *) (flags + row)), 7));
	return found;
}

/* Listing the rows mispredicts branches, so it waits until many blocks have been tested. */
HWC_INLINE HWC_TARGET_AVX2 int
select_blocks(Target target, const char *data, int width, const bool *flags, int first, int n,
			  uint16_t *kept)
{
	uint64_t found[BLOCKS_AT_ONCE];
	int count = 0;

	for (int end = first + n; first < end;)
	{
		int nblocks = 0;

		for (int row = first; row < end && nblocks < BLOCKS_AT_ONCE; row += BLOCK_ROWS)
			found[nblocks++] = test_rows(target, data, width, flags, row) |
							   test_rows(target, data, width, flags, row + 32) << 32;
		for (int b = 0; b < nblocks; b++, first += BLOCK_ROWS)
			for (uint64_t bits = found[b]; bits != 0; bits &= bits - 1)
				kept[count++] = (uint16_t) (first + __builtin_ctzll(bits));
	}
	return count;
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

/* n is a multiple of BLOCK_ROWS. */
static HWC_TARGET_AVX2 int
select_avx2(const HwcKeyBitmap *set, HwcPacked keys, const bool *flags, int first, int n,
			uint16_t *kept)
{
	Target target = {.words = set->words,
					 .span = (uint32_t) hwc_key_bitmap_span(set),
					 .delta = (int32_t) delta_of(set, keys)};

	if (keys.width == 1)
		return select_blocks(target, keys.data, 1, flags, first, n, kept);
	if (keys.width == 2)
		return select_blocks(target, keys.data, 2, flags, first, n, kept);
	return select_blocks(target, keys.data, 4, flags, first, n, kept);
}
#endif

/* Narrow keys are compared with a range as vectors, provided that none of them wraps around. */
static bool
suits_flags(const HwcKeyBitmap *set, HwcPacked keys)
{
	return set->words == NULL && keys.width <= 4 && keys.base <= INT64_MAX - UINT32_MAX;
}

/* For the n rows from "first" on, or those of them whose flags are set. */
static int
select_by_flags(const HwcKeyBitmap *set, HwcPacked keys, const bool *flags, int first, int n,
				uint16_t *kept)
{
	int count = 0;

	for (int end = first + n; first < end; first += FLAGS_AT_ONCE)
	{
		HwcPacked part = keys;
		int nflags = end - first < FLAGS_AT_ONCE ? end - first : FLAGS_AT_ONCE;
		bool passes[FLAGS_AT_ONCE];
		int found;

		if (flags)
			memcpy(passes, flags + first, nflags);
		else
			memset(passes, true, nflags);
		part.data += (size_t) first * keys.width;
		hwc_flag_range(part, nflags, (HwcExtent){.min = set->min, .max = set->max},
					   HWC_KEEP_MATCHES, passes);
		found = hwc_flags_select(passes, nflags, kept + count);
		for (int i = 0; first > 0 && i < found; i++)
			kept[count + i] += first;
		count += found;
	}
	return count;
}

int
hwc_key_bitmap_select_range(const HwcKeyBitmap *set, HwcPacked keys, const uint16_t *rows, int n,
							uint16_t *kept)
{
	int done = 0;
	int count = 0;

	if (n >= MIN_FLAGGED_ROWS && suits_flags(set, keys))
		return select_by_flags(set, keys, NULL, rows[0], n, kept);
#ifdef HWC_HAVE_AVX2
	if (n >= BLOCK_ROWS && suits_vectors(set, keys))
	{
		done = n - n % BLOCK_ROWS;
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

	if (suits_flags(set, keys))
		return select_by_flags(set, keys, flags, 0, n, kept);
#ifdef HWC_HAVE_AVX2
	if (suits_vectors(set, keys))
	{
		done = n - n % BLOCK_ROWS;
		count = select_avx2(set, keys, flags, 0, done, kept);
	}
#endif
	rest = hwc_flags_select(flags + done, n - done, kept + count);
	for (int i = 0; i < rest; i++)
		kept[count + i] += done;
	return count + hwc_key_bitmap_select(set, keys, kept + count, rest, kept + count);
}
