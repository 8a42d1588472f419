/*
 * copy_rows.c
 *	  Turns the rows of a binary COPY into the columns that a frame would have.
 *
 * The first pass checks that each field lies within the data, so the others need not.
 */
#include "kernel/copy_rows.h"
#include "kernel/bytes.h"

#define NULL_LENGTH (-1)
#define LENGTH_SIZE 4

/* A numeric is four int16 (digits, weight, sign, scale), and then its digits to this base. */
#define NUMERIC_HEADER_SIZE 8
#define NUMERIC_BASE 10000
#define NUMERIC_BASE_DIGITS 4
#define NUMERIC_NEGATIVE 0x4000
#define MAX_DIGITS 18

HWC_INLINE int64_t
load_big_endian(const char *bytes, int width)
{
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
	if (width == 8)
		return (int64_t) __builtin_bswap64(HWC_LOAD_AS(uint64_t, bytes));
	if (width == 4)
		return (int32_t) __builtin_bswap32(HWC_LOAD_AS(uint32_t, bytes));
	if (width == 2)
		return (int16_t) __builtin_bswap16(HWC_LOAD_AS(uint16_t, bytes));
#endif
	return hwc_load_int(bytes, width);
}

const char *
hwc_copy_rows_find(HwcCopyRows *rows, const char **data, const char *end, int ncolumns, int most)
{
	const char *at = *data;
	int n = 0;

	while (n < most && at < end)
	{
		int64_t nfields;

		if (end - at < 2)
			return "a row is cut short";
		if ((nfields = load_big_endian(at, 2)) == -1)
			break;
		if (nfields != ncolumns)
			return "a row has other columns";
		rows->fields[n++] = at += 2;
		for (int c = 0; c < ncolumns; c++)
		{
			int64_t length;

			if (end - at < LENGTH_SIZE)
				return "a row is cut short";
			length = load_big_endian(at, LENGTH_SIZE);
			at += LENGTH_SIZE;
			if (length == NULL_LENGTH)
				continue;
			if (length < 0 || length > end - at)
				return "a field has an impossible length";
			at += length;
		}
	}
	rows->nrows = n;
	*data = at;
	return NULL;
}

static void
finish_column(HwcCopyRows *rows, const char **next, bool has_nulls, HwcFrameColumn *column)
{
	memcpy(rows->fields, next, sizeof(char *) * (size_t) rows->nrows);
	if (!has_nulls)
		column->nulls = NULL;
}

HWC_INLINE bool
read_integers(HwcCopyRows *rows, int width, HwcFrameColumn *column)
{
	const char *next[HWC_FRAME_ROWS];
	int64_t *integers = column->integers;
	bool *nulls = column->nulls;
	bool has_nulls = false;

	for (int i = 0, n = rows->nrows; i < n; i++)
	{
		const char *value = rows->fields[i] + LENGTH_SIZE;
		int64_t length = load_big_endian(rows->fields[i], LENGTH_SIZE);
		bool is_null = length == NULL_LENGTH;

		if (length != width && !is_null)
			return false;
		has_nulls |= nulls[i] = is_null;
		integers[i] = is_null ? 0 : load_big_endian(value, width);
		next[i] = is_null ? value : value + width;
	}
	finish_column(rows, next, has_nulls, column);
	return true;
}

bool
hwc_copy_rows_read_integers(HwcCopyRows *rows, int width, HwcFrameColumn *column)
{
	switch (width)
	{
		case 1:
			return read_integers(rows, 1, column);
		case 2:
			return read_integers(rows, 2, column);
		case 4:
			return read_integers(rows, 4, column);
		default:
			return width == 8 && read_integers(rows, 8, column);
	}
}

/* Multiplies by 10^digits.  False if that overflows, or a negative number would drop a digit. */
HWC_INLINE bool
shift_decimal(uint64_t *value, int digits)
{
	/* Constant divisors need no division. */
	uint64_t before = *value;

	switch (digits)
	{
		case -1:
			return (*value /= 10) * 10 == before;
		case -2:
			return (*value /= 100) * 100 == before;
		case -3:
			return (*value /= 1000) * 1000 == before;
		default:
			for (; digits > 0; digits--)
				if (__builtin_mul_overflow(*value, 10, value))
					return false;
			return digits == 0;
	}
}

HWC_INLINE bool
read_decimal(const char *numeric, int64_t length, int64_t *result, int *scale)
{
	const uint64_t limit = UINT64_C(1000000000000000000);
	uint64_t value = 0;
	int ndigits;
	int weight;
	int sign;

	if (length < NUMERIC_HEADER_SIZE)
		return false;
	ndigits = (int) load_big_endian(numeric, 2);
	weight = (int) load_big_endian(numeric + 2, 2);
	sign = (int) load_big_endian(numeric + 4, 2);
	*scale = (int) load_big_endian(numeric + 6, 2);
	if (length != NUMERIC_HEADER_SIZE + 2 * ndigits || (sign & ~NUMERIC_NEGATIVE) != 0 ||
		*scale < 0 || *scale > MAX_DIGITS)
		return false;

	for (const char *at = numeric + NUMERIC_HEADER_SIZE; at < numeric + length; at += 2)
	{
		uint16_t digit = (uint16_t) load_big_endian(at, 2);

		if (digit >= NUMERIC_BASE || value >= UINT64_MAX / NUMERIC_BASE)
			return false;
		value = value * NUMERIC_BASE + digit;
	}
	if (value > 0 && !shift_decimal(&value, *scale + (weight + 1 - ndigits) * NUMERIC_BASE_DIGITS))
		return false;
	if (value >= limit)
		return false;
	*result = sign ? -(int64_t) value : (int64_t) value;
	return true;
}

bool
hwc_copy_rows_read_decimals(HwcCopyRows *rows, HwcFrameColumn *column)
{
	const char *next[HWC_FRAME_ROWS];
	int64_t *integers = column->integers;
	bool *nulls = column->nulls;
	bool has_nulls = false;
	int common_scale = -1;

	for (int i = 0, n = rows->nrows; i < n; i++)
	{
		int64_t length = load_big_endian(rows->fields[i], LENGTH_SIZE);
		int scale;

		next[i] = rows->fields[i] + LENGTH_SIZE;
		has_nulls |= nulls[i] = length == NULL_LENGTH;
		integers[i] = 0;
		if (length == NULL_LENGTH)
			continue;
		if (!read_decimal(next[i], length, &integers[i], &scale) ||
			(common_scale >= 0 && scale != common_scale))
			return false;
		common_scale = scale;
		next[i] += length;
	}
	column->scale = common_scale < 0 ? 0 : common_scale;
	finish_column(rows, next, has_nulls, column);
	return true;
}

void
hwc_copy_rows_read_strings(HwcCopyRows *rows, char *room, HwcFrameColumn *column)
{
	int64_t *lengths = column->integers;
	bool *nulls = column->nulls;
	bool has_nulls = false;
	char *to = room;

	for (int i = 0, n = rows->nrows; i < n; i++)
	{
		const char *value = rows->fields[i] + LENGTH_SIZE;
		int64_t length = load_big_endian(rows->fields[i], LENGTH_SIZE);

		has_nulls |= nulls[i] = length == NULL_LENGTH;
		lengths[i] = length = length == NULL_LENGTH ? 0 : length;
		hwc_copy_bytes(to, value, (size_t) length);
		to += length;
		rows->fields[i] = value + length;
	}
	column->bytes = room;
	column->string_bytes = (size_t) (to - room);
	if (!has_nulls)
		column->nulls = NULL;
}
