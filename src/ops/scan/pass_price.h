/*
 * pass_price.h
 *	  What a pass of HwcScan over a table would take now, for a node that could look rows up
 *	  instead.
 */
#ifndef HWC_OPS_SCAN_PASS_PRICE_H
#define HWC_OPS_SCAN_PASS_PRICE_H

#include "utils/relcache.h"

#include "cost/ways.h"

typedef struct HwcPassPrice
{
	Relation table;
	HwcRelationSize size;

	/* The price lies between these.  Telling where takes a look at the cache. */
	double least_ns;
	double most_ns;
} HwcPassPrice;

extern HwcRelationSize hwc_current_size(Relation table);
extern HwcPassPrice hwc_pass_price(Relation table, bool may_use_cache);

/*
 * Makes both bounds the price of a pass that needs these columns, by attribute number, of all rows.
 * Columns that the pass would put into the cache count as cached, or no pass would ever do that.
 */
extern void hwc_pass_price_settle(HwcPassPrice *price, const Bitmapset *columns);

#endif
