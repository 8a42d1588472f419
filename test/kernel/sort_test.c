/*
 * sort_test.c
 *	  Compares the sort kernels with qsort(), on many shapes of input and at
 *	  sizes around each threshold.
 */
#include <string.h>

#include "kernel/sort.h"
#include "kernel/sort_field.h"
#include "testing.h"

typedef enum Shape
{
	UNIFORM,
	NARROW_RANGE,
	SPARSE_BITS,
	CLUSTERED,
	FEW_DISTINCT,
	EXTREMES,
	ONE_OUTLIER,
	RISING,
	FALLING,
	NEARLY_RISING,
	PEAK,
	CONSTANT,
	NUM_SHAPES
} Shape;

static uint64_t
shaped_key(Shape shape, size_t i, size_t n, uint64_t salt)
{
	switch (shape)
	{
		case NARROW_RANGE:
			return (salt + (test_random() >> salt % 64)) << (salt >> 8) % 8;
		case SPARSE_BITS:
			return test_random() & salt & (salt >> 7 | salt << 57);
		case CLUSTERED:
			return test_random() >> test_random_below(64);
		case FEW_DISTINCT:
			return test_random_below(2 + salt % 30) * salt;
		case EXTREMES:
			return test_random_below(4) - 2;
		case ONE_OUTLIER:
			return i == salt % n ? UINT64_MAX : test_random_below(1000);
		case RISING:
			return i / (1 + salt % 3);
		case FALLING:
			return (n - i) / (1 + salt % 3);
		case NEARLY_RISING:
			return i == salt % n ? 0 : i;
		case PEAK:
			return i < n / 2 ? i : n - i;
		case CONSTANT:
			return salt;
		default:
			return test_random();
	}
}

static uint64_t *
make_keys(Shape shape, size_t n, uint64_t mask)
{
	uint64_t *keys = test_alloc(n, sizeof(uint64_t));
	uint64_t salt = test_random();

	for (size_t i = 0; i < n; i++)
		keys[i] = shaped_key(shape, i, n, salt) & mask;
	return keys;
}

static uint64_t *
copy_keys(const uint64_t *keys, size_t n)
{
	return memcpy(test_alloc(n, sizeof(uint64_t)), keys, n * sizeof(uint64_t));
}

static int
compare_keys(const void *a, const void *b)
{
	uint64_t x = *(const uint64_t *) a;
	uint64_t y = *(const uint64_t *) b;

	return (x > y) - (x < y);
}

static void
check_sort(Shape shape, size_t n, size_t key_size)
{
	uint64_t *input = make_keys(shape, n, key_size == 4 ? UINT32_MAX : UINT64_MAX);
	uint64_t *expected = copy_keys(input, n);
	void *keys = test_alloc(n, key_size);
	void *scratch = test_alloc(hwc_sort_scratch_size(n, key_size), 1);

	qsort(expected, n, sizeof(uint64_t), compare_keys);
	FOR_EACH_SIMD
	{
		if (key_size == 4)
		{
			for (size_t i = 0; i < n; i++)
				((uint32_t *) keys)[i] = (uint32_t) input[i];
			hwc_sort_u32(keys, n, scratch, NULL);
			for (size_t i = 0; i < n; i++)
				CHECK(((uint32_t *) keys)[i] == expected[i]);
		}
		else
		{
			hwc_sort_u64(memcpy(keys, input, n * key_size), n, scratch, NULL);
			CHECK(memcmp(keys, expected, n * key_size) == 0);
		}
	}
	free(input);
	free(expected);
	free(keys);
	free(scratch);
}

static void
check_sizes(Shape shape, size_t key_size)
{
	size_t in_scratch = HWC_SORT_MAX_SCRATCH / key_size;

	for (size_t n = 0; n <= (size_t) 2 * HWC_SORT_SMALL_KEYS + 2; n++)
		check_sort(shape, n, key_size);
	for (size_t n = 256; n <= 4096; n *= 2)
	{
		check_sort(shape, n - 1, key_size);
		check_sort(shape, n, key_size);
	}
	check_sort(shape, in_scratch, key_size);
	check_sort(shape, in_scratch + 1, key_size);
	check_sort(shape, in_scratch + test_random_below(2 * in_scratch), key_size);
}

/* A network that sorts every input of zeros and ones sorts everything. */
static void
check_networks(void)
{
	for (size_t n = 1; n <= HWC_SORT_NETWORK_KEYS; n++)
		for (uint32_t bits = 0; bits < 1U << n; bits++)
		{
			uint64_t keys[HWC_SORT_NETWORK_KEYS];

			for (size_t i = 0; i < n; i++)
				keys[i] = bits >> i & 1;
			hwc_sort_small(keys, n);
			for (size_t i = 0; i < n; i++)
				CHECK(keys[i] == (i >= n - __builtin_popcount(bits)));
		}
}

static void
check_wide(Shape shape, size_t n)
{
	uint64_t *input = make_keys(shape, n, UINT64_MAX);
	uint64_t *keys = copy_keys(input, n);
	uint64_t *tags = test_alloc(n, sizeof(uint64_t));

	for (size_t i = 0; i < n; i++)
		tags[i] = i;
	hwc_sort_wide(keys, tags, n);
	for (size_t i = 0; i < n; i++)
	{
		CHECK(tags[i] < n && keys[i] == input[tags[i]]);
		CHECK(i == 0 || keys[i - 1] < keys[i] || (keys[i - 1] == keys[i] && tags[i - 1] < tags[i]));
	}
	free(input);
	free(keys);
	free(tags);
}

/* A field keeps the order of the words, and stays within its bits. */
static void
check_field(Shape shape, size_t n)
{
	uint64_t *words = make_keys(shape, n, UINT64_MAX);
	uint64_t *keys = test_alloc(n, sizeof(uint64_t));
	bool *nulls = test_alloc(n, sizeof(bool));
	bool has_nulls = test_random_below(2);
	int top = 1 + (int) test_random_below(64);
	int room = 1 + (int) test_random_below(top);
	HwcSortSummary summary = HWC_SORT_EMPTY_SUMMARY;
	HwcSortField field;

	for (size_t i = 0; i < n; i++)
		if ((nulls[i] = has_nulls && test_random_below(4) == 0))
			words[i] = test_random();
	hwc_sort_summarise(words, has_nulls ? nulls : NULL, n, &summary);
	field = hwc_sort_field(&summary, room);
	CHECK(field.width <= room && (field.whole || field.width == room));
	CHECK(shape != CONSTANT || field.width == 0);
	CHECK(shape != RISING || field.width <= hwc_bit_width(n));
	hwc_sort_place_field(words, n, &field, top, keys);
	for (size_t i = 0; i < n; i++)
	{
		CHECK(hwc_bit_width(keys[i]) <= top);
		CHECK(keys[i] == 0 || __builtin_ctzll(keys[i]) >= top - field.width);
		for (size_t j = 0; j < n; j++)
			if (!nulls[i] && !nulls[j] && words[i] < words[j])
				CHECK(field.whole ? keys[i] < keys[j] : keys[i] <= keys[j]);
	}
	free(words);
	free(keys);
	free(nulls);
}

static size_t polls;

static void
count_poll(void)
{
	polls++;
}

/* Large enough for the widest partitioning; order and a checksum stand in for qsort(). */
static void
check_long_sort(void)
{
	size_t n = 3000000;
	uint64_t *keys = make_keys(UNIFORM, n, UINT64_MAX);
	void *scratch = test_alloc(hwc_sort_scratch_size(n, sizeof(uint64_t)), 1);
	uint64_t checksum = 0;

	for (size_t i = 0; i < n; i++)
		checksum += keys[i] * keys[i];
	polls = 0;
	hwc_sort_u64(keys, n, scratch, count_poll);
	for (size_t i = 0; i < n; i++)
	{
		CHECK(i == 0 || keys[i - 1] <= keys[i]);
		checksum -= keys[i] * keys[i];
	}
	CHECK(checksum == 0);
	CHECK(polls >= n / 100000);
	free(keys);
	free(scratch);
}

int
main(void)
{
	for (Shape shape = 0; shape < NUM_SHAPES; shape++)
	{
		check_sizes(shape, sizeof(uint32_t));
		check_sizes(shape, sizeof(uint64_t));
		FOR_EACH_SIMD
		{
			check_wide(shape, HWC_SORT_WIDE_KEYS);
			for (size_t n = 0; n < 100; n++)
			{
				check_wide(shape, n);
				check_field(shape, n);
			}
		}
	}
	FOR_EACH_SIMD
	{
		check_networks();
		check_long_sort();
	}
	return 0;
}
