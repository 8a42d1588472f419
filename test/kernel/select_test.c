/*
 * select_test.c
 *	  Selection finds what sorting finds, divides the others around it, and loses none.
 */
#include <string.h>

#include "kernel/select.h"
#include "testing.h"

static int
compare(const void *a, const void *b)
{
	return (*(const int64_t *) a > *(const int64_t *) b) -
		   (*(const int64_t *) a < *(const int64_t *) b);
}

static int64_t
make_value(int shape, size_t i, size_t n)
{
	const int64_t limits[] = {INT64_MIN, INT64_MIN + 1, -1, 0, INT64_MAX - 1, INT64_MAX};

	switch (shape)
	{
		case 0:
			return (int64_t) test_random();
		case 1:
			return (int64_t) test_random_below(3);
		case 2:
			return limits[test_random_below(6)];
		case 3:
			return (int64_t) (i < n / 2 ? i : n - i);
		case 4:
			return (int64_t) (test_random() >> test_random_below(64));
		default:
			return INT64_MIN;
	}
}

static int polls;

static void
count_poll(void)
{
	polls++;
}

static void
check_long_input(void)
{
	size_t n = 3 << 20;
	int64_t *values = test_alloc(n, sizeof(int64_t));

	for (size_t i = 0; i < n; i++)
		values[i] = (int64_t) (i * 7919 % n);
	hwc_select_rank(values, n, n / 2, count_poll);
	CHECK(values[n / 2] == (int64_t) n / 2 && polls >= 2);
	free(values);
}

int
main(void)
{
	for (int round = 0; round < 6000; round++)
	{
		size_t n = 1 + test_random_below(round % 5 ? 40 : 3000);
		size_t rank = round % 7 == 0 ? n - 1 : test_random_below(n);
		int64_t *values = test_alloc(n, sizeof(int64_t));
		int64_t *sorted = test_alloc(n, sizeof(int64_t));

		for (size_t i = 0; i < n; i++)
			sorted[i] = values[i] = make_value(round % 6, i, n);
		qsort(sorted, n, sizeof(int64_t), compare);

		hwc_select_rank(values, n, rank, count_poll);
		CHECK(values[rank] == sorted[rank]);
		qsort(values, rank, sizeof(int64_t), compare);
		qsort(values + rank, n - rank, sizeof(int64_t), compare);
		CHECK(memcmp(values, sorted, n * sizeof(int64_t)) == 0);
		free(values);
		free(sorted);
	}
	check_long_input();
	return 0;
}
