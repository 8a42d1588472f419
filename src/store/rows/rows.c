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
	OFFSET_OF_NARROW, /* a byte for the scale, and an int64 */
	OFFSET_OF_WIDE	  /* the same with an int128 */
} Reference;

#define REFERENCE_BITS 30
#define MAKE_REFERENCE(kind, rest) ((uint32) (kind) << REFERENCE_BITS | (rest))
#define KIND_OF(reference) ((Reference) ((reference) >> REFERENCE_BITS))
#define REST_OF(reference) ((reference) & ((1U << REFERENCE_BITS) - 1))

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
fits_narrow(const HwcDecimals *decimals, int row)
{
	return decimals->narrow || decimals->wide[row] == (int64) decimals->wide[row];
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
		for (int i = 0; i < n; i++)
			if (!hwc_is_null(&column, selection[i]))
				sizes[i] += 1 + (fits_narrow(column.decimals, selection[i]) ? sizeof(int64)
																			: sizeof(int128));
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

static inline uint32
append_decimal(char *row, uint32 *end, const HwcDecimals *decimals, int position)
{
	uint32 start = *end;

	row[start] = (char) (decimals->narrow ? decimals->scale : decimals->scales[position]);
	if (!fits_narrow(decimals, position))
	{
		memcpy(row + start + 1, &decimals->wide[position], sizeof(int128));
		*end += 1 + sizeof(int128);
		return MAKE_REFERENCE(OFFSET_OF_WIDE, start);
	}
	hwc_store_int(row + start + 1,
				  decimals->narrow ? decimals->narrow[position] : (int64) decimals->wide[position],
				  sizeof(int64));
	*end += 1 + sizeof(int64);
	return MAKE_REFERENCE(OFFSET_OF_NARROW, start);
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
encode_in_form(const HwcRowLayout *layout, HwcRowField *field, HwcColumn column,
			   const HwcRowNumber *selection, int n, char *const *rows, uint32 *ends)
{
	HwcCode codes[HWC_BATCH_ROWS];

	if (column.dictionary)
		find_codes(layout, field, &column, selection, n, codes);
	for (int i = 0; i < n; i++)
	{
		uint32 reference;

		if (hwc_is_null(&column, selection[i]))
			reference = 0;
		else if (column.dictionary == NULL)
			reference = append_decimal(rows[i], &ends[i], column.decimals, selection[i]);
		else if (codes[i] != HWC_NO_CODE)
			reference = MAKE_REFERENCE(CODE, codes[i]);
		else
			reference =
				append_value(rows[i], &ends[i], entry_at(&column, selection[i]), field->type);
		hwc_store_int(rows[i] + field->offset, reference, sizeof(uint32));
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
		else
			encode_in_form(layout, &layout->fields[f], columns[f], selection, n, rows, ends);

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
	const char *place = row + REST_OF(reference);

	*scale = (uint8) *place;
	return KIND_OF(reference) == OFFSET_OF_WIDE ? HWC_LOAD_AS(int128, place + 1)
												: HWC_LOAD_AS(int64, place + 1);
}

static HwcColumn
decode_codes(const HwcRowField *field, char *const *rows, int n, bool *nulls, HwcScratch *scratch)
{
	HwcCode *codes = hwc_scratch_array(scratch, HwcCode, n);

	for (int i = 0; i < n; i++)
		codes[i] = REST_OF(HWC_LOAD_AS(uint32, rows[i] + field->offset));
	return (HwcColumn){.nulls = nulls,
					   .dictionary = hwc_field_dictionary_entries(field->dictionary),
					   .codes = codes};
}

static HwcColumn
decode_decimals(const HwcRowField *field, char *const *rows, int n, bool *nulls,
				HwcScratch *scratch)
{
	int128 *wide = hwc_scratch_array(scratch, int128, n);
	uint8 *scales = hwc_scratch_array(scratch, uint8, n);

	for (int i = 0; i < n; i++)
	{
		uint32 reference = HWC_LOAD_AS(uint32, rows[i] + field->offset);

		scales[i] = 0;
		wide[i] = reference == 0 ? 0 : load_decimal(rows[i], reference, &scales[i]);
	}
	return hwc_column_scaled(wide, scales, nulls, n, scratch);
}

/* Corrects the result of decode_values() for a field that has codes or decimals in some rows. */
static pg_noinline HwcColumn
decode_in_form(const HwcRowField *field, char *const *rows, int n, HwcColumn flat,
			   HwcScratch *scratch)
{
	bool all_codes = true;
	bool all_decimals = true;

	for (int i = 0; i < n; i++)
	{
		uint32 reference = HWC_LOAD_AS(uint32, rows[i] + field->offset);

		all_codes &= reference == 0 || KIND_OF(reference) == CODE;
		all_decimals &= reference == 0 || KIND_OF(reference) > CODE;
	}
	if (all_codes)
		return decode_codes(field, rows, n, flat.nulls, scratch);
	if (all_decimals)
		return decode_decimals(field, rows, n, flat.nulls, scratch);

	for (int i = 0; i < n; i++)
	{
		uint32 reference = HWC_LOAD_AS(uint32, rows[i] + field->offset);

		if (KIND_OF(reference) == CODE)
			flat.values[i] =
				hwc_field_dictionary_entries(field->dictionary)->entries[REST_OF(reference)];
		else if (KIND_OF(reference) != OFFSET_OF_VALUE)
		{
			uint8 scale;
			int128 value = load_decimal(rows[i], reference, &scale);

			flat.values[i] = hwc_decimal_to_numeric(value, scale, scratch);
		}
	}
	return flat;
}

HwcColumn
hwc_rows_decode(const HwcRowLayout *layout, int field, char *const *rows, int n,
				HwcScratch *scratch)
{
	HwcStorage type = layout->fields[field].type;
	uint32 offset = layout->fields[field].offset;
	uint32 null_byte = layout->nulls_offset + field / 8;
	uint8 null_bit = 1 << (field % 8);
	Datum *values = hwc_scratch_array(scratch, Datum, n);
	HwcColumn column = {.values = values};
	uint32 seen;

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

	if (seen & null_bit)
	{
		bool *nulls = column.nulls = hwc_scratch_array(scratch, bool, n);

		for (int i = 0; i < n; i++)
			nulls[i] = (rows[i][null_byte] & null_bit) != 0;
	}
	if (unlikely(KIND_OF(seen) != OFFSET_OF_VALUE))
		return decode_in_form(&layout->fields[field], rows, n, column, scratch);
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

		for (; n < most && row < end; n++, row += *(uint32 *) (row + offset))
			rows[n] = row;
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
