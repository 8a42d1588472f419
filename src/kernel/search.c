/*
 * search.c
 *	  Tests many starting positions at once, by the first, middle and last byte of what is wanted.
 *
 * No byte outside the text is read.
 */
#include "kernel/search.h"
#include "kernel/bytes.h"

#ifdef HWC_HAVE_AVX2
#include <immintrin.h>

HWC_INLINE HWC_TARGET_AVX2 __m256i
equal_bytes(const char *text, __m256i byte)
{
	return _mm256_cmpeq_epi8(_mm256_loadu_si256((const __m256i *) text), byte);
}

static HWC_TARGET_AVX2 const char *
search_avx2(const char *text, size_t size, const char *wanted, size_t wanted_size)
{
	size_t middle = wanted_size / 2;
	size_t last = wanted_size - 1;
	__m256i first_byte = _mm256_set1_epi8(wanted[0]);
	__m256i middle_byte = _mm256_set1_epi8(wanted[middle]);
	__m256i last_byte = _mm256_set1_epi8(wanted[last]);

	for (; size >= last + sizeof(__m256i); text += sizeof(__m256i), size -= sizeof(__m256i))
	{
		uint32_t starts = _mm256_movemask_epi8(equal_bytes(text, first_byte) &
											   equal_bytes(text + middle, middle_byte) &
											   equal_bytes(text + last, last_byte));

		for (; starts != 0; starts &= starts - 1)
			if (hwc_bytes_equal(text + __builtin_ctz(starts), wanted, wanted_size))
				return text + __builtin_ctz(starts);
	}
	return hwc_find_bytes(text, size, wanted, wanted_size);
}
#endif

const char *
hwc_search(const char *text, size_t size, const char *wanted, size_t wanted_size)
{
#ifdef HWC_HAVE_AVX2
	if (hwc_simd == HWC_SIMD_AVX2)
		return search_avx2(text, size, wanted, wanted_size);
#endif
	return hwc_find_bytes(text, size, wanted, wanted_size);
}
