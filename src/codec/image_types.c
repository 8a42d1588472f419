/*
 * image_types.c
 *	  The types that an image stores as they are, and their order keys.
 *
 * An image is made without knowing who will read it.  So all other types are stored as
 * text, which means the same to every version of PostgreSQL.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "port/pg_bswap.h"
#include "utils/guc.h"
#include "utils/uuid.h"

#include "codec/image_types.h"
#include "kernel/arith.h"
#include "kernel/bytes.h"
#include "vector/decimal.h"

static const HwcStoredType stored_types[] = {
	{INT2OID, HWC_FORM_INTEGER, HWC_ORDER_INTEGER},
	{INT4OID, HWC_FORM_INTEGER, HWC_ORDER_INTEGER},
	{INT8OID, HWC_FORM_INTEGER, HWC_ORDER_INTEGER},
	{BOOLOID, HWC_FORM_INTEGER, HWC_ORDER_INTEGER},
	{TIMEOID, HWC_FORM_INTEGER, HWC_ORDER_INTEGER},
	{CHAROID, HWC_FORM_INTEGER, HWC_ORDER_NONE},
	{OIDOID, HWC_FORM_INTEGER, HWC_ORDER_NONE},
	{DATEOID, HWC_FORM_INTEGER, HWC_ORDER_DATE},
	{TIMESTAMPOID, HWC_FORM_INTEGER, HWC_ORDER_TIMESTAMP},
	{TIMESTAMPTZOID, HWC_FORM_INTEGER, HWC_ORDER_TIMESTAMPTZ},
	{FLOAT4OID, HWC_FORM_INTEGER, HWC_ORDER_FLOAT},
	{FLOAT8OID, HWC_FORM_INTEGER, HWC_ORDER_FLOAT},
	{NUMERICOID, HWC_FORM_DECIMAL, HWC_ORDER_NUMERIC},
	{TEXTOID, HWC_FORM_BYTES, HWC_ORDER_BYTES, true},
	{VARCHAROID, HWC_FORM_BYTES, HWC_ORDER_BYTES, true},
	{BPCHAROID, HWC_FORM_BYTES, HWC_ORDER_PADDED, true},
	{BYTEAOID, HWC_FORM_BYTES, HWC_ORDER_BYTES},
	{UUIDOID, HWC_FORM_BYTES, HWC_ORDER_BYTES},
	{InvalidOid, HWC_FORM_TEXT, HWC_ORDER_NONE, true},
};

const HwcStoredType *
hwc_stored_type(Oid type)
{
	const HwcStoredType *entry = stored_types;

	while (entry->type != type && OidIsValid(entry->type))
		entry++;
	return entry;
}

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

static int64
prefix_key(const char *bytes, Size size, bool padded)
{
	uint64 prefix = 0;

	while (padded && size > 0 && bytes[size - 1] == ' ')
		size--;
	memcpy(&prefix, bytes, Min(size, sizeof(prefix)));
	return (int64) pg_ntoh64(prefix) ^ PG_INT64_MIN;
}

int64
hwc_order_key(const HwcStoredType *type, Datum value)
{
	if (type->order == HWC_ORDER_FLOAT)
		return hwc_float_order(type->type == FLOAT4OID ? DatumGetFloat4(value)
													   : DatumGetFloat8(value));
	if (type->order == HWC_ORDER_NUMERIC)
		return numeric_key(value);
	if (type->type == UUIDOID)
		return prefix_key(DatumGetPointer(value), UUID_LEN, false);
	if (type->form == HWC_FORM_BYTES)
		return prefix_key(VARDATA_ANY(DatumGetPointer(value)),
						  VARSIZE_ANY_EXHDR(DatumGetPointer(value)),
						  type->order == HWC_ORDER_PADDED);
	return type->order == HWC_ORDER_NONE ? 0 : (int64) value;
}

void
hwc_pin_setting(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

int
hwc_pin_output_settings(void)
{
	int level = NewGUCNestLevel();

	hwc_pin_setting("search_path", "pg_catalog, pg_temp");
	hwc_pin_setting("timezone", "GMT");
	hwc_pin_setting("datestyle", "ISO");
	hwc_pin_setting("intervalstyle", "postgres");
	hwc_pin_setting("extra_float_digits", "3");
	hwc_pin_setting("bytea_output", "hex");
	return level;
}
