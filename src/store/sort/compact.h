/*
 * compact.h
 *	  Rows that are so narrow that each fits one word, with its keys in the high bits.
 *
 * Sorting the words sorts the rows, which are then read in sequence without a cache miss.
 */
#ifndef HWC_STORE_SORT_COMPACT_H
#define HWC_STORE_SORT_COMPACT_H

#include "machine/buffer.h"
#include "store/sort/key.h"

typedef struct HwcCompactRows
{
	int ncolumns;
	struct HwcCompactColumn *columns; /* from the highest bits down */
	HwcBuffer *words;
	Size count;
	HwcBuffer *kernel_space;
} HwcCompactRows;

static inline uint64 *
hwc_compact_words(const HwcCompactRows *rows)
{
	return (uint64 *) rows->words->data;
}

/* In the current memory context.  NULL if rows with such keys and columns are never compact. */
extern HwcCompactRows *hwc_compact_rows_create(const HwcSortKeys *keys, int ncolumns);

/* Removes all rows. */
extern void hwc_compact_rows_reset(HwcCompactRows *rows);

/*
 * Adds n rows, for which the caller has reserved words.  If they do not fit, it returns false and
 * the earlier rows can still be read.
 */
extern bool hwc_compact_rows_add(HwcCompactRows *rows, HwcColumn *columns, int n,
								 HwcScratch *scratch);

/* Rows that tie on all keys do not stay in their order. */
extern void hwc_compact_rows_sort(HwcCompactRows *rows);

/* A copy of the words' present layout, in the current memory context. */
extern struct HwcCompactField *hwc_compact_rows_layout(const HwcCompactRows *rows);

/* Packs words of an earlier layout, from since the last reset, in the present one. */
extern void hwc_compact_rows_adopt(const HwcCompactRows *rows, const struct HwcCompactField *layout,
								   uint64 *words, Size count);

/* Up to a batch of rows, as columns in the scratch memory. */
extern void hwc_compact_rows_read(const HwcCompactRows *rows, Size first, int n, HwcColumn *columns,
								  HwcScratch *scratch);

#endif
