/*
 * bounds.h
 *	  The smallest and the largest of some values, as two integers.
 *
 * An order key is an integer that never falls as the value rises, and is the same for equal
 * values.  For strings that is in the order of their bytes.  Only for HWC_KIND_SIGNED do different
 * values always have different keys.
 */
#ifndef HWC_TYPES_BOUNDS_H
#define HWC_TYPES_BOUNDS_H

#include "types/type.h"

/* The order keys of the values that are not NULL.  If there is none, min is above max. */
typedef struct HwcBounds
{
	int64 min;
	int64 max;
	uint8 has_nulls;
} pg_attribute_packed() HwcBounds;

/* If not, every value of the type has the key 0. */
extern bool hwc_has_order_keys(const HwcType *type);

/* "length" is the type's.  The value follows a batch's rules, and is neither NULL nor toasted. */
extern int64 hwc_order_key(const HwcType *type, int length, Datum value);

extern HwcBounds hwc_bounds_of(const HwcType *type, int length, const Datum *values,
							   const bool *nulls, int n);

#endif
