/*
 * bytes_test.c
 *	  The short-string routines against the C library, in buffers without a spare byte.
 */
#include "kernel/bytes.h"
#include "kernel/search.h"
#include "testing.h"

/* Few letters, so that partial matches are common. */
static char *
random_text(size_t size)
{
	char *text = test_alloc(size, 1);

	for (size_t i = 0; i < size; i++)
		text[i] = "ab\0\xff"[test_random_below(4)];
	return text;
}

static void
check_copy_and_equality(size_t size)
{
	char *text = random_text(size);
	char *copy = test_alloc(size, 1);

	hwc_copy_bytes(copy, text, size);
	CHECK(memcmp(copy, text, size) == 0 && hwc_bytes_equal(copy, text, size));
	for (size_t i = 0; i < size; i++)
	{
		copy[i] ^= 1;
		CHECK(!hwc_bytes_equal(copy, text, size));
		copy[i] ^= 1;
	}
	free(text);
	free(copy);
}

static void
check_search(size_t size, size_t wanted_size)
{
	char *text = random_text(size);
	char *wanted = random_text(wanted_size);
	const char *expected = NULL;

	if (wanted_size <= size && test_random_below(2))
		memcpy(text + test_random_below(size - wanted_size + 1), wanted, wanted_size);
	for (size_t at = 0; expected == NULL && at + wanted_size <= size; at++)
		if (memcmp(text + at, wanted, wanted_size) == 0)
			expected = text + at;
	CHECK(hwc_find_bytes(text, size, wanted, wanted_size) == expected);
	FOR_EACH_SIMD
		CHECK(wanted_size == 0 || hwc_search(text, size, wanted, wanted_size) == expected);
	free(text);
	free(wanted);
}

int
main(void)
{
	for (int round = 0; round < 50000; round++)
	{
		int64_t value = (int64_t) test_random();
		int length = 1 << round % 4;
		int shift = 64 - 8 * length;
		char *place = test_alloc(length, 1);

		hwc_store_int(place, value, length);
		CHECK(hwc_load_int(place, length) == (int64_t) ((uint64_t) value << shift) >> shift);
		free(place);

		check_copy_and_equality(round % 70);
		check_search(test_random_below(round % 4 ? 70 : 300), test_random_below(12));
	}
	return 0;
}
