/*
 * ways.h
 *	  The prices by which a running node chooses between index look-ups and one pass over a table.
 */
#ifndef HWC_COST_WAYS_H
#define HWC_COST_WAYS_H

#include "cost/scans.h"

/* Nanoseconds for each step of a series of look-ups */
typedef struct HwcLookUpPrices
{
	bool is_direct;
	double search; /* for a key, apart from its leaf */
	double leaf;
	double entry; /* that a search finds */
	double page;  /* of the table, visited out of order */
	double tuple; /* fetched from such a page */
} HwcLookUpPrices;

/* What a series of look-ups has done */
typedef struct HwcLookUpCounts
{
	double searches;
	double index_pages; /* visits, as are the table's */
	double entries;
	double pages;
	double tuples;
} HwcLookUpCounts;

/* "is_direct" says that hwc's own reader makes the searches. */
extern HwcLookUpPrices hwc_price_look_ups(const HwcRelationSize *table,
										  const HwcRelationSize *index, bool is_direct,
										  double buffers);

static inline double
hwc_price_of_search(const HwcLookUpPrices *prices)
{
	return prices->search + prices->leaf;
}

extern double hwc_price_counted(const HwcLookUpPrices *prices, const HwcLookUpCounts *counts);

/* A pass that tests a column or two of each row, and finds this share of the pages cached. */
extern double hwc_price_pass(const HwcRelationSize *table, double cached_share, double buffers);

/* Keeping rows in memory with an index, and finding the matches of one outer row there. */
extern double hwc_price_keeping(double rows, bool is_sorted);
extern double hwc_price_probe(double matches);

/* Searching a batch of outer rows, which stay in the processor's cache, for one inner row. */
extern double hwc_price_sweeping(void);

#endif
