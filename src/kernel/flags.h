/*
 * flags.h
 *	  Tests on packed integers that give a flag for each row, and the step from flags to a
 *	  selection.
 *
 * A flag takes a byte, like a column's NULL flags, so that loops over flags vectorise on any
 * processor.
 */
#ifndef HWC_KERNEL_FLAGS_H
#define HWC_KERNEL_FLAGS_H

#include "kernel/packed.h"

/* How a test's result goes into a row's flag */
typedef enum HwcFlagUpdate
{
	HWC_KEEP_MATCHES, /* the flag is cleared unless the row matches */
	HWC_DROP_MATCHES, /* it is cleared if the row matches */
	HWC_ADD_MATCHES	  /* it is set if the row matches */
} HwcFlagUpdate;

/* A row matches if its integer lies in the range, which may be empty. */
extern void hwc_flag_range(HwcPacked packed, int n, HwcExtent range, HwcFlagUpdate update,
						   bool *flags);

/* Keeps the rows whose integer is the index of a true element.  The width is at most 2. */
extern void hwc_flag_members(HwcPacked packed, int n, const bool *is_member, bool *flags);

/*
 * The distances of "a" less those of "b", whatever their bases.  Both widths are at most 2.  The
 * result points into "buffer".
 */
extern HwcPacked hwc_subtract_distances(HwcPacked a, HwcPacked b, int n, uint32_t *buffer);

extern void hwc_flags_update(const bool *matches, int n, HwcFlagUpdate update, bool *flags);

/* Eight flags that were loaded as a word, as bits: the first is the lowest. */
HWC_INLINE uint8_t
hwc_bits_of_flags(uint64_t flags)
{
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
	return flags * UINT64_C(0x0102040810204080) >> 56;
#else
	return flags * UINT64_C(0x8040201008040201) >> 56;
#endif
}

extern int hwc_flags_count(const bool *flags, int n);

/* Lists the positions of the flags that are set, and returns how many.  "rows" has room for n. */
extern int hwc_flags_select(const bool *flags, int n, uint16_t *rows);

#endif
