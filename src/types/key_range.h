/*
 * key_range.h
 *	  Turns the comparison of a column with a value into a range of order keys.
 */
#ifndef HWC_TYPES_KEY_RANGE_H
#define HWC_TYPES_KEY_RANGE_H

#include "kernel/packed.h"
#include "types/bounds.h"

/* In place of a scale: the keys of a numeric column are order keys, not scaled integers. */
#define HWC_NOT_SCALED (-1)

typedef struct HwcKeyComparison
{
	const HwcType *column_type;
	const HwcType *value_type;
	HwcComparison how; /* with the column on the left; never HWC_NE */
	int scale;
} HwcKeyComparison;

/* Either range may be empty.  If they are the same, the keys decide the comparison for all rows. */
typedef struct HwcKeyRange
{
	HwcExtent possible; /* the comparison is false for values with other keys */
	HwcExtent certain;	/* it is true for all values with these */
} HwcKeyRange;

/*
 * Describes an operator whose left argument is a column of "stored_type", relabelled as
 * "compared_type".  Returns false if order keys say nothing about it.
 */
extern bool hwc_key_comparison_init(HwcKeyComparison *comparison, Oid operator_id, Oid collation,
									Oid stored_type, Oid compared_type, Oid value_type);

/* The value is not NULL.  It may be detoasted, in the current memory context. */
extern HwcKeyRange hwc_key_range(const HwcKeyComparison *comparison, Datum value);

/*
 * Prepares ranges for hwc_ranges_overlapping(), which may widen those that overlap.  Returns how
 * many are left without the empty ones.
 */
extern int hwc_ranges_sort(HwcExtent *ranges, int n);

/* Returns how many of the ranges overlap the bounds, and sets the position of the first. */
extern int hwc_ranges_overlapping(const HwcExtent *ranges, int n, HwcBounds bounds, int *first);

#endif
