/*
 * group.h
 *	  Loops for grouping: several small keys as the digits of one number, and totals by group.
 */
#ifndef HWC_KERNEL_GROUP_H
#define HWC_KERNEL_GROUP_H

#include "kernel/cpu.h"

/* Where a key's digit goes in a row's number.  A NULL has digit 0, and sets the bit above it. */
typedef struct HwcDigitPlace
{
	int shift;
	int bits;
} HwcDigitPlace;

/* A value's digit is its distance from "base".  False if one has more bits than its place. */
extern bool hwc_place_integers(const int64_t *values, const bool *nulls, int n, uint64_t base,
							   HwcDigitPlace place, uint64_t *numbers);

/* A code is its own digit, and must fit. */
extern void hwc_place_codes(const uint16_t *codes, const bool *nulls, int n, HwcDigitPlace place,
							uint64_t *numbers);

#endif
