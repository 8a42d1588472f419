/*
 * decimal.c
 *	  Converts between core's numeric and scaled integers.
 *
 * numeric.c keeps its layout private, but the layout is also the on-disk format,
 * which pg_upgrade obliges every release to read.  This is the only file that
 * knows it.  After the varlena header comes a uint16 whose top two bits choose:
 *
 *	 10	 short: sign (1 bit), display scale (6), weight (7, signed); then digits
 *	 0s	 long: sign s, display scale (14); an int16 weight; then digits
 *	 11	 NaN or an infinity
 */
#include "postgres.h"

#include <math.h>

#include "utils/numeric.h"

#include "kernel/bytes.h"
#include "types/decimal.h"

#define FORM_MASK 0xC000
#define FORM_SHORT 0x8000
#define FORM_SPECIAL 0xC000
#define SPECIAL_NAN 0xC000
#define SPECIAL_INFINITY 0xD000
#define SPECIAL_MINUS_INFINITY 0xF000
#define LONG_NEGATIVE 0x4000
#define LONG_SCALE_MASK 0x3FFF
#define SHORT_NEGATIVE 0x2000
#define SHORT_SCALE_SHIFT 7
#define SHORT_SCALE_MASK 0x3F
#define SHORT_WEIGHT_MASK 0x7F
#define SHORT_WEIGHT(header) ((int8) ((header) << 1) >> 1)

#define BASE 10000
#define BASE_DIGITS 4

const int64 hwc_powers_of_ten[] = {1,
								   10,
								   100,
								   1000,
								   10000,
								   100000,
								   1000000,
								   10000000,
								   100000000,
								   1000000000,
								   10000000000,
								   100000000000,
								   1000000000000,
								   10000000000000,
								   100000000000000,
								   1000000000000000,
								   10000000000000000,
								   100000000000000000,
								   1000000000000000000};

HwcNumericParts
hwc_numeric_parts(Datum numeric)
{
	const char *data = VARDATA_ANY(DatumGetPointer(numeric));
	const char *end = data + VARSIZE_ANY_EXHDR(DatumGetPointer(numeric));
	uint16 header = HWC_LOAD_AS(uint16, data);
	HwcNumericParts parts = {.digits = data + sizeof(uint16)};

	if ((header & FORM_MASK) == FORM_SPECIAL)
	{
		parts.special = header >> 12;
		return parts;
	}
	if ((header & FORM_MASK) == FORM_SHORT)
	{
		parts.negative = (header & SHORT_NEGATIVE) != 0;
		parts.scale = (header >> SHORT_SCALE_SHIFT) & SHORT_SCALE_MASK;
		parts.weight = SHORT_WEIGHT(header);
	}
	else
	{
		parts.negative = (header & LONG_NEGATIVE) != 0;
		parts.scale = header & LONG_SCALE_MASK;
		parts.weight = HWC_LOAD_AS(int16, parts.digits);
		parts.digits += sizeof(int16);
	}
	parts.ndigits = (end - parts.digits) / sizeof(int16);
	return parts;
}

bool
hwc_numeric_is_valid(Datum numeric)
{
	Size size = VARSIZE_ANY_EXHDR(DatumGetPointer(numeric));
	HwcNumericParts parts;
	uint16 header;
	int digit = 0;
	int hidden;

	if (size < sizeof(header) || size % sizeof(int16) != 0)
		return false;
	header = HWC_LOAD_AS(uint16, VARDATA_ANY(DatumGetPointer(numeric)));
	if ((header & FORM_MASK) == FORM_SPECIAL)
		return header == SPECIAL_NAN || header == SPECIAL_INFINITY ||
			   header == SPECIAL_MINUS_INFINITY;
	if ((header & FORM_MASK) != FORM_SHORT && size < sizeof(header) + sizeof(int16))
		return false;

	parts = hwc_numeric_parts(numeric);
	if (parts.ndigits == 0)
		return parts.weight == 0 && !parts.negative;
	for (int d = 0; d < parts.ndigits; d++)
	{
		digit = HWC_LOAD_AS(uint16, parts.digits + d * sizeof(int16));
		if (digit >= BASE || (digit == 0 && (d == 0 || d == parts.ndigits - 1)))
			return false;
	}

	/* The decimal places that the last digit has beyond the display scale must be zeros. */
	hidden = BASE_DIGITS * (parts.ndigits - 1 - parts.weight) - parts.scale;
	return hidden <= 0 || (hidden < BASE_DIGITS && digit % hwc_powers_of_ten[hidden] == 0);
}

bool
hwc_decimal_rescale(int128 *value, int digits)
{
	for (; digits > 0; digits -= 18)
		if (__builtin_mul_overflow(*value, (int128) hwc_powers_of_ten[Min(digits, 18)], value))
			return false;
	return hwc_decimal_in_range(*value);
}

int128
hwc_divide_rounded(int128 dividend, int128 divisor)
{
	int128 half = (divisor < 0 ? -divisor : divisor) / 2;

	return hwc_divide_wide(dividend < 0 ? dividend - half : dividend + half, divisor);
}

/* The weight and the value of the first digit that the numeric would have. */
static int
leading_digit(int128 value, int scale, int *weight)
{
	int padding = -scale & (BASE_DIGITS - 1);
	int128 rest = value < 0 ? -value : value;
	int128 unit = hwc_powers_of_ten[BASE_DIGITS - padding];
	uint64 narrow;

	*weight = value == 0 ? 0 : -(scale + padding) / BASE_DIGITS;
	if (value == 0 || rest < unit)
		return (int) (rest * hwc_powers_of_ten[padding]);
	for (rest = hwc_divide_wide(rest, unit), (*weight)++; rest >> 64; rest /= BASE)
		(*weight)++;
	for (narrow = rest; narrow >= BASE; narrow /= BASE)
		(*weight)++;
	return (int) narrow;
}

/* So many more digits fit beside the remainder of a division by an average. */
#define STEP_DIGITS 14

/* Long division, for a dividend that would overflow if it got "digits" more zeros at once. */
static pg_noinline bool
divide_in_steps(int128 *value, int digits, int128 divisor)
{
	int128 quotient = *value / divisor;
	int128 rest = *value % divisor;

	while (digits > 0)
	{
		int step = Min(digits, STEP_DIGITS);

		if (!hwc_decimal_rescale(&quotient, step) || !hwc_decimal_rescale(&rest, step))
			return false;
		digits -= step;
		quotient += digits > 0 ? rest / divisor : hwc_divide_rounded(rest, divisor);
		rest %= divisor;
	}
	*value = quotient;
	return hwc_decimal_in_range(quotient);
}

bool
hwc_decimal_divide(int128 *value, int *scale, int128 divisor, int divisor_scale)
{
	int weight;
	int divisor_weight;
	int digits;
	int128 dividend = *value;
	bool smaller_lead = leading_digit(*value, *scale, &weight) <=
						leading_digit(divisor, divisor_scale, &divisor_weight);

	/* Core guesses the quotient's weight, and aims at 16 significant digits. */
	int result_scale =
		NUMERIC_MIN_SIG_DIGITS - BASE_DIGITS * (weight - divisor_weight - smaller_lead);

	result_scale = Max(result_scale, Max(*scale, divisor_scale));
	if (divisor == 0 || result_scale > HWC_MAX_SCALE)
		return false;
	digits = result_scale - *scale + divisor_scale;
	if (likely(hwc_decimal_rescale(&dividend, digits)))
		*value = hwc_divide_rounded(dividend, divisor);
	else if (!divide_in_steps(value, digits, divisor))
		return false;
	*scale = result_scale;
	return true;
}

bool
hwc_decimal_root(int128 *value, int scale)
{
	int128 square = *value;
	int128 root;

	if (!hwc_decimal_rescale(&square, scale))
		return false;

	/* A double has the first 53 bits, and one of Newton's steps all but the last. */
	root = (int128) (uint64) sqrt((double) square);
	if (root > 0)
		root += (int64) ((double) (square - root * root) / (2 * (double) root));
	while (root * root > square)
		root--;
	while ((root + 1) * (root + 1) <= square)
		root++;
	*value = root + (square - root * root > root);
	return true;
}

bool
hwc_decimal_from_numeric(Datum numeric, int128 *value, int *scale)
{
	HwcNumericParts parts;
	int128 result = 0;
	int exponent;

	if (hwc_is_toasted(numeric))
		return false;
	parts = hwc_numeric_parts(numeric);
	/* Nine digits cannot overflow. */
	if (parts.special || parts.scale > HWC_MAX_SCALE || parts.ndigits > 9)
		return false;

	/* The last digit counts in units of 10^exponent of the result. */
	exponent = parts.scale + BASE_DIGITS * (parts.weight - parts.ndigits + 1);
	if (parts.ndigits > 0 && (exponent <= -BASE_DIGITS || exponent > HWC_MAX_SCALE))
		return false;
	for (int d = 0; d < parts.ndigits; d++)
	{
		int32 digit = HWC_LOAD_AS(int16, parts.digits + d * sizeof(int16));

		if (d == parts.ndigits - 1 && exponent < 0)
			result = result * hwc_powers_of_ten[BASE_DIGITS + exponent] +
					 digit / (int32) hwc_powers_of_ten[-exponent];
		else
			result = result * BASE + digit;
	}
	if (!hwc_decimal_rescale(&result, exponent))
		return false;
	*value = parts.negative ? -result : result;
	*scale = parts.scale;
	return true;
}

static inline int
short_header(bool negative, int scale, int weight)
{
	return FORM_SHORT | (negative ? SHORT_NEGATIVE : 0) | scale << SHORT_SCALE_SHIFT |
		   (weight & SHORT_WEIGHT_MASK);
}

static pg_noinline Datum
long_to_numeric(int128 value, int scale, HwcScratch *scratch)
{
	int16 digits[12]; /* least significant first */
	int ndigits = 0;
	int first = 0;
	int partial = scale % BASE_DIGITS;
	int weight;
	uint128 wide = value < 0 ? -(uint128) value : (uint128) value;
	uint64 rest;
	Size size;
	uint16 *data;
	char *result;

	/* Digits are aligned on the decimal point, so the last may be partly filled. */
	if (partial > 0)
	{
		uint64 unit = hwc_powers_of_ten[partial];
		uint128 quotient = wide >> 64 ? wide / unit : (uint64) wide / unit;

		digits[ndigits++] = (wide - quotient * unit) * hwc_powers_of_ten[BASE_DIGITS - partial];
		wide = quotient;
	}
	for (; wide >> 64; wide /= BASE)
		digits[ndigits++] = wide % BASE;
	for (rest = wide; rest > 0; rest /= BASE)
		digits[ndigits++] = rest % BASE;

	weight = value == 0 ? 0 : ndigits - 1 - (scale + BASE_DIGITS - 1) / BASE_DIGITS;
	while (first < ndigits && digits[first] == 0)
		first++;

	size = VARHDRSZ + sizeof(uint16) * (1 + ndigits - first);
	result = hwc_scratch_alloc(scratch, size);
	SET_VARSIZE(result, size);
	data = (uint16 *) VARDATA(result);
	*data++ = short_header(value < 0, scale, weight);
	while (ndigits > first)
		*data++ = digits[--ndigits];
	return PointerGetDatum(result);
}

/* Most values have at most three digits, and are converted with no branch on how many. */
Datum
hwc_decimal_to_numeric(int128 value, int scale, HwcScratch *scratch)
{
	const uint64 limit = (uint64) BASE * BASE * BASE;
	int padding = -scale & (BASE_DIGITS - 1);
	uint64 padded = (uint64) (value < 0 ? -value : value) * hwc_powers_of_ten[padding];
	uint16 high = padded / BASE / BASE;
	uint16 middle = padded / BASE % BASE;
	uint16 low = padded % BASE;
	int leading_zeros = (high == 0) + ((high | middle) == 0);
	int trailing_zeros = (low == 0) + ((low | middle) == 0);
	uint16 *words;

	if (unlikely(value >= (int128) limit || value <= -(int128) limit || padded - 1 >= limit - 1))
		return long_to_numeric(value, scale, scratch);

	/* Leading zeros land in the headers, which are written afterwards. */
	words = hwc_scratch_array(scratch, uint16, 6);
	words[3 - leading_zeros] = high;
	words[4 - leading_zeros] = middle;
	words[5 - leading_zeros] = low;
	words[2] = short_header(value < 0, scale, 2 - leading_zeros - (scale + padding) / BASE_DIGITS);
	SET_VARSIZE(words, sizeof(uint16) * (6 - leading_zeros - trailing_zeros));
	return PointerGetDatum(words);
}

/*
 * How to read the short numerics that have one header.  Their digits, padded to
 * three, are multiplied by 10^e.  Where e is negative the division is exact, so it
 * is a multiplication by the inverse of 5^-e mod 2^64, and a shift.
 */
typedef struct Scaling
{
	uint64 factor; /* includes the sign */
	int32 header;  /* -1 if the result might overflow */
	int32 shift;
} Scaling;

#define SMALL_DIGITS 3
#define INVERSE_OF_5 UINT64CONST(0xCCCCCCCCCCCCCCCD)
#define NSCALINGS 16
#define SCALING_OF(header) ((header) % 8 | (SHORT_NEGATIVE & (header)) / (SHORT_NEGATIVE / 8))

/* For both signs, and the weights from -4 to 3. */
static const Scaling *
scalings_for(int scale)
{
	static Scaling cache[HWC_MAX_SCALE + 1][NSCALINGS];
	Scaling *scalings = cache[scale];

	if (scalings[0].factor != 0)
		return scalings;
	for (int i = 0; i < NSCALINGS; i++)
	{
		int weight = i / 2 - 4;
		bool negative = i % 2;
		int header = short_header(negative, scale, weight);
		int exponent = scale + BASE_DIGITS * (weight + 1 - SMALL_DIGITS);
		uint64 factor = negative ? -1 : 1;

		for (int e = 0; e < abs(exponent); e++)
			factor *= exponent < 0 ? INVERSE_OF_5 : 10;
		scalings[SCALING_OF(header)] = (Scaling){
			factor, exponent + BASE_DIGITS * SMALL_DIGITS <= 18 ? header : -1, Max(-exponent, 0)};
	}
	return scalings;
}

/*
 * The common case, with no branch on the number of digits: a short numeric
 * with a short varlena header, the expected scale and at most three digits.
 */
HWC_INLINE bool
decode_small(const char *numeric, const Scaling *scalings, int64 *value)
{
	/* For a digit that is absent, read the header and multiply it by zero. */
	static const struct
	{
		uint64 unit[SMALL_DIGITS];
		uint8 at[SMALL_DIGITS];
	} shapes[] = {{{0, 0, 0}, {0, 0, 0}},
				  {{100000000, 0, 0}, {2, 0, 0}},
				  {{100000000, BASE, 0}, {2, 4, 0}},
				  {{100000000, BASE, 1}, {2, 4, 6}}};
	Size ndigits = (Size) VARSIZE_1B(numeric) / sizeof(int16) - 1;
	const char *header_at = numeric + VARHDRSZ_SHORT;
	const Scaling *scaling;
	uint32 header;
	uint64 digits = 0;

	if (unlikely(!VARATT_IS_1B(numeric) || ndigits > SMALL_DIGITS))
		return false;
	header = HWC_LOAD_AS(uint16, header_at);
	scaling = &scalings[SCALING_OF(header)];
	if (unlikely(scaling->header != (int32) header))
		return false;

#pragma GCC unroll 3
	for (int d = 0; d < SMALL_DIGITS; d++)
		digits += HWC_LOAD_AS(uint16, header_at + shapes[ndigits].at[d]) * shapes[ndigits].unit[d];
	*value = (int64) (digits * scaling->factor) >> scaling->shift;
	return true;
}

static pg_noinline bool
decode_any(Datum numeric, int expected_scale, int64 *narrow)
{
	int128 value;
	int scale;

	if (!hwc_decimal_from_numeric(numeric, &value, &scale))
		return false;
	*narrow = (int64) value;
	return scale == expected_scale && value == *narrow;
}

HWC_INLINE bool
decode_at_scale(const Datum *values, const bool *nulls, int n, int scale, int64 *narrow)
{
	const Scaling *scalings = scalings_for(scale);

	for (int i = 0; i < n; i++)
	{
		if (nulls && nulls[i])
			narrow[i] = 0;
		else if (unlikely(!decode_small(DatumGetPointer(values[i]), scalings, &narrow[i])) &&
				 !decode_any(values[i], scale, &narrow[i]))
			return false;
	}
	return true;
}

bool
hwc_decode_narrow(const Datum *values, const bool *nulls, int n, int64 *narrow, int *scale)
{
	int first = 0;
	int128 value;

	*scale = 0;
	while (first < n && nulls && nulls[first])
		first++;
	if (first < n && !hwc_decimal_from_numeric(values[first], &value, scale))
		return false;
	return nulls ? decode_at_scale(values, nulls, n, *scale, narrow)
				 : decode_at_scale(values, NULL, n, *scale, narrow);
}

bool
hwc_decode_wide(const Datum *values, const bool *nulls, int n, int128 *wide, uint8 *scales)
{
	for (int i = 0; i < n; i++)
	{
		int scale = 0;

		wide[i] = 0;
		if (!(nulls && nulls[i]) && !hwc_decimal_from_numeric(values[i], &wide[i], &scale))
			return false;
		scales[i] = scale;
	}
	return true;
}
