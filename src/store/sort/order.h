/*
 * order.h
 *	  Puts packed rows that are in memory in order, without moving them.
 *
 * Each row has a 64-bit item.  Its low bits say where the row is, and its high
 * bits hold as much of the row's keys as fits.  Only items are sorted.  Rows that
 * tie on those bits are told apart when they are about to be read, so the cache
 * miss that fetches a row serves both purposes.
 */
#ifndef HWC_STORE_SORT_ORDER_H
#define HWC_STORE_SORT_ORDER_H

#include "machine/buffer.h"
#include "store/sort/merge.h"
#include "store/sort/ranks.h"

/* An item's low bits are its row's offset in the buffer, in these units. */
#define HWC_SORT_ROW_UNIT 4

/* A place in the sequence of all keys' words. */
typedef struct HwcSortPlace
{
	int key;	 /* the number of keys, if nothing is left to compare */
	Size offset; /* for an opaque key, nonzero once its abbreviations are used up */
} HwcSortPlace;

/* Items up to "end" are sorted, and those with equal high bits tie before "next". */
typedef struct HwcSortRange
{
	Size end;
	HwcSortPlace next;
} HwcSortRange;

/* What is known about ranking one opaque key. */
typedef struct HwcSortRanking
{
	HwcSortRanks ranks; /* complete, if it has entries */
	Size failed_slots;	/* a table of this size was too small */
	Size compared;		/* rows that went through the comparator instead */

	/* Of collated text.  It outlives the rows if they were too few to sample each time. */
	struct HwcAlphabet *alphabet;
	Size sampled_from; /* this many rows */
	bool can_guess;
} HwcSortRanking;

typedef struct HwcSortOrder
{
	HwcSortKeys *keys;

	/* The owner fills these. */
	HwcBuffer *rows;
	HwcBuffer *items;

	Size count;
	Size needed;   /* how many will be read: all, unless the owner lowers this */
	int row_bits;  /* the low bits of an item */
	Size row_span; /* bytes to prefetch for each row */
	Size settled;  /* items before this are in their final order */

	/* A stack of nested ranges that start at "settled" */
	HwcSortRange *ranges;
	int depth;
	int max_depth;

	HwcSortRanking *rankings; /* one per key */
	HwcBuffer *spare;		  /* a word per row, for opaque keys */
	HwcBuffer *kernel_space;
	HwcScratch scratch;

	/* Statistics, which the owner clears */
	int64 ranked_values;
	int64 compared_rows;
} HwcSortOrder;

extern void hwc_sort_order_init(HwcSortOrder *order, HwcSortKeys *keys);

/* The memory that each row needs besides itself, and that "count" rows need in all. */
extern Size hwc_sort_order_row_overhead(const HwcSortKeys *keys);
extern Size hwc_sort_order_overhead(const HwcSortKeys *keys, Size count);

/*
 * Starts on "count" items without high bits, for rows of "bytes" in all that lie
 * within "extent" bytes of the buffer's start.
 */
extern void hwc_sort_order_begin(HwcSortOrder *order, Size count, Size bytes, Size extent);

/* May follow at once: the rows are in order on this many keys already. */
extern void hwc_sort_order_presorted(HwcSortOrder *order, int presorted);

/* Or this: the items' high bits now hold the whole first key. */
extern void hwc_sort_order_first_key(HwcSortOrder *order);

/* Or this: the items from starts[r] to starts[r + 1] - 1 are in order, for each run r. */
extern void hwc_sort_order_runs(HwcSortOrder *order, const Size *starts, int nruns);

/* The addresses of up to "limit" rows, from the first-th in order.  Returns how many. */
extern int hwc_sort_order_read(HwcSortOrder *order, Size first, int limit, char **rows);

/* The radix kernel, with the order's scratch space. */
extern void hwc_sort_order_radix(HwcSortOrder *order, uint64 *items, Size n);

/* For the kernels to call. */
extern void hwc_sort_poll(void);

/* Gives back all memory, that of the rows included. */
extern void hwc_sort_order_release(HwcSortOrder *order);

/* The rest is for sorter.c and the other sort_*.c. */

static inline uint64 *
hwc_sort_items(const HwcSortOrder *order)
{
	return (uint64 *) order->items->data;
}

static inline uint64
hwc_sort_row_mask(const HwcSortOrder *order)
{
	return ~(PG_UINT64_MAX << order->row_bits);
}

static inline char *
hwc_sort_item_row(const HwcSortOrder *order, uint64 item)
{
	return order->rows->data + (item & hwc_sort_row_mask(order)) * HWC_SORT_ROW_UNIT;
}

static inline bool
hwc_sort_items_tie(const HwcSortOrder *order, uint64 a, uint64 b)
{
	return (a ^ b) >> order->row_bits == 0;
}

/* Unless it is inlined first, GCC drops a function that only prefetches. */
HWC_INLINE void
hwc_sort_prefetch_item(const HwcSortOrder *order, uint64 item)
{
	__builtin_prefetch(hwc_sort_item_row(order, item));
	__builtin_prefetch(hwc_sort_item_row(order, item) + order->row_span - 1);
}

/* Finds the rows of n items, and starts to fetch them. */
extern void hwc_sort_order_locate(const HwcSortOrder *order, const uint64 *items, int n,
								  char **rows);

/* Gives an opaque key ranks, if it has a distinct value for about this many rows at most. */
extern bool hwc_sort_order_rank(HwcSortOrder *order, int key, Size rows_per_value);
#define HWC_SORT_ROWS_PER_RANK 8

static inline bool
hwc_sort_order_has_words(const HwcSortOrder *order, int key)
{
	return order->keys->keys[key].kind != HWC_KIND_OPAQUE ||
		   order->rankings[key].ranks.entries != NULL;
}

/* hwc_sort_key_words(), for ranked keys too. */
extern bool hwc_sort_order_words(const HwcSortOrder *order, int key, HwcColumn column, int n,
								 Size offset, uint64 *words);

/* Is this collated text whose order can be guessed?  Such a key needs no abbreviations. */
extern bool hwc_sort_can_guess(HwcSortOrder *order, int key);
extern void hwc_sort_guess(HwcSortOrder *order, int key, uint64 *items, Size n);

static inline bool
hwc_sort_should_abbreviate(HwcSortOrder *order, HwcSortPlace place)
{
	return order->keys->keys[place.key].abbreviates && place.offset == 0 &&
		   !hwc_sort_can_guess(order, place.key);
}

/* Sorts items with core's comparators, on the given key and all after it. */
extern void hwc_sort_order_compare(HwcSortOrder *order, uint64 *items, Size n, int key);

/* Settles every tie among n items, at most a batch's worth, that tie before "place". */
extern void hwc_sort_break_ties(HwcSortOrder *order, uint64 *items, int n, HwcSortPlace place);

#endif
