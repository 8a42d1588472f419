/*
 * key_bitmap_test.c
 *	  Sets of integer keys, against a search of the keys themselves.
 */
#include <string.h>

#include "kernel/key_bitmap.h"
#include "testing.h"

#define MAX_KEYS 40
#define MAX_ROWS 1200
#define ROUNDS 1500

typedef struct Sample
{
	HwcKeyBitmap set;
	int64_t keys[MAX_KEYS];
	int nkeys;
} Sample;

static int64_t
plus(int64_t value, uint64_t distance)
{
	return (int64_t) ((uint64_t) value + distance);
}

static void
make_sample(Sample *sample)
{
	static const int64_t starts[] = {0, -100, INT32_MAX - 50, INT64_MIN, INT64_MAX - (1 << 17)};
	HwcKeyBitmap *set = &sample->set;
	uint64_t span = test_random_below(1 << test_random_below(17));

	set->min = starts[test_random_below(sizeof(starts) / sizeof(*starts))];
	set->max = plus(set->min, span);
	set->words = NULL;
	sample->nkeys = 1 + (int) test_random_below(MAX_KEYS);
	for (int i = 0; i < sample->nkeys; i++)
		sample->keys[i] = plus(set->min, i == 1 ? span : test_random_below(span + 1));
	if (test_random_below(8) == 0)
		return;
	set->words = test_alloc(hwc_key_bitmap_words(set), sizeof(uint32_t));
	hwc_key_bitmap_add(set, sample->keys, sample->nkeys);
}

static bool
has_key_between(const Sample *sample, int64_t low, int64_t high)
{
	bool found = false;

	if (sample->set.words == NULL)
		return low <= high && low <= sample->set.max && high >= sample->set.min;
	for (int i = 0; i < sample->nkeys; i++)
		found |= sample->keys[i] >= low && sample->keys[i] <= high;
	return found;
}

static int64_t
near_a_key(const Sample *sample, int reach)
{
	return plus(sample->keys[test_random_below(sample->nkeys)],
				test_random_below(2 * reach + 1) - reach);
}

static void
check_overlaps(const Sample *sample)
{
	int64_t low = near_a_key(sample, 70);
	int64_t high = plus(low, test_random_below(100));
	bool overlaps = hwc_key_bitmap_overlaps(&sample->set, low, high);

	if (has_key_between(sample, low, high))
		CHECK(overlaps);
	else if (low > sample->set.min && high < sample->set.max)
		CHECK(!overlaps);
}

/* Some bases put the set at the far end of the distances, or just beyond it. */
static void
check_select(const Sample *sample)
{
	int width = (1 << test_random_below(5)) / 2;
	uint64_t largest = width == 8 ? UINT64_MAX : (UINT64_C(1) << 8 * width) - 1;
	uint64_t below[] = {0, test_random() & largest, largest, (largest - 60) & largest};
	int nrows = 1 + (int) test_random_below(test_random_below(8) > 0 ? 200 : MAX_ROWS);
	char *data = test_alloc(nrows, width ? width : 1);
	HwcPacked packed = {.data = data,
						.width = width,
						.base = plus(near_a_key(sample, 40), -below[test_random_below(4)])};
	bool is_range = test_random_below(4) > 0;
	int64_t values[MAX_ROWS];
	uint16_t rows[MAX_ROWS];
	uint16_t expected[MAX_ROWS];
	bool flags[MAX_ROWS] = {0};
	int n = 0;
	int nexpected = 0;

	for (int i = 0; i < nrows; i++)
	{
		int64_t wanted = i > 0 && test_random_below(64) > 0 && nrows % 2
							 ? plus(values[i - 1], test_random_below(4))
							 : near_a_key(sample, 1);

		values[i] = plus(packed.base, ((uint64_t) wanted - (uint64_t) packed.base) & largest);
	}
	hwc_pack(data, width, packed.base, values, nrows);
	for (int row = (int) test_random_below(nrows); row < nrows; row++)
	{
		if (!is_range && test_random_below(2))
			continue;
		rows[n++] = (uint16_t) row;
		flags[row] = true;
		if (has_key_between(sample, values[row], values[row]))
			expected[nexpected++] = (uint16_t) row;
	}

	n = (is_range ? hwc_key_bitmap_select_range : hwc_key_bitmap_select)(&sample->set, packed, rows,
																		 n, rows);
	CHECK(n == nexpected && memcmp(rows, expected, sizeof(uint16_t) * n) == 0);
	n = hwc_key_bitmap_select_flagged(&sample->set, packed, flags, nrows, rows);
	CHECK(n == nexpected && memcmp(rows, expected, sizeof(uint16_t) * n) == 0);
	free(data);
}

int
main(void)
{
	FOR_EACH_SIMD
	{
		for (int round = 0; round < ROUNDS; round++)
		{
			Sample sample;

			make_sample(&sample);
			for (int i = 0; i < 4; i++)
			{
				check_overlaps(&sample);
				check_select(&sample);
			}
			free(sample.set.words);
		}
	}
	return 0;
}
