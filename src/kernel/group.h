/*
 * group.h
 *	  Loops for grouping: several small keys as the digits of one number, a hash table's slots, and
 *	  totals by group.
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

/*
 * Of a table of 2^bits slots with linear probing.  The walk for a hash starts at the first slot of
 * a bucket, which one instruction can compare.
 */
typedef struct HwcGroupSlot
{
	uint32_t hash;
	uint32_t group; /* plus one; 0 if the slot is free */
} HwcGroupSlot;

#define HWC_BUCKET_SLOTS 4

HWC_INLINE uint32_t
hwc_home_slot(uint32_t hash, int bits)
{
	return hash >> (32 - bits) & -(uint32_t) HWC_BUCKET_SLOTS;
}

/*
 * Walks to the first slot that is free or has the row's hash.  Gives its place, and its group or
 * UINT32_MAX.  Returns how many buckets it has passed over.
 */
extern size_t hwc_walk_slots(const HwcGroupSlot *slots, int bits, const uint32_t *hashes, int n,
							 uint32_t *places, uint32_t *groups);

/* The most groups that the next two take. */
#define HWC_FEW_GROUPS 64

/* counts[g] becomes the number of rows of group g. */
extern void hwc_count_by_group(const uint32_t *groups, int n, uint32_t ngroups, int32_t *counts);

/*
 * The same for the sum of their values.  This and hwc_sum_runs() take up to 1024 rows, and return
 * false unless all values fit 53 bits, which rules out overflow.
 */
extern bool hwc_sum_by_group(const int64_t *values, const uint32_t *groups, int n, uint32_t ngroups,
							 int64_t *sums);

/* How many runs of equal groups there are in at least one row. */
extern int hwc_count_runs(const uint32_t *groups, int n);

/* Lists the row at which each starts, and then n.  "starts" has room for n + 1. */
extern void hwc_find_runs(const uint32_t *groups, int n, uint16_t *starts);

/* Flags the values that are above the one before them.  False if any is below it. */
extern bool hwc_flag_rises(const int64_t *values, int n, int64_t previous, bool *flags);

extern bool hwc_sum_runs(const int64_t *values, const uint16_t *starts, int nruns, int64_t *sums);

#endif
