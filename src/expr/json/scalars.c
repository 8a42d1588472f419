/*
 * scalars.c
 *	  Numbers, strings and times as items of json or jsonb.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/json.h"
#include "utils/uuid.h"

#include "expr/functions/time_zone.h"
#include "expr/json/json.h"
#include "types/decimal.h"

/* The days, from 2000-01-01, whose year has four digits in every zone */
#define FIRST_PLAIN_DAY (-730000)
#define LAST_PLAIN_DAY 2921000

#define MAX_TIME_BYTES sizeof("2000-01-01T00:00:00.000000+00:00:00")
#define MAX_ESCAPE_BYTES (sizeof("\\u0000") - 1)

static const char hex_digits[] = "0123456789abcdef";

static inline HwcJsonItem
item_between(const char *start, const char *end, uint32 type)
{
	return (HwcJsonItem){.data = start, .size = (uint32) (end - start), .type = type};
}

static HwcJsonItem
copied_item(const char *data, Size size, uint32 type, const HwcJsonRoom *room)
{
	char *copy = hwc_json_alloc(room, size);

	return copy ? item_between(memcpy(copy, data, size), copy + size, type) : hwc_json_declined;
}

static inline bool
needs_escape(char c)
{
	return (uint8) c < ' ' || c == '"' || c == '\\';
}

/* The same for any of eight bytes.  Subtracting borrows from those that are below a bound. */
static inline bool
any_needs_escape(uint64 bytes)
{
	const uint64 ones = UINT64CONST(0x0101010101010101);
	uint64 borrows =
		(bytes - ones * ' ') | ((bytes ^ ones * '"') - ones) | ((bytes ^ ones * '\\') - ones);

	return (borrows & ~bytes & ones << 7) != 0;
}

static inline Size
count_escapes(HwcText text)
{
	Size count = 0;
	Size at = 0;

	while (at + sizeof(uint64) <= text.size &&
		   !any_needs_escape(HWC_LOAD_AS(uint64, text.data + at)))
		at += sizeof(uint64);
	for (; at < text.size; at++)
		count += needs_escape(text.data[at]);
	return count;
}

static char *
write_escape(char *to, char c)
{
	static const char special[] = "\b\f\n\r\t\"\\";
	const char *found = memchr(special, c, sizeof(special) - 1);

	*to++ = '\\';
	if (found)
	{
		*to++ = "bfnrt\"\\"[found - special];
		return to;
	}
	*to++ = 'u';
	for (int shift = 12; shift >= 0; shift -= 4)
		*to++ = hex_digits[c >> shift & 0xF];
	return to;
}

char *
hwc_json_write_escaped(char *to, HwcText text)
{
	if (likely(count_escapes(text) == 0))
	{
		hwc_copy_bytes(to, text.data, text.size);
		return to + text.size;
	}
	for (const char *c = text.data; c < text.data + text.size; c++)
		if (needs_escape(*c))
			to = write_escape(to, *c);
		else
			*to++ = *c;
	return to;
}

HwcJsonItem
hwc_json_string(HwcText text, HwcJsonFormat format, const HwcJsonRoom *room)
{
	Size escapes = format == HWC_JSON ? count_escapes(text) : 0;
	char *start;

	if (likely(escapes == 0))
		return item_between(text.data, text.data + text.size, JENTRY_ISSTRING);
	if ((start = hwc_json_alloc(room, text.size + escapes * MAX_ESCAPE_BYTES)) == NULL)
		return hwc_json_declined;
	return item_between(start, hwc_json_write_escaped(start, text), JENTRY_ISSTRING);
}

char *
hwc_json_write_decimal(char *to, int64 value, int scale)
{
	uint64 magnitude = value < 0 ? -(uint64) value : (uint64) value;
	char digits[MAXINT8LEN];
	int count;
	int whole;

	*to = '-';
	to += value < 0;
	if (scale == 0)
		return to + pg_ulltoa_n(magnitude, to);

	count = pg_ulltoa_n(magnitude, digits);
	whole = Max(count - scale, 0);
	*to = '0';
	hwc_copy_bytes(to, digits, whole);
	to += Max(whole, 1);
	*to++ = '.';
	for (int zeros = scale - count; zeros > 0; zeros--)
		*to++ = '0';
	hwc_copy_bytes(to, digits + whole, count - whole);
	return to + count - whole;
}

HwcJsonItem
hwc_json_decimal(int64 value, int scale, HwcJsonFormat format, const HwcJsonRoom *room)
{
	char *start;

	if (format == HWC_JSONB)
	{
		start = DatumGetPointer(hwc_decimal_to_numeric(value, scale, room->scratch));
		return item_between(start, start + VARSIZE(start), JENTRY_ISNUMERIC);
	}
	start = hwc_scratch_alloc(room->scratch, MAXINT8LEN + scale + 1);
	return item_between(start, hwc_json_write_decimal(start, value, scale), JENTRY_ISNUMERIC);
}

HwcJsonItem
hwc_json_number(const char *printed, HwcJsonFormat format, const HwcJsonRoom *room)
{
	bool is_finite = strpbrk(printed, "Nn") == NULL;
	HwcJsonItem item;
	char *numeric;

	if (format == HWC_JSON || !is_finite)
		return copied_item(printed, strlen(printed), is_finite ? JENTRY_ISNUMERIC : JENTRY_ISSTRING,
						   room);
	numeric = DatumGetPointer(DirectFunctionCall3(numeric_in, CStringGetDatum(printed),
												  ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
	item = copied_item(numeric, VARSIZE(numeric), JENTRY_ISNUMERIC, room);
	pfree(numeric);
	return item;
}

HwcJsonItem
hwc_json_uuid(const uint8 *bytes, const HwcJsonRoom *room)
{
	char *start = hwc_scratch_alloc(room->scratch, 2 * UUID_LEN + 4);
	char *to = start;

#pragma GCC unroll 16
	for (int b = 0; b < UUID_LEN; b++)
	{
		if (b == 4 || b == 6 || b == 8 || b == 10)
			*to++ = '-';
		*to++ = hex_digits[bytes[b] >> 4];
		*to++ = hex_digits[bytes[b] & 0xF];
	}
	return item_between(start, to, JENTRY_ISSTRING);
}

static inline char *
write_digits(char *to, uint32 value, int width)
{
	for (int d = width - 1; d >= 0; d--, value /= 10)
		to[d] = (char) ('0' + value % 10);
	return to + width;
}

static inline char *
write_field(char *to, char separator, uint32 value)
{
	*to = separator;
	return write_digits(to + 1, value, 2);
}

static char *
write_date(char *to, int64 days)
{
	int year;
	int month;
	int day;

	j2date((int) days + POSTGRES_EPOCH_JDATE, &year, &month, &day);
	return write_field(write_field(write_digits(to, year, 4), '-', month), '-', day);
}

static inline char *
write_hours_and_minutes(char *to, char separator, uint32 seconds)
{
	return write_field(write_field(to, separator, seconds / SECS_PER_HOUR), ':',
					   seconds / SECS_PER_MINUTE % MINS_PER_HOUR);
}

static char *
write_timestamp(char *to, int64 time)
{
	int64 days = hwc_floor_divide(time, USECS_PER_DAY);
	uint32 seconds = (time - days * USECS_PER_DAY) / USECS_PER_SEC;
	uint32 fraction = (time - days * USECS_PER_DAY) % USECS_PER_SEC;

	to = write_hours_and_minutes(write_date(to, days), 'T', seconds);
	to = write_field(to, ':', seconds % SECS_PER_MINUTE);
	if (fraction == 0)
		return to;
	*to = '.';
	to = write_digits(to + 1, fraction, MAX_TIMESTAMP_PRECISION);
	while (to[-1] == '0')
		to--;
	return to;
}

static char *
write_offset(char *to, int64 offset)
{
	uint32 seconds = (offset < 0 ? -offset : offset) / USECS_PER_SEC;

	to = write_hours_and_minutes(to, offset < 0 ? '-' : '+', seconds);
	return seconds % SECS_PER_MINUTE == 0 ? to : write_field(to, ':', seconds % SECS_PER_MINUTE);
}

/* Core raises an error for some finite times, which are all far from the plain ones. */
static HwcJsonItem
remote_time(Oid type, Datum value, const HwcJsonRoom *room)
{
	char printed[MAXDATELEN + 1];

	if (type != DATEOID && !TIMESTAMP_NOT_FINITE(DatumGetTimestamp(value)))
		return hwc_json_declined;
	JsonEncodeDateTime(printed, value, type, NULL);
	return copied_item(printed, strlen(printed), JENTRY_ISSTRING, room);
}

void
hwc_json_times(Oid type, const HwcColumn *column, int n, const HwcJsonRoom *room,
			   HwcJsonItem *items)
{
	int64 unit = type == DATEOID ? 1 : USECS_PER_DAY;
	HwcRowNumber rows[HWC_BATCH_ROWS];
	int64 times[HWC_BATCH_ROWS];
	int count = 0;

	for (int i = 0; i < n; i++)
	{
		int64 time = (int64) column->values[i];

		if (hwc_is_null(column, i))
			continue;
		rows[count] = i;
		times[count] = time;
		if (likely(time >= FIRST_PLAIN_DAY * unit && time <= LAST_PLAIN_DAY * unit))
			items[rows[count++]] = hwc_json_declined;
		else
			items[i] = remote_time(type, column->values[i], room);
	}
	if (count == 0 ||
		(type == TIMESTAMPTZOID && !hwc_zone_to_local(session_timezone, times, count)))
		return;

	for (int t = 0; t < count; t++)
	{
		int64 offset = times[t] - (int64) column->values[rows[t]];
		char *start = hwc_scratch_alloc(room->scratch, MAX_TIME_BYTES);
		char *to = type == DATEOID ? write_date(start, times[t]) : write_timestamp(start, times[t]);

		/* A POSIX zone may be so far from UTC that its hours take three digits. */
		if (offset > -USECS_PER_DAY && offset < USECS_PER_DAY)
			items[rows[t]] = item_between(
				start, type == TIMESTAMPTZOID ? write_offset(to, offset) : to, JENTRY_ISSTRING);
	}
}
