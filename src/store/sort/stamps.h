/*
 * stamps.h
 *	  Puts the first key into the items as rows arrive, while they are in the cache.
 *
 * Where that key is one word and nearly unique, this saves the first round its two
 * passes over the rows.
 */
#ifndef HWC_STORE_SORT_STAMPS_H
#define HWC_STORE_SORT_STAMPS_H

#include "kernel/sort_field.h"
#include "store/sort/order.h"

typedef struct HwcSortStamps
{
	int row_bits; /* below each stamp */
	bool valid;	  /* every item has one, and the words' range fits in it */
	HwcSortSummary summary;
} HwcSortStamps;

/* For rows that will start within "extent" bytes. */
extern void hwc_sort_stamps_start(HwcSortStamps *stamps, Size extent);
extern void hwc_sort_stamps_add(HwcSortStamps *stamps, const HwcSortKey *key, HwcColumn column,
								int n, uint64 *items);

/* Must follow hwc_sort_order_begin().  Sorts on the stamps if that pays, or else removes them. */
extern void hwc_sort_stamps_use(const HwcSortStamps *stamps, HwcSortOrder *order);

#endif
