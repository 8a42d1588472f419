/*
 * compact.c
 *	  Packs each row of integers and scaled numerics into one word.
 *
 * A column's field holds its distance from a base, below a bit for NULL if it has had one.  Nobody
 * knows the ranges in advance.  So the bits that are left over are shared out among the fields,
 * and all words are packed anew when a value falls outside its field after all.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kernel/packed.h"
#include "kernel/sort.h"
#include "store/sort/compact.h"
#include "store/sort/items.h"

#define WORD_BITS 64
#define MAX_COLUMNS 8

#define NO_VALUES ((HwcExtent){.min = PG_INT64_MAX, .max = PG_INT64_MIN})

typedef struct HwcCompactField
{
	uint64 base;
	uint64 mask; /* the largest distance */
	uint64 flip; /* the same if the order is descending, and otherwise 0 */
	int shift;
	uint64 null_bit; /* in the word; 0 if there is none */
} Field;

typedef struct HwcCompactColumn
{
	int position;
	bool by_value; /* otherwise it has to arrive as scaled numerics */
	bool descending;
	bool nulls_first;

	/* Of the rows so far */
	int scale; /* -1 before the first numeric */
	HwcExtent extent;
	bool has_nulls;
	Field field;
} Column;

/* One column of a batch */
typedef struct Integers
{
	int64 *values;
	bool *nulls;
	HwcExtent extent;
} Integers;

static void
add_column(HwcCompactRows *rows, const HwcSortKeys *keys, Column column)
{
	for (int c = 0; c < rows->ncolumns; c++)
		if (rows->columns[c].position == column.position)
			return;
	column.by_value = keys->layout.fields[column.position].type.by_value;
	rows->columns[rows->ncolumns++] = column;
}

HwcCompactRows *
hwc_compact_rows_create(const HwcSortKeys *keys, int ncolumns)
{
	HwcCompactRows *rows;

	if (ncolumns > MAX_COLUMNS)
		return NULL;

	/* A float's word would not tell the two zeros apart. */
	for (int k = 0; k < keys->count; k++)
		if (keys->keys[k].natural_kind != HWC_KIND_SIGNED &&
			keys->keys[k].natural_kind != HWC_KIND_NUMERIC)
			return NULL;

	rows = palloc(sizeof(HwcCompactRows));
	*rows = (HwcCompactRows){.columns = palloc(sizeof(Column) * ncolumns),
							 .words = hwc_buffer_create(),
							 .kernel_space = hwc_buffer_create()};
	for (int k = 0; k < keys->count; k++)
		add_column(rows, keys,
				   (Column){.position = keys->keys[k].clause.column,
							.descending = keys->keys[k].flip != 0,
							.nulls_first = keys->keys[k].clause.nulls_first});
	for (int c = 0; c < ncolumns; c++)
		add_column(rows, keys, (Column){.position = c});
	hwc_compact_rows_reset(rows);
	return rows;
}

void
hwc_compact_rows_reset(HwcCompactRows *rows)
{
	rows->count = 0;
	for (Column *column = rows->columns; column < rows->columns + rows->ncolumns; column++)
	{
		column->scale = -1;
		column->extent = NO_VALUES;
		column->has_nulls = false;
		column->field = (Field){0};
	}
}

static void put_field(Field field, bool nulls_first, Integers from, int n, uint64 *words);
static void take_field(Field field, bool nulls_first, const uint64 *words, int n, Integers to);

HWC_INLINE void
put_field_body(Field field, bool nulls_first, Integers from, int n, uint64 *restrict words)
{
	uint64 null = nulls_first ? 0 : field.null_bit;
	uint64 not_null = null ^ field.null_bit;

#define PLACED(value) ((((uint64) (value) -field.base) ^ field.flip) << field.shift | not_null)
	if (from.nulls == NULL)
		for (int i = 0; i < n; i++)
			words[i] |= PLACED(from.values[i]);
	else
		for (int i = 0; i < n; i++)
			words[i] |= from.nulls[i] ? null : PLACED(from.values[i]);
#undef PLACED
}

HWC_KERNEL(void, put_field, (Field field, bool nulls_first, Integers from, int n, uint64 *words),
		   (field, nulls_first, from, n, words))

/* NULLs get the value 0. */
HWC_INLINE void
take_field_body(Field field, bool nulls_first, const uint64 *restrict words, int n, Integers to)
{
	for (int i = 0; i < n; i++)
		to.values[i] = (int64) (field.base + ((words[i] >> field.shift & field.mask) ^ field.flip));
	for (int i = 0; to.nulls && i < n; i++)
	{
		to.nulls[i] = ((words[i] & field.null_bit) != 0) != nulls_first;
		to.values[i] &= (int64) to.nulls[i] - 1;
	}
}

HWC_KERNEL(void, take_field,
		   (Field field, bool nulls_first, const uint64 *words, int n, Integers to),
		   (field, nulls_first, words, n, to))

static uint64
span_of(HwcExtent extent)
{
	return extent.min > extent.max ? 0 : (uint64) extent.max - (uint64) extent.min;
}

static int
bits_needed(const Column *column)
{
	return hwc_bit_width(span_of(column->extent)) + column->has_nulls;
}

static bool
is_in_field(Field field, int64 value)
{
	return (uint64) value - field.base <= field.mask;
}

static bool
fits_its_field(const Column *column)
{
	HwcExtent extent = column->extent;
	Field field = column->field;

	return (field.null_bit != 0 || !column->has_nulls) &&
		   (extent.min > extent.max ||
			(span_of(extent) <= field.mask &&
			 (uint64) extent.min - field.base <= field.mask - span_of(extent)));
}

/* How far below its least value a field starts.  Most room is left where it has been outgrown. */
static uint64
room_below(const Column *column, uint64 mask)
{
	uint64 room = mask - span_of(column->extent);
	bool has_fallen = !is_in_field(column->field, column->extent.min);
	bool has_risen = !is_in_field(column->field, column->extent.max);

	if (has_fallen == has_risen)
		return room / 2;
	return has_fallen ? room - room / 8 : room / 8;
}

static void
copy_layout(const HwcCompactRows *rows, Field *fields)
{
	for (int c = 0; c < rows->ncolumns; c++)
		fields[c] = rows->columns[c].field;
}

Field *
hwc_compact_rows_layout(const HwcCompactRows *rows)
{
	Field *fields = palloc(sizeof(Field) * rows->ncolumns);

	copy_layout(rows, fields);
	return fields;
}

static bool
has_layout(const HwcCompactRows *rows, const Field *fields)
{
	for (int c = 0; c < rows->ncolumns; c++)
	{
		Field own = rows->columns[c].field;

		if (own.base != fields[c].base || own.mask != fields[c].mask ||
			own.shift != fields[c].shift || own.null_bit != fields[c].null_bit)
			return false;
	}
	return true;
}

void
hwc_compact_rows_adopt(const HwcCompactRows *rows, const Field *layout, uint64 *words, Size count)
{
	int64 values[HWC_BATCH_ROWS];
	bool nulls[HWC_BATCH_ROWS];
	uint64 repacked[HWC_BATCH_ROWS];

	if (has_layout(rows, layout))
		return;
	for (Size first = 0; first < count; first += HWC_BATCH_ROWS)
	{
		int n = (int) Min(count - first, HWC_BATCH_ROWS);

		CHECK_FOR_INTERRUPTS();
		memset(repacked, 0, sizeof(uint64) * n);
		for (int c = 0; c < rows->ncolumns; c++)
		{
			const Column *column = &rows->columns[c];
			Integers integers = {.values = values, .nulls = layout[c].null_bit ? nulls : NULL};

			take_field(layout[c], column->nulls_first, words + first, n, integers);
			put_field(column->field, column->nulls_first, integers, n, repacked);
		}
		memcpy(words + first, repacked, sizeof(uint64) * n);
	}
}

static void
repack(HwcCompactRows *rows, const Field *fields)
{
	Field earlier[MAX_COLUMNS];

	copy_layout(rows, earlier);
	for (int c = 0; c < rows->ncolumns; c++)
		rows->columns[c].field = fields[c];
	hwc_compact_rows_adopt(rows, earlier, hwc_compact_words(rows), rows->count);
}

/*
 * Gives each column the bits that it needs, and a share of "spare" more, from its least value up.
 */
static void
lay_out(const HwcCompactRows *rows, int spare, Field *fields)
{
	int shift = 0;

	for (int c = rows->ncolumns - 1; c >= 0; c--)
	{
		const Column *column = &rows->columns[c];
		int share = spare / (c + 1);
		int width = hwc_bit_width(span_of(column->extent)) + share;
		uint64 mask = width > 0 ? PG_UINT64_MAX >> (WORD_BITS - width) : 0;

		fields[c] = (Field){.base = (uint64) column->extent.min,
							.mask = mask,
							.flip = column->descending ? mask : 0,
							.shift = width > 0 ? shift : 0,
							.null_bit = column->has_nulls ? UINT64CONST(1) << (shift + width) : 0};
		shift += width + column->has_nulls;
		spare -= share;
	}
}

/* False if the column has no integers, or not of the same scale as before. */
static bool
find_integers(Column *column, HwcColumn *from, int n, HwcScratch *scratch, Integers *integers)
{
	const HwcDecimals *decimals;

	*integers = (Integers){.nulls = from->nulls, .extent = NO_VALUES};
	if (column->by_value)
	{
		hwc_column_flatten(from, n, scratch);
		integers->values = (int64 *) from->values;
	}
	else
	{
		/* Numerics that arrive as such are cheaper to copy than to build again. */
		if (column->scale < 0 && (from->decimals == NULL || from->values != NULL))
			return false;
		decimals = hwc_column_decimals(from, n, scratch);
		if (decimals == NULL || decimals->narrow == NULL ||
			(column->scale >= 0 && decimals->scale != column->scale))
			return false;
		column->scale = decimals->scale;
		integers->values = decimals->narrow;
	}

	if (integers->nulls == NULL)
		integers->extent = hwc_extent_of(integers->values, n);
	for (int i = 0; integers->nulls && i < n; i++)
		if (!integers->nulls[i])
			integers->extent = (HwcExtent){.min = Min(integers->extent.min, integers->values[i]),
										   .max = Max(integers->extent.max, integers->values[i])};
	return true;
}

bool
hwc_compact_rows_add(HwcCompactRows *rows, HwcColumn *columns, int n, HwcScratch *scratch)
{
	Integers integers[MAX_COLUMNS];
	uint64 *words = hwc_compact_words(rows) + rows->count;
	int spare = WORD_BITS;
	bool fits = true;

	for (int c = 0; c < rows->ncolumns; c++)
	{
		Column *column = &rows->columns[c];

		if (!find_integers(column, &columns[column->position], n, scratch, &integers[c]))
			return false;
		column->extent = (HwcExtent){.min = Min(column->extent.min, integers[c].extent.min),
									 .max = Max(column->extent.max, integers[c].extent.max)};
		column->has_nulls |= integers[c].nulls != NULL;
		fits &= fits_its_field(column);
		spare -= bits_needed(column);
	}
	if (spare < 0)
		return false;
	if (!fits)
	{
		Field fields[MAX_COLUMNS];

		lay_out(rows, spare, fields);
		for (int c = 0; c < rows->ncolumns; c++)
			fields[c].base -= room_below(&rows->columns[c], fields[c].mask);
		repack(rows, fields);
	}

	memset(words, 0, sizeof(uint64) * n);
	for (int c = 0; c < rows->ncolumns; c++)
		put_field(rows->columns[c].field, rows->columns[c].nulls_first, integers[c], n, words);
	rows->count += n;
	return true;
}

void
hwc_compact_rows_sort(HwcCompactRows *rows)
{
	Field fields[MAX_COLUMNS];

	/* Bits that hardly vary would cost the radix sort passes. */
	lay_out(rows, 0, fields);
	repack(rows, fields);
	hwc_buffer_reserve(rows->kernel_space, hwc_sort_scratch_size(rows->count, sizeof(uint64)));
	hwc_sort_u64(hwc_compact_words(rows), rows->count, rows->kernel_space->data, hwc_sort_poll);
}

void
hwc_compact_rows_read(const HwcCompactRows *rows, Size first, int n, HwcColumn *columns,
					  HwcScratch *scratch)
{
	for (const Column *column = rows->columns; column < rows->columns + rows->ncolumns; column++)
	{
		Integers integers = {.values = hwc_scratch_array(scratch, int64, n),
							 .nulls = column->field.null_bit ? hwc_scratch_array(scratch, bool, n)
															 : NULL};
		HwcColumn *to = &columns[column->position];

		take_field(column->field, column->nulls_first, hwc_compact_words(rows) + first, n,
				   integers);
		*to = (HwcColumn){
			.nulls = integers.nulls && memchr(integers.nulls, true, n) ? integers.nulls : NULL};
		if (column->by_value)
			to->values = (Datum *) integers.values;
		else
		{
			to->decimals = hwc_scratch_array(scratch, HwcDecimals, 1);
			*to->decimals = (HwcDecimals){.narrow = integers.values, .scale = column->scale};
		}
	}
}
