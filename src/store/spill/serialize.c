/*
 * serialize.c
 *	  Writes a column in about as many bytes as its values have in a tuple, or fewer.
 *
 *	 column		= header, a bit for each row if any is NULL, body
 *	 flat		= values
 *	 constant	= one value
 *	 dictionary = codes, the values of the entries that the rows use
 *	 narrow		= integers
 *	 wide		= scales, integers
 *
 * Each array is MAXALIGNed.  Codes and integers are as narrow as all of them allow.
 *
 * The values of a by-value type are an array of its own width, which is used in place if
 * that is a Datum's.  By-reference values lie end to end without the NULLs.  As in a heap tuple,
 * they are aligned unless they have a one-byte header, and padding is zero, which no
 * such header is.
 *
 * The codec's frames would be smaller, but they check their input and rebuild every
 * string, which costs too much for rows that mostly stay in memory.
 */
#include "postgres.h"

#include "kernel/bytes.h"
#include "store/spill/serialize.h"

#define ONE_IN_EACH_BYTE UINT64CONST(0x0101010101010101)

/* A dictionary with more entries than this for each row is unlikely to have repeats to save. */
#define MAX_ENTRIES_PER_ROW 16

typedef enum Form
{
	FLAT,
	CONSTANT,
	DICTIONARY,
	NARROW,
	WIDE
} Form;

typedef struct Header
{
	uint8 form;
	bool has_nulls;
	uint8 width; /* of a code or an integer, in bytes */
	uint8 scale; /* of narrow integers */
	uint16 nvalues;
} Header;

struct HwcSerializer
{
	Header header;
	HwcStorage type;
	int n;
	const bool *nulls;
	HwcColumn values; /* flat: the rows, or a dictionary's entries */
	const HwcCode *codes;
	const HwcDecimals *decimals;
};

static Size
body_offset(bool has_nulls, int n)
{
	return MAXALIGN(sizeof(Header) + (has_nulls ? (n + 7) / 8 : 0));
}

/* The product gathers the low bits of eight bytes in its top byte. */
static void
pack_nulls(const bool *nulls, int n, uint8 *bits)
{
	for (int i = 0; i < n; i += 8)
	{
		uint64 eight = 0;

		if (likely(n - i >= 8))
			eight = HWC_LOAD_AS(uint64, nulls + i);
		else
			memcpy(&eight, nulls + i, n - i);
		bits[i / 8] = (uint8) (eight * UINT64CONST(0x0102040810204080) >> 56);
	}
}

/* Byte k keeps bit k, and the sum carries that into the byte's top bit. */
static bool *
unpack_nulls(const uint8 *bits, int n, HwcScratch *scratch)
{
	bool *nulls = hwc_scratch_array(scratch, bool, TYPEALIGN(8, n));

	for (int i = 0; i < n; i += 8)
	{
		uint64 spread = bits[i / 8] * ONE_IN_EACH_BYTE & UINT64CONST(0x8040201008040201);

		HWC_STORE_AS(uint64, nulls + i, (spread + 0x7F * ONE_IN_EACH_BYTE) >> 7 & ONE_IN_EACH_BYTE);
	}
	return nulls;
}

/*
 * The loops over by-reference values are compiled a second time for the usual case, a varlena
 * column without NULLs.  The macro passes its properties as constants.
 */
static inline bool
is_plain_varlenas(HwcColumn column, HwcStorage type)
{
	return type.length == -1 && column.nulls == NULL;
}

#define PLAIN_VARLENAS(column, type)                                                               \
	(HwcColumn){.values = (column).values}, (HwcStorage)                                           \
	{                                                                                              \
		.length = -1, .align = (type).align                                                        \
	}

HWC_INLINE Size
measure_by_reference(HwcColumn column, HwcStorage type, int n)
{
	Size size = 0;

	for (int i = 0; i < n; i++)
	{
		const char *value = DatumGetPointer(column.values[i]);

		if (hwc_is_null(&column, i))
			continue;
		if (likely(hwc_is_short_varlena(value, type)))
			size += VARSIZE_1B(value);
		else
			size = hwc_value_start(size, value, type) + hwc_value_size(column.values[i], type);
	}
	return MAXALIGN(size);
}

HWC_INLINE void
narrow(const Datum *restrict values, int n, int length, char *restrict to)
{
#pragma GCC unroll 4
	for (int i = 0; i < n; i++)
		hwc_store_int(to + (Size) i * length, (int64) values[i], length);
}

HWC_INLINE void
widen(const char *restrict from, int n, int length, Datum *restrict values)
{
#pragma GCC unroll 4
	for (int i = 0; i < n; i++)
		values[i] = (Datum) hwc_load_int(from + (Size) i * length, length);
}

HWC_INLINE void
write_by_reference(HwcColumn column, HwcStorage type, int n, char *to)
{
	for (int i = 0; i < n; i++)
	{
		const char *value = DatumGetPointer(column.values[i]);
		Size size;

		if (hwc_is_null(&column, i))
			continue;
		if (likely(hwc_is_short_varlena(value, type)))
			size = VARSIZE_1B(value);
		else
		{
			size = hwc_value_size(column.values[i], type);
			while ((uintptr_t) to != hwc_value_start((uintptr_t) to, value, type))
				*to++ = 0;
		}
		hwc_copy_bytes(to, value, size);
		to += size;
	}
}

HWC_INLINE void
read_by_reference(const char *from, HwcColumn column, HwcStorage type, int n)
{
	for (int i = 0; i < n; i++)
	{
		if (hwc_is_null(&column, i))
			column.values[i] = (Datum) 0;
		else if (likely(hwc_is_short_varlena(from, type)))
		{
			column.values[i] = PointerGetDatum(from);
			from += VARSIZE_1B(from);
		}
		else
		{
			column.values[i] = (Datum) hwc_value_start((uintptr_t) from, from, type);
			from =
				(char *) DatumGetPointer(column.values[i]) + hwc_value_size(column.values[i], type);
		}
	}
}

static Size
values_size(HwcColumn column, HwcStorage type, int n)
{
	if (is_plain_varlenas(column, type))
		return measure_by_reference(PLAIN_VARLENAS(column, type), n);
	return type.by_value ? MAXALIGN((Size) type.length * n) : measure_by_reference(column, type, n);
}

static void
write_values(HwcColumn column, HwcStorage type, int n, char *to)
{
	if (is_plain_varlenas(column, type))
		write_by_reference(PLAIN_VARLENAS(column, type), n, to);
	else if (!type.by_value)
		write_by_reference(column, type, n, to);
	else if (type.length == sizeof(Datum))
		memcpy(to, column.values, sizeof(Datum) * n);
	else if (type.length == sizeof(int32))
		narrow(column.values, n, sizeof(int32), to);
	else if (type.length == sizeof(int16))
		narrow(column.values, n, sizeof(int16), to);
	else
		narrow(column.values, n, sizeof(int8), to);
}

static Datum *
read_values(char *from, bool *nulls, HwcStorage type, int n, HwcScratch *scratch)
{
	HwcColumn column = {.nulls = nulls};

	if (type.by_value && type.length == sizeof(Datum))
		return (Datum *) from;

	column.values = hwc_scratch_array(scratch, Datum, n);
	if (is_plain_varlenas(column, type))
		read_by_reference(from, PLAIN_VARLENAS(column, type), n);
	else if (!type.by_value)
		read_by_reference(from, column, type, n);
	else if (type.length == sizeof(int32))
		widen(from, n, sizeof(int32), column.values);
	else if (type.length == sizeof(int16))
		widen(from, n, sizeof(int16), column.values);
	else
		widen(from, n, sizeof(int8), column.values);
	return column.values;
}

/*
 * Numbers the entries that the rows use from 0, and leaves out the others.  False if the
 * codes would cost more than they save.
 */
static bool
compact_dictionary(HwcSerializer *serializer, const HwcColumn *column, HwcScratch *scratch)
{
	const HwcDictionary *dictionary = column->dictionary;
	HwcStorage type = serializer->type;
	int n = serializer->n;
	int count = 0;
	HwcCode *new_codes; /* by old code; plus one, and 0 for an unused entry */
	HwcCode *codes;
	Datum *entries;

	if ((type.by_value && type.length <= (int) sizeof(HwcCode)) ||
		dictionary->count > MAX_ENTRIES_PER_ROW * n)
		return false;
	new_codes = hwc_scratch_array(scratch, HwcCode, dictionary->count);
	memset(new_codes, 0, sizeof(HwcCode) * dictionary->count);
	codes = hwc_scratch_array(scratch, HwcCode, n);
	entries = hwc_scratch_array(scratch, Datum, n / 2);

	for (int i = 0; i < n; i++)
	{
		HwcCode old = column->codes[i];

		codes[i] = 0;
		if (hwc_is_null(column, i))
			continue;
		if (new_codes[old] == 0)
		{
			if (count == n / 2)
				return false;
			entries[count++] = dictionary->entries[old];
			new_codes[old] = (HwcCode) count;
		}
		codes[i] = new_codes[old] - 1;
	}
	if (count == 0)
		return false;

	serializer->header.width = count <= PG_UINT8_MAX + 1 ? sizeof(uint8) : sizeof(HwcCode);
	serializer->header.nvalues = (uint16) count;
	serializer->values = (HwcColumn){.values = entries};
	serializer->codes = codes;
	return true;
}

static HwcColumn
read_dictionary(char *from, Header header, HwcStorage type, int n, HwcScratch *scratch)
{
	HwcDictionary *dictionary = hwc_scratch_array(scratch, HwcDictionary, 1);
	char *entries = from + MAXALIGN(header.width * n);
	HwcCode *codes = (HwcCode *) from;

	if (header.width == sizeof(uint8))
	{
		codes = hwc_scratch_array(scratch, HwcCode, n);
		for (int i = 0; i < n; i++)
			codes[i] = (uint8) from[i];
	}
	*dictionary =
		(HwcDictionary){.id = hwc_dictionary_id(),
						.count = header.nvalues,
						.entries = read_values(entries, NULL, type, header.nvalues, scratch)};
	return (HwcColumn){.dictionary = dictionary, .codes = codes};
}

/* 4, 8 or 16 bytes. */
static uint8
integer_width(const HwcDecimals *decimals, int n)
{
	bool beyond_32 = false;
	bool beyond_64 = false;

	if (decimals->narrow)
		for (int i = 0; i < n; i++)
			beyond_32 |= decimals->narrow[i] != (int32) decimals->narrow[i];
	else
		for (int i = 0; i < n; i++)
		{
			beyond_32 |= decimals->wide[i] != (int32) decimals->wide[i];
			beyond_64 |= decimals->wide[i] != (int64) decimals->wide[i];
		}
	return beyond_64 ? sizeof(int128) : beyond_32 ? sizeof(int64) : sizeof(int32);
}

/* Narrow integers are stored as the values of an integer type are. */
static HwcStorage
integer_storage(Header header)
{
	return (HwcStorage){.length = header.width, .by_value = true, .align = header.width};
}

static void
write_wide(const HwcDecimals *decimals, int width, int n, char *to)
{
	memcpy(to, decimals->scales, n);
	to += MAXALIGN(n);
	if (width == sizeof(int128))
		memcpy(to, decimals->wide, sizeof(int128) * n);
	else
		for (int i = 0; i < n; i++)
			hwc_store_int(to + (Size) i * width, (int64) decimals->wide[i], width);
}

static HwcDecimals *
read_decimals(char *from, Header header, int n, HwcScratch *scratch)
{
	HwcDecimals *decimals = hwc_scratch_array(scratch, HwcDecimals, 1);

	if (header.form == NARROW)
	{
		*decimals = (HwcDecimals){
			.narrow = (int64 *) read_values(from, NULL, integer_storage(header), n, scratch),
			.scale = header.scale};
		return decimals;
	}

	*decimals =
		(HwcDecimals){.wide = hwc_scratch_array(scratch, int128, n), .scales = (uint8 *) from};
	from += MAXALIGN(n);
	if (header.width == sizeof(int128))
		memcpy(decimals->wide, from, sizeof(int128) * n);
	else
		for (int i = 0; i < n; i++)
			decimals->wide[i] = hwc_load_int(from + (Size) i * header.width, header.width);
	return decimals;
}

HwcSerializer *
hwc_serializer_create(HwcColumn column, HwcStorage type, int n, Size *size, HwcScratch *scratch)
{
	HwcSerializer *serializer = hwc_scratch_array(scratch, HwcSerializer, 1);
	Header *header = &serializer->header;

	*serializer = (HwcSerializer){
		.header.has_nulls = column.nulls != NULL, .type = type, .n = n, .nulls = column.nulls};
	if (column.values == NULL && column.dictionary == NULL)
	{
		header->form = column.decimals->narrow ? NARROW : WIDE;
		header->width = integer_width(column.decimals, n);
		header->scale = (uint8) column.decimals->scale;
		serializer->decimals = column.decimals;
	}
	else if (hwc_column_is_constant(&column))
	{
		header->form = CONSTANT;
		header->nvalues = 1;
		serializer->values = (HwcColumn){.values = unconstify(Datum *, column.dictionary->entries)};
	}
	else if (column.dictionary && compact_dictionary(serializer, &column, scratch))
		header->form = DICTIONARY;
	else
	{
		hwc_column_flatten(&column, n, scratch);
		header->form = FLAT;
		header->nvalues = (uint16) n;
		serializer->values = column;
	}

	*size = body_offset(header->has_nulls, n) + (header->form == WIDE ? MAXALIGN(n) : 0) +
			MAXALIGN(header->width * n) + values_size(serializer->values, type, header->nvalues);
	return serializer;
}

void
hwc_serialize_column(const HwcSerializer *serializer, char *to)
{
	Header header = serializer->header;
	int n = serializer->n;

	*(Header *) to = header;
	if (header.has_nulls)
		pack_nulls(serializer->nulls, n, (uint8 *) to + sizeof(Header));
	to += body_offset(header.has_nulls, n);

	switch ((Form) header.form)
	{
		case FLAT:
		case CONSTANT:
			write_values(serializer->values, serializer->type, header.nvalues, to);
			break;
		case DICTIONARY:
			for (int i = 0; i < n; i++)
				hwc_store_int(to + (Size) i * header.width, serializer->codes[i], header.width);
			write_values(serializer->values, serializer->type, header.nvalues,
						 to + MAXALIGN(header.width * n));
			break;
		case NARROW:
			write_values((HwcColumn){.values = (Datum *) serializer->decimals->narrow},
						 integer_storage(header), n, to);
			break;
		case WIDE:
			write_wide(serializer->decimals, header.width, n, to);
			break;
	}
}

HwcColumn
hwc_deserialize_column(char *from, HwcStorage type, int n, HwcScratch *scratch)
{
	Header header = *(Header *) from;
	char *body = from + body_offset(header.has_nulls, n);
	bool *nulls =
		header.has_nulls ? unpack_nulls((uint8 *) from + sizeof(Header), n, scratch) : NULL;
	HwcColumn column = {0};

	switch ((Form) header.form)
	{
		case FLAT:
			column.values = read_values(body, nulls, type, n, scratch);
			break;
		case CONSTANT:
			column = hwc_column_constant(*read_values(body, NULL, type, 1, scratch), scratch);
			break;
		case DICTIONARY:
			column = read_dictionary(body, header, type, n, scratch);
			break;
		case NARROW:
		case WIDE:
			column.decimals = read_decimals(body, header, n, scratch);
			break;
	}
	column.nulls = nulls;
	return column;
}
