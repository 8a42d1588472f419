/*
 * sort_field.h
 *	  Packs columns of order-preserving words into one key, without the bits that
 *	  never vary.
 *
 * A column is summarised, the summary yields a field, and the field is appended
 * to the keys.  Fields compare as the summarised words do.
 */
#ifndef HWC_KERNEL_SORT_FIELD_H
#define HWC_KERNEL_SORT_FIELD_H

#include "kernel/cpu.h"

typedef struct HwcSortSummary
{
	uint64_t min;
	uint64_t max;
	uint64_t any; /* bits set in some word */
	uint64_t all; /* bits set in every word */
} HwcSortSummary;

#define HWC_SORT_EMPTY_SUMMARY ((HwcSortSummary){UINT64_MAX, 0, 0, UINT64_MAX})

typedef struct HwcSortField
{
	uint64_t base; /* subtracted from each word */
	uint64_t mask; /* the bits kept after that */
	int width;	   /* the number of bits in the mask */
	bool whole;	   /* false: low bits were cut off, so unequal words may tie */
} HwcSortField;

/* Adds words to a summary, except those marked in "nulls", which may be NULL. */
extern void hwc_sort_summarise(const uint64_t *words, const bool *nulls, size_t n,
							   HwcSortSummary *summary);

/* The narrowest field for the summarised words, cut to "room" bits. */
extern HwcSortField hwc_sort_field(const HwcSortSummary *summary, int room);

/* Writes each word's field into its key, just below bit "top".  Those bits must be zero. */
extern void hwc_sort_place_field(const uint64_t *words, size_t n, const HwcSortField *field,
								 int top, uint64_t *keys);

#endif
