/*
 * group.c
 *	  Loops for grouping, written so that the compiler vectorises them.
 */
#include "kernel/group.h"

/* Callers pass constants for "has_codes" and "has_nulls".  Returns the union of the digits' bits.
 */
HWC_INLINE uint64_t
place_digits(const void *restrict keys, bool has_codes, const bool *restrict nulls, bool has_nulls,
			 int n, uint64_t base, HwcDigitPlace place, uint64_t *restrict numbers)
{
	uint64_t null_digit = UINT64_C(1) << place.bits;
	uint64_t all = 0;

	for (int i = 0; i < n; i++)
	{
		uint64_t key = has_codes ? ((const uint16_t *) keys)[i] : ((const uint64_t *) keys)[i];
		uint64_t is_null = has_nulls ? -(uint64_t) ((const uint8_t *) nulls)[i] : 0;
		uint64_t digit = (key - base) & ~is_null;

		all |= digit;
		numbers[i] |= (digit | (null_digit & is_null)) << place.shift;
	}
	return all;
}

HWC_INLINE bool
hwc_place_integers_body(const int64_t *values, const bool *nulls, int n, uint64_t base,
						HwcDigitPlace place, uint64_t *numbers)
{
	uint64_t all = nulls ? place_digits(values, false, nulls, true, n, base, place, numbers)
						 : place_digits(values, false, NULL, false, n, base, place, numbers);

	return all >> place.bits == 0;
}

HWC_KERNEL(bool, hwc_place_integers,
		   (const int64_t *values, const bool *nulls, int n, uint64_t base, HwcDigitPlace place,
			uint64_t *numbers),
		   (values, nulls, n, base, place, numbers))

HWC_INLINE void
hwc_place_codes_body(const uint16_t *codes, const bool *nulls, int n, HwcDigitPlace place,
					 uint64_t *numbers)
{
	if (nulls)
		place_digits(codes, true, nulls, true, n, 0, place, numbers);
	else
		place_digits(codes, true, NULL, false, n, 0, place, numbers);
}

HWC_KERNEL(void, hwc_place_codes,
		   (const uint16_t *codes, const bool *nulls, int n, HwcDigitPlace place,
			uint64_t *numbers),
		   (codes, nulls, n, place, numbers))
