/*
 * column.h
 *	  The values of one attribute for up to HWC_BATCH_ROWS rows.
 *
 * A column has one of these forms:
 *
 *	 flat		 a Datum for each row, under the rules in types/value.h
 *	 dictionary	 a code for each row, which names an entry of a dictionary
 *	 constant	 a dictionary with one entry, whose codes take no memory
 *	 scaled		 numerics as integers, each with the position of its decimal point
 *
 * NULLs are flagged row by row in every form, so asking for them decodes nothing.  Code that only
 * moves values, with hwc_column_gather() or in packed rows, keeps their form.  Code that reads
 * "values" calls hwc_column_flatten() first, or has its HwcStage do that.
 *
 * A column owns nothing.  It is valid for as long as its source and the scratch that it was made
 * in, and its arrays are never written to once it has been passed on.
 */
#ifndef HWC_VECTOR_COLUMN_H
#define HWC_VECTOR_COLUMN_H

#include "types/value.h"

#define HWC_BATCH_ROWS 1024

/* A row of a batch.  An array of them is a "selection". */
typedef uint16 HwcRowNumber;

typedef uint16 HwcCode;

/*
 * The values that codes stand for.  None is NULL, and two may be equal.  An entry that no row
 * refers to may be a value that the user must not see, so nothing that can raise an error may be
 * called on all entries.
 */
typedef struct HwcDictionary
{
	/*
	 * From hwc_dictionary_id().  Under one id a code always has the same value, so what has been
	 * worked out for an entry can be kept from batch to batch.  Entries may be added.
	 */
	uint64 id;
	int count;
	const Datum *entries;
} HwcDictionary;

/*
 * The scaled form.  It is "narrow" if all rows fit an int64 at one scale, which is what declared
 * columns give, and otherwise "wide".  NULL rows hold 0.  A row's scale is always its display
 * scale, so converting back gives core's digits.
 */
typedef struct HwcDecimals
{
	int64 *narrow;
	int scale;
	int128 *wide; /* set where narrow is not */
	uint8 *scales;
} HwcDecimals;

typedef struct HwcColumn
{
	Datum *values; /* the flat form, or NULL; the value of a NULL row is unspecified */
	bool *nulls;   /* NULL if there are none */

	/* A flat column may have this form too, once hwc_column_decimals() has been asked for it. */
	HwcDecimals *decimals;

	/* These two exclude the other forms.  The code of a NULL row is valid, but means nothing. */
	const HwcDictionary *dictionary;
	const HwcCode *codes;
} HwcColumn;

/* 0, 1, 2, ...: the selection of all rows.  A pointer into it selects a range. */
extern const HwcRowNumber hwc_all_rows[HWC_BATCH_ROWS];

static inline bool
hwc_rows_are_range(const HwcRowNumber *rows)
{
	return (uintptr_t) rows - (uintptr_t) hwc_all_rows < sizeof(hwc_all_rows);
}

static inline bool
hwc_is_null(const HwcColumn *column, int row)
{
	return column->nulls != NULL && column->nulls[row];
}

/* One row of a column that is flat or has a dictionary. */
static inline Datum
hwc_column_value(const HwcColumn *column, int row)
{
	return column->values ? column->values[row] : column->dictionary->entries[column->codes[row]];
}

/* False for a zeroed column, such as one that has not been loaded yet. */
static inline bool
hwc_column_is_set(const HwcColumn *column)
{
	return column->values != NULL || column->decimals != NULL || column->dictionary != NULL;
}

/* A flat column without its first rows. */
static inline HwcColumn
hwc_column_from(HwcColumn column, int first)
{
	Assert(column.values != NULL);
	return (HwcColumn){.values = column.values + first,
					   .nulls = column.nulls ? column.nulls + first : NULL};
}

/* A number that no other dictionary of this process has. */
extern uint64 hwc_dictionary_id(void);

/* A flat column of NULLs, for any type and any number of rows. */
extern const HwcColumn hwc_null_column;

/* One value for any number of rows, in the constant form.  It is not copied. */
extern HwcColumn hwc_column_constant(Datum value, HwcScratch *scratch);
extern bool hwc_column_is_constant(const HwcColumn *column);

/* A flat column of n equal values, which the caller may go on to change. */
extern HwcColumn hwc_column_repeat(Datum value, bool isnull, int n, HwcScratch *scratch);

/* The given rows of a column, which may repeat, as a column in the same form. */
extern HwcColumn hwc_column_gather(const HwcColumn *column, const HwcRowNumber *rows, int n,
								   HwcScratch *scratch);

extern void hwc_column_make_values(HwcColumn *column, int n, HwcScratch *scratch);

/* Gives a column the flat form.  It is the only way there. */
static inline void
hwc_column_flatten(HwcColumn *column, int n, HwcScratch *scratch)
{
	if (unlikely(column->values == NULL))
		hwc_column_make_values(column, n, scratch);
}

/* The same for a kernel that also takes scaled numerics, and so leaves those as they are. */
static inline void
hwc_column_expand_codes(HwcColumn *column, int n, HwcScratch *scratch)
{
	if (unlikely(column->dictionary != NULL))
		hwc_column_make_values(column, n, scratch);
}

/*
 * The scaled form of a numeric column, which is then remembered in it.  NULL if some value has
 * none, and the column is then flat.
 */
extern HwcDecimals *hwc_column_decimals(HwcColumn *column, int n, HwcScratch *scratch);

/* A scaled column of these values, narrow if they allow it.  The arrays are not copied. */
extern HwcColumn hwc_column_scaled(int128 *wide, uint8 *scales, bool *nulls, int n,
								   HwcScratch *scratch);

#endif
