/*
 * copy_rows_test.c
 *	  Numerics become the right scaled integers, and damaged rows are read within bounds.
 */
#include <string.h>

#include "copy_reading.h"

static char *
put(char *to, uint64_t value, int width)
{
	while (width-- > 0)
		*to++ = (char) (value >> 8 * width);
	return to;
}

/* A row with the one field that numeric_send() makes of value / 10^scale */
static char *
put_numeric(char *to, int64_t value, int scale)
{
	unsigned __int128 rest = (uint64_t) llabs(value);
	int fraction = (scale + 3) / 4;
	int digits[8];
	int n = 0;
	int first = 0;

	for (int s = scale; s < 4 * fraction; s++)
		rest *= 10;
	for (; rest > 0; rest /= 10000)
		digits[n++] = (int) (rest % 10000);
	while (first < n && digits[first] == 0)
		first++;

	to = put(put(to, 1, 2), 8 + 2 * (n - first), 4);
	to = put(put(to, n - first, 2), n > 0 ? n - 1 - fraction : 0, 2);
	to = put(put(to, value < 0 ? 0x4000 : 0, 2), scale, 2);
	while (n > first)
		to = put(to, digits[--n], 2);
	return to;
}

static int64_t
power_of_ten(uint64_t exponent)
{
	return exponent == 0 ? 1 : 10 * power_of_ten(exponent - 1);
}

static void
check_random_numeric(void)
{
	int64_t zeros = power_of_ten(test_random_below(10));
	int64_t value = (int64_t) test_random() / 2 >> test_random_below(63);
	int scale = (int) test_random_below(19);
	char row[64];
	const char *at = row;
	char *end = put_numeric(row, value = value / zeros * zeros, scale);
	char *damaged = malloc(end - row);
	int64_t integer;
	bool is_null;
	HwcFrameColumn column = {.nulls = &is_null, .integers = &integer};
	HwcCopyRows rows;

	CHECK(hwc_copy_rows_find(&rows, &at, end, 1, 1) == NULL && at == end);
	if (hwc_copy_rows_read_decimals(&rows, &column))
		CHECK(integer == value && column.scale == scale && column.nulls == NULL);
	else
		CHECK(llabs(value) >= power_of_ten(16));

	memcpy(damaged, row, end - row);
	damaged[test_random_below(end - row)] = (char) test_random();
	read_copy_rows(damaged, end - row - test_random_below(2), 1);
	free(damaged);
}

int
main(void)
{
	for (int round = 0; round < 200000; round++)
		check_random_numeric();
	return 0;
}
