/*
 * rows.c
 *	  Converts between columns and packed rows.
 *
 * By-value fields are accessed with memcpy and need no alignment.  By-reference
 * values are handed to core in place, so they get their type's.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "kernel/cpu.h"
#include "store/rows/field_dictionary.h"
#include "store/rows/rows.h"
#include "types/decimal.h"

#define NULL_BYTES(nfields) (((nfields) + 7) / 8)

#define BATCH_VALUES 32768

#define MAX_NARROW_FIELDS 16
#define WIDE_BLOCK_ROWS 32

/* The dictionaries of one layout together take this share of work_mem at most. */
#define DICTIONARIES_SHARE 16

/* The top two bits of a reference say what the others are.  A NULL's reference is 0. */
typedef enum Reference
{
	OFFSET_OF_VALUE,
	CODE,
	OFFSET_OF_DECIMAL, /* a byte for the scale, one for the size, and an int64 or an int128 */
	SMALL_DECIMAL	   /* the scale, and below it a signed integer of SMALL_BITS */
} Reference;

#define REFERENCE_BITS 30
#define MAKE_REFERENCE(kind, rest) ((uint32) (kind) << REFERENCE_BITS | (rest))
#define KIND_OF(reference) ((Reference) ((reference) >> REFERENCE_BITS))
#define REST_OF(reference) ((reference) & ((1U << REFERENCE_BITS) - 1))

/* One in so many rows may be flat, and still be read in the form of the others. */
#define FLAT_SHARE 4

#define DECIMAL_HEADER 2
#define SMALL_BITS 27
#define SMALL_SCALES (1 << (REFERENCE_BITS - SMALL_BITS))

/* How far ahead of a walk through rows their memory is asked for, and how much of it for each. */
#define PREFETCH_DISTANCE 2048
#define MAX_PREFETCHED_BYTES 512

StaticAssertDecl(MaxAllocSize < (Size) 1 << REFERENCE_BITS, "an offset must fit a reference");

int
hwc_rows_per_batch(int ncolumns)
{
	int per_line = HWC_CACHE_LINE / sizeof(Datum);

	if (ncolumns <= BATCH_VALUES / HWC_BATCH_ROWS)
		return HWC_BATCH_ROWS;

	/* An odd number of lines keeps the columns out of each other's cache sets. */
	return ((Max(BATCH_VALUES / ncolumns / per_line, 2) - 1) | 1) * per_line;
}

void
hwc_layout_init(HwcRowLayout *layout, const HwcStorage *types, int nfields, int header_size)
{
	uint32 offset = header_size;
	int nvariable = 0;

	*layout = (HwcRowLayout){.nfields = nfields, .align = 4, .context = CurrentMemoryContext};
	layout->fields = palloc0(sizeof(HwcRowField) * nfields);
	for (int f = 0; f < nfields; f++)
	{
		layout->fields[f].type = types[f];
		nvariable += types[f].length < 0;
		if (!types[f].by_value)
			layout->align = Max(layout->align, types[f].align);
	}
	layout->variable = nvariable > 0;
	if (layout->variable)
	{
		layout->dictionary_bytes = (Size) work_mem * 1024 / DICTIONARIES_SHARE / nvariable;
		layout->size_offset = offset;
		offset += sizeof(uint32);
	}
	for (int f = 0; f < nfields; f++)
	{
		if (!types[f].by_value && types[f].length > 0)
			offset = TYPEALIGN(types[f].align, offset);
		layout->fields[f].offset = offset;
		offset += types[f].length > 0 ? (uint32) types[f].length : sizeof(uint32);
	}
	layout->nulls_offset = offset;
	offset += NULL_BYTES(nfields);
	layout->fixed_size = layout->variable ? offset : TYPEALIGN(layout->align, Max(offset, 1));
}

Size
hwc_layout_memory(const HwcRowLayout *layout)
{
	int count = 0;

	for (int f = 0; f < layout->nfields; f++)
		count += layout->fields[f].dictionary != NULL;
	return count * hwc_field_dictionary_size(layout->dictionary_bytes);
}

Size
hwc_layout_memory_limit(const HwcRowLayout *layout)
{
	int count = 0;

	for (int f = 0; f < layout->nfields && !layout->shared; f++)
		count += layout->fields[f].type.length < 0;
	return count * hwc_field_dictionary_size(layout->dictionary_bytes);
}

/* Rows are visited once for each field, so wide ones are taken in blocks that stay in the cache. */
static inline int
block_rows(const HwcRowLayout *layout)
{
	return layout->nfields > MAX_NARROW_FIELDS ? WIDE_BLOCK_ROWS : HWC_BATCH_ROWS;
}

static inline void
check_size(Size size)
{
	if (unlikely(size > MaxAllocSize))
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("row is too big: size %zu, maximum size %zu", size, (Size) MaxAllocSize)));
}

/* Where a row that takes "end" bytes so far ends once it has this value too. */
HWC_INLINE uint32
end_after_value(uint32 end, Datum value, HwcStorage type)
{
	Size size;

	/* Short values need no alignment, and add too little to overflow the size. */
	if (likely(hwc_is_short_varlena(DatumGetPointer(value), type)))
		return end + VARSIZE_1B(DatumGetPointer(value));
	size = hwc_value_start(end, DatumGetPointer(value), type) + hwc_value_size(value, type);
	check_size(size);
	return size;
}

/* The code that each selected row of a dictionary column gets in this field, or HWC_NO_CODE. */
static void
find_codes(const HwcRowLayout *layout, HwcRowField *field, const HwcColumn *column,
		   const HwcRowNumber *selection, int n, HwcCode *codes)
{
	if (field->dictionary == NULL && !layout->shared)
		field->dictionary =
			hwc_field_dictionary_create(field->type, layout->dictionary_bytes, layout->context);
	if (field->dictionary)
		hwc_field_dictionary_translate(field->dictionary, column, selection, n, codes);
	else
		for (int i = 0; i < n; i++)
			codes[i] = HWC_NO_CODE;
}

static inline Datum
entry_at(const HwcColumn *column, int row)
{
	return column->dictionary->entries[column->codes[row]];
}

static inline bool
is_small(int64 value, int scale)
{
	return (uint64) value + (1 << (SMALL_BITS - 1)) < 1 << SMALL_BITS && scale < SMALL_SCALES;
}

static inline uint32
small_reference(int64 value, int scale)
{
	return MAKE_REFERENCE(SMALL_DECIMAL, scale << SMALL_BITS | (value & ((1 << SMALL_BITS) - 1)));
}

static inline int64
small_value(uint32 reference)
{
	return (int32) (reference << (32 - SMALL_BITS)) >> (32 - SMALL_BITS);
}

/* The bytes that a decimal takes beside its reference. */
static inline uint32
decimal_size(const HwcDecimals *decimals, int row)
{
	if (decimals->narrow)
		return is_small(decimals->narrow[row], decimals->scale) ? 0
																: DECIMAL_HEADER + sizeof(int64);
	if (decimals->wide[row] != (int64) decimals->wide[row])
		return DECIMAL_HEADER + sizeof(int128);
	return is_small((int64) decimals->wide[row], decimals->scales[row])
			   ? 0
			   : DECIMAL_HEADER + sizeof(int64);
}

static void
measure_variable(const HwcRowLayout *layout, HwcRowField *field, HwcColumn column,
				 const HwcRowNumber *selection, int n, uint32 *sizes)
{
	HwcStorage type = field->type;
	HwcCode codes[HWC_BATCH_ROWS];

	if (likely(column.values != NULL))
	{
		for (int i = 0; i < n; i++)
			if (!hwc_is_null(&column, selection[i]))
				sizes[i] = end_after_value(sizes[i], column.values[selection[i]], type);
	}
	else if (column.dictionary)
	{
		find_codes(layout, field, &column, selection, n, codes);
		for (int i = 0; i < n; i++)
			if (codes[i] == HWC_NO_CODE && !hwc_is_null(&column, selection[i]))
				sizes[i] = end_after_value(sizes[i], entry_at(&column, selection[i]), type);
	}
	else
	{
		HwcDecimals decimals = *column.decimals;

		for (int i = 0; i < n; i++)
			if (!hwc_is_null(&column, selection[i]))
				sizes[i] += decimal_size(&decimals, selection[i]);
	}
}

static void
measure_block(const HwcRowLayout *layout, const HwcColumn *columns, const HwcRowNumber *selection,
			  int n, uint32 *sizes)
{
	uint32 largest = 0;

	for (int i = 0; i < n; i++)
		sizes[i] = layout->fixed_size;
	if (!layout->variable)
		return;

	for (int f = 0; f < layout->nfields; f++)
		if (layout->fields[f].type.length < 0)
			measure_variable(layout, &layout->fields[f], columns[f], selection, n, sizes);
	for (int i = 0; i < n; i++)
	{
		largest = Max(largest, sizes[i]);
		sizes[i] = TYPEALIGN(layout->align, sizes[i]);
	}
	check_size(largest);
}

void
hwc_rows_measure(const HwcRowLayout *layout, const HwcColumn *columns,
				 const HwcRowNumber *selection, int n, uint32 *sizes)
{
	for (int done = 0, step = block_rows(layout); done < n; done += step)
		measure_block(layout, columns, selection + done, Min(step, n - done), sizes + done);
}

HWC_INLINE void
encode_by_value(const Datum *values, const HwcRowNumber *selection, int n, char *const *rows,
				uint32 offset, int length)
{
	for (int i = 0; i < n; i++)
		hwc_store_int(rows[i] + offset, (int64) values[selection[i]], length);
}

static void
encode_fixed(HwcRowField field, HwcColumn column, const HwcRowNumber *selection, int n,
			 char *const *rows)
{
	Datum looked_up[HWC_BATCH_ROWS];

	/* A code would hardly be smaller than the value. */
	if (unlikely(column.dictionary != NULL))
	{
		for (int i = 0; i < n; i++)
			looked_up[selection[i]] = entry_at(&column, selection[i]);
		column.values = looked_up;
	}
	if (!field.type.by_value)
	{
		for (int i = 0; i < n; i++)
			if (!hwc_is_null(&column, selection[i]))
				hwc_copy_bytes(rows[i] + field.offset, DatumGetPointer(column.values[selection[i]]),
							   field.type.length);
	}
	else if (field.type.length == 8)
		encode_by_value(column.values, selection, n, rows, field.offset, 8);
	else if (field.type.length == 4)
		encode_by_value(column.values, selection, n, rows, field.offset, 4);
	else
		encode_by_value(column.values, selection, n, rows, field.offset, field.type.length);
}

/* These two append to a row that takes *end bytes so far, and return the reference. */
HWC_INLINE uint32
append_value(char *row, uint32 *end, Datum value, HwcStorage type)
{
	bool is_short = likely(hwc_is_short_varlena(DatumGetPointer(value), type));
	Size size = is_short ? VARSIZE_1B(DatumGetPointer(value)) : hwc_value_size(value, type);

	/* NOLINTNEXTLINE(clang-analyzer-core.*): the caller set n ends */
	uint32 start = is_short ? *end : hwc_value_start(*end, DatumGetPointer(value), type);

	hwc_copy_bytes(row + start, DatumGetPointer(value), size);
	*end = start + size;
	return MAKE_REFERENCE(OFFSET_OF_VALUE, start);
}

HWC_INLINE uint32
append_decimal(char *row, uint32 *end, const HwcDecimals *decimals, int position)
{
	uint32 size = decimal_size(decimals, position);
	int scale = decimals->narrow ? decimals->scale : decimals->scales[position];
	int64 narrow = decimals->narrow ? decimals->narrow[position] : (int64) decimals->wide[position];
	uint32 start;

	if (likely(size == 0))
		return small_reference(narrow, scale);
	start = *end;
	row[start] = (char) scale;
	row[start + 1] = (char) (size - DECIMAL_HEADER);
	if (decimals->narrow || size == DECIMAL_HEADER + sizeof(int64))
		HWC_STORE_AS(int64, row + start + DECIMAL_HEADER, narrow);
	else
		memcpy(row + start + DECIMAL_HEADER, &decimals->wide[position], sizeof(int128));
	*end = start + size;
	return MAKE_REFERENCE(OFFSET_OF_DECIMAL, start);
}

static void
encode_flat(HwcRowField field, HwcColumn column, const HwcRowNumber *selection, int n,
			char *const *rows, uint32 *ends)
{
	for (int i = 0; i < n; i++)
	{
		uint32 reference = 0;

		if (!hwc_is_null(&column, selection[i]))
			reference = append_value(rows[i], &ends[i], column.values[selection[i]], field.type);
		hwc_store_int(rows[i] + field.offset, reference, sizeof(uint32));
	}
}

static void
encode_decimals(HwcRowField field, HwcColumn column, const HwcRowNumber *selection, int n,
				char *const *rows, uint32 *ends)
{
	HwcDecimals decimals = *column.decimals;

	for (int i = 0; i < n; i++)
	{
		uint32 reference = 0;

		if (!hwc_is_null(&column, selection[i]))
			reference = append_decimal(rows[i], &ends[i], &decimals, selection[i]);
		hwc_store_int(rows[i] + field.offset, reference, sizeof(uint32));
	}
}

static void
encode_entries(const HwcRowLayout *layout, HwcRowField *field, HwcColumn column,
			   const HwcRowNumber *selection, int n, char *const *rows, uint32 *ends)
{
	HwcStorage type = field->type;
	uint32 offset = field->offset;
	HwcCode codes[HWC_BATCH_ROWS];

	find_codes(layout, field, &column, selection, n, codes);
	for (int i = 0; i < n; i++)
	{
		uint32 reference = 0;

		if (codes[i] != HWC_NO_CODE)
			reference = MAKE_REFERENCE(CODE, codes[i]);
		else if (!hwc_is_null(&column, selection[i]))
			reference = append_value(rows[i], &ends[i], entry_at(&column, selection[i]), type);
		hwc_store_int(rows[i] + offset, reference, sizeof(uint32));
	}
}

static void
encode_block(const HwcRowLayout *layout, const HwcColumn *columns, const HwcRowNumber *selection,
			 int n, char *const *rows)
{
	uint32 ends[HWC_BATCH_ROWS];

	if (layout->variable)
		for (int i = 0; i < n; i++)
			ends[i] = layout->fixed_size;

	for (int f = 0; f < layout->nfields; f++)
	{
		HwcRowField field = layout->fields[f];
		const bool *nulls = columns[f].nulls;
		uint32 null_byte = layout->nulls_offset + f / 8;

		if (field.type.length > 0)
			encode_fixed(field, columns[f], selection, n, rows);
		else if (likely(columns[f].values != NULL))
			encode_flat(field, columns[f], selection, n, rows, ends);
		else if (columns[f].dictionary)
			encode_entries(layout, &layout->fields[f], columns[f], selection, n, rows, ends);
		else
			encode_decimals(field, columns[f], selection, n, rows, ends);

		if (f % 8 == 0)
			for (int i = 0; i < n; i++)
				rows[i][null_byte] = 0;
		if (nulls)
			for (int i = 0; i < n; i++)
				((uint8 *) rows[i])[null_byte] |= nulls[selection[i]] << (f % 8);
	}

	if (layout->variable)
	{
		uint32 offset = layout->size_offset;
		uint32 align = layout->align;

		for (int i = 0; i < n; i++)
			*(uint32 *) (rows[i] + offset) = TYPEALIGN(align, ends[i]);
	}
}

void
hwc_rows_encode(const HwcRowLayout *layout, const HwcColumn *columns, const HwcRowNumber *selection,
				int n, char *const *rows)
{
	for (int done = 0, step = block_rows(layout); done < n; done += step)
		encode_block(layout, columns, selection + done, Min(step, n - done), rows + done);
}

typedef enum Placement
{
	BY_VALUE,
	IN_PLACE,
	BY_REFERENCE
} Placement;

/*
 * Takes every reference for the offset of a value.  Returns the union of the rows' NULL bytes, in
 * the low bits, and of the kinds of their references, so that the caller sees if that was wrong.
 */
HWC_INLINE uint32
decode_values(char *const *rows, int n, uint32 offset, uint32 null_byte, Placement placement,
			  int length, Datum *values)
{
	uint8 null_bits = 0;
	uint32 references = 0;

	for (int i = 0; i < n; i++)
	{
		const char *row = rows[i];

		if (placement == BY_VALUE)
			values[i] = (Datum) hwc_load_int(row + offset, length);
		else if (placement == IN_PLACE)
			values[i] = PointerGetDatum(row + offset);
		else
		{
			uint32 reference = HWC_LOAD_AS(uint32, row + offset);

			values[i] = PointerGetDatum(row) + reference;
			references |= reference;
		}
		null_bits |= (uint8) row[null_byte];
	}
	return MAKE_REFERENCE(KIND_OF(references), null_bits);
}

static inline int128
load_decimal(const char *row, uint32 reference, uint8 *scale)
{
	const char *place;

	if (KIND_OF(reference) == SMALL_DECIMAL)
	{
		*scale = REST_OF(reference) >> SMALL_BITS;
		return small_value(reference);
	}
	place = row + REST_OF(reference);
	*scale = (uint8) place[0];
	return place[1] == sizeof(int128) ? HWC_LOAD_AS(int128, place + DECIMAL_HEADER)
									  : HWC_LOAD_AS(int64, place + DECIMAL_HEADER);
}

static HwcColumn
decode_codes(const HwcRowField *field, const uint32 *references, int n, HwcScratch *scratch)
{
	HwcCode *codes = hwc_scratch_array(scratch, HwcCode, n);

	for (int i = 0; i < n; i++)
		codes[i] = (HwcCode) references[i];
	return (HwcColumn){.dictionary = hwc_field_dictionary_entries(field->dictionary),
					   .codes = codes};
}

static HwcColumn
decode_small_decimals(const uint32 *references, int n, int scale, HwcScratch *scratch)
{
	HwcDecimals *decimals = hwc_scratch_array(scratch, HwcDecimals, 1);
	int64 *narrow = hwc_scratch_array(scratch, int64, n);

	for (int i = 0; i < n; i++)
		narrow[i] = small_value(references[i]);
	*decimals = (HwcDecimals){.narrow = narrow, .scale = scale};
	return (HwcColumn){.decimals = decimals};
}

/* Returns a column that is not set if some row holds a numeric that has no scaled form. */
static HwcColumn
decode_decimals(char *const *rows, const uint32 *references, int n, bool *nulls,
				HwcScratch *scratch)
{
	int128 *wide = hwc_scratch_array(scratch, int128, n);
	uint8 *scales = hwc_scratch_array(scratch, uint8, n);

	for (int i = 0; i < n; i++)
	{
		int scale = 0;

		if (KIND_OF(references[i]) >= OFFSET_OF_DECIMAL)
		{
			wide[i] = load_decimal(rows[i], references[i], &scales[i]);
			continue;
		}
		wide[i] = 0;
		if (references[i] != 0 &&
			(KIND_OF(references[i]) == CODE ||
			 !hwc_decimal_from_numeric(PointerGetDatum(rows[i] + references[i]), &wide[i], &scale)))
			return (HwcColumn){0};
		scales[i] = (uint8) scale;
	}
	return hwc_column_scaled(wide, scales, nulls, n, scratch);
}

/* Turns the references to values into codes.  False if that fails for some row. */
static bool
give_codes(const HwcRowField *field, char *const *rows, uint32 *references, int n)
{
	for (int i = 0; i < n; i++)
	{
		HwcCode code;

		if (references[i] == 0 || KIND_OF(references[i]) == CODE)
			continue;
		if (KIND_OF(references[i]) != OFFSET_OF_VALUE)
			return false;
		code =
			hwc_field_dictionary_code(field->dictionary, PointerGetDatum(rows[i] + references[i]));
		if (code == HWC_NO_CODE)
			return false;
		references[i] = MAKE_REFERENCE(CODE, code);
	}
	return true;
}

static HwcColumn
decode_mixed(const HwcRowField *field, char *const *rows, const uint32 *references, int n,
			 HwcScratch *scratch)
{
	Datum *values = hwc_scratch_array(scratch, Datum, n);

	for (int i = 0; i < n; i++)
	{
		if (KIND_OF(references[i]) == OFFSET_OF_VALUE)
			values[i] = PointerGetDatum(rows[i] + references[i]);
		else if (KIND_OF(references[i]) == CODE)
			values[i] =
				hwc_field_dictionary_entries(field->dictionary)->entries[REST_OF(references[i])];
		else
		{
			uint8 scale;
			int128 value = load_decimal(rows[i], references[i], &scale);

			values[i] = hwc_decimal_to_numeric(value, scale, scratch);
		}
	}
	return (HwcColumn){.values = values};
}

/*
 * For a field that has codes or decimals in some rows.  A few flat values, such as those of pages
 * that were not cached, take the form of the others.  Else they would make their whole batch flat,
 * and after the next shuffle every batch.
 */
static pg_noinline HwcColumn
decode_in_form(const HwcRowField *field, char *const *rows, int n, HwcScratch *scratch)
{
	uint32 references[HWC_BATCH_ROWS];
	uint32 offset = field->offset;
	uint32 in_any = 0; /* the bits of the references that are not NULL */
	uint32 in_all = PG_UINT32_MAX;
	int nnulls = 0;
	int ncodes = 0;
	int ndecimals = 0;
	int enough;
	bool *nulls = NULL;
	HwcColumn column = {0};

	for (int i = 0; i < n; i++)
		references[i] = HWC_LOAD_AS(uint32, rows[i] + offset);
	for (int i = 0; i < n; i++)
	{
		uint32 is_null = references[i] == 0;

		in_any |= references[i];
		in_all &= references[i] | -is_null;
		nnulls += (int) is_null;
		ncodes += KIND_OF(references[i]) == CODE;
		ndecimals += KIND_OF(references[i]) >= OFFSET_OF_DECIMAL;
	}
	enough = n - nnulls - (n - nnulls) / FLAT_SHARE;
	if (nnulls > 0)
	{
		nulls = hwc_scratch_array(scratch, bool, n);
		for (int i = 0; i < n; i++)
			nulls[i] = references[i] == 0;
	}

	if (ncodes == n - nnulls || (ncodes >= enough && give_codes(field, rows, references, n)))
		column = decode_codes(field, references, n, scratch);
	else if (KIND_OF(in_all) == SMALL_DECIMAL && in_all >> SMALL_BITS == in_any >> SMALL_BITS)
		column = decode_small_decimals(references, n, REST_OF(in_all) >> SMALL_BITS, scratch);
	else if (ndecimals >= enough)
		column = decode_decimals(rows, references, n, nulls, scratch);
	if (!hwc_column_is_set(&column))
		column = decode_mixed(field, rows, references, n, scratch);
	column.nulls = nulls;
	return column;
}

HwcColumn
hwc_rows_decode(const HwcRowLayout *layout, int field, char *const *rows, int n,
				HwcScratch *scratch)
{
	HwcStorage type = layout->fields[field].type;
	uint32 offset = layout->fields[field].offset;
	uint32 null_byte = layout->nulls_offset + field / 8;
	uint8 null_bit = 1 << (field % 8);
	HwcColumn column = {0};
	Datum *values;
	uint32 seen;

	if (type.length < 0 && n > 0 &&
		KIND_OF(HWC_LOAD_AS(uint32, rows[0] + offset)) != OFFSET_OF_VALUE)
		return decode_in_form(&layout->fields[field], rows, n, scratch);

	values = column.values = hwc_scratch_array(scratch, Datum, n);
	if (type.length < 0)
		seen = decode_values(rows, n, offset, null_byte, BY_REFERENCE, 0, values);
	else if (!type.by_value)
		seen = decode_values(rows, n, offset, null_byte, IN_PLACE, 0, values);
	else if (type.length == 8)
		seen = decode_values(rows, n, offset, null_byte, BY_VALUE, 8, values);
	else if (type.length == 4)
		seen = decode_values(rows, n, offset, null_byte, BY_VALUE, 4, values);
	else
		seen = decode_values(rows, n, offset, null_byte, BY_VALUE, type.length, values);

	if (unlikely(KIND_OF(seen) != OFFSET_OF_VALUE))
		return decode_in_form(&layout->fields[field], rows, n, scratch);
	if (seen & null_bit)
	{
		bool *nulls = column.nulls = hwc_scratch_array(scratch, bool, n);

		for (int i = 0; i < n; i++)
			nulls[i] = (rows[i][null_byte] & null_bit) != 0;
	}
	return column;
}

char *
hwc_row_of_nulls(const HwcRowLayout *layout)
{
	char *row = palloc0(layout->fixed_size);

	memset(row + layout->nulls_offset, 0xff, NULL_BYTES(layout->nfields));
	return row;
}

int
hwc_run_take(const HwcRowLayout *layout, HwcRun *run, char **rows)
{
	char *row = run->start;
	char *end = run->end;
	int most = hwc_rows_per_batch(layout->nfields);
	int n = 0;

	if (layout->variable)
	{
		uint32 offset = layout->size_offset;

		/* Each row's size leads to the next, so without help the cache misses come one by one. */
		for (; n < most && row < end; n++)
		{
			uint32 size = *(uint32 *) (row + offset);

			__builtin_prefetch(row + PREFETCH_DISTANCE);
			for (uint32 at = HWC_CACHE_LINE; at < size && size <= MAX_PREFETCHED_BYTES;
				 at += HWC_CACHE_LINE)
				__builtin_prefetch(row + PREFETCH_DISTANCE + at);
			rows[n] = row;
			row += size;
		}
	}
	else
	{
		Size size = layout->fixed_size;
		int count = Min(most, (end - row) / size);

		for (; n < count; n++, row += size)
			rows[n] = row;
	}
	run->start = row;
	return n;
}
