/*
 * merge.h
 *	  A sort for when comparisons are what costs.
 */
#ifndef HWC_STORE_SORT_MERGE_H
#define HWC_STORE_SORT_MERGE_H

typedef struct HwcItemOrder
{
	int (*compare)(uint64 a, uint64 b, void *context);
	void *context;
	void (*prefetch)(uint64 item, void *context); /* optional */
} HwcItemOrder;

/* Takes n - 1 comparisons if the items are sorted or reversed.  "spare" has room for n. */
extern void hwc_merge_sort(uint64 *items, Size n, uint64 *spare, const HwcItemOrder *order);

/* Merges the sorted runs before and from "middle".  "spare" has room for the first. */
extern void hwc_merge_pair(uint64 *items, Size middle, Size n, uint64 *spare,
						   const HwcItemOrder *order);

#endif
