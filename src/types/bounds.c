/*
 * bounds.c
 *	  Maps values to order keys.  The keys are stored, so the mapping must not change.
 */
#include "postgres.h"

#include "port/pg_bswap.h"

#include "kernel/arith.h"
#include "kernel/bytes.h"
#include "types/bounds.h"
#include "types/decimal.h"

/* The weight in 8 bits, above 16 decimal digits in 54. */
static int64
numeric_key(Datum value)
{
	const int minus_infinity = 0xF;
	const int max_weight = 127;
	HwcNumericParts parts = hwc_numeric_parts(value);
	int64 key = 0;

	if (parts.special)
		return parts.special == minus_infinity ? PG_INT64_MIN : PG_INT64_MAX;
	if (parts.ndigits == 0 || parts.weight < -max_weight)
		return 0;
	for (int d = 0; d < 4 && parts.weight < max_weight; d++)
		key = key * 10000 +
			  (d < parts.ndigits ? HWC_LOAD_AS(int16, parts.digits + d * sizeof(int16)) : 0);
	key |= (int64) (Min(parts.weight, max_weight) + max_weight) << 54;
	return parts.negative ? -key : key;
}

/* The first eight bytes, as a signed integer in the same order. */
static int64
prefix_key(const char *bytes, Size size, bool padded)
{
	uint64 prefix = 0;

	while (padded && size > 0 && bytes[size - 1] == ' ')
		size--;
	memcpy(&prefix, bytes, Min(size, sizeof(prefix)));
	return (int64) pg_ntoh64(prefix) ^ PG_INT64_MIN;
}

/* Version 1 of the format has no keys for unsigned integers. */
bool
hwc_has_order_keys(const HwcType *type)
{
	return type->encoding == HWC_ENCODING_NATIVE && type->kind != HWC_KIND_UNSIGNED;
}

int64
hwc_order_key(const HwcType *type, int length, Datum value)
{
	const char *bytes = DatumGetPointer(value);

	if (!hwc_has_order_keys(type))
		return 0;
	if (type->kind == HWC_KIND_SIGNED)
		return (int64) value;
	if (type->kind == HWC_KIND_FLOAT)
		return hwc_float_order(length == sizeof(float4) ? DatumGetFloat4(value)
														: DatumGetFloat8(value));
	if (type->kind == HWC_KIND_NUMERIC)
		return numeric_key(value);
	if (length > 0)
		return prefix_key(bytes, length, false);
	return prefix_key(VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes), type->kind == HWC_KIND_PADDED);
}

HwcBounds
hwc_bounds_of(const HwcType *type, int length, const Datum *values, const bool *nulls, int n)
{
	HwcBounds bounds = {.min = PG_INT64_MAX, .max = PG_INT64_MIN};

	for (int i = 0; i < n; i++)
	{
		int64 key;

		bounds.has_nulls |= nulls[i];
		if (nulls[i])
			continue;
		key = hwc_order_key(type, length, values[i]);
		bounds.min = Min(bounds.min, key);
		bounds.max = Max(bounds.max, key);
	}
	return bounds;
}
