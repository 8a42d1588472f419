/*
 * serialize.c
 *	  Writes a column with no more bytes than its values have in a tuple.
 *
 *	 column = header, a bit for each row if any is NULL, values
 *
 * A by-value type is an array of its own width, which is used in place if that is a
 * Datum's.  By-reference values lie end to end without the NULLs.  As in a heap tuple,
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

typedef struct Header
{
	bool has_nulls;
} Header;

/* The offset of the values. */
static Size
values_offset(bool has_nulls, int n)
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

static inline bool
is_short_varlena(const char *value, HwcStorage type)
{
	return type.length == -1 && hwc_is_short(value);
}

/* Where a by-reference value starts if the one before it ends at "end". */
static inline uintptr_t
value_start(uintptr_t end, const char *value, HwcStorage type)
{
	return type.length == -1 && VARATT_IS_1B(value) ? end : TYPEALIGN(type.align, end);
}

Size
hwc_serialized_size(const HwcColumn *column, HwcStorage type, int n)
{
	Size size = values_offset(column->nulls != NULL, n);

	if (type.by_value)
		return MAXALIGN(size + (Size) type.length * n);
	for (int i = 0; i < n; i++)
	{
		const char *value = DatumGetPointer(column->values[i]);

		if (hwc_is_null(column, i))
			continue;
		if (likely(is_short_varlena(value, type)))
			size += VARSIZE_1B(value);
		else
			size = value_start(size, value, type) + hwc_value_size(column->values[i], type);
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

static void
write_by_reference(HwcColumn column, HwcStorage type, int n, char *to)
{
	for (int i = 0; i < n; i++)
	{
		const char *value = DatumGetPointer(column.values[i]);
		Size size;

		if (hwc_is_null(&column, i))
			continue;
		if (likely(is_short_varlena(value, type)))
			size = VARSIZE_1B(value);
		else
		{
			size = hwc_value_size(column.values[i], type);
			while ((uintptr_t) to != value_start((uintptr_t) to, value, type))
				*to++ = 0;
		}
		hwc_copy_bytes(to, value, size);
		to += size;
	}
}

static void
read_by_reference(const char *from, HwcStorage type, int n, HwcColumn column)
{
	for (int i = 0; i < n; i++)
	{
		if (hwc_is_null(&column, i))
			column.values[i] = (Datum) 0;
		else if (likely(is_short_varlena(from, type)))
		{
			column.values[i] = PointerGetDatum(from);
			from += VARSIZE_1B(from);
		}
		else
		{
			column.values[i] = (Datum) value_start((uintptr_t) from, from, type);
			from = DatumGetPointer(column.values[i]) + hwc_value_size(column.values[i], type);
		}
	}
}

void
hwc_serialize_column(const HwcColumn *column, HwcStorage type, int n, char *to)
{
	*(Header *) to = (Header){.has_nulls = column->nulls != NULL};
	if (column->nulls)
		pack_nulls(column->nulls, n, (uint8 *) to + sizeof(Header));
	to += values_offset(column->nulls != NULL, n);

	if (!type.by_value)
		write_by_reference(*column, type, n, to);
	else if (type.length == sizeof(Datum))
		memcpy(to, column->values, sizeof(Datum) * n);
	else if (type.length == sizeof(int32))
		narrow(column->values, n, sizeof(int32), to);
	else if (type.length == sizeof(int16))
		narrow(column->values, n, sizeof(int16), to);
	else
		narrow(column->values, n, sizeof(int8), to);
}

HwcColumn
hwc_deserialize_column(char *from, HwcStorage type, int n, HwcScratch *scratch)
{
	Header header = *(Header *) from;
	HwcColumn column = {0};

	if (header.has_nulls)
		column.nulls = unpack_nulls((uint8 *) from + sizeof(Header), n, scratch);
	from += values_offset(header.has_nulls, n);
	if (type.by_value && type.length == sizeof(Datum))
	{
		column.values = (Datum *) from;
		return column;
	}

	column.values = hwc_scratch_array(scratch, Datum, n);
	if (!type.by_value)
		read_by_reference(from, type, n, column);
	else if (type.length == sizeof(int32))
		widen(from, n, sizeof(int32), column.values);
	else if (type.length == sizeof(int16))
		widen(from, n, sizeof(int16), column.values);
	else
		widen(from, n, sizeof(int8), column.values);
	return column;
}
