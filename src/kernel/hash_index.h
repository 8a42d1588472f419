/*
 * hash_index.h
 *	  The index of a join's build rows.
 *
 * Entries are ordered by bucket, so a bucket is a range of the entry arrays and
 * there are no chains to follow.  It is built by a counting sort: count, turn the
 * counts into ends, then insert backwards, which leaves each bucket's start.
 * Buckets are chosen by the top bits of the hash.  Rows that share more of those
 * bits therefore touch a smaller slice of every array, which is what lets a
 * partitioned build or probe stay in the cache.
 *
 * For dense integer keys there is a direct form: a bitmap of the keys, in which
 * a key's rank among the set bits is its bucket.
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
	uint32_t *refs;	  /* per entry: the caller's name for the row */
	int shift;		  /* hash >> shift is the bucket; below 32 */

	HwcRankWord *words; /* cover the keys from min to min + span */
	int64_t min;
	uint64_t span;
	bool unique; /* direct, and every bucket has one entry: "starts" is unused */
} HwcHashIndex;

/* In the direct form, pass the buckets in place of the hashes and set shift to 0. */
extern void hwc_hash_index_count(const HwcHashIndex *index, const uint32_t *hashes, int n);
extern uint32_t hwc_hash_index_accumulate(uint32_t *starts, size_t nbuckets, uint32_t first_entry);
extern void hwc_hash_index_insert(const HwcHashIndex *index, const uint32_t *hashes,
								  const uint32_t *refs, int n);

/*
 * For each hash, a range of entries that starts at the first with that hash and
 * includes all the others.  It is empty if there is none.
 */
extern void hwc_hash_index_locate(const HwcHashIndex *index, const uint32_t *hashes, int n,
								  bool prefetch, uint32_t *begin, uint32_t *end);

extern void hwc_direct_mark(const HwcHashIndex *index, const int64_t *keys, int n);
extern uint32_t hwc_direct_accumulate(HwcRankWord *words, size_t nwords, uint32_t first_rank);

/* Like hwc_hash_index_locate().  With "unique" set, begin[i] is the bucket of a key that is there.
 */
extern void hwc_direct_locate(const HwcHashIndex *index, const int64_t *keys, int n,
							  uint32_t *begin, uint32_t *end);

/*
 * Lists (row, entry) for the ranges of rows *position to n - 1, in order, until
 * "capacity" pairs are written.  Advances *position, and begin[] of a row that it
 * has to leave unfinished.  Returns the number of pairs.
 */
extern int hwc_hash_index_expand(const HwcHashIndex *index, const uint32_t *hashes, uint32_t *begin,
								 const uint32_t *end, int *position, int n, int capacity,
								 uint16_t *rows, uint32_t *entries);

#endif
