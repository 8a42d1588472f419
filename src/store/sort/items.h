/*
 * items.h
 *	  The items that stand for rows while they are sorted, and the state of that sort.
 *
 * Each row has a 64-bit item.  Its low bits say where the row is, and its high
 * bits hold as much of the row's keys as fits.  Two items "tie" if their high bits
 * are equal.
 */
#ifndef HWC_STORE_SORT_ITEMS_H
#define HWC_STORE_SORT_ITEMS_H

#include "machine/buffer.h"
#include "store/sort/ranks.h"

/* An item's low bits are its row's offset in the buffer, in these units. */
#define HWC_SORT_ROW_UNIT 4

/* A place in the sequence of all keys' words. */
typedef struct HwcSortPlace
{
	int key;	 /* the number of keys, if nothing is left to compare */
	Size offset; /* for an opaque key, nonzero once its abbreviations are used up */
} HwcSortPlace;

/* Items up to "end" are sorted.  Those with equal high bits agree in all words before "next". */
typedef struct HwcSortRange
{
	Size end;
	HwcSortPlace next;
} HwcSortRange;

/* What is known about ranking one key that is coded or opaque. */
typedef struct HwcSortRanking
{
	bool by_codes;		/* do the ranks of the key's dictionary stand for its values? */
	HwcSortRanks ranks; /* complete, if it has entries */
	Size failed_slots;	/* a table of this size was too small */
	Size compared;		/* rows that went through the comparator instead */

	/* For collated text.  A series of small sorts keeps it, to save sampling for each. */
	struct HwcAlphabet *alphabet;
	Size sampled_from; /* the number of rows when it was made */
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

/*
 * One step of a pass over a long range of items: finds the rows of up to a batch of them,
 * and returns how many.  It checks for interrupts, and resets the order's scratch.
 */
extern int hwc_sort_next_rows(HwcSortOrder *order, const uint64 *items, Size remaining,
							  char **rows);

/* The field that a key is sorted on, or the ranks of its codes, in the order's scratch. */
extern HwcColumn hwc_sort_decode_key(HwcSortOrder *order, int key, char **rows, int n);

/* The order's spare array, with room for n words. */
extern uint64 *hwc_sort_spare_words(HwcSortOrder *order, Size n);

/* Sorts items as plain numbers. */
extern void hwc_sort_order_radix(HwcSortOrder *order, uint64 *items, Size n);

/* CHECK_FOR_INTERRUPTS() as a function, for the kernels to call. */
extern void hwc_sort_poll(void);

#endif
