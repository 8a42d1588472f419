/*
 * key_bitmap.h
 *	  A set of integer keys that lie close together, with a bit for each key in their range.
 *
 * The words are the caller's.  A set without words holds every key of its range.
 */
#ifndef HWC_KERNEL_KEY_BITMAP_H
#define HWC_KERNEL_KEY_BITMAP_H

#include "kernel/packed.h"

typedef struct HwcKeyBitmap
{
	int64_t min;
	int64_t max;
	uint32_t *words; /* the lowest bit stands for min; those beyond max are zero */
} HwcKeyBitmap;

/* A vector may be loaded from any word that holds a key, or the bit after the last key. */
#define HWC_KEY_BITMAP_PADDING 8

static inline uint64_t
hwc_key_bitmap_span(const HwcKeyBitmap *set)
{
	return (uint64_t) set->max - (uint64_t) set->min;
}

/* How many words the set's range needs. */
static inline uint64_t
hwc_key_bitmap_words(const HwcKeyBitmap *set)
{
	return hwc_key_bitmap_span(set) / 32 + 1 + HWC_KEY_BITMAP_PADDING;
}

/* The keys must lie in the range. */
extern void hwc_key_bitmap_add(const HwcKeyBitmap *set, const int64_t *keys, int n);

/* False only if the set has no key from low to high.  It does not search a long stretch. */
extern bool hwc_key_bitmap_overlaps(const HwcKeyBitmap *set, int64_t low, int64_t high);

/* Lists the rows whose keys are in the set, and returns how many.  "kept" may be "rows". */
extern int hwc_key_bitmap_select(const HwcKeyBitmap *set, HwcPacked keys, const uint16_t *rows,
								 int n, uint16_t *kept);

/* The same, but faster, for n rows that follow each other. */
extern int hwc_key_bitmap_select_range(const HwcKeyBitmap *set, HwcPacked keys,
									   const uint16_t *rows, int n, uint16_t *kept);

/* The same for those of the first n rows whose flags are set.  "kept" has room for n. */
extern int hwc_key_bitmap_select_flagged(const HwcKeyBitmap *set, HwcPacked keys, const bool *flags,
										 int n, uint16_t *kept);

#endif
