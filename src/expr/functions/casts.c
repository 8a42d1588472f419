/*
 * casts.c
 *	  Kernels for casts from and to text, which core makes through input and output functions.
 *
 * They read only the plainest spelling of each type, which means the same in every version and
 * under every setting.  Spaces, exponents, underscores and other bases are left to core.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/uuid.h"

#include "expr/json/json.h"
#include "types/decimal.h"

/* So many always fit an int64. */
#define MAX_DIGITS 18

#define UUID_CHARACTERS 36
#define ISO_DATE_CHARACTERS 10

/* The labels that a call remembers.  Those of one enum mostly have consecutive even OIDs. */
#define LABEL_SLOTS 64

typedef struct Number
{
	int64 magnitude;
	int scale;
	bool negative;
	bool has_point;
} Number;

/* Appends the digits from "at" on to the value, and returns where they end. */
static inline const char *
read_digits(const char *at, const char *end, uint64 *value)
{
	for (; at < end && (uint8) (*at - '0') <= 9; at++)
		*value = *value * 10 + (*at - '0');
	return at;
}

/* Reads an optional minus sign, digits, and optionally a point and further digits. */
static inline bool
read_number(HwcText text, Number *number)
{
	const char *end = text.data + text.size;
	bool negative = text.size > 0 && text.data[0] == '-';
	const char *first = text.data + negative;
	uint64 magnitude = 0;
	const char *point = read_digits(first, end, &magnitude);
	bool has_point = point < end;

	if (point == first || end - first - has_point > MAX_DIGITS ||
		(has_point && (*point != '.' || read_digits(point + 1, end, &magnitude) < end)))
		return false;
	*number = (Number){.magnitude = (int64) magnitude,
					   .scale = (int) (end - point) - has_point,
					   .negative = negative,
					   .has_point = has_point};
	return true;
}

static inline bool
read_integer(HwcCall *call, HwcText text, Datum *value)
{
	Number number;

	if (!read_number(text, &number) || number.has_point)
		return false;
	*value = Int64GetDatum(number.negative ? -number.magnitude : number.magnitude);
	return *value == hwc_sign_extend(*value, call->result_length);
}

/* If the digits and the power of ten are both exact, their quotient rounds as strtod() does. */
static inline bool
read_double(HwcCall *call, HwcText text, Datum *value)
{
	Number number;
	double quotient;

	if (!read_number(text, &number) || number.magnitude > INT64CONST(1) << 53)
		return false;
	quotient = (double) number.magnitude / (double) hwc_powers_of_ten[number.scale];
	*value = Float8GetDatum(number.negative ? -quotient : quotient);
	return true;
}

static inline bool
read_real(HwcCall *call, HwcText text, Datum *value)
{
	Number number;
	float4 quotient;

	if (!read_number(text, &number) || number.magnitude > 1 << 24 || number.scale > 10)
		return false;
	quotient = (float4) number.magnitude / (float4) hwc_powers_of_ten[number.scale];
	*value = Float4GetDatum(number.negative ? -quotient : quotient);
	return true;
}

static inline bool
read_boolean(HwcCall *call, HwcText text, Datum *value)
{
	bool truth = text.size > 0 && text.data[0] == 't';

	/* Any beginning of either word will do. */
	*value = BoolGetDatum(truth);
	return text.size > 0 && text.size <= (truth ? strlen("true") : strlen("false")) &&
		   memcmp(text.data, truth ? "true" : "false", text.size) == 0;
}

/* YYYY-MM-DD, which no DateStyle affects */
static inline bool
read_date(HwcCall *call, HwcText text, Datum *value)
{
	const char *at = text.data;
	uint64 year = 0;
	uint64 month = 0;
	uint64 day = 0;

	if (text.size != ISO_DATE_CHARACTERS || read_digits(at, at + 4, &year) < at + 4 ||
		at[4] != '-' || read_digits(at + 5, at + 7, &month) < at + 7 || at[7] != '-' ||
		read_digits(at + 8, at + 10, &day) < at + 10)
		return false;
	if (year == 0 || month - 1 >= MONTHS_PER_YEAR ||
		day - 1 >= (uint64) day_tab[isleap(year)][month - 1])
		return false;
	*value = Int64GetDatum(date2j((int) year, (int) month, (int) day) - POSTGRES_EPOCH_JDATE);
	return true;
}

static const char hex_digits[] = "0123456789abcdef";

/* Where the two digits of each byte stand in a uuid's text */
static const uint8 uuid_places[UUID_LEN] = {0,	2,	4,	6,	9,	11, 14, 16,
											19, 21, 24, 26, 28, 30, 32, 34};

/* More than 15 for any other character. */
static inline uint32
hex_value(char character)
{
	uint32 digit = (uint8) character - (uint32) '0';
	uint32 letter = ((uint8) character | 0x20) - (uint32) 'a';

	return Min(digit <= 9 ? digit : UINT8_MAX, letter < 6 ? letter + 10 : UINT8_MAX);
}

static inline bool
read_uuid(HwcCall *call, HwcText text, Datum *value)
{
	const char *at = text.data;
	uint32 all_bits = 0;
	uint8 *bytes;

	if (text.size != UUID_CHARACTERS || at[8] != '-' || at[13] != '-' || at[18] != '-' ||
		at[23] != '-')
		return false;
	bytes = hwc_scratch_alloc(call->scratch, UUID_LEN);
	for (int b = 0; b < UUID_LEN; b++)
	{
		uint32 high = hex_value(at[uuid_places[b]]);
		uint32 low = hex_value(at[uuid_places[b] + 1]);

		all_bits |= high | low;
		bytes[b] = high << 4 | low;
	}
	*value = PointerGetDatum(bytes);
	return all_bits <= 15;
}

HWC_INLINE bool
read_rows(HwcCall *call, bool (*read)(HwcCall *, HwcText, Datum *))
{
	hwc_result_clear(call);
	for (int i = 0; i < call->n; i++)
	{
		HwcText text;

		if (!hwc_is_null(call->result, i) &&
			!(hwc_arg_text(call, 0, i, &text) && read(call, text, &call->result->values[i])))
			hwc_leave_to_core(call, i);
	}
	return true;
}

/* The variant is the result's type. */
static bool
from_text(HwcCall *call)
{
	switch (call->variant)
	{
		case FLOAT8OID:
			return read_rows(call, read_double);
		case FLOAT4OID:
			return read_rows(call, read_real);
		case BOOLOID:
			return read_rows(call, read_boolean);
		case DATEOID:
			return read_rows(call, read_date);
		case UUIDOID:
			return read_rows(call, read_uuid);
		default:
			return read_rows(call, read_integer);
	}
}

/* Core's results for single rows need the flat form, so the others then get that too. */
static bool
numeric_from_text(HwcCall *call)
{
	int128 *values = hwc_scratch_array(call->scratch, int128, call->n);
	uint8 *scales = hwc_scratch_array(call->scratch, uint8, call->n);

	for (int i = 0; i < call->n; i++)
	{
		Number number = {0};
		HwcText text;

		if (!hwc_is_null(call->result, i) &&
			!(hwc_arg_text(call, 0, i, &text) && read_number(text, &number)))
			hwc_leave_to_core(call, i);
		values[i] = number.negative ? -number.magnitude : number.magnitude;
		scales[i] = number.scale;
	}
	*call->result = hwc_column_scaled(values, scales, call->result->nulls, call->n, call->scratch);
	if (call->nleft > 0)
	{
		hwc_column_flatten(call->result, call->n, call->scratch);
		call->result->decimals = NULL;
	}
	return true;
}

static bool
integer_to_text(HwcCall *call)
{
	for (int i = 0; i < call->n; i++)
	{
		char digits[MAXINT8LEN + 1];

		if (!hwc_is_null(call->result, i))
			call->result->values[i] =
				hwc_make_text(call, (HwcText){digits, pg_lltoa(hwc_arg_ints(call, 0)[i], digits)});
	}
	return true;
}

static bool
uuid_to_text(HwcCall *call)
{
	for (int i = 0; i < call->n; i++)
	{
		const uint8 *bytes = (const uint8 *) DatumGetPointer(call->args[0]->values[i]);
		char *result;

		if (hwc_is_null(call->result, i))
			continue;
		result = hwc_scratch_alloc(call->scratch, VARHDRSZ + UUID_CHARACTERS);
		SET_VARSIZE(result, VARHDRSZ + UUID_CHARACTERS);
		memset(VARDATA(result), '-', UUID_CHARACTERS);
		for (int b = 0; b < UUID_LEN; b++)
		{
			VARDATA(result)[uuid_places[b]] = hex_digits[bytes[b] >> 4];
			VARDATA(result)[uuid_places[b] + 1] = hex_digits[bytes[b] & 15];
		}
		call->result->values[i] = PointerGetDatum(result);
	}
	return true;
}

/* 0 if the catalog has no such value. */
static Datum
label_of(const HwcCall *call, Oid value)
{
	HeapTuple tuple = SearchSysCache1(ENUMOID, ObjectIdGetDatum(value));
	const char *name;
	Datum label;

	if (!HeapTupleIsValid(tuple))
		return (Datum) 0;
	name = NameStr(((Form_pg_enum) GETSTRUCT(tuple))->enumlabel);
	label = hwc_make_text(call, (HwcText){name, strlen(name)});
	ReleaseSysCache(tuple);
	return label;
}

static bool
enum_to_text(HwcCall *call)
{
	Oid known[LABEL_SLOTS] = {InvalidOid};
	Datum labels[LABEL_SLOTS] = {0};

	for (int i = 0; i < call->n; i++)
	{
		Oid value = DatumGetObjectId(call->args[0]->values[i]);
		Size slot = (value / 2 + value % 2 * (LABEL_SLOTS / 2)) % LABEL_SLOTS;

		if (hwc_is_null(call->result, i))
			continue;
		if (known[slot] != value)
			labels[slot] = label_of(call, known[slot] = value);
		if ((call->result->values[i] = labels[slot]) == (Datum) 0)
			return false;
	}
	return true;
}

/* The variant is the format.  A json is its own text. */
static bool
json_to_text(HwcCall *call)
{
	HwcJsonRoom room = hwc_json_room_for_batch(call->scratch);

	for (int i = 0; i < call->n; i++)
	{
		Datum *result = &call->result->values[i];
		HwcText contents;

		if (hwc_is_null(call->result, i))
			continue;
		if (!hwc_arg_text(call, 0, i, &contents))
			*result = (Datum) 0;
		else if (call->variant == HWC_JSON)
			*result = call->args[0]->values[i];
		else
			*result = PointerGetDatum(hwc_jsonb_print(contents, &room));
		if (*result == (Datum) 0)
			hwc_leave_to_core(call, i);
	}
	return true;
}

static bool
is_text(Oid type)
{
	return type == TEXTOID || type == VARCHAROID;
}

static const HwcFunction *
reader_of(Oid type)
{
#define READER(type, read)                                                                         \
	{                                                                                              \
		.kernel = (read), .variant = (type), .flags = HWC_OFTEN_DECLINES                           \
	}
	static const HwcFunction readers[] = {
		READER(INT2OID, from_text),	  READER(INT4OID, from_text),
		READER(INT8OID, from_text),	  READER(FLOAT4OID, from_text),
		READER(FLOAT8OID, from_text), READER(BOOLOID, from_text),
		READER(DATEOID, from_text),	  READER(NUMERICOID, numeric_from_text),
		READER(UUIDOID, from_text)};
#undef READER

	for (Size r = 0; r < lengthof(readers); r++)
		if ((Oid) readers[r].variant == type)
			return &readers[r];
	return NULL;
}

static const HwcFunction *
writer_of(Oid type)
{
	static const HwcFunction of_integers = {.kernel = integer_to_text,
											.flags = HWC_NEVER_RAISES | HWC_PREFERS_LOOK_UP};
	static const HwcFunction of_enums = {.kernel = enum_to_text,
										 .flags = HWC_NEVER_RAISES | HWC_PREFERS_LOOK_UP};
	static const HwcFunction of_uuids = {.kernel = uuid_to_text, .flags = HWC_NEVER_RAISES};
	static const HwcFunction of_json = {.kernel = json_to_text, .variant = HWC_JSON};
	static const HwcFunction of_jsonb = {.kernel = json_to_text, .variant = HWC_JSONB};

	if (type == JSONOID || type == JSONBOID)
		return type == JSONOID ? &of_json : &of_jsonb;
	if (type == INT2OID || type == INT4OID || type == INT8OID)
		return &of_integers;
	if (type == UUIDOID)
		return &of_uuids;
	return type_is_enum(type) ? &of_enums : NULL;
}

const HwcFunction *
hwc_cast_kernel(const CoerceViaIO *cast)
{
	Oid from = getBaseType(exprType((Node *) cast->arg));

	if (is_text(from))
		return reader_of(cast->resulttype);
	return is_text(cast->resulttype) ? writer_of(from) : NULL;
}
