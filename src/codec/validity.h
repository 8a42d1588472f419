/*
 * validity.h
 *	  Tells which of the integers that another server sends are values of their type.
 */
#ifndef HWC_CODEC_VALIDITY_H
#define HWC_CODEC_VALIDITY_H

#include "kernel/packed.h"
#include "types/type.h"

/* For a by-value type of this length. */
static inline HwcValidRange
hwc_valid_range(const HwcType *type, int length)
{
	int64 max = PG_INT64_MAX >> (64 - 8 * length);

	return type->valid.min < type->valid.max ? type->valid
											 : (HwcValidRange){.min = ~max, .max = max};
}

static inline bool
hwc_integers_are_valid(HwcValidRange range, const int64 *values, int n)
{
	uint64 span = (uint64) range.max - (uint64) range.min;
	HwcExtent extent;

	if (span == PG_UINT64_MAX)
		return true;

	/* The bounds are found much faster, and only infinities make them exceed the range. */
	extent = hwc_extent_of(values, n);
	if (extent.min >= range.min && extent.max <= range.max)
		return true;
	for (int i = 0; i < n; i++)
		if (unlikely((uint64) values[i] - (uint64) range.min > span) &&
			(range.infinity == 0 || (values[i] != range.infinity && values[i] != ~range.infinity)))
			return false;
	return true;
}

#endif
