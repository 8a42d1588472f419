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
	double search; /* for a key */
	double entry;  /* that a search finds */
	double page;   /* of the table, visited out of order */
	double tuple;  /* fetched from such a page */
} HwcLookUpPrices;

/* "is_direct" says that hwc's own reader makes the searches. */
extern HwcLookUpPrices hwc_price_look_ups(const HwcRelationSize *table,
										  const HwcRelationSize *index, bool is_direct,
										  double buffers);

/* A pass that tests a column or two of each row, and finds this share of the pages cached. */
extern double hwc_price_pass(const HwcRelationSize *table, double cached_share, double buffers);

#endif
