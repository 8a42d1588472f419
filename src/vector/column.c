/*
 * column.c
 *	  Makes, gathers and converts columns.  Results live in the caller's scratch.
 */
#include "postgres.h"

#include "kernel/cpu.h"
#include "types/decimal.h"
#include "vector/column.h"

#define COUNT4(n) (n), (n) + 1, (n) + 2, (n) + 3
#define COUNT16(n) COUNT4(n), COUNT4((n) + 4), COUNT4((n) + 8), COUNT4((n) + 12)
#define COUNT64(n) COUNT16(n), COUNT16((n) + 16), COUNT16((n) + 32), COUNT16((n) + 48)
#define COUNT256(n) COUNT64(n), COUNT64((n) + 64), COUNT64((n) + 128), COUNT64((n) + 192)

const HwcRowNumber hwc_all_rows[] = {COUNT256(0), COUNT256(256), COUNT256(512), COUNT256(768)};

static const HwcCode constant_codes[HWC_BATCH_ROWS];
static Datum no_values[HWC_BATCH_ROWS];
static bool all_null[HWC_BATCH_ROWS] = {[0 ... HWC_BATCH_ROWS - 1] = true};

const HwcColumn hwc_null_column = {.values = no_values, .nulls = all_null};

uint64
hwc_dictionary_id(void)
{
	static uint64 last_id;

	return ++last_id;
}

HwcColumn
hwc_column_constant(Datum value, HwcScratch *scratch)
{
	HwcDictionary *dictionary = hwc_scratch_array(scratch, HwcDictionary, 1);
	Datum *entry = hwc_scratch_array(scratch, Datum, 1);

	*entry = value;
	*dictionary = (HwcDictionary){.id = hwc_dictionary_id(), .count = 1, .entries = entry};
	return (HwcColumn){.dictionary = dictionary, .codes = constant_codes};
}

bool
hwc_column_is_constant(const HwcColumn *column)
{
	return column->codes == constant_codes;
}

HwcColumn
hwc_column_repeat(Datum value, bool isnull, int n, HwcScratch *scratch)
{
	Datum *values = hwc_scratch_array(scratch, Datum, n);

	for (int i = 0; i < n; i++)
		values[i] = value;
	return (HwcColumn){.values = values,
					   .nulls = isnull ? memset(hwc_scratch_alloc(scratch, n), true, n) : NULL};
}

/* Most of a dense selection consists of runs, which are copied this many rows at a time. */
#define BLOCK_ROWS 8

static inline bool
is_dense(const HwcRowNumber *rows, int n)
{
	return n >= BLOCK_ROWS && (unsigned) (rows[n - 1] - rows[0]) < (unsigned) (n + n / 16);
}

static inline bool
starts_with_block(const HwcRowNumber *rows)
{
	return rows[0] <= HWC_BATCH_ROWS - BLOCK_ROWS &&
		   memcmp(rows, hwc_all_rows + rows[0], sizeof(HwcRowNumber) * BLOCK_ROWS) == 0;
}

/* The selected elements of an array.  A range of them needs no copy. */
HWC_INLINE void *
gather_array(const void *array, Size size, const HwcRowNumber *rows, int n, HwcScratch *scratch)
{
	const char *from = array;
	char *result;
	int done = 0;

	if (hwc_rows_are_range(rows))
		return (char *) array + rows[0] * size;
	result = hwc_scratch_alloc(scratch, n * size);
	if (is_dense(rows, n))
		for (; done + BLOCK_ROWS <= n; done += BLOCK_ROWS)
		{
			if (likely(starts_with_block(rows + done)))
				memcpy(result + done * size, from + rows[done] * size, BLOCK_ROWS * size);
			else
				for (int i = done; i < done + BLOCK_ROWS; i++)
					memcpy(result + i * size, from + rows[i] * size, size);
		}
#pragma GCC unroll 4
	for (int i = done; i < n; i++)
		memcpy(result + i * size, from + rows[i] * size, size);
	return result;
}

#define GATHER(array) gather_array(array, sizeof(*(array)), rows, n, scratch)

static inline bool *
gather_nulls(bool *source, const HwcRowNumber *rows, int n, HwcScratch *scratch)
{
	bool *nulls;

	if (source == NULL)
		return NULL;
	nulls = GATHER(source);
	return hwc_rows_are_range(rows) || memchr(nulls, true, n) ? nulls : NULL;
}

static HwcDecimals *
gather_decimals(const HwcDecimals *source, const HwcRowNumber *rows, int n, HwcScratch *scratch)
{
	HwcDecimals *decimals = hwc_scratch_array(scratch, HwcDecimals, 1);

	if (source->narrow)
		*decimals = (HwcDecimals){.narrow = GATHER(source->narrow), .scale = source->scale};
	else
		*decimals = (HwcDecimals){.wide = GATHER(source->wide), .scales = GATHER(source->scales)};
	return decimals;
}

HwcColumn
hwc_column_gather(const HwcColumn *column, const HwcRowNumber *rows, int n, HwcScratch *scratch)
{
	HwcColumn result = {.nulls = gather_nulls(column->nulls, rows, n, scratch)};

	if (likely(column->values != NULL))
		result.values = GATHER(column->values);
	else if (column->dictionary)
	{
		result.dictionary = column->dictionary;
		result.codes = hwc_column_is_constant(column) ? constant_codes : GATHER(column->codes);
	}
	else
		result.decimals = gather_decimals(column->decimals, rows, n, scratch);
	return result;
}

static inline bool
repeats_previous(const HwcDecimals *decimals, int row)
{
	if (decimals->narrow)
		return decimals->narrow[row] == decimals->narrow[row - 1];
	return decimals->wide[row] == decimals->wide[row - 1] &&
		   decimals->scales[row] == decimals->scales[row - 1];
}

void
hwc_column_make_values(HwcColumn *column, int n, HwcScratch *scratch)
{
	const HwcDecimals *decimals = column->decimals;
	Datum *values = hwc_scratch_array(scratch, Datum, n);

	if (column->dictionary)
	{
		const Datum *entries = column->dictionary->entries;
		const HwcCode *codes = column->codes;

		for (int i = 0; i < n; i++)
			values[i] = entries[codes[i]];
		*column = (HwcColumn){.values = values, .nulls = column->nulls};
		return;
	}

	/* Joins and constant branches make runs of equal values, which can share one numeric. */
	for (int i = 0; i < n; i++)
	{
		if (hwc_is_null(column, i))
			values[i] = (Datum) 0;
		else if (i > 0 && repeats_previous(decimals, i) && !hwc_is_null(column, i - 1))
			values[i] = values[i - 1];
		else if (decimals->narrow)
			values[i] = hwc_decimal_to_numeric(decimals->narrow[i], decimals->scale, scratch);
		else
			values[i] = hwc_decimal_to_numeric(decimals->wide[i], decimals->scales[i], scratch);
	}
	column->values = values;
}

HwcDecimals *
hwc_column_decimals(HwcColumn *column, int n, HwcScratch *scratch)
{
	HwcDecimals *decimals = column->decimals;

	/* A failure is remembered too, as a form that is neither narrow nor wide. */
	if (decimals == NULL)
	{
		hwc_column_expand_codes(column, n, scratch);
		decimals = column->decimals = hwc_scratch_array(scratch, HwcDecimals, 1);
		*decimals = (HwcDecimals){.narrow = hwc_scratch_array(scratch, int64, n)};
		if (!hwc_decode_narrow(column->values, column->nulls, n, decimals->narrow,
							   &decimals->scale))
		{
			decimals->narrow = NULL;
			decimals->wide = hwc_scratch_array(scratch, int128, n);
			decimals->scales = hwc_scratch_array(scratch, uint8, n);
			if (!hwc_decode_wide(column->values, column->nulls, n, decimals->wide,
								 decimals->scales))
				decimals->wide = NULL;
		}
	}
	return decimals->narrow || decimals->wide ? decimals : NULL;
}

HwcColumn
hwc_column_scaled(int128 *wide, uint8 *scales, bool *nulls, int n, HwcScratch *scratch)
{
	HwcDecimals *decimals = hwc_scratch_array(scratch, HwcDecimals, 1);
	int64 *narrow = hwc_scratch_array(scratch, int64, n);
	int scale = -1;
	int i;

	for (i = 0; i < n; i++)
	{
		narrow[i] = (int64) wide[i];
		if (nulls && nulls[i])
			continue;
		if (narrow[i] != wide[i] || (scale >= 0 && scales[i] != scale))
			break;
		scale = scales[i];
	}
	if (i == n)
		*decimals = (HwcDecimals){.narrow = narrow, .scale = Max(scale, 0)};
	else
		*decimals = (HwcDecimals){.wide = wide, .scales = scales};
	return (HwcColumn){.nulls = nulls, .decimals = decimals};
}
