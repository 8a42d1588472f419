/*
 * rows.c
 *	  Converts between columns and packed rows.
 *
 * By-value fields are accessed with memcpy and need no alignment.  By-reference
 * values are handed to core in place, so they get their type's.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "kernel/cpu.h"
#include "store/rows/rows.h"

#define NULL_BYTES(nfields) (((nfields) + 7) / 8)

#define BATCH_VALUES 32768

#define MAX_NARROW_FIELDS 16
#define WIDE_BLOCK_ROWS 32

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

	*layout = (HwcRowLayout){.nfields = nfields, .align = 4};
	layout->fields = palloc(sizeof(HwcField) * nfields);
	for (int f = 0; f < nfields; f++)
	{
		layout->fields[f].type = types[f];
		layout->variable |= types[f].length < 0;
		if (!types[f].by_value)
			layout->align = Max(layout->align, types[f].align);
	}
	if (layout->variable)
	{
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

static inline bool
is_short_varlena(Datum value, HwcStorage type)
{
	return type.length == -1 && hwc_is_short(DatumGetPointer(value));
}

/* Where a variable-length value starts if the row so far takes "end" bytes. */
static inline Size
value_start(Size end, Datum value, HwcStorage type)
{
	if (type.length == -1 && VARATT_IS_1B(DatumGetPointer(value)))
		return end;
	return TYPEALIGN(type.align, end);
}

/* Rows are visited once for each field, so wide ones are taken in blocks that stay in the cache. */
static inline int
block_rows(const HwcRowLayout *layout)
{
	return layout->nfields > MAX_NARROW_FIELDS ? WIDE_BLOCK_ROWS : HWC_BATCH_ROWS;
}

static void
measure_block(const HwcRowLayout *layout, const HwcColumn *columns, const HwcRowNumber *selection,
			  int n, uint32 *sizes)
{
	for (int i = 0; i < n; i++)
		sizes[i] = layout->fixed_size;
	if (!layout->variable)
		return;

	for (int f = 0; f < layout->nfields; f++)
	{
		HwcStorage type = layout->fields[f].type;
		HwcColumn column = columns[f];

		if (type.length > 0)
			continue;
		for (int i = 0; i < n; i++)
		{
			Datum value = column.values[selection[i]];
			Size size;

			if (hwc_is_null(&column, selection[i]))
				continue;

			/* Short values need no alignment, and add too little to overflow the size. */
			if (likely(is_short_varlena(value, type)))
			{
				sizes[i] += VARSIZE_1B(DatumGetPointer(value));
				continue;
			}
			size = value_start(sizes[i], value, type) + hwc_value_size(value, type);
			if (unlikely(size > MaxAllocSize))
				ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
								errmsg("row is too big: size %zu, maximum size %zu", size,
									   (Size) MaxAllocSize)));
			sizes[i] = size;
		}
	}
	for (int i = 0; i < n; i++)
		sizes[i] = TYPEALIGN(layout->align, sizes[i]);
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
encode_fixed(HwcField field, HwcColumn column, const HwcRowNumber *selection, int n,
			 char *const *rows)
{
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

static void
encode_variable(HwcField field, HwcColumn column, const HwcRowNumber *selection, int n,
				char *const *rows, uint32 *ends)
{
	for (int i = 0; i < n; i++)
	{
		Datum value = column.values[selection[i]];
		uint32 start = 0;

		if (!hwc_is_null(&column, selection[i]))
		{
			bool is_short = likely(is_short_varlena(value, field.type));
			Size size =
				is_short ? VARSIZE_1B(DatumGetPointer(value)) : hwc_value_size(value, field.type);

			/* NOLINTNEXTLINE(clang-analyzer-core.*): the caller set n ends */
			start = is_short ? ends[i] : value_start(ends[i], value, field.type);
			hwc_copy_bytes(rows[i] + start, DatumGetPointer(value), size);
			ends[i] = start + size;
		}
		hwc_store_int(rows[i] + field.offset, start, sizeof(uint32));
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
		HwcField field = layout->fields[f];
		const bool *nulls = columns[f].nulls;
		uint32 null_byte = layout->nulls_offset + f / 8;

		if (field.type.length > 0)
			encode_fixed(field, columns[f], selection, n, rows);
		else
			encode_variable(field, columns[f], selection, n, rows, ends);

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

typedef enum FieldForm
{
	BY_VALUE,
	IN_PLACE,
	BY_OFFSET
} FieldForm;

/* Returns the union of the rows' NULL bytes. */
HWC_INLINE uint8
decode_values(char *const *rows, int n, uint32 offset, uint32 null_byte, FieldForm form, int length,
			  Datum *values)
{
	uint8 null_bits = 0;

	for (int i = 0; i < n; i++)
	{
		const char *row = rows[i];

		if (form == BY_VALUE)
			values[i] = (Datum) hwc_load_int(row + offset, length);
		else if (form == IN_PLACE)
			values[i] = PointerGetDatum(row + offset);
		else
			values[i] = PointerGetDatum(row + hwc_load_int(row + offset, sizeof(uint32)));
		null_bits |= (uint8) row[null_byte];
	}
	return null_bits;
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
	bool *nulls = NULL;
	uint8 null_bits;

	if (type.length < 0)
		null_bits = decode_values(rows, n, offset, null_byte, BY_OFFSET, 0, values);
	else if (!type.by_value)
		null_bits = decode_values(rows, n, offset, null_byte, IN_PLACE, 0, values);
	else if (type.length == 8)
		null_bits = decode_values(rows, n, offset, null_byte, BY_VALUE, 8, values);
	else if (type.length == 4)
		null_bits = decode_values(rows, n, offset, null_byte, BY_VALUE, 4, values);
	else
		null_bits = decode_values(rows, n, offset, null_byte, BY_VALUE, type.length, values);

	if (null_bits & null_bit)
	{
		nulls = hwc_scratch_array(scratch, bool, n);
		for (int i = 0; i < n; i++)
			nulls[i] = (rows[i][null_byte] & null_bit) != 0;
	}
	return (HwcColumn){values, nulls};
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
