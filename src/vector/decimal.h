/*
 * decimal.h
 *	  numeric values as scaled integers.
 *
 * A column of numerics has up to three forms.  The narrow one is int64 with one
 * scale for all rows, which is what declared columns give.  The wide one is
 * int128 with a scale per row.  Core's own form holds everything else: NaN,
 * infinities, and values of more than about 37 digits.  A row's scale is always its
 * display scale, so converting back gives core's digits.
 */
#ifndef HWC_VECTOR_DECIMAL_H
#define HWC_VECTOR_DECIMAL_H

#include "vector/batch.h"

#define HWC_MAX_SCALE 38

typedef struct HwcDecimals
{
	int64 *narrow; /* NULL if the column has no narrow form; NULL rows hold 0 */
	int scale;
	int128 *wide; /* set where narrow is not */
	uint8 *scales;
} HwcDecimals;

/* The parts of a numeric that is neither compressed nor out of line. */
typedef struct HwcNumericParts
{
	int special; /* 0 if finite, else a code that differs for NaN and each infinity */
	bool negative;
	int weight; /* of the first digit, in powers of 10000 */
	int scale;
	int ndigits;
	const char *digits; /* unaligned int16 values below 10000, without zeros at either end */
} HwcNumericParts;

extern HwcNumericParts hwc_numeric_parts(Datum numeric);

/* False if the value is special, toasted or too long. */
extern bool hwc_decimal_from_numeric(Datum numeric, int128 *value, int *scale);
extern Datum hwc_decimal_to_numeric(int128 value, int scale, HwcScratch *scratch);

/* Wide values stay below 2^126, so that one sum or negation cannot overflow. */
static inline bool
hwc_decimal_in_range(int128 value)
{
	return value < (int128) 1 << 126 && value > -((int128) 1 << 126);
}

/* Multiplies by 10^digits; false if the result is out of range. */
extern bool hwc_decimal_rescale(int128 *value, int digits);

/* Rounds half away from zero, as core does. */
extern int128 hwc_divide_rounded(int128 dividend, int128 divisor);

/* Divides in place, to the scale that core chooses.  False on overflow or a zero divisor. */
extern bool hwc_decimal_divide(int128 *value, int *scale, int128 divisor, int divisor_scale);

extern const int64 hwc_powers_of_ten[19];

/* The column in narrow or wide form, or NULL if it has neither.  Remembered in the column. */
extern HwcDecimals *hwc_column_decimals(HwcColumn *column, int n, HwcScratch *scratch);

/* Arithmetic leaves a column's "values" NULL.  This fills them in. */
extern void hwc_column_materialize(HwcColumn *column, int n, HwcScratch *scratch);

#endif
