/*
 * cpu_test.c
 *	  A kernel defined with HWC_KERNEL gives one answer on every CPU path.
 */
#include "testing.h"

extern uint64_t sum_words(const uint32_t *words, size_t count);

HWC_INLINE uint64_t
sum_words_body(const uint32_t *words, size_t count)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < count; i++)
		sum += words[i];
	return sum;
}

HWC_KERNEL(uint64_t, sum_words, (const uint32_t *words, size_t count), (words, count))

int
main(void)
{
	for (size_t count = 0; count < 100; count++)
	{
		uint32_t *words = test_alloc(count, sizeof(uint32_t));
		uint64_t expected = 0;
		int paths = 0;

		for (size_t i = 0; i < count; i++)
		{
			words[i] = (uint32_t) test_random();
			expected += words[i];
		}
		FOR_EACH_SIMD
		{
			CHECK(sum_words(words, count) == expected);
			paths++;
		}
		CHECK(paths == (hwc_simd_best() == HWC_SIMD_PORTABLE ? 1 : 2));
		free(words);
	}
	return 0;
}
