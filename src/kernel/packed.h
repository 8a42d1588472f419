/*
 * packed.h
 *	  Integers as their distance from a base, in as few bytes as the largest distance needs; and
 *	  flags as bits.
 *
 * Nothing has to be aligned, and no byte outside the given rows is touched.
 */
#ifndef HWC_KERNEL_PACKED_H
#define HWC_KERNEL_PACKED_H

#include "kernel/cpu.h"

typedef struct HwcPacked
{
	const char *data; /* unsigned distances */
	int width;		  /* of each, in bytes: 1, 2, 4 or 8, or 0 if all are zero */
	int64_t base;
} HwcPacked;

typedef struct HwcExtent
{
	int64_t min;
	int64_t max;
} HwcExtent;

/* Compiles a loop for each width but 0. */
#define HWC_FOR_WIDTH(width, LOOP)                                                                 \
	do                                                                                             \
	{                                                                                              \
		if ((width) == 1)                                                                          \
			LOOP(uint8_t);                                                                         \
		else if ((width) == 2)                                                                     \
			LOOP(uint16_t);                                                                        \
		else if ((width) == 4)                                                                     \
			LOOP(uint32_t);                                                                        \
		else if ((width) == 8)                                                                     \
			LOOP(uint64_t);                                                                        \
	} while (0)

/* Without values, min is above max. */
extern HwcExtent hwc_extent_of(const int64_t *values, int n);

static inline int
hwc_packed_width(HwcExtent extent)
{
	uint64_t span = extent.min > extent.max ? 0 : (uint64_t) extent.max - (uint64_t) extent.min;

	return span > UINT32_MAX ? 8 : span > UINT16_MAX ? 4 : span > UINT8_MAX ? 2 : span > 0;
}

/* The same integers without the first ones. */
static inline HwcPacked
hwc_packed_from(HwcPacked packed, size_t first)
{
	packed.data += first * packed.width;
	return packed;
}

extern void hwc_pack(char *to, int width, int64_t base, const int64_t *values, int n);
extern void hwc_unpack(HwcPacked packed, int n, int64_t *values);

/* Sets values[row] for the given rows alone. */
extern void hwc_unpack_rows(HwcPacked packed, const uint16_t *rows, int n, int64_t *values);

/* For integers that fit 16 bits. */
extern void hwc_unpack_codes(HwcPacked packed, int n, uint16_t *codes);

#define HWC_BITMAP_BYTES(nflags) (((size_t) (nflags) + 7) / 8)

extern void hwc_pack_flags(char *bitmap, const bool *flags, int n);
extern void hwc_unpack_flags(const char *bitmap, size_t first, int n, bool *flags);

#endif
