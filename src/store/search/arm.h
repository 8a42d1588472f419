/*
 * arm.h
 *	  The index of one arm of a search.
 *
 * It has an entry for each row that can match.  Entries with one hash value form a group, and are
 * sorted by their words within it, so a probe row's candidates lie in one range of entries.  Of
 * those, the "sieve" passes the ones whose word for a second column is at least the probe's.
 */
#ifndef HWC_STORE_SEARCH_ARM_H
#define HWC_STORE_SEARCH_ARM_H

#include "kernel/hash_index.h"
#include "store/search/search.h"
#include "store/search/words.h"
#include "vector/keys.h"

/* A block of level 1 has 16 entries, and one of each further level 16 blocks. */
#define HWC_SIEVE_BLOCK_BITS 4
#define HWC_SIEVE_LEVELS 6

/* An inequality, turned so that the kept column is on the left. */
typedef struct HwcSearchBound
{
	HwcSearchTerm term;
	HwcOperand kept;
	HwcOperand probe;
	bool is_lower;	/* "kept >= probe" and not "kept <= probe" */
	bool is_strict; /* does an equal word fail? */
} HwcSearchBound;

/* The entries that are left for each row of the probe batch. */
typedef struct HwcArmRanges
{
	uint32 *begin;
	uint32 *end;
	int64 *least; /* that passes the sieve */
} HwcArmRanges;

typedef struct HwcSearchArm
{
	HwcJoinKeys kept_keys;
	HwcJoinKeys probe_keys;
	Bitmapset *keys_with_nulls; /* those whose NULLs are equal */
	int nbounds;
	HwcSearchBound bounds[2]; /* on the sorted column */
	bool has_sieve;
	HwcSearchBound sieve;

	uint32 nadded;
	uint32 nentries;
	uint64 *items; /* while building: an entry's hash value above its row */
	bool *is_null; /* while building: by row, for the sorted column */

	/* By entry.  While building, the words are by row. */
	uint32 *rows;
	int64 *words;
	int64 *reach;					 /* the largest sieve word in the group so far */
	int64 *levels[HWC_SIEVE_LEVELS]; /* the sieve words, and then the largest of each block */

	HwcHashIndex groups; /* "refs" has each one's first entry, and then the number of entries */
	HwcArmRanges ranges;
} HwcSearchArm;

extern void hwc_arm_init(HwcSearchArm *arm, List *terms, HwcSearchOrder order);
extern Size hwc_arm_bytes_per_row(const HwcSearchArm *arm);

/* The index is made in the current memory context. */
extern void hwc_arm_begin_build(HwcSearchArm *arm, uint32 nrows);
extern void hwc_arm_add(HwcSearchArm *arm, const HwcColumn *columns, int n, HwcScratch *scratch);
extern void hwc_arm_end_build(HwcSearchArm *arm);

/* Sets "ranges", in the scratch. */
extern void hwc_arm_probe(HwcSearchArm *arm, const HwcColumn *columns, int n, HwcScratch *scratch);

/* Takes up to "most" rows off the entries *begin to end - 1, and returns how many. */
extern uint32 hwc_arm_take(const HwcSearchArm *arm, uint32 *begin, uint32 end, int64 least,
						   uint32 most, uint32 *rows);

/* The same from the other end. */
extern uint32 hwc_arm_take_last(const HwcSearchArm *arm, uint32 begin, uint32 *end, int64 least,
								uint32 most, uint32 *rows);

#endif
