/*
 * forms.c
 *	  Chooses the form of a column.
 *
 * Only built-in types have the same OID on every server, so all others go as text.
 * So do types with strings inside: their receive functions would take those to be
 * in the encoding of the reader's client.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "codec/forms.h"

typedef struct IntegerType
{
	Oid type;
	int64 low;
	int64 high;
	int64 infinity; /* its complement is minus infinity; 0 if there is none */
} IntegerType;

static const IntegerType integer_types[] = {
	{INT4OID, PG_INT32_MIN, PG_INT32_MAX},
	{INT8OID, PG_INT64_MIN, PG_INT64_MAX},
	{INT2OID, PG_INT16_MIN, PG_INT16_MAX},
	{BOOLOID, 0, 1},
	{CHAROID, PG_INT8_MIN, PG_INT8_MAX},
	{OIDOID, PG_INT32_MIN, PG_INT32_MAX},
	{FLOAT4OID, PG_INT32_MIN, PG_INT32_MAX},
	{FLOAT8OID, PG_INT64_MIN, PG_INT64_MAX},
	{DATEOID, DATETIME_MIN_JULIAN - POSTGRES_EPOCH_JDATE,
	 DATE_END_JULIAN - POSTGRES_EPOCH_JDATE - 1, DATEVAL_NOEND},
	{TIMEOID, 0, USECS_PER_DAY},
	{TIMESTAMPOID, MIN_TIMESTAMP, END_TIMESTAMP - 1, DT_NOEND},
	{TIMESTAMPTZOID, MIN_TIMESTAMP, END_TIMESTAMP - 1, DT_NOEND},
};

static const IntegerType *
integer_type(Oid type)
{
	for (int i = 0; i < (int) lengthof(integer_types); i++)
		if (integer_types[i].type == type)
			return &integer_types[i];
	return NULL;
}

static bool
is_string(Oid type)
{
	return type == TEXTOID || type == VARCHAROID || type == BPCHAROID;
}

bool
hwc_is_calendar_type(Oid type)
{
	return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

HwcForm
hwc_form_of(Oid type)
{
	Oid element;

	if (integer_type(type))
		return HWC_FORM_INTEGER;
	if (is_string(type))
		return HWC_FORM_BYTES;
	switch (type)
	{
		case NUMERICOID:
			return HWC_FORM_DECIMAL;
		case BYTEAOID:
		case UUIDOID:
			return HWC_FORM_BYTES;
		case INTERVALOID:
		case TIMETZOID:
		case INETOID:
		case CIDROID:
		case MACADDROID:
		case MACADDR8OID:
		case BITOID:
		case VARBITOID:
		case POINTOID:
		case BOXOID:
		case PG_LSNOID:
		case INT4RANGEOID:
		case INT8RANGEOID:
		case NUMRANGEOID:
		case DATERANGEOID:
		case TSRANGEOID:
		case TSTZRANGEOID:
			return HWC_FORM_BINARY;
		default:
			element = get_element_type(type);
			return OidIsValid(element) && get_array_type(element) == type && !is_string(element) &&
						   hwc_form_of(element) != HWC_FORM_TEXT
					   ? HWC_FORM_BINARY
					   : HWC_FORM_TEXT;
	}
}

bool
hwc_type_fits_in(HwcColumnType sender, HwcColumnType reader)
{
	Oid from = sender.type;
	Oid to = reader.type;

	if (reader.typmod >= 0 && reader.typmod != sender.typmod)
		return false;
	return from == to || (from == INT2OID && to == INT4OID) ||
		   ((from == INT2OID || from == INT4OID) && to == INT8OID) ||
		   (from == VARCHAROID && to == TEXTOID) || (from == TEXTOID && to == VARCHAROID);
}

HwcForm
hwc_form_between(HwcColumnType sender, HwcColumnType reader)
{
	sender.type = getBaseTypeAndTypmod(sender.type, &sender.typmod);
	return hwc_type_fits_in(sender, reader) ? hwc_form_of(reader.type) : HWC_FORM_TEXT;
}

bool
hwc_integers_are_valid(Oid type, const int64 *values, int n)
{
	IntegerType limits = *integer_type(type);
	uint64 span = (uint64) limits.high - (uint64) limits.low;

	for (int i = 0; i < n && span < PG_UINT64_MAX; i++)
		if (unlikely((uint64) values[i] - (uint64) limits.low > span) &&
			(limits.infinity == 0 ||
			 (values[i] != limits.infinity && values[i] != ~limits.infinity)))
			return false;
	return true;
}
