/*
 * hash_index.h
 *	  The hash table of a join: finds the build rows that have a given hash value or key.
 *
 * Entries are ordered by bucket, so a bucket is a range of the entry arrays and there are no chains
 * to follow.  The caller owns all the arrays, and builds the index by a counting sort:
 *
 *	  hwc_hash_index_count()		counts each bucket's rows in "starts"
 *	  hwc_hash_index_accumulate()	turns each count into the end of its bucket
 *	  hwc_hash_index_insert()		fills each bucket backwards, which leaves its start there
 *
 * Buckets are chosen by the top bits of the hash.  Rows that share more of those bits therefore
 * touch a smaller slice of every array, which is what lets a partitioned build or probe stay in the
 * cache.
 *
 * For dense integer keys there is a "direct" form.  It has a bitmap of the keys, and a key's bucket
 * is its rank among the set bits.  hwc_direct_mark() sets the bits, and hwc_direct_accumulate()
 * then computes the ranks.
 */
#ifndef HWC_KERNEL_HASH_INDEX_H
#define HWC_KERNEL_HASH_INDEX_H

#include "kernel/cpu.h"

/* The hashes array needs this many readable entries after its last. */
#define HWC_HASH_INDEX_PADDING 8

typedef struct HwcRankWord
{
	uint32_t bits;
	uint32_t rank; /* bits set in all earlier words */
} HwcRankWord;

typedef struct HwcHashIndex
{
	uint32_t *starts; /* one per bucket, and the number of entries */
	uint32_t *hashes; /* per entry; NULL in the direct form */
	uint32_t *refs;	  /* per entry: the caller's reference to the row */
	int shift;		  /* hash >> shift is the bucket; below 32 */

	HwcRankWord *words; /* cover the keys from min to min + span */
	int64_t min;
	uint64_t span;
	bool unique; /* direct, and every bucket has one entry: "starts" is unused */
	bool full;	 /* unique, and every key of the range is there */
} HwcHashIndex;

/* In the direct form, pass the buckets in place of the hashes and set shift to 0. */
extern void hwc_hash_index_count(const HwcHashIndex *index, const uint32_t *hashes, int n);
extern uint32_t hwc_hash_index_accumulate(uint32_t *starts, size_t nbuckets, uint32_t first_entry);
extern void hwc_hash_index_insert(const HwcHashIndex *index, const uint32_t *hashes,
								  const uint32_t *refs, int n);

/*
 * Finds for each hash the entries begin[i] to end[i] - 1.  The first of them has that hash, and so
 * may any of the others; no entry outside the range does.  The range is empty if none does.
 */
extern void hwc_hash_index_locate(const HwcHashIndex *index, const uint32_t *hashes, int n,
								  bool prefetch, uint32_t *begin, uint32_t *end);

extern void hwc_direct_mark(const HwcHashIndex *index, const int64_t *keys, int n);
extern void hwc_direct_mark_shared(const HwcHashIndex *index, const int64_t *keys, int n);
extern uint32_t hwc_direct_accumulate(HwcRankWord *words, size_t nwords, uint32_t first_rank);

/* hwc_hash_index_locate() for the direct form.  With "unique" set, entries are buckets. */
extern void hwc_direct_locate(const HwcHashIndex *index, const int64_t *keys, int n,
							  uint32_t *begin, uint32_t *end);

typedef struct HwcCandidates
{
	int rows;	  /* that have any */
	bool several; /* does any row have more than one? */
} HwcCandidates;

extern HwcCandidates hwc_count_candidates(const uint32_t *begin, const uint32_t *end, int n);

/*
 * Turns the ranges of rows *position to n - 1 into pairs of a row and a matching entry, in order,
 * until "capacity" pairs are written.  Returns the number of pairs.  It advances *position, and
 * begin[] of a row that it leaves unfinished, so that the next call continues from there.
 */
extern int hwc_hash_index_expand(const HwcHashIndex *index, const uint32_t *hashes, uint32_t *begin,
								 const uint32_t *end, int *position, int n, int capacity,
								 uint16_t *rows, uint32_t *entries);

#endif
