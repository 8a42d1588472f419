/*
 * decimal.h
 *	  numeric values as scaled integers.
 *
 * A decimal is an integer with the position of its point, its "scale".  That is always the
 * numeric's display scale, so converting back gives core's digits.  NaN, the infinities and values
 * of more than about 37 digits have no such form.
 */
#ifndef HWC_TYPES_DECIMAL_H
#define HWC_TYPES_DECIMAL_H

#include "types/value.h"

#define HWC_MAX_SCALE 38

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

/* Could core have made this numeric?  Only its varlena header has to be sound, and not toasted. */
extern bool hwc_numeric_is_valid(Datum numeric);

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

/* Rounds towards zero.  Most values fit 64 bits, and those are divided without a call. */
static inline int128
hwc_divide_wide(int128 dividend, int128 divisor)
{
	if (likely((uint128) (dividend | divisor) <= PG_UINT64_MAX))
		return (uint64) dividend / (uint64) divisor;
	return dividend / divisor;
}

/* Rounds half away from zero, as core does. */
extern int128 hwc_divide_rounded(int128 dividend, int128 divisor);

/* Divides in place, to the scale that core chooses.  False on overflow or a zero divisor. */
extern bool hwc_decimal_divide(int128 *value, int *scale, int128 divisor, int divisor_scale);

/* Takes the square root in place, rounded to the same scale.  False on overflow. */
extern bool hwc_decimal_root(int128 *value, int scale);

extern const int64 hwc_powers_of_ten[19];

/* Converts numerics that all have one scale and fit an int64, or returns false.  NULLs get 0. */
extern bool hwc_decode_narrow(const Datum *values, const bool *nulls, int n, int64 *narrow,
							  int *scale);

/* The same for any numerics that hwc_decimal_from_numeric() takes. */
extern bool hwc_decode_wide(const Datum *values, const bool *nulls, int n, int128 *wide,
							uint8 *scales);

#endif
